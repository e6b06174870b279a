"""A timeout for waiting on other processes, which is longer while they are at work.

A Pi, or a machine under load, takes ten times as long as a laptop. A fixed timeout either fails there or is
slow to report a process that is frozen. Only Linux shows who is at work; elsewhere the timeout is fixed.
"""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

SLOWEST = 10  # so that even an endless loop is given up on
LOOK_EVERY_S = 0.25


class ProcessTimeout:
    def __init__(self, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._left_s = seconds
        self._clock = clock
        self._asked_at = clock()

    def has_run_out(self, pids: Iterable[int]) -> bool:
        """Ask every LOOK_EVERY_S. Each call charges the time since the last."""
        before, self._asked_at = self._asked_at, self._clock()
        self._left_s -= (self._asked_at - before) / (SLOWEST if any(map(is_at_work, pids)) else 1)
        return self._left_s <= 0


def is_at_work(pid: int) -> bool:
    """Whether a thread of the process, or of a descendant, is computing or waits for a CPU or the disk."""
    with suppress(OSError):  # it has ended
        for thread in Path(f"/proc/{pid}/task").iterdir():
            if (thread / "stat").read_bytes().rpartition(b") ")[2][:1] in (b"R", b"D"):
                return True
            with suppress(OSError):  # not every kernel lists them
                if any(is_at_work(int(child)) for child in (thread / "children").read_bytes().split()):
                    return True
    return False
