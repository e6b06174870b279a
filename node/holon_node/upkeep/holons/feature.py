"""What creating and configuring add to the node."""

from holon_node.core.concerns import Watch
from holon_node.core.features import Feature, operations_in
from holon_node.upkeep.holons import (
    config_warnings,
    controls,
    events,
    operations,
    repairs,
    setting_operations,
)

HOLONS = Feature(
    operations=operations_in(operations, setting_operations),
    sections=(controls.SETTINGS, controls.CONTROLS, controls.LOCATION),
    events=(events.HOLON, events.CONFIG, events.CHARTER),
    repairs=(repairs.repair,),
    concerns=(Watch(config_warnings.concerns, after=("config.changed",)),),
)
