"""One holon's part of the store: a Scope reads it, and a Step also changes it."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

from pydantic import SerializeAsAny

from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS, Holon, all_holons, held_error
from holon_node.core.reports import Report
from holon_node.core.runtime import Runtime
from holon_node.core.tables import Table, View
from holon_node.core.transaction import Transaction
from holon_protocol.expiry import Stamp
from holon_protocol.identity import Key
from holon_protocol.values import Trusted

P = ParamSpec("P")
T = TypeVar("T")

OWNER = "owner"
NODE = "node"
TOKEN_SOURCE = "token:"  # and then the token's name
PERSON_SOURCE = "person:"  # and then the name of somebody on the dashboard


class Cause(Report):
    """An earlier event here, an envelope from elsewhere, or an envelope that answers an event here."""

    event: int | None = None
    envelope: str | None = None  # the hash of its header
    holon: str | None = None  # who sent it
    their_event: int | None = None  # the event in the sender's history
    chain: str | None = None  # identifies all the runs that one first run led to, here and in other holons
    depth: int | None = None  # how many runs of that chain led up to this event


class Entry(Trusted, frozen=True):
    """An event that is yet to be recorded. `history.record` adds its number, time, source and cause."""

    type: str
    data: dict[str, Any]
    streams: Sequence[str]
    task: str | None = None
    follows: int | None = None  # the event here that led to it, unless the step names one


class Event(Report):
    """One entry of a history, as it is read back."""

    seq: int
    time: datetime
    type: str
    source: str
    streams: tuple[str, ...]
    task: str | None = None
    cause: Cause | None = None
    # Inside the node, a large value may still be Packed (encoded), and so may an emitted event's whole data.
    data: SerializeAsAny[dict[str, Any]]


class Scope:
    """Reads one holon's rows: it puts the holon's prefix before every key."""

    __slots__ = ("_holon_at_start", "_key", "id", "prefix", "runtime", "time_ms", "view")

    def __init__(self, runtime: Runtime, view: View, holon_id: str) -> None:
        self.runtime = runtime
        self.view = view
        self.id = holon_id
        self.time_ms = runtime.clock.time_ms()
        self._key = key = holon_id.encode()
        self._holon_at_start = holon = view.get(HOLONS, key) or self.holon
        self.prefix = holon.prefix

    @property
    def holon(self) -> Holon:
        holon = self.view.get(HOLONS, self._key) or self.runtime.removed.get(self.id)
        assert holon is not None
        return holon

    @property
    def signing_key(self) -> Key:
        holon, keys = self.holon, self.runtime.keys
        if holon.is_sealed and keys.find(holon.seat.key) is None:  # it has just moved, with its key
            raise held_error(holon)
        return keys.load(holon.seat.key)

    def get(self, table: Table[T], key: bytes = b"") -> T | None:
        return self.view.get(table, self.prefix + key)

    def scan(
        self, table: Table[T], prefix: bytes = b"", *, after: bytes | None = None, reverse: bool = False
    ) -> Iterator[tuple[bytes, T]]:
        return self.view.scan(table, self.prefix + prefix, after=after, reverse=reverse)


def all_scopes(runtime: Runtime) -> Iterator[Scope]:
    """One for each holon that is not sealed, as of the last commit."""
    return (Scope(runtime, runtime.view, holon.id) for holon in all_holons(runtime.view))


class Step(Scope):
    """A Scope inside a transaction. `source` is who acts: the owner, the node, or a peer by its id."""

    __slots__ = ("_is_sealed", "_stamp", "cause", "source", "transaction")

    def __init__(
        self,
        runtime: Runtime,
        transaction: Transaction,
        holon_id: str,
        source: str,
        cause: Cause | None = None,
    ) -> None:
        Scope.__init__(self, runtime, transaction, holon_id)
        self.transaction = transaction
        self.source = source
        self.cause = cause
        self._is_sealed = (hold := self._holon_at_start.hold) is not None and hold.sealed
        self._stamp: Stamp | None = None

    @property
    def stamp(self) -> Stamp:
        if self._stamp is None:
            self._stamp = self.runtime.clock.stamp()
        return self._stamp

    def put(self, table: Table[T], key: bytes, value: T | None) -> None:
        """None deletes."""
        if self._is_sealed:
            raise held_error(self._holon_at_start)
        self.transaction.put(table, self.prefix + key, value)

    def clear(self, table: Table[Any], prefix: bytes = b"") -> None:
        for key in [key for key, _ in self.scan(table, prefix)]:
            self.put(table, prefix + key, None)

    def save_holon(self, holon: Holon) -> None:
        if self._is_sealed:
            raise held_error(self._holon_at_start)
        self.transaction.put(HOLONS, self._key, holon)

    def signal(self, topic: Hashable) -> None:
        self.transaction.after_commit(topic, partial(self.runtime.signals.fire, topic))

    def if_possible(
        self, decide: Callable[Concatenate["Step", P], object], *args: P.args, **kwargs: P.kwargs
    ) -> bool:
        """Calls `decide` with this step. If that raises HolonError, it leaves no trace, and this is False."""
        try:
            self.transaction.attempt(partial(decide, self, *args, **kwargs))
        except HolonError:
            return False
        return True

    def because_of(self, seq: int, source: str = NODE) -> "Step":
        """A step in the same transaction whose cause is the event `seq`. It keeps this step's chain."""
        chain, depth = (self.cause.chain, self.cause.depth) if self.cause else (None, None)
        return Step(
            self.runtime, self.transaction, self.id, source, Cause(event=seq, chain=chain, depth=depth)
        )
