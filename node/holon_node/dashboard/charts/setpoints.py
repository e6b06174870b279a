"""The values that a holon's configuration compares a sensor with, as they were at each time."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from holon_node.core.config import Config, config_of
from holon_node.core.reports import Report
from holon_node.core.setting_values import SettingValues, is_date, referred
from holon_node.core.steps import Scope
from holon_node.core.typed import units
from holon_node.dashboard.charts.grids import Grid
from holon_node.dashboard.logins import Login
from holon_node.upkeep.holons import past_configs

SETPOINTS = 6

_TEST = "(above|below|at_least|at_most)"
_CONDITION = re.compile(rf"(groups\.([^.]+)\..*\bwhere)\.value\.{_TEST}")
_ACCOUNTABILITY = re.compile(rf"(accountabilities\.([^.]+))\.{_TEST}")
_ONLY_WHILE = re.compile(rf"outputs\.([^.]+)\.only_while\.([^.]+)\.{_TEST}")


class Level(NamedTuple):
    """It holds until the next. A value that follows the day has a range, where a cell is a whole day."""

    since_ms: int
    low: float | None  # None while there was no such value
    high: float | None


class Setpoint(Report):
    label: str
    is_promise: bool  # only an accountability has it, so nothing is switched by it
    levels: tuple[Level, ...]


class _Tie(NamedTuple):
    key: str  # where the number stands
    label: str
    is_promise: bool
    setting: str | None = None


def _tie_at(key: str, values: dict[str, Any], sensor: str) -> _Tie | None:
    if not key.endswith(("above", "below", "at_least", "at_most")):
        return None
    if (found := _ONLY_WHILE.fullmatch(key)) and found[2] == sensor:
        return _Tie(key, f"{found[1]} runs only {found[3]}", is_promise=False)
    if found := _CONDITION.fullmatch(key) or _ACCOUNTABILITY.fullmatch(key):
        named = [values.get(f"{found[1]}.sensor{test}") for test in ("", ".is")]
        if sensor in (*named, *values.get(f"{found[1]}.sensor.one_of", ())):
            is_promise, test = found.re is _ACCOUNTABILITY, found[3].replace("_", " ")
            return _Tie(key, f"Meant to stay {test}" if is_promise else f"{found[2]} acts {test}", is_promise)
    return None


def _key_of(path: tuple[str | int, ...]) -> str:
    return "".join(f"[{each}]" if isinstance(each, int) else f".{each}" for each in path)[1:]


def _ties(config: Config, values: dict[str, Any], sensor: str) -> list[_Tie]:
    """Those that switch something come first."""
    settings, found = config.settings, dict[str, _Tie]()
    referring = {_key_of(tuple(each.path)): each.setting for each in config.references}

    def of_setting(name: str, tie: _Tie) -> _Tie:
        label = settings.controls.get(name, {}).get("label") or name.replace("_", " ")
        return tie._replace(label=label, setting=name)

    tied = filter(None, (_tie_at(key, values, sensor) for key in values))
    for tie in sorted(tied, key=lambda each: each.is_promise):
        if name := referring.get(tie.key):
            found.setdefault(name, of_setting(name, tie))
        else:
            found.setdefault(f"{tie.label} {values[tie.key]}", tie)
    # A trigger may watch only the value by day of a setpoint that follows the day, which code then reads.
    for name in filter(settings.varies, settings.written):
        for step in settings.written[name]:
            if part := found.get(referred(step["value"]) or ""):
                found.setdefault(name, of_setting(name, part))
    return sorted(found.values(), key=lambda each: each.is_promise)


def setpoints_of(scope: Scope, login: Login, sensor: str, grid: Grid) -> Iterator[Setpoint]:
    """An operator may see the controls, and only an owner the rest of the configuration."""
    if not login.has("operate"):
        return
    config, pasts = config_of(scope), past_configs.configs_since(scope, grid.edges[0])
    present, end_ms = pasts[-1].values, min(grid.edges[-1], scope.time_ms + 1)
    if (cached := f"setpoints {sensor}") not in config.validated:
        config.validated[cached] = _ties(config, present, sensor)
    ties: list[_Tie] = config.validated[cached]
    shown = [each for each in ties if login.has("own") or each.setting in config.settings.controls]
    for tie in shown[:SETPOINTS]:
        levels: list[Level] = []
        for past, until_ms in zip(pasts, [*(each.since_ms for each in pasts[1:]), end_ms], strict=True):
            units_had = (each.get(f"sensors.{sensor}.unit") for each in (past.values, present))
            since_ms, way = max(past.since_ms, grid.edges[0]), _conversion(*units_had)
            if since_ms >= min(until_ms, end_ms):
                continue
            for time_ms, values in _values(tie, sensor, past, grid, since_ms, min(until_ms, end_ms)):
                numbers = [way.of(each) for each in values if way and type(each) in (int, float)]
                level = Level(time_ms, min(numbers, default=None), max(numbers, default=None))
                if level[1:] != (levels[-1][1:] if levels else (None, None)):
                    levels.append(level)
        if levels:
            yield Setpoint(label=tie.label, is_promise=tie.is_promise, levels=tuple(levels))


def _conversion(then: str | None, now: str | None) -> units.Conversion | None:
    """A setting is compared as a bare number, so it is in the unit that the sensor had at the time."""
    return units.conversion(then, now) if then and now and then != now else units.Conversion(1)


def _values(
    tie: _Tie, sensor: str, past: past_configs.PastConfig, grid: Grid, since_ms: int, until_ms: int
) -> Iterator[tuple[int, list[Any]]]:
    """Each time in that span from which there may be other values, at most once for each cell."""
    if tie.setting is None:
        yield since_ms, [past.values.get(tie.key)] if _tie_at(tie.key, past.values, sensor) else []
        return
    settings, time_ms = past.settings, since_ms
    while time_ms < until_ms and (cell := grid.cell_at(time_ms)) is not None:
        if grid.by == "day":
            values, holds_until_ms = _of_a_day(settings, tie.setting, time_ms)
        else:
            value, holds_until_ms = settings.at(tie.setting, time_ms)
            values = [value]
        yield time_ms, values
        time_ms = max(holds_until_ms or until_ms, grid.edges[cell + 1])


def _follows_the_day(settings: SettingValues, name: str) -> bool:
    if not settings.varies(name):
        return False
    steps = settings.written[name]
    start = settings.written[other] if (other := referred(steps[0]["from"])) else steps[0]["from"]
    return not is_date(start) or any(_follows_the_day(settings, referred(x["value"]) or "") for x in steps)


def _of_a_day(settings: SettingValues, name: str, time_ms: int) -> tuple[list[Any], int | None]:
    """The values that a setting moves between on that day, and until when those hold."""
    if not _follows_the_day(settings, name):
        value, until_ms = settings.at(name, time_ms)
        return [value], until_ms
    parts = [
        _of_a_day(settings, other, time_ms) if (other := referred(step["value"])) else ([step["value"]], None)
        for step in settings.written[name]
    ]
    values = list({value: None for some, _ in parts for value in some})
    return values, min((until_ms for _, until_ms in parts if until_ms), default=None)
