"""Lists tasks by the time of their offers, although the store has them in the order of their ids.

This node's ids begin with the time, so most tasks are in place already. Only the others are indexed: those
from another implementation or a wrong clock, and those whose latest offer came much later than their id.
"""

import heapq
from base64 import b32hexencode
from bisect import bisect_left, insort
from itertools import islice

from holon_node.core.steps import Scope
from holon_node.dashboard.inbox import rows
from holon_node.work.tasks import Record, records
from holon_protocol.tasks import OPEN

MISPLACED = 10_000  # beyond that, the oldest are listed by their ids
TOLERANCE_MS = 60_000


def _as_id(time_ms: int) -> str:
    """How the id of a task that is offered here at that time begins."""
    return b32hexencode((max(0, time_ms) % 2**48).to_bytes(6)).decode().lower().rstrip("=")


class TaskOrder:
    """A task's place is its id. That of a misplaced one has its time in front."""

    def __init__(self) -> None:
        self._misplaced: list[tuple[str, str, bool]] = []  # in order: place, id, and whether it is open
        self._places: dict[str, str] = {}

    def note(self, record: Record) -> None:
        self.forget(record.id)
        time_ms = record.offered_ms
        if not _as_id(time_ms - TOLERANCE_MS) <= record.id <= _as_id(time_ms + TOLERANCE_MS):
            self._places[record.id] = place = _as_id(time_ms) + record.id
            insort(self._misplaced, (place, record.id, record.state in OPEN))
            if len(self._misplaced) > MISPLACED:
                self.forget(self._misplaced[0][1])

    def forget(self, task: str) -> None:
        if (place := self._places.pop(task, None)) is not None:
            del self._misplaced[bisect_left(self._misplaced, (place,))]

    def newest(self, scope: Scope, most: int, before: str | None, *, only_open: bool) -> dict[str, str]:
        """Their ids, by their places."""
        table = records.OPEN_TASKS if only_open else records.TASKS
        ids = map(bytes.decode, rows.keys_before(scope, table, before.encode() if before else None))
        in_place = ((each, each) for each in ids if each not in self._places)
        end = bisect_left(self._misplaced, (before,)) if before else len(self._misplaced)
        misplaced = (each[:2] for each in reversed(self._misplaced[:end]) if each[2] or not only_open)
        return dict(islice(heapq.merge(in_place, misplaced, reverse=True), most))
