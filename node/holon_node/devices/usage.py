"""`usage`: each output's time on and each meter's total, by day or by week."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from holon_node.core.config import zone_of
from holon_node.core.durations import lookback_ms
from holon_node.core.errors import HolonError, quoted
from holon_node.core.operations import Call, Exposure, procedure
from holon_node.core.reports import Report
from holon_node.core.steps import Scope
from holon_node.core.strict_settings import suggest
from holon_node.core.typed import units
from holon_node.devices.hubs.fields import Named
from holon_node.devices.sections import OUTPUTS, SENSORS
from holon_node.devices.series import (
    INTAKE_NOTE,
    POINTS,
    Lookback,
    TypedPeriod,
    in_turns,
    present_unit,
    too_many_points,
)
from holon_node.devices.stations import station_of
from holon_node.devices.statistics import intake, meters, runs, sensor_series
from holon_node.upkeep.statistics import Tally, periods, series


class _Subject(NamedTuple):
    name: str
    kind: str
    unit: str


class Used(Report):
    time: datetime  # the start of the period
    name: str
    kind: str  # output or meter
    total: float  # an output's seconds on, or what a meter counted
    unit: str
    # Of an output, the lengths of the runs that began in the period. Of a meter, its readings.
    low: float | None = None
    mean: float | None = None
    high: float | None = None
    runs: int | None = None
    unconfirmed_s: float | None = None  # the part of an output's total that its device did not confirm
    resets: int | None = None  # how often a meter started again from zero
    unknown_s: float | None = None  # for so long a daily integral's input had no value


class Usage(Report):
    by: str
    timezone: str
    points: tuple[Used, ...]
    totals: tuple[Used, ...]  # of all the periods together
    notes: tuple[str, ...]  # what the figures leave out


@procedure("usage", offline=True, code=Exposure("read"))
async def usage(
    call: Call,
    over: Lookback = "7d",
    *,
    by: Annotated[Literal["hour", "day", "week"], TypedPeriod] = "day",
    names: Annotated[list[Named], Field(max_length=160)] | None = None,
) -> Usage:
    """Each output's time on and runs, and each meter's total, for whole periods in the holon's time zone."""
    await call.runtime.writer.catch_up()
    scope = call.scope()
    zone = zone_of(scope)
    since_ms = periods.start_of_period(scope.time_ms - lookback_ms(over), by, zone)
    subjects = _subjects(scope, names)
    found: dict[tuple[int, _Subject], Tally] = {}
    for subject, time_ms, tally in runs_under_way(scope, zone, names):
        if (place := (periods.start_of_period(time_ms, by, zone), subject))[0] >= since_ms:
            found[place] = tally.merged(found.get(place))
    wanted = [*subjects, *(meters.readings_of(name) for name in subjects if name.startswith(meters.PREFIX))]
    async for start_ms, tallies in in_turns(series.read(scope, wanted, by, since_ms, with_empty=True)):
        for name in tallies.keys() & subjects.keys():
            place = start_ms, (subject := subjects[name])
            tally = tallies[name] if subject.kind == "output" else meters.in_unit(name, tallies, subject.unit)
            found[place] = tally.merged(found.get(place))
        if len(found) > POINTS:
            raise too_many_points("Ask by week, for a shorter span, or for fewer outputs and meters.")
    points: list[Used] = []
    totals: dict[_Subject, Tally] = {}
    async for start_ms, subject in in_turns(sorted(found)):
        points.append(_used(periods.local_time(start_ms, zone), subject, found[start_ms, subject]))
        totals[subject] = found[start_ms, subject].merged(totals.get(subject))
    since = periods.local_time(since_ms, zone)
    return Usage(
        by=by,
        timezone=zone,
        points=tuple(points),
        totals=tuple(_used(since, subject, totals[subject]) for subject in sorted(totals)),
        notes=(INTAKE_NOTE,) if intake.is_pending(scope) else (),
    )


def _subjects(scope: Scope, names: list[str] | None) -> dict[str, _Subject]:
    """By the name of the series. A meter's earlier units are converted, or else have rows of their own."""
    subjects = {
        name: _Subject(name.removeprefix(runs.PREFIX), "output", "s")
        for name in series.names(scope, runs.PREFIX)
    }
    for name in series.names(scope, meters.PREFIX):
        _, sensor, unit = name.split(" ", 2)
        wanted = present_unit(scope, sensor, sensor_series.units_of(scope, sensor))
        subjects[name] = _Subject(sensor, "meter", wanted if units.conversion(unit, wanted) else unit)
    known = {each.name for each in subjects.values()} | OUTPUTS.of(scope).named.keys()
    known |= {name for name, sensor in SENSORS.of(scope).named.items() if sensor.is_meter}
    for name in set(names or ()) - known:
        if name in SENSORS.of(scope).named:
            fix = "If it counts up, give it `meter = true`. For a flow, derive a daily integral."
            raise HolonError("invalid", f"The sensor {name} is not a meter.", fix)
        fix = suggest(name, sorted(known), "outputs and meters")
        raise HolonError("unknown", f"{scope.holon.name} has no output or meter called {quoted(name)}.", fix)
    return {name: each for name, each in subjects.items() if not names or each.name in names}


def runs_under_way(scope: Scope, zone: str, names: list[str] | None) -> Iterator[tuple[_Subject, int, Tally]]:
    """A run is stored when it ends, and a heater may run for days."""
    for name, guard in station.guards.items() if (station := station_of(scope)) else ():
        if (not names or name in names) and (run := guard.run_under_way):
            for time_ms, tally in runs.tallies_of(run, scope.time_ms, zone):
                yield _Subject(name, "output", "s"), time_ms, tally


def _used(time: datetime, subject: _Subject, tally: Tally) -> Used:
    sums = [float(f"{each:.12g}") for each in (*tally.sums, 0, 0, 0, 0)]
    if subject.kind == "output":
        total, unconfirmed_s, number, summed = sums[:4]
        own: dict[str, Any] = {"runs": int(number), "unconfirmed_s": unconfirmed_s}
    else:
        total, resets, unknown_s, number, summed = sums[:5]
        own = {"resets": int(resets), "unknown_s": unknown_s}
    mean = summed / number if number else None
    return Used(time=time, total=total, low=tally.low, mean=mean, high=tally.high, **subject._asdict(), **own)
