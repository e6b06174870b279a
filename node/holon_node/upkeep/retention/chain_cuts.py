"""Deletes events from the hash chain, and signs for the gaps.

The node must never hide damage with its signature. So an event is deleted only if its links verify, and the
new checkpoint is derived from the old one: whatever failed `verify` before a cut still fails it afterwards.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cbor2

from holon_node.core import gaps, history
from holon_node.core.events import HASH_BYTES, fields_in
from holon_node.core.features import features_of
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import number_key
from holon_node.upkeep.retention.settings import SHARED
from holon_protocol import chain, checkpoints
from holon_protocol.checkpoints import Gap


class StoredEvent(NamedTuple):
    """An event as pruning reads it. A damaged one has only `seq` and `stored`, and never stops the rest."""

    seq: int
    stored: bytes
    type: str = ""
    streams: tuple[str, ...] = ()
    task: str | None = None
    signed: bytes | None = None
    annex_bytes: int = 0

    @property
    def size_bytes(self) -> int:
        return len(self.stored) + self.annex_bytes


def row_at(scope: Scope, seq: int) -> StoredEvent | None:
    stored = scope.get(history.EVENTS, number_key(seq))
    return None if stored is None else _read(scope, seq, stored)


def rows_after(scope: Scope, seq: int, pool: str = SHARED) -> Iterator[StoredEvent]:
    """SHARED has no index, so it gives every event."""
    if pool == SHARED:
        for key, stored in scope.scan(history.EVENTS, after=number_key(seq)):
            yield _read(scope, int.from_bytes(key), stored)
    else:
        for key, _ in scope.scan(history.INDEX, history.by_stream(pool), after=number_key(seq)):
            if (row := row_at(scope, int.from_bytes(key))) is not None:
                yield row


def _read(scope: Scope, seq: int, stored: bytes) -> StoredEvent:
    try:
        fields = fields_in(scope, seq, stored)
        streams = tuple(map(str, fields["streams"]))
        annex = features_of(scope.runtime).annexes.get(event_type := str(fields["type"]))
        annex_bytes = 0 if annex is None else annex.size(scope, seq)
        return StoredEvent(
            seq, stored, event_type, streams, fields.get("task"), fields.get("signed"), annex_bytes
        )
    except (cbor2.CBORError, ValueError, TypeError, KeyError):
        return StoredEvent(seq, stored)


class Cut:
    """The deletions of one step. `seal` must follow them."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._opened: set[Gap] = set()
        self._joined: list[Gap] = []  # of earlier steps, and now part of a wider one

    def plan(self, row: StoredEvent) -> tuple[Gap, list[Gap]] | None:
        """The gap that would take this event's place, and those that it would join. None at any damage."""
        step, seq = self._step, row.seq
        joins = []
        if seq == 1:
            previous = chain.origin(step.id)
        elif (earlier := step.get(history.EVENTS, number_key(seq - 1))) is not None:
            previous = earlier[:HASH_BYTES]
        elif (left := step.get(gaps.GAPS, number_key(seq - 1))) is not None and left.last == seq - 1:
            previous, joins = left.after, [left]
        else:
            return None
        own = Gap(seq, seq, previous, chain.extend(previous, row.stored[HASH_BYTES:]))
        if own.after != row.stored[:HASH_BYTES]:
            return None
        start, end = joins[0] if joins else own, own
        if step.get(history.EVENTS, number_key(seq + 1)) is None:
            right = gaps.next_gap(step, seq)
            if right is None or (right.first, right.before) != (seq + 1, own.after):
                return None
            end = right
            joins.append(right)
        return Gap(start.first, end.last, start.before, end.after), joins

    def remove(self, row: StoredEvent, gap: Gap, joins: list[Gap]) -> None:
        for joined in joins:
            self._step.put(gaps.GAPS, number_key(joined.last), None)
            if joined in self._opened:
                self._opened.remove(joined)
            else:
                self._joined.append(joined)
        self._step.put(gaps.GAPS, number_key(gap.last), gap)
        self._opened.add(gap)
        history.erase(self._step, row.seq, row.type, row.streams, row.task)

    def seal(self) -> None:
        """Raises Invalid if the old checkpoint does not verify, which undoes the whole step."""
        if self._opened:
            product = checkpoints.without_gaps(gaps.signed_product(self._step), self._joined)
            gaps.sign_product(self._step, checkpoints.with_gaps(product, self._opened))
