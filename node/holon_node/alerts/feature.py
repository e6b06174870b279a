"""What alerts add to the node."""

from holon_node.alerts import sending, settings, silence
from holon_node.core import residence
from holon_node.core.features import Feature

ALERTS = Feature(
    operations=(sending.send_test,),
    tables=(sending.CURSORS, silence.SILENT),
    sections=(settings.SECTION,),
    event_families=("node",),
    reactions={
        "config.changed": sending.reconfigure,
        residence.LEAVING: sending.come_or_go,
        residence.SETTLED: sending.come_or_go,
    },
    services=(sending.run_senders,),
    checks=(sending.check_alerts,),
    settled={"node.silent": silence.is_over, "node.back": lambda scope, alert: True},
)
