"""`recover`: the owner's word that this copy is the one, whatever another has done."""

from contextlib import suppress
from functools import partial

from holon_node.core import history, residence
from holon_node.core.errors import HolonError
from holon_node.core.holons import all_holons, held_error
from holon_node.core.operations import Call, procedure
from holon_node.core.reports import Report
from holon_node.core.steps import Entry, Scope, Step
from holon_node.peering.channels import Abandoned, new_seats, outbox, routes
from holon_node.upkeep.moving import keys, source_records
from holon_node.upkeep.moving.encryption import Passphrase
from holon_node.upkeep.moving.keys import IdentityText
from holon_protocol.identity import Key

_LISTED = 1000  # in the event, for each peer


class Recovery(Report):
    name: str
    epoch: int
    abandoned: tuple[Abandoned, ...]
    warnings: tuple[str, ...] = ()


class Recoveries(Report):
    recovered: tuple[Recovery, ...]
    left: tuple[str, ...]  # why each of the others is still held


@procedure("recover", offline=True)
async def recover(
    call: Call,
    *,
    stolen: bool = False,
    identity: IdentityText | None = None,
    passphrase: Passphrase | None = None,
) -> Recovery:
    """Gives a held holon a new seat. Its undelivered envelopes are listed, and none is sent again.

    `stolen` also cuts off every earlier seat, and needs no hold.
    """
    _check(call.scope(), stolen)
    done = await call.decide(partial(_recover, await keys.identity_key(call, identity, passphrase), stolen))
    # Its private children are held with it, and its owner does not deal with those. A team may have moved.
    for each in all_holons(call.runtime.view):
        if each.parent == call.holon_id and each.hold and (each.retired or each.card.profile.kind != "team"):
            with suppress(HolonError):
                await recover.run(Call(call.runtime, each.id, call.source), {})
    return done


@procedure("recover_all", on_node=True, offline=True)
async def recover_all(call: Call) -> Recoveries:
    """Recovers each holon that was restored or cloned, and whose identity key is here."""
    recovered, left = [], []
    for holon in all_holons(call.runtime.view):
        if (own := Call(call.runtime, holon.id, call.source)).scope().holon.hold is not None:
            try:
                recovered.append(await recover.run(own, {}))
            except HolonError as error:
                left.append(str(error))
    return Recoveries(recovered=tuple(recovered), left=tuple(left))


def _check(scope: Scope, stolen: bool) -> None:
    holon = scope.holon
    if holon.hold is None and not stolen:
        raise HolonError("refused", f"{holon.name} is not held.", "There is nothing to recover.")
    found = source_records.of(scope)
    if found is not None and (found.seat is None or source_records.is_in_hand(scope)):
        raise held_error(holon)


def _recover(identity: Key, stolen: bool, step: Step) -> Recovery:
    _check(step, stolen)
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
