"""What travelling files add to the node."""

from holon_node.core import residence
from holon_node.core.features import Feature, operations_in, tables_in
from holon_node.peering.attachments import (
    chunk_server,
    downloads,
    events,
    operations,
    records,
    references,
    repairs,
    settings,
)
from holon_node.peering.channels import GAP

ATTACHMENTS = Feature(
    operations=operations_in(operations),
    envelopes=(chunk_server.KIND, *downloads.KINDS),
    tables=tables_in(records),
    sections=(settings.SETTINGS,),
    events=(events.ATTACHMENT,),
    timers={references.TIMER: references.forget_if_unused},
    reactions={
        residence.SETTLED: lambda step, _: step.signal(records.UNCHECKED),
        **dict.fromkeys((residence.RECOVERED, GAP, "connection.card_changed"), downloads.ask_again),
    },
    on_prune=(references.release_files,),
    repairs=(repairs.repair,),
    services=(downloads.check_hashes,),
)
