"""Carries envelopes between holons: exactly once, in order, through any crash."""
