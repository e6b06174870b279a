"""`move`, on the old node: hold, seal, copy, hand over the seat, and only then forget."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import cbor2
import trio

from holon_node.core import history, residence
from holon_node.core.errors import HolonError
from holon_node.core.events import fields_in
from holon_node.core.features import features_of
from holon_node.core.holons import HOLONS, SEATS
from holon_node.core.operations import Call
from holon_node.core.reports import Report
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Scope, Step
from holon_node.peering.channels import Links, check_not_held, routes
from holon_node.peering.connections import peer_updates
from holon_node.upkeep.moving import cargo_streams, forwarding_notices, keys, source_records
from holon_node.upkeep.moving.destination_requests import ask
from holon_node.upkeep.moving.source_records import DEPARTURES, Departure, MovesInProgress
from holon_node.upkeep.stand_ins import lifecycle as stand_ins
from holon_protocol import cargo, limits
from holon_protocol.frames import MoveAnswer, MoveOff, MoveOffer, MovePart, MoveSeat
from holon_protocol.identity import Key
from holon_protocol.seats import open_seat
from holon_protocol.tickets import MoveTicket

BUSY_S = 30.0
PATIENCE_S = 20.0

_POLL_S = 0.1
_LONGEST_WAIT_S = 30.0
_CANCEL_NOTICE_S = 86_400.0
_NEW_TICKET = "Run `holon-node move --here` on the new node for another."
_REFUSALS = {
    "ticket-unknown": ("The new node does not know this ticket.", _NEW_TICKET),
    "ticket-used": ("The ticket has been used.", _NEW_TICKET),
    "ticket-expired": ("The ticket has expired.", _NEW_TICKET),
    "dropped": ("The new node has dropped its copy: it was restarted, or told to.", "Try again."),
}

log = logging.getLogger(__name__)


class Moved(Report):
    name: str
    id: str
    node: str
    epoch: int
    size_bytes: int


async def move_holon(call: Call, ticket: MoveTicket, identity: Key) -> Moved:
    runtime, holon = call.runtime, call.scope().holon
    offer = MoveOffer(secret=ticket.secret, card=holon.signed_card, layout=cargo.LAYOUT)
    key = _expect(await ask(runtime, ticket, offer, 0), "ready").key or bytes(32)
    departure = Departure(holon=holon.id, ticket=ticket, key=key)

    def begin(step: Step) -> None:
        check_not_held(step)
        if step.holon.signed_card != holon.signed_card:
            raise HolonError("refused", f"{holon.name} changed just as its move began.", "Try again.")
        peer_updates.probe_channels(step)
        source_records.begin(departure, step)

    await call.decide(begin)
    try:
        await _seal(call)
        size = await _copy(call.scope(), departure)
        seat = keys.next_seat(call.scope(), identity, key, ticket.node)
        departure = await call.decide(partial(source_records.hand_over, seat))
    except HolonError as error:
        with suppress(HolonError):  # else `finish_open_moves` does it, once the disk has room
            await call.decide(partial(source_records.call_off, key))
        raise HolonError(error.code, error.problem, f"{holon.name} stays here. {error.fix}") from None
    await _finish(runtime, departure, PATIENCE_S)
    return Moved(name=holon.name, id=holon.id, node=ticket.node, epoch=seat.epoch, size_bytes=size)


def _expect(answer: MoveAnswer, *outcomes: str) -> MoveAnswer:
    if answer.outcome in outcomes:
        return answer
    refusal = (
        f"The new node refused: {answer.detail or answer.outcome}",
        "Fix that on the new node, and try again.",
    )
    raise HolonError("refused", *_REFUSALS.get(answer.outcome, refusal))


async def _seal(call: Call) -> None:
    def seal_unless_busy(step: Step) -> str | None:
        reason = next(filter(None, (busy(step) for busy in features_of(call.runtime).busy)), None)
        if reason is None:
            source_records.seal(step)
        return reason

    deadline = trio.current_time() + BUSY_S
    while (reason := await call.decide(seal_unless_busy)) is not None:
        if trio.current_time() >= deadline:
            raise HolonError("refused", f"It cannot move now: {reason}.", "Try again when that has ended.")
        await trio.sleep(_POLL_S)


async def _copy(scope: Scope, departure: Departure) -> int:
    ticket, size, answer = departure.ticket, 0, None
    for chunk in cargo_streams.chunks_of(_cargo(scope)):
        part = MovePart(secret=ticket.secret, key=departure.key, offset=size, data=chunk)
        answer = _expect(await ask(scope.runtime, ticket, part, PATIENCE_S), "more", "staged")
        size += len(chunk)
    assert answer is not None
    _expect(answer, "staged")
    return size


def _cargo(scope: Scope) -> Iterator[cargo.Record]:
    """All that the holon owns. It is sealed, so its rows cannot change, and no snapshot is needed."""
    runtime, seats = scope.runtime, _Seats(scope)
    yield cargo.Begin(layout=cargo.LAYOUT, time=scope.time_ms)
    for table in features_of(runtime).tables.values():
        for rows in () if table.of_node else cargo_streams.rows_of(runtime.store, table.name, scope.prefix):
            yield rows
            if table is history.EVENTS:
                seats.note_signers(rows)
    yield seats.record()
    for node in dict.fromkeys([route.node for _, route in scope.scan(routes.ROUTES)]):
        own = runtime.part(Links).addresses() if node == runtime.node else ()
        addresses = (*own, *routes.addresses_of(runtime.view, node))[: limits.ADDRESSES]
        yield cargo.Whereabouts(node=node, addresses=addresses)
    if runtime.home is not None:
        folder = runtime.home.folder_of(scope.id)
        yield from cargo_streams.pieces_of(cargo_streams.files_under(folder), folder)
    yield from cargo_streams.keys_of(runtime.keys, scope.id)
    yield cargo.End()


class _Seats:
    """The node keeps seats for all of its holons together. Those of strangers to this one stay behind."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._holons = {scope.id, *(peer.decode() for peer, _ in scope.scan(routes.ROUTES))}

    def note_signers(self, events: cargo.Rows) -> None:
        for key, stored in zip(events.keys, events.values, strict=True):
            with suppress(cbor2.CBORError, ValueError, TypeError):  # damage moves too, for `verify` to find
                event = dict(fields_in(self._scope, int.from_bytes(key), stored))
                self._holons.add(dict(event.get("cause", {})).get("holon") or self._scope.id)

    def record(self) -> cargo.Seats:
        known = [signed for _, signed in self._scope.view.scan(SEATS)]
        return cargo.Seats(seats=tuple(each for each in known if open_seat(each).holon in self._holons))


