"""Mailboxes: an always-on peer holds sealed parcels for a holon that is away."""
