"""The functions that the host answers. Each checks its grant on every call."""
