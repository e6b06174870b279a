"""How old events are, without the wall clock.

A clock that reads 1970, or next century, would make fresh events look ancient, and a deletion cannot be
taken back. So age is counted on the steady clock, and time that the machine was off does not count.
"""

from itertools import islice

from holon_node.core import history
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import number_key, number_table, table_of
from holon_protocol.values import Value

_BETWEEN_MARKS_MS = 50 * 60_000  # under an hour, so that each hourly round makes one
_BETWEEN_IDLE_SAVES_MS = 86_400_000
_FORGOTTEN_AT_ONCE = 200


class Uptime(Value):
    total_ms: int
    boot: bytes
    steady_ms: int
    seq: int  # the last event at that moment


UPTIMES = table_of("uptimes", Uptime)
# By uptime: the last event at that moment.
MARKS = number_table("age_marks")


def note_uptime(step: Step) -> int:
    """The holon's uptime now. It is saved only as often as new events, or a reboot, call for."""
    stamp, seq, saved = step.stamp, history.head(step).seq, step.get(UPTIMES)
    if saved is None or saved.boot != stamp.boot or saved.steady_ms > stamp.steady_ms:
        total_ms = 0 if saved is None else saved.total_ms + 1  # so that an earlier mark keeps its key
    else:
        passed_ms = stamp.steady_ms - saved.steady_ms
        total_ms = saved.total_ms + passed_ms
        if passed_ms < (_BETWEEN_IDLE_SAVES_MS if seq == saved.seq else _BETWEEN_MARKS_MS):
            return total_ms
    step.put(UPTIMES, b"", Uptime(total_ms=total_ms, boot=stamp.boot, steady_ms=stamp.steady_ms, seq=seq))
    if saved is None or seq != saved.seq:
        step.put(MARKS, number_key(total_ms), seq)
    return total_ms


def last_event_by(scope: Scope, uptime_ms: int) -> int:
    """The latest event that is known to have existed by then, or 0."""
    # A search by halves: scans start at a key only going forwards, and a year has thousands of marks.
    found, low_ms, high_ms = 0, 0, uptime_ms
    while low_ms <= high_ms:
        middle_ms = (low_ms + high_ms) // 2
        after = number_key(middle_ms - 1) if middle_ms else None
        mark = next(scope.scan(MARKS, after=after), None)
        if mark is None or int.from_bytes(mark[0]) > high_ms:
            high_ms = middle_ms - 1
        else:
            found, low_ms = mark[1], int.from_bytes(mark[0]) + 1
    return found


def forget_marks(step: Step, before_ms: int) -> None:
    """Deletes the marks before that uptime, except the latest, which is the only one still needed."""
    oldest = islice(step.scan(MARKS), _FORGOTTEN_AT_ONCE)
    for key in [key for key, _ in oldest if int.from_bytes(key) <= before_ms][:-1]:
        step.put(MARKS, key, None)
