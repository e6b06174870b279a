"""A holon outlives its machine: moves, backups, recovery and keys."""

from holon_node.upkeep.moving import cargo_streams, encryption
from holon_node.upkeep.moving.backup_reader import BackupFile, Restored, fill
from holon_node.upkeep.moving.feature import MOVING

__all__ = ["MOVING", "BackupFile", "Restored", "cargo_streams", "encryption", "fill"]
