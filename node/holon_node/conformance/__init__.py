"""Tests any implementation against the core of specs/, from outside. It sees only the wire."""
