"""What the new node keeps about a move: its tickets, and the copies that have come on them."""

from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

import trio

from holon_node.core import residence
from holon_node.core.addresses import typed_route
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.operations import Call, procedure
from holon_node.core.reports import Duration, Reference, Report, as_time
from holon_node.core.runtime import Runtime
from holon_node.core.tables import of_node, table_of
from holon_node.core.transaction import Transaction
from holon_node.peering.channels import Links
from holon_node.upkeep.moving import cargo_streams
from holon_protocol import limits
from holon_protocol.cards import Card, open_card
from holon_protocol.connections import SECRET_BYTES
from holon_protocol.encoding import digest
from holon_protocol.tickets import MoveTicket, write_move_ticket
from holon_protocol.values import Items, Value

KEPT = 1000
IDLE_S = 600.0  # a copy that is not yet whole is dropped after this long without a part

_POLL_S = 60.0


class IncomingMove(Value):
    """A ticket, and what has come on it."""

    stamp: Items[Any]  # a Stamp
    lifetime_ms: int
    state: Literal["open", "loading", "staged", "arrived"] = "open"
    signed_card: bytes | None = None  # its first offer binds the ticket to that holon and node
    prefix: bytes = b""
    key: bytes = b""

    @property
    def card(self) -> Card:
        return open_card(self.signed_card or b"")

    @property
    def has_copy(self) -> bool:
        return self.state in ("loading", "staged")


ARRIVALS = of_node(table_of("arrivals", IncomingMove))  # by the hash of the secret


class Welcome(Report):
    ticket: str
    addresses: tuple[str, ...]
    expires: datetime


class Cancelled(Report):
    tickets: int
    dropped: tuple[str, ...]  # the holons whose unfinished copies were deleted


class Copy:
    """A copy while it loads. It is only memory, so a restart drops the copy."""

    def __init__(self, runtime: Runtime) -> None:
        self.unpacker = cargo_streams.Unpacker(
            name for name, each in features_of(runtime).tables.items() if not each.of_node
        )
        self.offset = 0
        self.heard_at = trio.current_time()


class Loader:
    def __init__(self, runtime: Runtime) -> None:
        self.lock = trio.Lock()  # a question may come again on a new link while the first is being answered
        self.loading: dict[bytes, Copy] = {}  # by key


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
            drop(call.runtime, key, transaction, lifetime_ms=0)
        return Cancelled(
            tickets=len(found), dropped=tuple(e.card.profile.name for _, e in found if e.has_copy)
        )

    async with call.runtime.part(Loader).lock:
        return await call.runtime.writer.decide(decide)


def forget_all(runtime: Runtime, transaction: Transaction) -> None:
    for key, arrival in list(transaction.scan(ARRIVALS)):
        if arrival.state != "arrived":
            drop(runtime, key, transaction)
            transaction.put(ARRIVALS, key, None)


def drop(runtime: Runtime, ticket: bytes, transaction: Transaction, **changes: Any) -> None:
    if (arrival := transaction.get(ARRIVALS, ticket)) is None or arrival.state == "arrived":
        return
    if arrival.has_copy:
        residence.discard(runtime, transaction, arrival.prefix, arrival.card.holon, arrival.key)
        runtime.part(Loader).loading.pop(arrival.key, None)
    transaction.put(ARRIVALS, ticket, arrival.changed(state="open", **changes))


async def drop_stalled(runtime: Runtime) -> None:
    """A whole copy is never dropped here: the old node may have handed over the seat."""
    loader = runtime.part(Loader)

    def sweep(transaction: Transaction) -> None:
        for key, each in list(transaction.scan(ARRIVALS)):
            copy = loader.loading.get(each.key)
            if each.state == "loading" and (copy is None or trio.current_time() - copy.heard_at > IDLE_S):
                drop(runtime, key, transaction)

    while True:
        while not any(each.state == "loading" for _, each in runtime.view.scan(ARRIVALS)):
            await runtime.signals.wait(ARRIVALS)
        async with loader.lock:
            with suppress(HolonError):
                await runtime.writer.decide(sweep)
        await trio.sleep(_POLL_S)
