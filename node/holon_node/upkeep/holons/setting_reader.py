"""Reads `[settings]` through `[controls]`, with the steps of those settings that follow the day or season."""

import calendar
import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from itertools import pairwise
from typing import Any

from holon_node.core.errors import quoted
from holon_node.core.problems import Problem
from holon_node.core.setting_values import MONTHS, SettingValues, date_in, is_date, is_steps, referred
from holon_node.core.strict_settings import refuse, suggest
from holon_node.core.times_of_day import NO_LOCATION, read_time_of_day
from holon_node.core.typed.numbers import LONGEST, tidy
from holon_node.upkeep.holons.controls import Control

STEPS = 48
DEPTH = 3  # of settings whose steps refer to other settings with steps

_STEP_KEYS = ("from", "value", "ramp")
_DATE = re.compile(
    r"(?:(\d\d?)(?:st|nd|rd|th|\.)?[ -]?(?:of )?)?([a-z]{3,9})\.?(?:[ -]?(\d\d?)(?:st|nd|rd|th)?)?"
)
_LEAP_YEAR = 2024
_RAMP = {"type": "duration"}
_NEXT_DAY_MS = 6 * 3_600_000


def no_such_setting(name: str, known: Mapping[str, Any]) -> str:
    return f"there is no setting {quoted(name)}. {suggest(name, known, 'settings')}"


def read_start(given: Any) -> str:
    """The clean form of a step's `from`: a time of day, or a date such as "1 March"."""
    text = tidy(str(given)[:LONGEST]).lower()
    found = _DATE.fullmatch(text)
    for number, month in enumerate(MONTHS, start=1):
        if found and month.lower().startswith(found[2]) and not (found[1] and found[3]):
            day = int(found[1] or found[3] or 1)
            if not 1 <= day <= calendar.monthrange(_LEAP_YEAR, number)[1]:
                raise ValueError(f"{month} has no day {day}")
            return f"{day} {month}"
    if isinstance(given, date) or re.fullmatch(r"[\d-]*\d[-/]\d+|\d+\.\d+\.\d*", text):
        raise ValueError('write a date with the name of its month and no year, like "1 March"')
    try:
        return str(read_time_of_day(given))
    except ValueError as error:
        raise ValueError(f'{error}. Or give a date, like "1 March"') from None


