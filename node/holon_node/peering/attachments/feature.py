"""What travelling files add to the node."""

from holon_node.core import residence
from holon_node.core.features import Feature
from holon_node.peering.attachments import chunk_server, downloads, events, operations, records, references
from holon_node.peering.channels import GAP

ATTACHMENTS = Feature(
    operations=(
        *(operations.add, operations.upload, operations.read, operations.wait),
        *(operations.list_files, operations.fetch, operations.remove),
    ),
    envelopes=(chunk_server.KIND, *downloads.KINDS),
    tables=records.TABLES,
    sections=(records.SETTINGS,),
    events=(events.ATTACHMENT,),
    timers={references.TIMER: references.forget_if_unused},
    reactions={
        residence.SETTLED: lambda step, _: step.signal(records.UNCHECKED),
        **dict.fromkeys((residence.RECOVERED, GAP, "connection.card_changed"), downloads.ask_again),
    },
    on_prune=(references.release_files,),
    services=(downloads.check_hashes,),
)
