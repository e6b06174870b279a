"""A move, on the new node: it stores a copy that nothing can see, until it is given the seat."""

import logging
from functools import partial

import trio

from holon_node.core import residence
from holon_node.core.addresses import is_loopback, read_address
from holon_node.core.atomic_files import in_thread
from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS, NAMES, SEATS, Hold, Holon, name_key
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Step
from holon_node.core.tables import ABSENT, PREFIX_BYTES, bytes_table
from holon_node.core.transaction import Transaction
from holon_node.peering.channels import Link, holds, new_seats, routes
from holon_node.upkeep.moving import cargo_streams, forwarding_notices
from holon_node.upkeep.moving.destination_records import ARRIVALS, Copy, IncomingMove, Loader, drop
from holon_protocol import cargo
from holon_protocol.cards import open_card
from holon_protocol.encoding import digest
from holon_protocol.errors import Invalid
from holon_protocol.expiry import Stamp, best_age_ms
from holon_protocol.frames import MoveAnswer, MoveOff, MoveOffer, MovePart, MoveQuestion, MoveSeat
from holon_protocol.identity import Key, id_of
from holon_protocol.seats import Seat, open_seat

SPARE_BYTES = 64 * 1024 * 1024  # of disk, which a copy leaves to the holons that live here

_KEY_BYTES = 511 - PREFIX_BYTES

log = logging.getLogger(__name__)


async def asked(runtime: Runtime, link: Link, question: MoveQuestion) -> None:
    ticket = digest(question.secret)
    answer = MoveAnswer(outcome="ticket-unknown")
    if runtime.view.get(ARRIVALS, ticket) is not None:
        async with runtime.part(Loader).lock:
            try:
                answer = await _answer(runtime, link, ticket, question)
            except HolonError as error:
                answer = MoveAnswer(outcome="refused", detail=error.problem[:500])
            except Invalid as error:
                detail = f"it was sent {error}, which it cannot read. Both nodes need the same version."
                answer = MoveAnswer(outcome="refused", detail=detail[:500])
    link.post(answer.changed(query=question.query))


async def _answer(runtime: Runtime, link: Link, ticket: bytes, question: MoveQuestion) -> MoveAnswer:
    # Through the writer: a question whose link broke may have left a decision that is not yet stored.
    if (arrival := await runtime.writer.decide(lambda stored: stored.get(ARRIVALS, ticket))) is None:
        return MoveAnswer(outcome="ticket-unknown")
    if arrival.signed_card is not None and arrival.card.seat.node != link.node:
        return MoveAnswer(outcome="ticket-used")
    if isinstance(question, MoveOffer):
        return await _consider(runtime, link, ticket, arrival, question)
    assert isinstance(question, MovePart | MoveSeat | MoveOff)
    if question.key != arrival.key or arrival.state == "open":
        return MoveAnswer(outcome="dropped")
    if arrival.state == "arrived":
        if isinstance(question, MoveOff) and question.seat is not None:
            await runtime.writer.decide(partial(_give_way, runtime, open_seat(question.seat)))
        return MoveAnswer(outcome="arrived")
    link.welcome()
    if isinstance(question, MovePart) and arrival.state == "staged":
        return MoveAnswer(outcome="staged")
    if isinstance(question, MovePart) and (copy := runtime.part(Loader).loading.pop(arrival.key, None)):
        await _unload(runtime, link, ticket, arrival, copy, question)
        if copy.unpacker.ended:
            return MoveAnswer(outcome="staged")
        runtime.part(Loader).loading[arrival.key] = copy  # not before: a part that fails spoils it
        return MoveAnswer(outcome="more")
    if isinstance(question, MoveSeat) and arrival.state == "staged":
        await runtime.writer.decide(partial(_activate, runtime, link, ticket, arrival, question.seat))
        log.info("%s has moved here", arrival.card.profile.name)
        return MoveAnswer(outcome="arrived")
    await runtime.writer.decide(partial(drop, runtime, ticket))
    return MoveAnswer(outcome="dropped")


def _give_way(runtime: Runtime, seat: Seat, transaction: Transaction) -> None:
    """Holds the holon here, because its owner took this node for lost and recovered it at the old one."""
    if transaction.get(HOLONS, seat.holon.encode()) is not None:
        holds.superseded(Step(runtime, transaction, seat.holon, NODE), seat)


