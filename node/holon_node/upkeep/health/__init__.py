"""How the node is doing: `status` at a glance, and `doctor` with what to do about it."""

from holon_node.upkeep.health.doctor import Check, check_holons, check_machine, run_checks
from holon_node.upkeep.health.feature import HEALTH

__all__ = ["HEALTH", "Check", "check_holons", "check_machine", "run_checks"]
