"""Sensors, and outputs behind a guard that no code, plugin or peer can go around."""
