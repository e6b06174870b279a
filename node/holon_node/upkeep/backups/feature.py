"""What backups add to the node."""

from holon_node.core.features import Feature, operations_in, tables_in
from holon_node.peering.channels import queries
from holon_node.upkeep.backups import (
    concerns,
    events,
    keeper_operations,
    keeper_side,
    operations,
    records,
    schedule,
)
from holon_protocol import frames
from holon_protocol.frames import BackupAnswer, BackupFetch, BackupOffer, BackupPart

BACKUPS = Feature(
    operations=operations_in(operations, keeper_operations),
    frames={
        **{each.type: keeper_side.asked for each in (BackupOffer, BackupPart, BackupFetch)},
        BackupAnswer.type: queries.answered,
    },
    extensions=(frames.BACKUPS,),
    tables=tables_in(records),
    events=(events.BACKUPS,),
    services=(schedule.run_schedule, keeper_side.run_keeper),
    machine_concerns=(concerns.of_machine,),
    checks=(concerns.check_backups,),
)
