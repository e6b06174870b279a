"""Recovery: the owner declares that this copy of a holon is the real one, whatever another has done."""

from holon_node.core import history, residence
from holon_node.core.errors import HolonError
from holon_node.core.holons import held_error
from holon_node.core.reports import Report
from holon_node.core.steps import Entry, Scope, Step
from holon_node.peering.channels import new_seats, outbox, routes
from holon_node.upkeep.moving import keys, source_records
from holon_protocol.identity import Key

_LISTED = 1000  # in the event, for each peer


class Recovery(Report):
    name: str
    epoch: int
    abandoned: tuple[new_seats.Abandoned, ...]
    warnings: tuple[str, ...] = ()


def check_recoverable(scope: Scope, stolen: bool) -> None:
    holon = scope.holon
    if holon.hold is None and not stolen:
        raise HolonError("refused", f"{holon.name} is not held.", "There is nothing to recover.")
    found = source_records.of(scope)
    if found is not None and (found.seat is None or source_records.is_in_hand(scope)):
        raise held_error(holon)


def take_over(identity: Key, stolen: bool, step: Step) -> Recovery:
    check_recoverable(step, stolen)
    was_sealed, node = step.holon.is_sealed, step.holon.seat.node
    if was_sealed:
        source_records.give_up(step)
        step = residence.unseal(step, step.holon.hold and step.holon.hold.changed(sealed=False))
    seat = keys.seat_here(step, identity, stolen=stolen)
    delivered = {
        route.peer: list(outbox.delivered(step, route.peer)) for _, route in list(step.scan(routes.ROUTES))
    }
    abandoned = new_seats.abandon_all(step)
    new_seats.take(step, seat)
    listed = [{**each.model_dump(), "events": list(each.events[:_LISTED])} for each in abandoned]
    history.record(
        step,
        Entry(
            residence.RECOVERED,
            {"epoch": seat.epoch, "abandoned": listed, "delivered": delivered},
            (residence.STREAM,),
        ),
    )
    if was_sealed:
        residence.settle(step, moved=False)
    warnings = _dangers(step, node) if stolen else ()
    return Recovery(name=step.holon.name, epoch=seat.epoch, abandoned=abandoned, warnings=warnings)


def _dangers(step: Step, old_node: str) -> tuple[str, ...]:
    dangers = {
        "The identity key is on this node. If it was on the stolen one too, the thief can take a later seat: "
        "then have your peers block this holon, and make a new one.": step.runtime.keys.find(
            step.holon.identity
        ),
        "This node still has the stolen one's id, with which a thief can break its links. "
        "`holon-node move` the holon to a new home.": old_node == step.runtime.node,
        "The thief has this holon's secrets. Replace each where it was issued.": step.runtime.keys.secrets(
            step.id
        ),
    }
    return tuple(text for text, applies in dangers.items() if applies)
