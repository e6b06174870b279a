"""Relationships: how holons meet, what each allows the other, and how they part."""
