"""What alerts add to the node."""

from holon_node.core import residence
from holon_node.core.concerns import Watch
from holon_node.core.features import Feature, operations_in, tables_in
from holon_node.upkeep.alerts import events, operations, senders, settings, silent_nodes

ALERTS = Feature(
    operations=operations_in(operations),
    tables=tables_in(senders, silent_nodes),
    sections=(settings.SECTION,),
    events=(events.NODE,),
    reactions={
        "config.changed": senders.reconfigure,
        residence.LEAVING: senders.come_or_go,
        residence.SETTLED: senders.come_or_go,
    },
    services=(senders.run_senders,),
    concerns=(Watch(senders.undelivered), Watch(silent_nodes.silent)),
    settled={"node.silent": silent_nodes.is_over, "node.back": lambda scope, alert: True},
)
