"""Templates: making a holon from a folder and some answers, and a folder from a holon."""
