"""How fast a sensor's value changes."""

from collections import deque
from collections.abc import Sequence

from holon_node.core.typed import units
from holon_node.devices.derived.formula import Context, Formula, Input
from holon_node.devices.hubs.interface import Sample
from holon_node.devices.statistics import meters
from holon_protocol.expiry import Stamp

_SAMPLES = 120  # that are kept of one window, however often the input reports
_SHORTEST_MS = 1000
_PERIODS_S = {"s": 1, "sec": 1, "min": 60, "h": 3600, "hr": 3600, "hour": 3600, "d": 86_400, "day": 86_400}


class Rate(Formula):
    """The change since the latest reading that is at least a window old, or else since the first."""

    follows_time = True

    def __init__(self, context: Context, memory: str | None = None) -> None:
        super().__init__(context, memory)
        self._samples: deque[tuple[int, float]] = deque()
        self._unit = ""
        self._mark: float | None = None
        self._counted = 0.0

    def _scale(self, given: str) -> tuple[str, float]:
        """The rate's unit, and what turns a change in each second into that."""
        amount, slash, period = (self.context.wanted or "").rpartition("/")
        way = units.conversion(given or amount, amount)
        if slash and way and (period_s := _PERIODS_S.get(period.strip().lower())):
            return self.context.wanted or "", way.factor * period_s
        if way := units.conversion(given, "Wh"):
            return "W", way.factor * 3600
        if way := units.conversion(given, "L"):
            return "L/min", way.factor * 60
        return f"{given[: units.LONGEST - 2]}/h", 3600

    def unit(self, inputs: Sequence[Input]) -> str:
        return self._scale(inputs[0].unit)[0]

    def compute(self, inputs: Sequence[Input], now: Stamp) -> Sample | None:
        given, samples, over_ms = inputs[0], self._samples, self.context.over_ms
        if given.unit != self._unit:
            self.interrupt()
            self._unit = given.unit
        time_ms, value = now.steady_ms - given.age_ms, given.value
        if given.is_counter:  # so that a reset is no flow backwards
            amount, self._mark, _ = meters.rise(self._mark, value)
            value = self._counted = self._counted + amount
        while len(samples) > 1 and samples[1][0] <= time_ms - over_ms:
            samples.popleft()
        if not samples or time_ms - samples[-1][0] >= over_ms / _SAMPLES:
            samples.append((time_ms, value))
        if (length_ms := time_ms - samples[0][0]) < _SHORTEST_MS:
            return None
        rate = (value - samples[0][1]) * 1000 / length_ms * self._scale(given.unit)[1]
        return Sample(float(f"{rate:.6g}"))

    def interrupt(self) -> None:
        self._samples.clear()
        self._mark = None
