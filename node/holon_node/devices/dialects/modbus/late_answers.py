"""Keeps a late answer from being taken for that of another read.

An RTU answer names its device and its function, and not the address that was read. So once a read has timed
out, the next answer may belong to either read, and no pause is long enough to rule that out. Counting does: a
device answers in order, so if it may still owe n answers, then answer n + 1 to a repeated read is its own.

Modbus TCP numbers its requests, but a gateway that gave up on an RTU device has the same problem behind it.
"""

from collections import defaultdict, deque

import trio

from holon_node.devices.dialects.modbus.messages import Point, Table

_OVERDUE_S = 30.0  # an answer that is later than this is taken to be lost


class LateAnswers:
    def __init__(self) -> None:
        self._asked_at: defaultdict[tuple[int, Table], deque[float]] = defaultdict(deque)

    def _of(self, point: Point) -> deque[float]:
        times = self._asked_at[point.device_id, point.table]
        while times and times[0] < trio.current_time() - _OVERDUE_S:
            times.popleft()
        return times

    def owed(self, point: Point) -> int:
        """How many answers may still come that would look like one about this point."""
        return len(self._of(point))

    def note_read(self, point: Point) -> None:
        self._of(point).append(trio.current_time())

    def note_answer(self, point: Point) -> None:
        if times := self._of(point):
            times.pop()

    def note_caught_up(self, point: Point) -> None:
        self._of(point).clear()
