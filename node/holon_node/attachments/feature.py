"""What travelling files add to the node."""

from holon_node.attachments import attaching, fetching, handling, records, serving
from holon_node.channels.inbox import GAP
from holon_node.core import residence
from holon_node.core.features import Feature

ATTACHMENTS = Feature(
    operations=(
        *(handling.add, handling.upload, handling.read, handling.wait),
        *(handling.list_files, handling.fetch, handling.remove),
    ),
    envelopes=(serving.KIND, *fetching.KINDS),
    tables=records.TABLES,
    sections=(records.SETTINGS,),
    event_families=("attachment",),
    timers={attaching.TIMER: attaching.forget_if_unused},
    reactions={
        residence.SETTLED: lambda step, _: step.signal(records.UNCHECKED),
        **dict.fromkeys((residence.RECOVERED, GAP, "connection.card_changed"), fetching.ask_again),
    },
    tidies=(attaching.let_go,),
    services=(fetching.check_hashes,),
)
