"""Backups that look after themselves: checked, made on a schedule, rotated, and kept by a peer.

A backup counts only if the store was sound before it, and the file was read back whole (`files.py`). It never
replaces one that holds more (`contents.py`). `upkeep/moving/` has the format.

A *target* is a folder or a peer that gets backups on a schedule (`schedule.py`). A peer that has agreed to
hold them is a *keeper* (`keeper_side.py`). It stores the same encrypted files that a folder would, so it can
read nothing. A new card fetches them with a ticket from the keeper's owner (`transfers.py`).

Backups are the node's, and not a holon's. So a service times them, and not a stored timer, which belongs to
one holon and cannot fire while the card refuses writes: that is when a backup is most wanted.
"""

from holon_node.upkeep.backups import folders as folders
from holon_node.upkeep.backups import transfers as transfers
from holon_node.upkeep.backups.feature import BACKUPS as BACKUPS
from holon_node.upkeep.backups.records import left_stranded as left_stranded
