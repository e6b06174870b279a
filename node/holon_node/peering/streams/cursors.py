"""Where a subscriber's place is in this history, and whether events after it were lost.

The subscriber keeps its cursor, so the cursor itself must reveal a history that has been restored from an
older copy and has then grown differently.
"""

import hashlib
import struct
from typing import NamedTuple

from holon_node.core import gaps, history, residence
from holon_node.core.damage import Damaged
from holon_node.core.events import HASH_BYTES, Filter, kept_event, newest
from holon_node.core.hooks import Expired
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import number_key, number_table

# The last event that was pruned, by a hash of its stream, because code may make up streams without end.
# Two streams that share a row can cause a needless gap, but never hide one.
PRUNED = number_table("pruned_streams")
_PRUNED_ROWS = 4096

_CURSOR = struct.Struct(">QQQ8s")  # the event's number, the time and the seat's epoch at issue, a check


class Start(NamedTuple):
    after: int
    gap: str | None = None


def cursor_at(scope: Scope, seq: int) -> bytes:
    return _CURSOR.pack(seq, scope.time_ms, scope.holon.seat.epoch, _check(scope, seq) or b"")


def _check(scope: Scope, seq: int) -> bytes | None:
    """Not the chain's own hash, with which a subscriber could test a guess at a private event."""
    try:
        stored = scope.get(history.EVENTS, number_key(seq))
    except Damaged:
        return None
    return stored and hashlib.sha256(b"stream cursor" + stored[:HASH_BYTES]).digest()[:8]


def start_of(scope: Scope, cursor: bytes | None, back_ms: int) -> Start:
    last = history.head(scope).seq
    if cursor is None:
        return Start(_last_by(scope, scope.time_ms - back_ms) if back_ms else last)
    if len(cursor) != _CURSOR.size:
        return Start(last, "unknown-cursor")
    seq, time_ms, epoch, check = _CURSOR.unpack(cursor)
    # A recovery before the cursor that the cursor does not know of shows a restore, whatever the clock says.
    recoveries = [
        each.seq
        for each in (newest(scope, Filter(residence.RECOVERED)) if epoch < scope.holon.seat.epoch else ())
        if each.data["epoch"] > epoch and each.seq <= seq
    ]
    if seq <= last and not recoveries and (not any(check) or _check(scope, seq) in (check, None)):
        return Start(seq)
    return Start(min(seq, _last_by(scope, time_ms), *recoveries), "restored")


def _last_by(scope: Scope, time_ms: int) -> int:
    """The last kept event that is no later than that, or 0. It bisects, so it assumes a steady clock."""
    found, low, high = 0, 1, history.head(scope).seq
    while low <= high:
        middle = seq = (low + high) // 2
        if (gap := gaps.next_gap(scope, middle - 1)) is not None and gap.first <= middle:
            seq = gap.last + 1
        try:
            event = kept_event(scope, seq) if seq <= high else None
        except Damaged:
            event = None
        if event is not None and round(event.time.timestamp() * 1000) <= time_ms:
            found, low = seq, seq + 1
        else:
            high = middle - 1
    return found


def any_pruned(scope: Scope, stream: str, after: int, through: int) -> bool:
    """Whether an event of the stream between those two may be gone. An earlier version noted no streams."""
    is_possible = after == 0 or (scope.get(PRUNED, _row(stream)) or 0) > after
    return is_possible and gaps.any_pruned(scope, after + 1, through)


def note_pruned(step: Step, event: Expired) -> None:
    for row in map(_row, event.streams):
        if (step.get(PRUNED, row) or 0) < event.seq:
            step.put(PRUNED, row, event.seq)


def _row(stream: str) -> bytes:
    return (int.from_bytes(hashlib.sha256(stream.encode()).digest()[:4]) % _PRUNED_ROWS).to_bytes(2)
