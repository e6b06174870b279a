"""How the node is doing: one table of concerns, and `health`, `status` and `doctor`.

Each feature declares how to find what is wrong now (`core/concerns.py`). `table.py` gathers that for a holon,
adds what its parts have told (`parts.py`), and orders it. Every reader asks the table, which looks afresh and
needs no disk, so an answer is never older than its question.

`recording.py` follows behind. It stores each concern that lasts, which keeps its `since` and acknowledgement
through a restart, and records the events that become alerts. `observers.py` tells the holon's own wholes.
`summary.py` and `ping.py` tell an owner who is away that silence means health.

`doctor` shows the table, and adds the facts and advice of each Feature's `checks` (`checks.py`).
"""

from holon_node.upkeep.health import observers as observers
from holon_node.upkeep.health import operations as operations
from holon_node.upkeep.health import parts as parts
from holon_node.upkeep.health import table as table
from holon_node.upkeep.health.checks import Check as Check
from holon_node.upkeep.health.checks import check_holons as check_holons
from holon_node.upkeep.health.checks import check_machine as check_machine
from holon_node.upkeep.health.checks import run_checks as run_checks
from holon_node.upkeep.health.feature import HEALTH as HEALTH
from holon_node.upkeep.health.parts import ask_afresh as ask_afresh
from holon_node.upkeep.health.records import LEVELS as LEVELS
from holon_node.upkeep.health.records import Listed as Listed
from holon_node.upkeep.health.records import state_of as state_of
