"""What telemetry adds to the node."""

from holon_node.core import residence
from holon_node.core.concerns import Watch
from holon_node.core.features import Feature, tables_in
from holon_node.gateways.telemetry import exporter, settings

TELEMETRY = Feature(
    tables=tables_in(exporter),
    sections=(settings.SECTION,),
    reactions=dict.fromkeys(("config.changed", residence.SETTLED), exporter.reconfigure),
    services=(exporter.run_exporter,),
    concerns=(Watch(exporter.concerns, after=("config.changed",)),),
)
