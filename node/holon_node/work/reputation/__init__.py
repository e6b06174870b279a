"""Reputation: turns signed verdicts into evidence, and answers whom to trust."""