class SettingReader:
    def __init__(self, written: Mapping[str, Any], controls: Mapping[str, Control], has_place: bool) -> None:
        self._values = dict(written)
        self._controls = controls
        self._has_place = has_place
        self._problems: list[Problem] = []

    def read(self) -> dict[str, Any]:
        """The clean `[settings]`. Raises ValidationError, with paths from the top of the file."""
        stepped = [name for name in self._controls if is_steps(self._values.get(name))]
        for name, control in self._controls.items():
            if name not in self._values:
                if not control.optional:
                    self._missing(name)
            elif name not in stepped:
                with self._at(name):
                    self._values[name] = self._value(control, self._values[name])
        refuse(self._problems)
        for name in stepped:
            with self._at(name):
                self._values[name] = self._steps(name, self._values[name])
        refuse(self._problems)
        depths: dict[str, int] = dict.fromkeys(stepped, 0)
        for _ in range(DEPTH + 1):
            depths = {
                name: 1 + max(depths.get(referred(step["value"]) or "", 0) for step in self._values[name])
                for name in stepped
            }
        for name in (each for each in stepped if depths[each] > DEPTH):
            text = (
                f"its steps refer to settings in a circle, or more than {DEPTH} deep. Write some values out"
            )
            self._problems.append(Problem(("settings", name), text))
        refuse(self._problems)
        for name in stepped:
            self._check_referred_values(name)
        refuse(self._problems)
        return self._values

    @contextmanager
    def _at(self, *path: str | int) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self._problems.append(Problem(("settings", *path), str(error)))

    def _missing(self, name: str) -> None:
        undeclared = [each for each in self._values if each not in self._controls]
        if near := difflib.get_close_matches(name, undeclared, n=1):
            text = f"the control {name} has no setting, and this setting has no control. Did you mean {name}?"
            self._problems.append(Problem(("settings", near[0]), text))
        else:
            text = f"there is no setting {name}. Give it a value under [settings]"
            self._problems.append(Problem(("controls", name), text))

    def _value(self, control: Control, given: Any) -> Any:
        value = control.read(given)
        if control.type == "time":
            self._check_place(value)
        return value

    def _check_place(self, start: str) -> None:
        if start.startswith("sun") and not self._has_place:
            raise ValueError(NO_LOCATION)

    def _constant(self, given: Any) -> Any:
        if (name := referred(given)) is None:
            return given
        if name not in self._values:
            raise ValueError(no_such_setting(name, self._values))
        if is_steps(self._values[name]):
            raise ValueError(f"{name} has steps of its own. Only a step's value may refer to such a setting")
        return self._values[name]

    def _steps(self, name: str, steps: Sequence[Any]) -> list[dict[str, Any]]:
        if len(steps) > STEPS:
            raise ValueError(f"a setting may have {STEPS} steps")
        count, clean = len(self._problems), []
        for index, step in enumerate(steps):
            with self._at(name, index):
                if not isinstance(step, dict):
                    raise ValueError('write each step like { from = "06:00", value = 22 }')
                for key in step.keys() - _STEP_KEYS:
                    raise ValueError(f"unknown key {quoted(key)}. {suggest(key, _STEP_KEYS, 'keys here')}")
                if "from" not in step or "value" not in step:
                    raise ValueError("a step needs both from and value")
                clean.append({key: self._part(name, index, key, given) for key, given in step.items()})
        if len(self._problems) > count:
            return clean
        order = _order([self._constant(step["from"]) for step in clean])
        return [clean[index] for index in order]

    def _part(self, name: str, index: int, key: str, given: Any) -> Any:
        control, other = self._controls[name], referred(given)
        with self._at(name, index, key):
            if key == "from":
                self._check_place(clean := read_start(self._constant(given)))
            elif key == "ramp":
                if control.type not in ("number", "whole", "duration") or control.choices:
                    raise ValueError("only a number or a duration, with no choices, can have a ramp")
                clean = Control.model_validate(_RAMP).read(self._constant(given))
            elif other is None:
                clean = self._value(control, given)
            elif other not in self._values:
                raise ValueError(no_such_setting(other, self._values))
            else:
                return given
            if other is not None and clean != self._values[other]:
                raise ValueError(f'write the setting {other} as "{clean}"')
            return given if other else clean

    def _check_referred_values(self, name: str) -> None:
        control = self._controls[name]
        known = SettingValues({"settings": self._values, "controls": self._controls})
        for index, step in enumerate(self._values[name]):
            if (other := referred(step["value"])) is None:
                continue
            with self._at(name, index, "value"):
                theirs = self._controls.get(other)
                if theirs and (theirs.type, theirs.unit) != (control.type, control.unit):
                    raise ValueError(f"give the controls {name} and {other} the same type and unit")
                for value in known.stated(other):
                    try:
                        if (clean := self._value(control, value)) != value:
                            raise ValueError(f"write it as {clean}")
                    except ValueError as error:
                        raise ValueError(f"the setting {other} is {quoted(str(value))}: {error}") from None


def _order(starts: Sequence[str]) -> list[int]:
    """The positions of the steps, in the order in which a year or a day goes through them."""
    positions = list(range(len(starts)))
    if twice := [each for each in starts if starts.count(each) > 1]:
        raise ValueError(f"two steps are from {twice[0]}; keep one")
    if all(map(is_date, starts)):
        return sorted(positions, key=lambda index: date_in(_LEAP_YEAR, starts[index]))
    if any(map(is_date, starts)):
        fix = 'Give the seasons a setting of their own, and refer to it with value = { setting = "NAME" }'
        raise ValueError(f"the steps mix dates and times of day. {fix}")
    times = [read_time_of_day(each) for each in starts]
    if len({each.anchor for each in times}) == 1:
        return sorted(positions, key=lambda index: times[index].offset_ms)
    # Whether 06:30 comes before sunrise depends on the date, so the written order decides. The list may
    # begin in the evening, though: then the day begins where the times fall back by hours.
    falls = [times[index - 1].typical_ms - times[index].typical_ms for index in positions]
    first = falls.index(max(falls)) if max(falls) >= _NEXT_DAY_MS else 0
    order = positions[first:] + positions[:first]
    for anchor in {each.anchor for each in times}:
        for one, other in pairwise(times[index] for index in order if times[index].anchor == anchor):
            if one.offset_ms > other.offset_ms:
                raise ValueError(f"write the steps in the order of the day: {other} comes before {one}")
    return order
