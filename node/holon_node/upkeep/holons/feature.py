"""What creating and configuring add to the node."""

from holon_node.core.features import Feature
from holon_node.upkeep.holons import configuration, creation, events

HOLONS = Feature(
    operations=(creation.new, configuration.check, configuration.apply, configuration.config),
    events=(events.HOLON, events.CONFIG, events.CHARTER),
)
