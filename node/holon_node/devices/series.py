"""`sensors.series`: a sensor's low, mean and high over any span."""

from collections.abc import AsyncIterator, Iterable
from datetime import datetime
from typing import Annotated, Literal, TypeVar

import trio
from pydantic import BeforeValidator, Field

from holon_node.core.config import zone_of
from holon_node.core.durations import lookback_ms
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call, Exposure, procedure
from holon_node.core.reports import Report, as_time, clean_lower
from holon_node.core.steps import Scope
from holon_node.core.typed import units
from holon_node.devices.hubs.fields import Named
from holon_node.devices.sections import SENSORS
from holon_node.devices.sensors.settings import Unit
from holon_node.devices.stations import station_of, unknown_device
from holon_node.devices.statistics import intake, recent, sensor_series
from holon_node.upkeep.statistics import periods

T = TypeVar("T")

POINTS = 20_000  # in one answer, which has to be encoded in one go
INTAKE_NOTE = "Older readings and runs are still being taken in from the history, so some are missing."

_HOURLY_UP_TO_MS = 31 * 24 * periods.HOUR_MS
_PERIODS_AT_ONCE = 64
_SPELLINGS = {"5min": "5m", "1h": "hour", "hourly": "hour", "1d": "day", "daily": "day", "weekly": "week"}


def _period(typed: object) -> object:
    word = clean_lower(typed)
    if not isinstance(word, str):
        return word
    word = word.replace(" ", "").replace("minute", "min").removesuffix("s")
    return _SPELLINGS.get(word, word)


def _check_lookback(span: object) -> object:
    if isinstance(span, bool) or not isinstance(span, str | int | float):
        raise ValueError('write it like "24h", "90d" or "1 year"')
    lookback_ms(span)
    return span


Lookback = Annotated[
    str | float,
    BeforeValidator(_check_lookback),
    Field(description="Seconds, or text like `90d` or `1 year`"),
]
TypedPeriod = BeforeValidator(_period)
Period = Annotated[Literal["5m", "hour", "day", "week"], TypedPeriod]


class Point(Report):
    time: datetime  # the start of its period
    count: int
    mean: float
    low: float
    high: float


class Series(Report):
    sensor: str
    unit: str
    points: tuple[Point, ...]
    by: str
    timezone: str
    notes: tuple[str, ...]  # what the points leave out


async def in_turns(found: Iterable[T]) -> AsyncIterator[T]:
    """Lets the node's other tasks run during a long read, so that no "off" waits for it."""
    for number, each in enumerate(found, start=1):
        yield each
        if number % _PERIODS_AT_ONCE == 0:
            await trio.lowlevel.checkpoint()


def too_many_points(fix: str) -> HolonError:
    return HolonError("invalid", f"That would be more than {POINTS:,} points.", fix)


def present_unit(scope: Scope, name: str, had: list[str]) -> str:
    """The sensor's unit. If the node is stopped or the sensor is gone, the last that it `had`."""
    if (station := station_of(scope)) and (sensor := station.sensors.get(name)):
        if sensor.unit or sensor.age_ms is not None:
            return sensor.unit
    elif (settings := SENSORS.of(scope).named.get(name)) and settings.unit is not None:
        return settings.unit
    return had[-1] if had else ""


@procedure("sensors.series", offline=True, code=Exposure("read", "sensors", by_name=True))
async def series_of(
    call: Call, name: Named, over: Lookback = "24h", *, by: Period | None = None, unit: Unit | None = None
) -> Series:
    """The mean, low and high of each period, oldest first, in `unit` or else in the sensor's own.

    With no `by`, the periods are five minutes for up to 7 days, hours for up to 31 days, and days beyond.
    """
    await call.runtime.writer.catch_up()
    scope, over_ms = call.scope(), lookback_ms(over)
    had, zone = sensor_series.units_of(scope, name), zone_of(scope)
    if not had and name not in (tables := SENSORS.of(scope).named):
        known = dict.fromkeys([*tables, *sensor_series.sensors_with_statistics(scope)])
        raise unknown_device(scope, "sensor", name, list(known))
    unit = present_unit(scope, name, had) if unit is None else unit
    by = by or ("5m" if over_ms <= recent.KEPT_MS else "hour" if over_ms <= _HOURLY_UP_TO_MS else "day")
    found: Iterable[tuple[int, sensor_series.Readings | None]]
    if by == "5m":
        found = recent.buckets(scope, name, unit, over_ms)
    else:
        found = sensor_series.read(scope, name, unit, by, scope.time_ms - over_ms)
    points: list[Point] = []
    async for start_ms, each in in_turns(found):
        if each is None:
            continue
        if len(points) == POINTS:
            raise too_many_points("Ask by day, or for a shorter span.")
        time = as_time(start_ms) if by == "5m" else periods.local_time(start_ms, zone)
        points.append(Point(time=time, count=each.number, mean=each.mean, low=each.low, high=each.high))
    notes = [
        f"Readings {f'in {other}' if other else 'with no unit'} are left out, since they cannot be converted."
        f' To see them, ask for the unit "{other}".'
        for other in had
        if units.conversion(other, unit) is None
    ]
    if by == "5m" and over_ms > recent.KEPT_MS:
        notes.append("Periods of five minutes are kept for 7 days. For older readings, ask by hour or day.")
    if by != "5m" and intake.is_pending(scope):
        notes.append(INTAKE_NOTE)
    return Series(sensor=name, unit=unit, points=tuple(points), by=by, timezone=zone, notes=tuple(notes))
