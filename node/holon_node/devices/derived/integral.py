"""The sum of a flow since local midnight, such as the day's light or its litres.

Each reading holds until the next. That stretch is counted only once the next reading shows that the sensor
was still alive, so one that dies in the middle of a flow adds nothing. Time with no value adds nothing
either, and is reported as missing.
"""

import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date

from holon_node.core.errors import quoted
from holon_node.core.typed import units
from holon_node.devices.derived.formula import Context, Formula, Input
from holon_node.devices.hubs.interface import Sample
from holon_node.devices.hubs.payloads import Fault
from holon_node.devices.wording import length
from holon_node.upkeep.statistics import periods
from holon_protocol.expiry import Stamp

DAILY_LIGHT = "mol/m²/d"

# Rules of thumb for sunlight. A lamp's spectrum differs.
_LUX_PER_MICROMOLE = 54
_MICROMOLES_PER_JOULE = 2.02

_CLOSING_MS = 1000  # this long before midnight, the day's whole sum is recorded as one of its readings
_BRIDGED_MS = 600_000  # a restart that is over within this is no gap
_CLOCK_STEP_MS = 2000
_NOTED_MS = 60_000

_PHOTON_FLUX = re.compile(r"(u|micro)mol(e?s)?(m2s(ec)?1?|s(ec)?1?m2)?|ppfd")
_DAILY_PHOTONS = re.compile(r"mol(e?s)?(m2(d(ay)?1?)?|d(ay)?1?m2)|dli")
_JOULES = {"mjm2": 1e6, "kjm2": 1e3, "jcm2": 1e4, "jm2": 1, "whm2": 3600, "kwhm2": 3.6e6}  # a square metre
# The unit of a flow, that of its sum, and the sum after one second of it.
_FLOWS = (("L/s", "L", 1), ("W", "kWh", 1 / 3.6e6), ("mm/s", "mm", 1))


def _letters(unit: str) -> str:
    """The same for `µmol/m²/s`, `umol/(m2.s)` and `μmol m⁻² s`."""
    return re.sub("[^a-z0-9]", "", unicodedata.normalize("NFKC", unit).lower().replace("μ", "u"))


def _scale(given: Input, wanted: str | None) -> tuple[str, float, str]:
    """The sum's unit, the sum after one second at a value of 1, and what is assumed. Raises Fault."""
    letters, asked = _letters(given.unit), _letters(wanted or "")
    light = wanted if wanted and _DAILY_PHOTONS.fullmatch(asked) else DAILY_LIGHT
    estimate = f"Estimated from {given.unit}, for sunlight."
    if _PHOTON_FLUX.fullmatch(letters):
        return light, 1e-6, ""
    if way := units.conversion(given.unit, "lx"):
        return light, 1e-6 * way.factor / _LUX_PER_MICROMOLE, estimate
    if letters == "wm2" and wanted and (joules := _JOULES.get(re.sub("d(ay)?1?$", "", asked))):
        return wanted, 1 / joules, ""
    if letters == "wm2":
        return light, 1e-6 * _MICROMOLES_PER_JOULE, estimate
    for flow, total, factor in _FLOWS:
        if way := units.conversion(given.unit, flow):
            return total, way.factor * factor, ""
    if not given.unit:
        raise Fault("unit", f'needs its input {given.name} to have a `unit`, like "L/min" or "µmol/m²/s"')
    if units.conversion(given.unit, "L") or units.conversion(given.unit, "Wh"):
        fix = "for a counter's daily total, give it `meter = true`"
        raise Fault("unit", f"needs a flow, and its input {given.name} is in {quoted(given.unit)}; {fix}")
    return f"{given.unit[: units.LONGEST - 2]}·h", 1 / 3600, ""


@dataclass
class _Day:
    date: str
    until_ms: int  # all before this wall time is counted
    unit: str
    total: float = 0.0
    missing_ms: int = 0
    per_second: float | None = None  # since the input's latest reading. None if that is not known


