"""Writes a holon's history: ordered, hash-chained, indexed, and signed at its head."""

import logging
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any, NamedTuple

from holon_node.core import spans
from holon_node.core.concerns import look_after_commit
from holon_node.core.features import features_of
from holon_node.core.signals import Signals
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import bytes_table, number_key, often_read, tuple_table
from holon_protocol import chain
from holon_protocol.envelopes import Envelope

# Events on this stream need the owner's attention. Their `data.text` goes to the log and to `doctor`.
ALERTS = "alerts"

log = logging.getLogger(__name__)


class Head(NamedTuple):
    seq: int
    hash: bytes
    signed: bytes = b""


# Each value is the chain's hash at that event, then the event.
EVENTS = bytes_table("events")
INDEX = bytes_table("event_index")
SPANS = b"p\0"  # in the index: where packed data lies in an event
HEADS = often_read(tuple_table("heads", Head))


@lru_cache(maxsize=256)
def by_type(event_type: str) -> bytes:
    return b"t%s\0" % event_type.encode()


@lru_cache(maxsize=256)
def by_stream(stream: str) -> bytes:
    return b"s%s\0" % stream.encode()


def by_task(task: str) -> bytes:
    return b"k%s\0" % task.encode()


def topic(holon_id: str) -> tuple[str, str]:
    """Fired by each commit that adds to the history, and when the holon leaves this node."""
    return "history", holon_id


def index_topic(holon_id: str, index: bytes) -> tuple[str, bytes]:
    """Fired only by the commits that add to that index, such as `by_type("message.received")`."""
    return holon_id, index


def end_topic(holon_id: str) -> tuple[str, str]:
    """Fired when the holon leaves this node."""
    return "history ended", holon_id


def head(scope: Scope) -> Head:
    return scope.get(HEADS) or Head(seq=0, hash=chain.origin(scope.id))


class _Additions:
    """What one batch adds to one history."""

    __slots__ = ("indexes", "step")

    def __init__(self, step: Step) -> None:
        self.step = step
        self.indexes: dict[bytes, None] = {}

    def __call__(self) -> None:
        step = self.step
        _sign_head(step)
        step.transaction.after_commit(self, partial(_announce, step.runtime.signals, step.id, self.indexes))


def _announce(signals: Signals, holon_id: str, indexes: Iterable[bytes]) -> None:
    signals.fire(topic(holon_id))
    for index in indexes:
        signals.fire(index_topic(holon_id, index))


def record(step: Step, entry: Entry, envelope: Envelope | None = None) -> int:
    """Appends an event, with the envelope that it sent or came in, and returns its number."""
    transaction, prefix = step.transaction, step.prefix
    last = transaction.get(HEADS, prefix) or head(step)
    seq = last.seq + 1
    encoded, packed_at = spans.dump(_stored(step, seq, entry, envelope))
    chain_hash = chain.extend(last.hash, encoded)
    key, put = number_key(seq), transaction.put
    step.put(EVENTS, key, chain_hash + encoded)
    put(HEADS, prefix, Head(seq, chain_hash))
    added = transaction.before_commit((_Additions, prefix), _Additions(step)).indexes
    for index in indexes_of(entry.type, entry.streams, entry.task):
        put(INDEX, prefix + index + key, b"")
        added[index] = None
    if packed_at is not None:
        put(INDEX, prefix + SPANS + key, packed_at)
    if ALERTS in entry.streams:
        warn = partial(log.warning, "%s: %s", step.holon.name, entry.data.get("text", entry.type))
        step.transaction.after_commit((ALERTS, step.id, seq), warn)
        look_after_commit(step)
    if reactions := features_of(step.runtime).reactions.get(entry.type):
        reacting = step.because_of(seq)
        for react in reactions:
            react(reacting, entry)
    return seq


def erase(step: Step, seq: int, event_type: str, streams: Iterable[str], task: str | None) -> None:
    """Deletes all that `record` stored for an event. Only retention calls it, and then signs the gap."""
    key = number_key(seq)
    step.put(EVENTS, key, None)
    for index in indexes_of(event_type, streams, task):
        step.put(INDEX, index + key, None)
    if step.get(INDEX, SPANS + key) is not None:
        step.put(INDEX, SPANS + key, None)


def indexes_of(event_type: str, streams: Iterable[str], task: str | None) -> list[bytes]:
    indexes = [by_type(event_type), *map(by_stream, streams)]
    return indexes if task is None else [*indexes, by_task(task)]


def _stored(step: Step, seq: int, entry: Entry, envelope: Envelope | None) -> dict[str, Any]:
    stored: dict[str, Any] = {
        "seq": seq,
        "time": step.time_ms,
        "type": entry.type,
        "source": step.source,
        "streams": list(entry.streams),
        "data": entry.data,
    }
    cause = (
        {}
        if step.cause is None
        else {key: value for key, value in vars(step.cause).items() if value is not None}
    )
    if entry.follows is not None:
        cause.setdefault("event", entry.follows)
    if cause:
        stored["cause"] = cause
    if entry.task is not None:
        stored["task"] = entry.task
    if envelope is not None and envelope.bundled is not None:
        stored["bundled"] = envelope.bundled
    elif envelope is not None:
        stored["signed"] = envelope.signed
        if envelope.body is not None:
            stored["body"] = envelope.body
    return stored


def _sign_head(step: Step) -> None:
    """Runs once for each commit, since the head's signature covers all that came before it."""
    last = head(step)
    signed = chain.sign_head(step.signing_key, step.holon.seat, last.seq, last.hash)
    step.put(HEADS, b"", Head(last.seq, last.hash, signed))
