"""Keeps each history within its age and size, and still provable."""
