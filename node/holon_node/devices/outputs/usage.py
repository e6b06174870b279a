"""How long an output has run, on a clock that never jumps, and how that is stored across restarts."""

from typing import Any, NamedTuple

from holon_node.core.tables import table_of
from holon_node.devices.outputs.settings import DAY_MS
from holon_protocol import expiry
from holon_protocol.expiry import Stamp
from holon_protocol.values import Items, Value

SPANS = 300  # beyond that the oldest are merged, in a way that only ever counts for longer


class Span(NamedTuple):
    start_ms: int
    end_ms: int


class Ledger(Value):
    """All that one output's guard keeps. Its times are on the steady clock of `stamp`."""

    stamp: Items[Any]
    armed_at: str | None = None  # the node, since another has other wires
    spans: Items[Items[int]] = ()
    rest_from_ms: int | None = None
    manual_until_ms: int | None = None
    is_running: bool = False  # the last span is a lease
    is_owed: bool = False  # its run has ended, and the device has not confirmed that
    timer_until_ms: int | None = None  # when the device's own timer ends that run
    run_event: int | None = None
    usage_is_unknown: bool = False
    confirms_timer: bool = False
    has_shown_life: bool = False
    was_seen_running: bool = False  # its device confirmed the run, so what it retains is no older
    end_is_presumed: bool = False  # its last run may still go on, whatever its device retains
    run_is_counted: bool = False  # the last span is the rest of a run that the statistics already have
    address: str | None = None
    was_armed_at: str | None = None  # until a hold, which no guard has seen yet
    kept_for: Items[Items[str]] = ()  # interlocked outputs that may be on, each as holon id and name


LEDGERS = table_of("output_ledgers", Ledger)


class Usage:
    """The spans for which an output was on. The newest may lie ahead: a lease is charged in advance."""

    def __init__(self, now: Stamp, ledger: Ledger | None = None) -> None:
        self.spans: list[Span] = []
        self.shift_ms = 0  # turns the ledger's times into ours
        self._ahead_ms = 0
        self._loaded_ms = now.steady_ms
        self._uncredited: Stamp | None = None
        if ledger is None:
            return
        then = Stamp(*ledger.stamp)
        age_ms = expiry.age_ms(then, now)
        # After a reboot with no trusted clock, no time is taken to have passed. That errs on the dry side.
        self.shift_ms = now.steady_ms - (age_ms or 0) - then.steady_ms
        self.spans = [Span(start + self.shift_ms, end + self.shift_ms) for start, end in ledger.spans]
        if age_ms is None:
            self._uncredited = then if then.synchronised else None
            if self.spans and (ahead_ms := self.spans[-1].end_ms - now.steady_ms) > 0:
                self.spans[-1] = Span(self.spans[-1].start_ms - ahead_ms, now.steady_ms)
                self._ahead_ms = ahead_ms

    def credit(self, now: Stamp) -> int:
        """Once NTP has answered, the time that the machine was off is known after all. Returns it."""
        if (then := self._uncredited) is None or not now.synchronised:
            return 0
        self._uncredited = None
        off_ms = max(0, now.time_ms - then.time_ms - (now.steady_ms - self._loaded_ms))
        off_ms = max(0, off_ms - self._ahead_ms)  # a lease may have run on for that long after the stamp
        self.spans = [
            Span(start - off_ms, end - off_ms) if start < self._loaded_ms else Span(start, end)
            for start, end in self.spans
        ]
        return off_ms

    def used_ms(self, at_ms: int) -> int:
        """The time on in the 24 hours before that moment."""
        return _within(self.spans, at_ms - DAY_MS, at_ms)

    def allowance_ms(self, now_ms: int, day_ms: int) -> int:
        """The longest run from now that keeps every 24 hours within `day_ms`."""
        if day_ms >= DAY_MS:
            return DAY_MS
        # Usage cannot fall while the output is on, so only the run's end needs checking.
        low_ms, high_ms = 0, day_ms
        while low_ms < high_ms:
            middle_ms = (low_ms + high_ms + 1) // 2
            fits = _within(self.spans, now_ms + middle_ms - DAY_MS, now_ms) + middle_ms <= day_ms
            low_ms, high_ms = (middle_ms, high_ms) if fits else (low_ms, middle_ms - 1)
        return low_ms

    def with_lease(self, start_ms: int, until_ms: int, *, renews: bool) -> list[Span]:
        earlier = self.spans[:-1] if renews else self.spans
        spans = [span for span in earlier if span.end_ms > start_ms - DAY_MS]
        if len(spans) >= SPANS:
            first, second = spans[:2]
            spans[:2] = [Span(second.start_ms - (first.end_ms - first.start_ms), second.end_ms)]
        return [*spans, Span(start_ms, until_ms)]

    def end_at(self, end_ms: int) -> None:
        start_ms = self.spans[-1].start_ms
        self.spans[-1] = Span(start_ms, max(start_ms, end_ms))


def _within(spans: list[Span], from_ms: int, to_ms: int) -> int:
    return sum(max(0, min(end_ms, to_ms) - max(start_ms, from_ms)) for start_ms, end_ms in spans)
