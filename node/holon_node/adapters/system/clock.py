"""The Clock port on the operating system."""

import ctypes
import os
import sys
import time
from pathlib import Path

from holon_protocol.expiry import Stamp

# Linux's plain monotonic clock stops while the machine sleeps. That of macOS does not.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_TIME_ERROR = 5
_ASK_AGAIN_MS = 1000


class SystemClock:
    def __init__(self) -> None:
        try:
            self._boot = bytes.fromhex(Path("/proc/sys/kernel/random/boot_id").read_text().replace("-", ""))
        except (OSError, ValueError):
            self._boot = os.urandom(16)  # each start then counts as a reboot, which is the safe side
        self._asked_ms = self.steady_ms()
        self._synchronised = _is_synchronised()

    def time_ms(self) -> int:
        return max(0, time.time_ns() // 1_000_000)

    def steady_ms(self) -> int:
        return time.clock_gettime_ns(_STEADY) // 1_000_000

    def stamp(self) -> Stamp:
        steady_ms = self.steady_ms()
        if steady_ms - self._asked_ms > _ASK_AGAIN_MS:
            self._asked_ms, self._synchronised = steady_ms, _is_synchronised()
        return Stamp(
            time_ms=self.time_ms(), steady_ms=steady_ms, boot=self._boot, synchronised=self._synchronised
        )


def _is_synchronised() -> bool:
    """Asks the kernel whether NTP has set the clock. A Mac has a clock battery, so it is believed."""
    if sys.platform != "linux":
        return True
    query = ctypes.create_string_buffer(512)  # a zeroed `struct timex` changes nothing
    return ctypes.CDLL(None).adjtimex(query) not in (-1, _TIME_ERROR)
