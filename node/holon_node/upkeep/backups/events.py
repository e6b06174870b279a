"""The events that record what a keeper's owner has agreed to."""

from holon_node.core.event_types import Family

BACKUPS = Family("backups", "connections", "peer name", lasting=True, is_open=True)
ALLOWED = BACKUPS.add(
    "backups.allowed",
    "The owner agreed to keep a peer's backups.",
    "quota_bytes",
    "Keeps the backups of {name}",
)
