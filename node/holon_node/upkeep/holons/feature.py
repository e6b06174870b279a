"""What creating and configuring add to the node."""

from holon_node.core.features import Feature, operations_in
from holon_node.upkeep.holons import events, operations

HOLONS = Feature(
    operations=operations_in(operations),
    events=(events.HOLON, events.CONFIG, events.CHARTER),
)
