"""Tracks in which a language model decides, within its group's grants and its holon's budget."""
