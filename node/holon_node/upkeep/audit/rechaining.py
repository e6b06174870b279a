"""For `repair`: makes a broken history verify again, with a gap wherever events were lost.

A gap needs the chain's hash at its end, and that is usually lost with the events. Then a new one is made up,
and the hashes of the later events follow from it. The events themselves never change. All this is signed, so
the caller must record `store.repaired` in the same store: the signature must not hide the damage.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from holon_node.core import gaps, history
from holon_node.core.damage import Damaged
from holon_node.core.events import HASH_BYTES, kept_event
from holon_node.core.features import features_of
from holon_node.core.holons import find_seat
from holon_node.core.steps import Event, Scope
from holon_node.core.tables import Table, number_key
from holon_protocol import chain, checkpoints
from holon_protocol.checkpoints import Gap
from holon_protocol.encoding import digest
from holon_protocol.errors import Invalid
from holon_protocol.transcripts import check_event

_BATCH_BYTES = 4 * 1024 * 1024
_ROW_BYTES = 256  # what a row costs in memory, besides its value
_NUMBER_BYTES = 8


class _Batch:
    """Writes straight to a store that nothing else uses yet, a few megabytes at a time."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._rows: defaultdict[Table[Any], dict[bytes, Any]] = defaultdict(dict)
        self._size_bytes = 0

    def put(self, table: Table[Any], key: bytes, value: Any) -> None:
        self._rows[table][self._scope.prefix + key] = value
        self._size_bytes += _ROW_BYTES + (len(value) if isinstance(value, bytes) else 0)

    async def commit(self, *, if_full: bool = False) -> None:
        if self._rows and (self._size_bytes >= _BATCH_BYTES or not if_full):
            await self._scope.view.commit(self._rows)
            self._rows, self._size_bytes = defaultdict(dict), 0


class Rechained:
    def __init__(self, scope: Scope) -> None:
        self.product = checkpoints.NO_GAPS  # for the caller to sign
        self.lost: list[tuple[int, int]] = []  # the first and last of each run of events that nobody pruned
        self._scope = scope
        self._batch = _Batch(scope)
        self._seq, self._hash = 0, chain.origin(scope.id)
        self._old_gaps = {gap.last: gap for _, gap in scope.scan(gaps.GAPS) if _is_well_formed(gap)}
        self._pruned = sorted(self._old_gaps.values(), reverse=True)

    async def run(self) -> None:
        scope, batch, head = self._scope, self._batch, history.head(self._scope)
        for key, _ in scope.scan(gaps.GAPS):
            batch.put(gaps.GAPS, key, None)
        previous, old_hashes = 0, [self._hash]
        for key, stored in _rows(scope, history.EVENTS):
            seq, event = int.from_bytes(key), stored[HASH_BYTES:]
            if seq != previous + 1:
                old_hashes = [gap.after] if (gap := self._old_gaps.get(seq - 1)) else []
            computed = [chain.extend(each, event) for each in old_hashes]
            is_linked = not computed or stored[:HASH_BYTES] in computed
            if is_linked and len(key) == _NUMBER_BYTES and _is_whole(scope, seq, event):
                self._bridge(seq - 1, old_hashes[0] if old_hashes else None)
                self._seq, self._hash = seq, chain.extend(self._hash, event)
                if self._hash != stored[:HASH_BYTES]:
                    batch.put(history.EVENTS, key, self._hash + event)
            else:
                batch.put(history.EVENTS, key, None)
            # The damage may be in the event or in its stored hash, so the next one may follow either.
            previous, old_hashes = seq, [stored[:HASH_BYTES], *(() if is_linked else computed)]
            await batch.commit(if_full=True)
        self._bridge(max([head.seq, *self._old_gaps]), None)
        batch.put(history.HEADS, b"", history.Head(self._seq, self._hash))
        await batch.commit()

    def _bridge(self, last: int, old_hash: bytes | None) -> None:
        """Puts a gap over all that is missing up to `last`."""
        if last <= self._seq:
            return
        gap = Gap(self._seq + 1, last, self._hash, old_hash or digest(b"lost" + self._hash))
        self._batch.put(gaps.GAPS, number_key(last), gap)
        self.product = checkpoints.with_gaps(self.product, [gap])
        first = gap.first
        while self._pruned and self._pruned[-1].first <= last:
            pruned = self._pruned.pop()
            self.lost += [(first, pruned.first - 1)] if first < pruned.first else []
            first = max(first, pruned.last + 1)
        self.lost += [(first, last)] if first <= last else []
        self._seq, self._hash = last, gap.after


async def rebuild_index(scope: Scope) -> None:
    batch = _Batch(scope)
    for key, _ in _rows(scope, history.INDEX):
        if scope.get(history.EVENTS, key[-_NUMBER_BYTES:]) is None:
            batch.put(history.INDEX, key, None)
            await batch.commit(if_full=True)
    for key, _ in _rows(scope, history.EVENTS):
        if (event := _event(scope, int.from_bytes(key))) is not None:
            for index in history.indexes_of(event.type, event.streams, event.task):
                if scope.get(history.INDEX, index + key) is None:
                    batch.put(history.INDEX, index + key, b"")
        await batch.commit(if_full=True)
    await batch.commit()


def _rows(scope: Scope, table: Table[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Unlike a scan, it may be kept open across a commit."""
    after = None
    while rows := list(islice(scope.scan(table, after=after), 16)):
        yield from rows
        after = rows[-1][0]


def _is_well_formed(gap: Gap) -> bool:
    return 0 < gap.first <= gap.last and len(gap.before) == len(gap.after) == HASH_BYTES


def _event(scope: Scope, seq: int) -> Event | None:
    with suppress(Damaged):
        return kept_event(scope, seq)
    return None


def _is_whole(scope: Scope, seq: int, stored_event: bytes) -> bool:
    """Whether `verify` would accept it, in a chain that is sound."""
    try:
        check_event(stored_event, seq, partial(find_seat, scope.view))
    except Invalid:
        return False
    if (event := _event(scope, seq)) is None:
        return False
    annex = features_of(scope.runtime).annexes.get(event.type)
    return annex is None or annex.problem(scope, event) is None
