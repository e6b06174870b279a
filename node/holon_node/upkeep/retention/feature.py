"""What retention adds to the node."""

from holon_node.core.concerns import Watch
from holon_node.core.features import Feature, tables_in
from holon_node.upkeep.retention import ages, checks, records, scheduler, settings

RETENTION = Feature(
    tables=tables_in(ages, records),
    sections=(settings.SETTINGS,),
    services=(scheduler.run_pruning,),
    concerns=(Watch(checks.failing_pruning),),
    checks=(checks.check_retention,),
)