async def _finish(runtime: Runtime, departure: Departure, patience_s: float) -> None:
    call, ticket = Call(runtime, departure.holon, NODE), departure.ticket
    name = call.scope().holon.name
    assert departure.seat is not None
    try:
        question = MoveSeat(secret=ticket.secret, key=departure.key, seat=departure.seat)
        answer = _expect(await ask(runtime, ticket, question, patience_s), "arrived", "dropped")
        if answer.outcome == "arrived":
            await call.decide(partial(_forget, departure))
            log.info("%s has moved to %s", name, ticket.node)
            return
    except HolonError as error:
        runtime.part(MovesInProgress).failures[departure.holon] = error.problem
        problem = f"{name} has been handed over, and its arrival is not confirmed. {error.problem}"
        raise HolonError(error.code, problem, UNCONFIRMED) from None
    await call.decide(partial(source_records.call_off, departure.key))
    problem, fix = _REFUSALS["dropped"]
    raise HolonError("refused", problem, f"{name} stays here. {fix}")


UNCONFIRMED = (
    "The move finishes by itself once both nodes run and can reach each other. "
    "Only if the new node is lost for good, run `holon-node recover` here."
)


def _forget(departure: Departure, step: Step) -> None:
    if source_records.of(step) == departure and departure.seat is not None:  # or its owner has recovered it
        forwarding_notices.leave_address(step, open_seat(departure.seat), departure.ticket.addresses)
        step.transaction.put(DEPARTURES, departure.key, None)
        stand_ins.delete_all(step)
        residence.remove(step)


async def finish_open_moves(runtime: Runtime) -> None:
    """Ends each move that a crash, a lost link or a Ctrl-C left open."""
    watch, tended = runtime.part(MovesInProgress), set[bytes]()
    async with trio.open_nursery() as nursery:
        while True:
            left = {key for key, each in runtime.view.scan(DEPARTURES) if each.holon not in watch.in_hand}
            for key in sorted(left - tended):
                nursery.start_soon(_retry_until_done, runtime, key)
            tended = {key for key in tended | left if runtime.view.get(DEPARTURES, key)}
            await runtime.signals.wait(DEPARTURES)


async def _retry_until_done(runtime: Runtime, key: bytes) -> None:
    wait_s, since = 0.5, trio.current_time()
    while (departure := runtime.view.get(DEPARTURES, key)) is not None:
        try:
            if departure.off:
                if trio.current_time() - since < _CANCEL_NOTICE_S:
                    holon = runtime.view.get(HOLONS, departure.holon.encode())
                    seat = None if holon is None else holon.signed_seat
                    off = MoveOff(secret=departure.ticket.secret, key=key, seat=seat)
                    _expect(await ask(runtime, departure.ticket, off, 0), "arrived", *_REFUSALS)
                await runtime.writer.decide(lambda transaction: transaction.put(DEPARTURES, key, None))
            elif departure.seat is None:
                await Call(runtime, departure.holon, NODE).decide(partial(source_records.call_off, key))
            else:
                await _finish(runtime, departure, 0)
        except HolonError:
            await trio.sleep(wait_s := min(2 * wait_s, _LONGEST_WAIT_S))
