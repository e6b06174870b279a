"""The operations that move and recover a holon, and manage its keys."""

import base64
import io
import textwrap
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Annotated

from pydantic import Field

from holon_node.core import history
from holon_node.core.addresses import typed_route
from holon_node.core.atomic_files import in_thread
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.holons import all_holons
from holon_node.core.operations import Call, procedure, query
from holon_node.core.reports import Duration, Reference, Report, as_time
from holon_node.core.residence import STREAM
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.transaction import Transaction
from holon_node.core.typed import tickets as pasted
from holon_node.peering.channels import Links, check_not_held, new_seats
from holon_node.peering.connections import peer_updates
from holon_node.upkeep.moving import (
    destination_records,
    encryption,
    keys,
    recovery,
    source_side,
)
from holon_node.upkeep.moving.destination_records import ARRIVALS, KEPT, IncomingMove, Loader
from holon_node.upkeep.moving.encryption import Passphrase
from holon_node.upkeep.moving.keys import IdentityText
from holon_node.upkeep.moving.recovery import Recovery
from holon_node.upkeep.moving.source_records import DEPARTURES, MovesInProgress
from holon_node.upkeep.moving.source_side import Moved
from holon_protocol import limits
from holon_protocol.connections import SECRET_BYTES
from holon_protocol.encoding import digest
from holon_protocol.identity import id_of
from holon_protocol.tickets import MoveTicket, read_move_ticket, write_move_ticket


@procedure("move")
async def move(
    call: Call,
    ticket: Annotated[str, Field(max_length=16384)],
    *,
    identity: IdentityText | None = None,
    passphrase: Passphrase | None = None,
) -> Moved:
    """Gives this holon, with its keys and secrets, to the node that made the ticket with `move.here`."""
    scope, watch = call.scope(), call.runtime.part(MovesInProgress)
    target = _read(call.runtime, ticket)
    check_not_held(scope)
    if (holon := scope.holon).retired or (holon.parent is not None and holon.card.profile.kind != "team"):
        problem = f"{holon.name} is a private child, or has ended, and those do not move."
        raise HolonError("refused", problem, "Move its parent once it has no child at work.")
    if scope.id in watch.in_hand:
        raise HolonError("refused", f"{scope.holon.name} is moving already.", "Wait for that to end.")
    watch.in_hand.add(scope.id)
    try:
        return await source_side.move_holon(call, target, await keys.identity_key(call, identity, passphrase))
    finally:
        watch.in_hand.remove(scope.id)
        call.runtime.signals.fire(DEPARTURES)


def _read(runtime: Runtime, text: str) -> MoveTicket:
    fix = "Copy the whole of what `holon-node move --here` printed on the new node."
    ticket = pasted.read_pasted(text, pasted.MOVE, read_move_ticket, "a ticket for a move", fix)
    if ticket.node == runtime.node:
        raise HolonError(
            "refused",
            "This node made that ticket.",
            "Run `move --here` on the new node, and `move` on the old.",
        )
    return ticket


class Welcome(Report):
    ticket: str
    addresses: tuple[str, ...]
    expires: datetime


class Cancelled(Report):
    tickets: int
    dropped: tuple[str, ...]  # the holons whose unfinished copies were deleted


@procedure("move.here", on_node=True)
async def here(call: Call, *, expires: Duration = "1h", at: Reference | None = None) -> Welcome:
    """Makes a ticket with which one holon can move to this node, with all its code and grants."""
    runtime = call.runtime
    secret, stamp = runtime.random(SECRET_BYTES), runtime.clock.stamp()
    arrival = IncomingMove(stamp=tuple(stamp), lifetime_ms=duration_ms(expires))
    named = [] if at is None else [str(typed_route(at))]
    addresses = (*named, *runtime.part(Links).addresses())[: limits.ADDRESSES]

    def issue(transaction: Transaction) -> None:
        kept = list(transaction.scan(ARRIVALS))
        if len(kept) >= KEPT:
            spare = [(each.state == "arrived", each.stamp[0], key) for key, each in kept if not each.has_copy]
            if not spare:
                raise HolonError(
                    "refused", f"{KEPT:,} moves are unfinished.", "Run `holon-node move --cancel`."
                )
            transaction.put(ARRIVALS, min(spare)[-1], None)
        transaction.put(ARRIVALS, digest(secret), arrival)

    await runtime.writer.decide(issue)
    ticket = write_move_ticket(MoveTicket(node=runtime.node, addresses=addresses, secret=secret))
    return Welcome(ticket=ticket, addresses=addresses, expires=as_time(stamp.time_ms + arrival.lifetime_ms))


