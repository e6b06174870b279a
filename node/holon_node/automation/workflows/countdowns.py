"""Lengths of time that stay right when the wall clock jumps, and across restarts."""

from typing import Self

from holon_node.core.durations import clean_duration
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_protocol.values import Value

# A Pi has no clock battery. A clock that reads earlier than this, 2025, has not been set.
_SET_AFTER_MS = 1_735_689_600_000
_CLOCK_JUMP_MS = 2000


def clock_is_set(scope: Scope) -> bool:
    return scope.time_ms >= _SET_AFTER_MS or scope.runtime.replay is not None  # a replay may be of any year


class ClockOffsets:
    """The range of the wall clock less the steady one, over all the due times that have been worked out.

    A look at the clock now and then is not enough: it may jump and be set right again between two looks.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._clock = runtime.clock
        self._lowest_ms = self._highest_ms = self._offset_ms()

    def _offset_ms(self) -> int:
        return self._clock.time_ms() - self._clock.steady_ms()

    def note(self) -> None:
        offset_ms = self._offset_ms()
        self._lowest_ms, self._highest_ms = min(self._lowest_ms, offset_ms), max(self._highest_ms, offset_ms)

    def take_jump(self) -> bool:
        """Whether the clock has jumped since this was last True. The caller then renews every due time."""
        self.note()
        if has_jumped := self._highest_ms - self._lowest_ms > _CLOCK_JUMP_MS:
            self._lowest_ms = self._highest_ms = self._offset_ms()
        return has_jumped


class Countdown(Value):
    length_ms: int
    time_ms: int
    steady_ms: int
    boot: bytes

    @classmethod
    def start(cls, scope: Scope, length_ms: int) -> Self:
        now = scope.runtime.clock.stamp()
        return cls(length_ms=length_ms, time_ms=now.time_ms, steady_ms=now.steady_ms, boot=now.boot)

    @property
    def length(self) -> str:
        return clean_duration(self.length_ms / 1000)

    def left_ms(self, scope: Scope) -> int:
        """Negative once it is over."""
        now = scope.runtime.clock.stamp()
        if now.boot == self.boot:
            return self.length_ms - (now.steady_ms - self.steady_ms)
        if min(now.time_ms, self.time_ms) >= _SET_AFTER_MS and now.time_ms >= self.time_ms:
            return self.length_ms - (now.time_ms - self.time_ms)
        return self.length_ms - now.steady_ms  # only the time since the boot is known to have passed

    def due_ms(self, scope: Scope) -> int:
        scope.runtime.part(ClockOffsets).note()
        return scope.time_ms + max(self.left_ms(scope), 0)


def without_jitter(old_ms: int | None, due_ms: int | None) -> int | None:
    """Keeps the old due time if the new one differs only by clock jitter, which saves a commit."""
    return old_ms if old_ms is not None and due_ms is not None and abs(old_ms - due_ms) <= 5 else due_ms


def is_running(scope: Scope, countdown: Countdown | None) -> bool:
    return countdown is not None and countdown.left_ms(scope) > 0


def is_over(scope: Scope, countdown: Countdown | None) -> bool:
    return countdown is not None and countdown.left_ms(scope) <= 0
