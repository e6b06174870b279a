"""Mailboxes: an always-on peer holds sealed parcels for a holon that is away."""

from holon_node.peering.mailboxes.feature import MAILBOXES

__all__ = ["MAILBOXES"]
