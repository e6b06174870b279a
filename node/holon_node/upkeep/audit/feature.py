"""What reading the history adds to the node."""

from holon_node.core.features import Feature, operations_in
from holon_node.upkeep.audit import events, inspection, operations

AUDIT = Feature(
    operations=operations_in(operations),
    feeds=(operations.FEED,),
    events=(events.STORE,),
    services=(inspection.inspect_now_and_then,),
    machine_concerns=(inspection.concerns,),
)
