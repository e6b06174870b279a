"""A child is a holon, and supervising it is a task."""
