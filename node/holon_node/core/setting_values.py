"""The value of each setting at a given time. It reads no clock, so a replay can ask about any time.

Most settings are constant. One that has a control may instead be a list of *steps*, each with `from`, `value`
and perhaps `ramp`. The steps repeat each day if `from` is a time, and each year if it is a date. A step may
refer to another setting, which is how a value follows both the day and the season.

A ramp moves in small stairs rather than smoothly. So every value holds until a known time, and whoever
depends on it needs one timer and no polling.
"""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

from holon_node.core.durations import clean_duration, duration_ms
from holon_node.core.times_of_day import Place, local_ms, read_time_of_day

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
RAMP_STAIRS = 60

_MINUTE_MS = 60_000
_DAY_MS = 86_400_000


class Held(NamedTuple):
    value: Any
    until_ms: int | None = None  # when it may next change by itself


def referred(value: Any) -> str | None:
    """The NAME of `{ setting = "NAME" }`, or None for any other value."""
    name = value.get("setting") if isinstance(value, dict) and len(value) == 1 else None
    return name if isinstance(name, str) else None


def is_steps(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(each, dict) for each in value)


def is_date(start: str) -> bool:
    """Tells the two clean forms of a step's `from` apart: "1 March" has a space, and no time has."""
    return " " in start


def date_in(year: int, start: str) -> date:
    """29 February is 1 March in a year that lacks it."""
    day, month = start.split()
    return date(year, MONTHS.index(month) + 1, 1) + timedelta(days=int(day) - 1)


def earliest(*times_ms: int | None) -> int | None:
    return min((each for each in times_ms if each is not None), default=None)


class SettingValues:
    """It is made from the validated values of a holon.toml."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.written: Mapping[str, Any] = values.get("settings", {})
        self.controls: Mapping[str, Any] = values.get("controls", {})
        self.place = Place(values.get("timezone", "UTC"), **values.get("location", {}))
        self._latest: dict[str, tuple[int, Held]] = {}
        self._stated: dict[str, list[Any]] = {}

    def varies(self, name: str) -> bool:
        return name in self.controls and is_steps(self.written.get(name))

    def at(self, name: str, time_ms: int) -> Held:
        if not self.varies(name):
            return Held(self.written.get(name))
        since_ms, held = self._latest.get(name, (0, Held(None)))
        if not since_ms <= time_ms < (held.until_ms or 0):
            self._latest[name] = time_ms, (held := self._stepped(name, time_ms))
        return held

    def for_code(self, time_ms: int) -> dict[str, Any]:
        """Every setting's value. A time by the sun is given as that day's clock time."""
        values = {name: self.at(name, time_ms).value for name in self.written}
        for name in self.controls.keys() & values:
            if self.controls[name]["type"] == "time" and (of_day := read_time_of_day(values[name])).anchor:
                instant_ms = of_day.on(self.place.local(time_ms).date(), self.place)
                values[name] = f"{self.place.local(instant_ms):%H:%M}"
        return values

    def stated(self, name: str) -> list[Any]:
        """The values that its steps name, without those that a ramp passes through."""
        if not self.varies(name):
            return [self.written[name]]
        if name not in self._stated:
            given = (step["value"] for step in self.written[name])
            values = (self.stated(other) if (other := referred(each)) else [each] for each in given)
            self._stated[name] = list({repr(each): each for some in values for each in some}.values())
        return list(self._stated[name])

    def _part(self, written: Any, time_ms: int) -> Held:
        return Held(written) if (name := referred(written)) is None else self.at(name, time_ms)

    def _stepped(self, name: str, time_ms: int) -> Held:
        starts = self._starts(self.written[name], time_ms)
        index = max(n for n, (start_ms, _) in enumerate(starts) if start_ms <= time_ms)
        (start_ms, step), end_ms = starts[index], starts[index + 1][0]
        goal = self._part(step["value"], time_ms)
        ramp = self._part(step.get("ramp"), time_ms).value
        ramp_ms = min(duration_ms(ramp), end_ms - start_ms) if ramp else 0
        if time_ms >= start_ms + ramp_ms:
            return Held(goal.value, earliest(end_ms, goal.until_ms))
        origin = self._part(starts[index - 1][1]["value"], time_ms)
        stair_ms = min(max(ramp_ms // RAMP_STAIRS, _MINUTE_MS), _DAY_MS)
        gone_ms = (time_ms - start_ms) // stair_ms * stair_ms
        value = between(origin.value, goal.value, gone_ms / ramp_ms, self.controls[name]["type"])
        next_ms = start_ms + min(gone_ms + stair_ms, ramp_ms)
        return Held(value, earliest(next_ms, origin.until_ms, goal.until_ms))

    def _starts(self, steps: Sequence[Any], time_ms: int) -> list[tuple[int, Any]]:
        """When each step begins, in order, from well before that time until well after it."""
        today, place = self.place.local(time_ms).date(), self.place
        froms = [self._part(step["from"], time_ms).value for step in steps]
        if is_date(froms[0]):
            days = [
                (date_in(year, start), step)
                for year in range(today.year - 2, today.year + 2)
                for start, step in zip(froms, steps, strict=True)
            ]
            starts = [(local_ms(datetime.combine(day, time()), place.zone), step) for day, step in days]
        else:
            times = [read_time_of_day(start) for start in froms]
            starts = [
                (of_day.on(today + timedelta(days=days), place), step)
                for days in range(-3, 4)
                for of_day, step in zip(times, steps, strict=True)
            ]
        # A step that the next one overtakes is left out. Or a lamp that is on from 04:00 until sunrise would
        # burn all day in June, when the sun rises first.
        kept: list[tuple[int, Any]] = []
        for start in reversed(starts):
            if not kept or start[0] < kept[-1][0]:
                kept.append(start)
        return kept[::-1]


def between(origin: Any, goal: Any, share: float, kind: str) -> Any:
    """The value that a ramp has reached."""
    if origin == goal or not share:
        return origin
    if kind == "duration":
        first, last = duration_ms(origin), duration_ms(goal)
        unit_ms = 1000 if min(first, last) >= 1000 and not (first % 1000 or last % 1000) else 1
        return clean_duration(round((first + (last - first) * share) / unit_ms) * unit_ms / 1000)
    value = origin + (goal - origin) * share
    if kind == "whole":
        return round(value)
    return float(min(max(float(f"{value:.5g}"), min(origin, goal)), max(origin, goal)))
