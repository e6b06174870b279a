"""Lets a holon outlive its machine: moves, backups, recovery and keys.

The danger in all of these is two running copies of one holon. So a holon lives where its highest signed
*seat* says, and a copy that may be stale is *held*: it sends and acknowledges nothing.

In a move, the old node (`source_side.py`) holds the holon and copies its rows, keys and files as *cargo* to
the new node (`destination_side.py`), which keeps them invisible. One commit on the old node then signs the
seat over, and that commit alone decides the outcome, so either node may crash at any point.

A backup is the same cargo for a whole node, encrypted (`backup_writer.py`, `backup_reader.py`). Restored
holons are held until their owner runs `recover` (`recovery.py`), which takes a new seat.
`upkeep/backups/` decides when a backup is made, and where it goes.
"""

from holon_node.upkeep.moving import backup_writer as backup_writer
from holon_node.upkeep.moving import cargo_streams as cargo_streams
from holon_node.upkeep.moving import encryption as encryption
from holon_node.upkeep.moving import source_records as source_records
from holon_node.upkeep.moving.backup_reader import BackupFile as BackupFile
from holon_node.upkeep.moving.backup_reader import Restored as Restored
from holon_node.upkeep.moving.backup_reader import fill as fill
from holon_node.upkeep.moving.events import IDENTITY_OFFLINE as IDENTITY_OFFLINE
from holon_node.upkeep.moving.feature import MOVING as MOVING
