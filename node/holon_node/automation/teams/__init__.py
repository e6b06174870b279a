"""Holons that make holons: children that a parent supervises, and teams that delegate to members."""
