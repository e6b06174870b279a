"""Stories that real nodes play out, in separate processes and on loopback only."""
