"""What moves, backups and keys add to the node."""

from collections.abc import Iterator

from holon_node.core.concerns import Concern, Watch
from holon_node.core.features import Feature, operations_in, tables_in
from holon_node.core.hooks import Finding
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.peering.channels import GAP, queries
from holon_node.upkeep.moving import (
    clone_detection,
    destination_records,
    destination_side,
    events,
    forwarding_notices,
    operations,
    source_records,
    source_side,
)
from holon_protocol.frames import MoveAnswer, MoveNotice, MoveOff, MoveOffer, MovePart, MoveSeat, Twin


def _departure(scope: Scope) -> Iterator[Concern]:
    departure = scope.holon.hold and source_records.of(scope)
    if departure and departure.seat is None:
        fix = "Wait. If the move is cut short, the holon stays here and goes on by itself."
        yield Concern("moving", "warning", "it is being copied to its new node.", fix)
    elif departure:
        why = scope.runtime.part(source_records.MovesInProgress).failures.get(scope.id, "")
        text = f"it has been handed to {departure.ticket.node}, which has not confirmed."
        yield Concern("moving", "problem", text, source_side.UNCONFIRMED, why)


def _check_moves(runtime: Runtime) -> Iterator[Finding]:
    for _, arrival in runtime.view.scan(destination_records.ARRIVALS):
        if arrival.has_copy:
            text = f"{arrival.card.profile.name} is on its way here, and still belongs to its old node."
            fix = "Keep both nodes running. `holon-node move --cancel` drops the copy."
            yield Finding(level="warning", text=text, fix=fix)


MOVING = Feature(
    operations=operations_in(operations),
    frames={
        **{each.type: destination_side.asked for each in (MoveOffer, MovePart, MoveSeat, MoveOff)},
        MoveAnswer.type: queries.answered,
        MoveNotice.type: forwarding_notices.noticed,
        Twin.type: clone_detection.told,
    },
    tables=tables_in(source_records, destination_records, forwarding_notices),
    events=(events.HOLON,),
    reactions={GAP: clone_detection.note_gap},
    services=(
        source_side.finish_open_moves,
        destination_records.drop_stalled,
        forwarding_notices.run_forwarding,
        clone_detection.watch_for_twins,
    ),
    concerns=(Watch(_departure),),
    checks=(_check_moves,),
)