async def _consider(
    runtime: Runtime, link: Link, ticket: bytes, arrival: IncomingMove, offer: MoveOffer
) -> MoveAnswer:
    card, stamp, now = open_card(offer.card), Stamp(*arrival.stamp), runtime.clock.stamp()
    if arrival.state == "arrived" or (arrival.signed_card and arrival.card.holon != card.holon):
        return MoveAnswer(outcome="ticket-used")
    if best_age_ms(stamp, now) >= arrival.lifetime_ms:
        return MoveAnswer(outcome="ticket-expired")
    if card.seat.node != link.node:
        raise HolonError("refused", "the holon's seat names another node than the one that sends it.")
    if offer.layout != cargo.LAYOUT:
        raise Invalid("unknown", f"the layout {offer.layout}")

    def drop_earlier(transaction: Transaction) -> None:
        if transaction.get(HOLONS, card.holon.encode()) is not None:
            raise HolonError("refused", "it has a copy of this holon already.")
        residence.check_room(transaction, card.profile.name)
        for key, each in list(transaction.scan(ARRIVALS)):
            if each.has_copy and each.card.holon == card.holon:
                drop(runtime, key, transaction)

    def make_room(transaction: Transaction) -> None:
        prefix = residence.new_prefix(transaction)
        transaction.put(ABSENT, prefix, b"")
        changes = {"state": "loading", "signed_card": card.signed, "prefix": prefix, "key": key.public}
        transaction.put(ARRIVALS, ticket, arrival.changed(**changes))

    await runtime.writer.decide(drop_earlier)
    await residence.purged(runtime, card.holon)
    await runtime.keys.save(key := Key(runtime.random(32)))
    await runtime.writer.decide(make_room)
    runtime.part(Loader).loading[key.public] = Copy(runtime)
    runtime.signals.fire(ARRIVALS)
    link.welcome()
    return MoveAnswer(outcome="ready", key=key.public)


async def _unload(
    runtime: Runtime, link: Link, ticket: bytes, arrival: IncomingMove, copy: Copy, part: MovePart
) -> None:
    copy.heard_at = trio.current_time()
    if part.offset < copy.offset:
        return
    if part.offset > copy.offset:
        raise Invalid("malformed", "a part out of turn")
    if runtime.store.free_bytes() < SPARE_BYTES:
        raise HolonError("storage", "its disk is full, or nearly.")
    holon_id, records = arrival.card.holon, list(copy.unpacker.feed(part.data))
    for record in records:
        if isinstance(record, cargo.FilePiece) and runtime.home is not None:
            await in_thread(
                runtime, partial(cargo_streams.keep_piece, runtime.home.folder_of(holon_id), record)
            )
        elif isinstance(record, cargo.PrivateKey | cargo.Secrets):
            whose = record.holon if isinstance(record, cargo.Secrets) else id_of(Key(record.seed).public)
            if whose != holon_id:
                raise Invalid("forged", "a key or secrets of another holon")
            await cargo_streams.keep_key(runtime.keys, record)

    def store(transaction: Transaction) -> None:
        for record in records:
            _store(transaction, link, arrival.prefix, record)
        if copy.unpacker.ended:
            transaction.put(ARRIVALS, ticket, arrival.changed(state="staged"))

    await runtime.writer.decide(store)
    copy.offset += len(part.data)


def _store(transaction: Transaction, link: Link, prefix: bytes, record: cargo.Record) -> None:
    if isinstance(record, cargo.Rows):
        table = bytes_table(record.table)
        for key, value in zip(record.keys, record.values, strict=True):
            if len(key) > _KEY_BYTES:
                raise Invalid("oversized", "a key that is too long")
            transaction.put(table, prefix + key, value)
    elif isinstance(record, cargo.Seats):
        for seat in map(open_seat, record.seats):
            transaction.put(SEATS, seat.hash, seat.signed)
    elif isinstance(record, cargo.Whereabouts):
        # The old machine's loopback is not ours.
        usable = [e for e in record.addresses if is_loopback(link.ip) or not _is_on_loopback(e)]
        routes.remember_addresses(transaction, record.node, usable)


def _is_on_loopback(address: str) -> bool:
    read = read_address(address.partition("/p2p/")[0])
    return read is None or is_loopback(read.host) or read.host == "localhost"


def _activate(
    runtime: Runtime,
    link: Link,
    ticket: bytes,
    arrival: IncomingMove,
    signed: bytes,
    transaction: Transaction,
) -> None:
    card, seat = arrival.card, open_seat(signed)
    if (seat.holon, seat.key, seat.node) != (
        card.holon,
        arrival.key,
        runtime.node,
    ) or seat.rank <= card.seat.rank:
        raise Invalid("forged", "a seat that is not the one agreed")
    name = card.profile.name
    if transaction.get(NAMES, name_key(name)) is not None:  # taken since the offer, and too late to refuse
        name = f"{name[:55]} {card.holon[-8:]}"
    hold = Hold(why="moving", reason="it is arriving", epoch=seat.epoch)
    holon = Holon(
        prefix=arrival.prefix,
        id=card.holon,
        name=name,
        signed_seat=card.seat.signed,
        signed_card=card.signed,
        hold=hold,
    )
    residence.enter(transaction, holon)
    transaction.put(ARRIVALS, ticket, arrival.changed(state="arrived"))
    step = residence.unseal(Step(runtime, transaction, holon.id, NODE), hold)
    forwarding_notices.withdraw(step)
    routes.remember_addresses(transaction, link.node, link.addresses)
    new_seats.take(step, seat)
    residence.settle(step, moved=True)
