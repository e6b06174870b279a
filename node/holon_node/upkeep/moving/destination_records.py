"""What the new node keeps about a move: its tickets, and the copies that have come on them."""

from contextlib import suppress
from typing import Any, Literal

import trio

from holon_node.core import residence
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.runtime import Runtime
from holon_node.core.tables import of_node, table_of
from holon_node.core.transaction import Transaction
from holon_node.upkeep.moving import cargo_streams
from holon_protocol.cards import Card, open_card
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