class DailyIntegral(Formula):
    follows_time = True

    def __init__(self, context: Context, memory: str | None = None) -> None:
        super().__init__(context, memory)
        self._day = _Day(**json.loads(memory)) if memory else None
        self._is_resuming = True  # no reading has come since the restart
        self._offset_ms: int | None = None  # of the wall clock from the steady one
        self._assumption = ""

    def unit(self, inputs: Sequence[Input]) -> str:
        return _scale(inputs[0], self.context.wanted)[0]

    def compute(self, inputs: Sequence[Input], now: Stamp) -> Sample:
        unit, factor, self._assumption = _scale(inputs[0], self.context.wanted)
        per_second = inputs[0].value * factor
        if _DAILY_PHOTONS.fullmatch(_letters(unit)):  # in the dark, a light sensor drifts below zero
            per_second = max(per_second, 0.0)
        if (day := self._day) is None or day.unit != unit:
            self._day = self._begin(now.time_ms, unit)
        elif self._is_resuming and day.per_second is not None:
            is_brief = now.time_ms - day.until_ms <= _BRIDGED_MS
            day.per_second = min(day.per_second, per_second, key=abs) if is_brief else None
        self._is_resuming = False
        self._advance(now, now.time_ms).per_second = per_second
        return self._sample()

    def resume(self, inputs: Sequence[Input], now: Stamp) -> Sample:
        """The input's value is from before the restart, and says nothing of the time since."""
        unit, _, self._assumption = _scale(inputs[0], self.context.wanted)
        if self._day is None or self._day.unit != unit:
            return self.compute(inputs, now)
        return self._sample()

    def interrupt(self) -> None:
        if self._day is not None:
            self._day.per_second = None
            self._remember()

    def tick(self, now: Stamp) -> tuple[Sample | None, float]:
        if (day := self._day) is None:
            return None, float("inf")
        zone, sample = self.context.zone(), None
        today = periods.day_of(now.time_ms, zone)
        midnight_ms = periods.start_of(today + periods.ONE_DAY, zone)
        is_closing = now.time_ms >= midnight_ms - _CLOSING_MS
        if day.date != today.isoformat() or (is_closing and day.until_ms < midnight_ms):
            if self._is_resuming and now.time_ms - day.until_ms > _BRIDGED_MS:
                day.per_second = None
            self._advance(now, midnight_ms if is_closing else now.time_ms)
            sample = self._sample()
        return sample, now.steady_ms + midnight_ms - (0 if is_closing else _CLOSING_MS) - now.time_ms

    def _begin(self, time_ms: int, unit: str, per_second: float | None = None) -> _Day:
        """A day of which nothing is known before that moment."""
        zone = self.context.zone()
        start_ms = periods.start_of(today := periods.day_of(time_ms, zone), zone)
        self.context.add_to_meter(start_ms, time_ms, None)
        return _Day(today.isoformat(), time_ms, unit, missing_ms=time_ms - start_ms, per_second=per_second)

    def _advance(self, now: Stamp, to_ms: int) -> _Day:
        """Counts up to that wall time, which is now or the coming midnight."""
        assert self._day is not None
        day, zone, offset_ms = self._day, self.context.zone(), now.time_ms - now.steady_ms
        if self._offset_ms is not None and abs(offset_ms - self._offset_ms) > _CLOCK_STEP_MS:
            day.until_ms += offset_ms - self._offset_ms  # the clock was set, and no time has passed by that
        self._offset_ms = offset_ms
        today = periods.day_of(now.time_ms, zone)
        if day.date != today.isoformat():
            start_ms = periods.start_of(today, zone)
            if day.until_ms <= start_ms:
                end_ms = periods.start_of(date.fromisoformat(day.date) + periods.ONE_DAY, zone)
                self._count(day, start_ms if day.per_second is not None else min(start_ms, end_ms))
            day = self._day = self._begin(
                min(max(day.until_ms, start_ms), now.time_ms), day.unit, day.per_second
            )
        elif day.until_ms > now.time_ms + _CLOSING_MS:  # the clock was set back while the node was stopped
            day.until_ms = now.time_ms
        self._count(day, to_ms)
        return day

    def _count(self, day: _Day, to_ms: int) -> None:
        if to_ms > day.until_ms:
            self.context.add_to_meter(day.until_ms, to_ms, day.per_second)
            if day.per_second is None:
                day.missing_ms += to_ms - day.until_ms
            else:
                day.total += day.per_second * (to_ms - day.until_ms) / 1000
            day.until_ms = to_ms

    def _remember(self) -> None:
        self.memory = json.dumps(asdict(self._day)) if self._day else None

    def _sample(self) -> Sample:
        assert self._day is not None
        self._remember()
        missing_ms = self._day.missing_ms
        gap = f"Without {length(missing_ms)} of today, which had no value." if missing_ms >= _NOTED_MS else ""
        return Sample(float(f"{self._day.total:.7g}"), note=f"{gap} {self._assumption}".strip())
