"""Whether a flush may be awaited on the trio thread. On a quick disk, the way to a worker takes as long."""

QUICK_S = 0.001
PROOF_S = 0.03  # what flushes must have saved on QUICK_S between them: at least 30 quick ones
FRESH_S = 1.0  # after a pause the disk may be asleep, or busy for somebody else

_SLACK_S = 0.005  # one hiccup of a proven disk is forgiven
_MOST_OWED_S = 1.0


class Pace:
    """A stall is owed back, by quick flushes on the worker. So stalls here stay rare, whatever the disk."""

    def __init__(self) -> None:
        self._owed_s = PROOF_S
        self._last_s = 0.0

    def is_quick(self, now_s: float) -> bool:
        if now_s - self._last_s > FRESH_S:
            self._owed_s = max(self._owed_s, PROOF_S)
        return self._owed_s <= 0

    def note(self, began_s: float, ended_s: float, cpu_s: float) -> None:
        """`cpu_s` is what the whole process used meanwhile."""
        took_s, self._last_s = ended_s - began_s, ended_s
        # A worker also waits for the GIL while the trio thread is busy, which says nothing about the disk.
        if took_s <= QUICK_S or cpu_s < took_s / 2:
            self._owed_s = min(_MOST_OWED_S, max(-_SLACK_S, self._owed_s + took_s - QUICK_S))
