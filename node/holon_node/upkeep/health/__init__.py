"""How the node is doing: `status` at a glance, and `doctor` with what to do about it.

`doctor` knows no feature. It runs the `checks` that each Feature declares, and each check yields findings
that say what is wrong and how to fix it. `checks.py` runs them, and has those of the machine, the holons and
their peers.
"""

from holon_node.upkeep.health import operations as operations
from holon_node.upkeep.health.checks import Check as Check
from holon_node.upkeep.health.checks import check_holons as check_holons
from holon_node.upkeep.health.checks import check_machine as check_machine
from holon_node.upkeep.health.checks import run_checks as run_checks
from holon_node.upkeep.health.feature import HEALTH as HEALTH
