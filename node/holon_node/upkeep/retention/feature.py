"""What retention adds to the node."""

from holon_node.core.features import Feature
from holon_node.upkeep.retention import ages, checks, progress, scheduler, settings

RETENTION = Feature(
    tables=(ages.UPTIMES, ages.MARKS, progress.LEDGERS, progress.SPARED),
    sections=(settings.SETTINGS,),
    services=(scheduler.run_rounds,),
    checks=(checks.check_retention,),
)
