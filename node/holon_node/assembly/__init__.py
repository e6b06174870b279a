"""Puts a node together: the only list of features, and the only choice of adapters."""
