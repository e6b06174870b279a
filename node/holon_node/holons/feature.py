"""What creating and configuring add to the node."""

from holon_node.core.features import Feature
from holon_node.holons import configuring, creating

HOLONS = Feature(
    operations=(creating.new, configuring.check, configuring.apply, configuring.config),
    event_families=("holon", "config", "charter"),
    lasting=("holon.*", "config.*", "charter.*"),
)
