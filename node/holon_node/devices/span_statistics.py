"""All that a chart shows of one holon over one span. The dashboard and a peer that observes get the same."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Literal

from holon_node.core.config import zone_of
from holon_node.core.steps import Scope
from holon_node.core.typed import units
from holon_node.devices import usage
from holon_node.devices.sections import OUTPUTS, SENSORS
from holon_node.devices.series import present_unit
from holon_node.devices.statistics import intake, meters, recent, runs, sensor_series
from holon_node.upkeep.holons import past_configs
from holon_node.upkeep.statistics import Tally, periods, series
from holon_protocol.devices import BUCKETS, USAGES, Bucket, Statistics, Total, Usage

By = Literal["5m", "hour", "day"]

# The usual length of each. A day on which the clocks change is an hour longer or shorter.
LENGTHS_MS: dict[By, int] = {"5m": recent.BUCKET_MS, "hour": periods.HOUR_MS, "day": 24 * periods.HOUR_MS}
FINE_FOR_MS = recent.KEPT_MS - recent.BUCKET_MS  # periods of five minutes go back so far

# In a holon with one output, this setting is the flow through it. The irrigation template has it.
FLOW_SETTING = "litres_a_minute"


def sensors_of(scope: Scope) -> list[str]:
    """With those that have been removed, and have left statistics."""
    return list(dict.fromkeys([*SENSORS.of(scope).named, *sensor_series.sensors_with_statistics(scope)]))


def outputs_of(scope: Scope) -> list[str]:
    counted = (name.removeprefix(runs.PREFIX) for name in series.names(scope, runs.PREFIX))
    return list(dict.fromkeys([*OUTPUTS.of(scope).named, *counted]))


def has_usage(scope: Scope) -> bool:
    return bool(outputs_of(scope) or _water_meters(scope))


def statistics_of(
    scope: Scope, by: By, start_ms: int, end_ms: int, *, sensor: str | None = None, only: str | None = None
) -> Statistics:
    """The periods whose middles lie in the span. Usage is by the hour at the finest.

    With a `sensor`, the usage is that of its outputs. With `only`, it is that of one output or meter.
    """
    start_ms = max(0, start_ms)
    end_ms = min(end_ms, start_ms + BUCKETS * LENGTHS_MS[by])
    had = sensor_series.units_of(scope, sensor) if sensor else []
    unit = present_unit(scope, sensor, had) if sensor else ""
    names = _related_outputs(scope, sensor) if sensor else [*outputs_of(scope), *_water_meters(scope)]
    names = [each for each in dict.fromkeys(names) if only in (None, each)]
    first_ms = series.first_hour(scope)
    return Statistics(
        timezone=zone_of(scope),
        first_age_s=None if first_ms is None else _age_s(scope, first_ms),
        unit=unit,
        series=tuple(_buckets(scope, sensor, unit, by, start_ms, end_ms))[:BUCKETS] if sensor else (),
        usage=tuple(_usage(scope, names[:USAGES], "day" if by == "day" else "hour", start_ms, end_ms)),
        usage_left_out=len(names[USAGES:]),
        unconverted=any(units.conversion(each, unit) is None for each in had),
        incomplete=intake.is_pending(scope),
    )


def _age_s(scope: Scope, time_ms: int) -> float:
    return max(0, scope.time_ms - time_ms) / 1000


def _buckets(scope: Scope, sensor: str, unit: str, by: By, start_ms: int, end_ms: int) -> Iterator[Bucket]:
    found: Iterator[tuple[int, sensor_series.Readings | None]]
    if by == "5m":
        found = recent.buckets(scope, sensor, unit, scope.time_ms - start_ms + recent.BUCKET_MS, end_ms)
    else:
        found = sensor_series.read(scope, sensor, unit, by, start_ms, end_ms)
    for time_ms, each in found:
        if each and start_ms <= time_ms + LENGTHS_MS[by] // 2 < end_ms and time_ms <= scope.time_ms:
            age_s = _age_s(scope, time_ms)
            yield Bucket(age_s=age_s, count=each.number, mean=each.mean, low=each.low, high=each.high)


def _related_outputs(scope: Scope, sensor: str) -> list[str]:
    """Those that name the sensor, or else all."""
    outputs = OUTPUTS.of(scope).named
    naming = [name for name, each in outputs.items() if sensor in (*each.needs, *each.only_while)]
    return naming or outputs_of(scope)


def _water_meters(scope: Scope) -> list[str]:
    named = (name.split(" ", 2) for name in series.names(scope, meters.PREFIX))
    return [sensor for _, sensor, unit in named if units.conversion(unit, "L")]


def _usage(
    scope: Scope, names: list[str], by: Literal["hour", "day"], start_ms: int, end_ms: int
) -> Iterator[Usage]:
    # A meter that has changed its unit has several series.
    subjects = {runs.PREFIX + name: (name, "output") for name in outputs_of(scope) if name in names}
    for each in series.names(scope, meters.PREFIX):
        _, name, unit = each.split(" ", 2)
        if name in names and units.conversion(unit, "L"):
            subjects[each] = name, "meter"
    found: dict[tuple[str, str], dict[int, Tally]] = {subject: {} for subject in subjects.values()}

    def add(subject: tuple[str, str], time_ms: int, tally: Tally) -> None:
        if start_ms <= time_ms + LENGTHS_MS[by] // 2 < end_ms and time_ms <= scope.time_ms:
            found[subject][time_ms] = tally.merged(found[subject].get(time_ms))

    for time_ms, tallies in series.read(scope, subjects, by, start_ms, until_ms=end_ms):
        for each, tally in tallies.items():
            is_meter = each.startswith(meters.PREFIX)
            add(subjects[each], time_ms, meters.in_unit(each, tallies, "L") if is_meter else tally)
    zone = zone_of(scope)
    for running, time_ms, tally in usage.runs_under_way(scope, zone, names) if names else ():
        add((running.name, "output"), periods.start_of_period(time_ms, by, zone), tally)
    flows = _Flows(scope, start_ms)
    for (name, kind), totals in list(found.items())[:USAGES]:
        rows = []
        for time_ms in sorted(totals)[:BUCKETS]:
            amount, second, third = (*totals[time_ms].sums, 0, 0)[:3]
            if kind == "meter":
                row = Total(age_s=_age_s(scope, time_ms), litres=amount, unknown_s=third)
            else:
                flow = flows.at(name, min(time_ms + LENGTHS_MS[by] // 2, scope.time_ms))
                row = Total(
                    age_s=_age_s(scope, time_ms),
                    on_s=amount,
                    unconfirmed_s=second,
                    runs=int(third),
                    litres=None if flow is None else amount * flow / 60,
                )
            rows.append(row)
        yield Usage(name=name, kind=kind, totals=tuple(rows))


class _Flows:
    """The flow that was set for an output at each time, in litres a minute."""

    def __init__(self, scope: Scope, start_ms: int) -> None:
        self._outputs = list(OUTPUTS.of(scope).named)
        self._configs = past_configs.configs_since(scope, start_ms) if len(self._outputs) == 1 else []
        self._starts = [each.since_ms for each in self._configs]

    def at(self, output: str, time_ms: int) -> float | None:
        if not self._configs or [output] != self._outputs:
            return None
        # The middle of the first period may lie before the holon was made. It is only an estimate.
        config = self._configs[max(0, bisect_right(self._starts, time_ms) - 1)]
        flow = config.settings.at(FLOW_SETTING, time_ms).value
        return flow if type(flow) in (int, float) and 0 < flow < 1e9 else None
