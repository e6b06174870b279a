"""What `remove` adds to the node."""

from holon_node.core.features import Feature, operations_in
from holon_node.removal import goodbyes, operations

REMOVAL = Feature(
    operations=operations_in(operations),
    tables=(goodbyes.REMOVALS,),
    services=(goodbyes.finish_removals,),
    checks=(goodbyes.check_removals,),
)
