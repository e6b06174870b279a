"""A holon outlives its machine: moves, backups, recovery and keys."""

from holon_node.upkeep.moving import (
    backup,
    cargo_streams,
    destination_records,
    encryption,
    keys,
    recovery,
    source_side,
)
from holon_node.upkeep.moving.backup_reader import Archive, Restored, fill
from holon_node.upkeep.moving.feature import MOVING

__all__ = [
    "MOVING",
    "Archive",
    "Restored",
    "backup",
    "cargo_streams",
    "destination_records",
    "encryption",
    "fill",
    "keys",
    "recovery",
    "source_side",
]
