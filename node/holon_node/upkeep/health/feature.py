"""What `status` and `doctor` add to the node."""

from holon_node.core.features import Feature, operations_in
from holon_node.upkeep.health import checks, operations

HEALTH = Feature(
    operations=operations_in(operations),
    checks=(checks.check_machine, checks.check_network, checks.check_holons),
)
