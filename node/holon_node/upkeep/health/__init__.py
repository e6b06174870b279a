"""How the node is doing: `status` at a glance, and `doctor` with what to do about it.

`doctor` knows no feature. It runs the `checks` that each Feature declares, and each check yields findings
that say what is wrong and how to fix it. `checks.py` runs them, and has those of the machine, the holons and
their peers.
"""

from holon_node.upkeep.health.checks import Check, check_holons, check_machine, run_checks
from holon_node.upkeep.health.feature import HEALTH

__all__ = ["HEALTH", "Check", "check_holons", "check_machine", "run_checks"]
