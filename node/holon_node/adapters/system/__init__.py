"""The machine's own clocks."""
