"""What reading the history adds to the node."""

from holon_node.core.features import Feature, operations_in
from holon_node.upkeep.audit import operations

AUDIT = Feature(
    operations=operations_in(operations),
    feeds=(operations.FEED,),
)
