"""What retention adds to the node."""

from holon_node.core.features import Feature
from holon_node.upkeep.retention import ages, checks, records, scheduler, settings

RETENTION = Feature(
    tables=(ages.UPTIMES, ages.MARKS, records.PROGRESS, records.SPARED),
    sections=(settings.SETTINGS,),
    services=(scheduler.run_pruning,),
    checks=(checks.check_retention,),
)