@procedure("move.cancel", on_node=True)
async def cancel(call: Call) -> Cancelled:
    """Ends this node's open tickets, and deletes each copy that has not come to life."""

    def decide(transaction: Transaction) -> Cancelled:
        found = [
            (key, each)
            for key, each in transaction.scan(ARRIVALS)
            if each.state != "arrived" and each.lifetime_ms
        ]
        for key, _ in found:
            destination_records.drop(call.runtime, key, transaction, lifetime_ms=0)
        return Cancelled(
            tickets=len(found), dropped=tuple(e.card.profile.name for _, e in found if e.has_copy)
        )

    async with call.runtime.part(Loader).lock:
        return await call.runtime.writer.decide(decide)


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
    recovery.check_recoverable(call.scope(), stolen)
    done = await call.decide(
        partial(recovery.take_over, await keys.identity_key(call, identity, passphrase), stolen)
    )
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
        own = Call(call.runtime, holon.id, call.source)
        if own.scope().holon.hold is not None and not holon.stands_in:  # those follow their host
            try:
                recovered.append(await recover.run(own, {}))
            except HolonError as error:
                if not holon.retired:  # one that was removed has no identity key, and needs none
                    left.append(str(error))
    return Recoveries(recovered=tuple(recovered), left=tuple(left))


class Keys(Report):
    name: str
    id: str
    epoch: int
    signing_key: str
    node: str
    identity_here: bool
    stolen_through: int  # seats up to this epoch are cut off


class ExportedKey(Report):
    identity: str


@query("key.show", offline=True)
def show(scope: Scope) -> Keys:
    """The present seat, and whether the identity key is on this node."""
    return _keys_report(scope)


def _keys_report(scope: Scope) -> Keys:
    holon = scope.holon
    return Keys(
        name=holon.name,
        id=holon.id,
        epoch=holon.seat.epoch,
        signing_key=id_of(holon.seat.key),
        node=holon.seat.node,
        identity_here=scope.runtime.keys.find(holon.identity) is not None,
        stolen_through=holon.seat.stolen,
    )


@procedure("key.change", offline=True)
async def change(
    call: Call, *, identity: IdentityText | None = None, passphrase: Passphrase | None = None
) -> Keys:
    """Takes a new signing key, and deletes the old one. Nothing that is undelivered is lost."""
    check_not_held(call.scope())
    key = await keys.identity_key(call, identity, passphrase)

    def decide(step: Step) -> Keys:
        check_not_held(step)
        peer_updates.probe_channels(step)
        new_seats.take(step, keys.seat_here(step, key))
        return _keys_report(step)

    return await call.decide(decide)


@procedure("key.export", offline=True)
async def export(call: Call, passphrase: Passphrase) -> ExportedKey:
    """The identity key under a passphrase, as text. It stays on the node until `key.remove`."""
    key, holon, sealed = await keys.identity_key(call, None, None), call.scope().holon, io.BytesIO()
    derived = await in_thread(
        call.runtime, partial(encryption.VaultKey.of, passphrase, call.runtime.random(16))
    )
    sealer = encryption.Sealer(sealed, encryption.IDENTITY, derived)
    sealer.write(key.seed)
    sealer.finish()
    lines = textwrap.wrap(base64.b64encode(sealed.getvalue()).decode(), 64)
    return ExportedKey(identity="\n".join([f"# The identity key of {holon.id}", *lines, ""]))


@procedure("key.remove", offline=True)
async def remove(call: Call, identity: IdentityText, passphrase: Passphrase) -> Keys:
    """Deletes the identity key from the node, on being shown a copy that opens."""
    key = await keys.identity_key(call, identity, passphrase)
    await call.decide(partial(_note, "offline"))
    await call.runtime.keys.forget(key.public)
    return _keys_report(call.scope())


@procedure("key.add", offline=True)
async def add(call: Call, identity: IdentityText, passphrase: Passphrase) -> Keys:
    """Puts the identity key back on the node."""
    key = await keys.identity_key(call, identity, passphrase)
    await call.decide(partial(_note, "online"))
    await call.runtime.keys.save(key)
    return _keys_report(call.scope())


def _note(where: str, step: Step) -> None:
    history.record(step, Entry(f"holon.identity_{where}", {}, (STREAM,)))
