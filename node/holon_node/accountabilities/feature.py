"""What accountabilities add to the node."""

from holon_node.accountabilities import monitors, operations, outcomes, statuses
from holon_node.accountabilities.settings import SECTION
from holon_node.accountabilities.tables import MEMORIES
from holon_node.core import residence
from holon_node.core.concerns import Watch
from holon_node.core.features import Feature, operations_in

ACCOUNTABILITIES = Feature(
    operations=operations_in(operations),
    tables=(MEMORIES,),
    sections=(SECTION,),
    reactions={
        **outcomes.REACTIONS,
        residence.HELD: monitors.restart,
        residence.SETTLED: monitors.restart,
        residence.LEAVING: monitors.leave,
    },
    accountabilities=(statuses.statuses,),
    concerns=(Watch(statuses.concerns, after=("config.changed",)),),
    services=(monitors.run_monitors,),
    closings=(monitors.store_counted_time,),
)
