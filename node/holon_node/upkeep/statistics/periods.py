"""Hours and days as the clocks of a time zone show them. All times are milliseconds since 1970."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, timezone
from functools import lru_cache
from typing import Literal
from zoneinfo import ZoneInfo

from holon_node.core.reports import as_time

Period = Literal["hour", "day", "week"]

HOUR_MS = 3_600_000
ONE_DAY = timedelta(days=1)

_QUARTER_MS = HOUR_MS // 4  # every zone's hours begin on a quarter of an hour in UTC


def local_time(time_ms: int, zone: str) -> datetime:
    """With a fixed offset, so that the two readings of a repeated hour compare as different."""
    local = as_time(time_ms).astimezone(ZoneInfo(zone))
    return local.replace(tzinfo=timezone(local.utcoffset() or timedelta()), fold=0)


def hour_and_day(time_ms: int, zone: str) -> tuple[int, date]:
    """The start of the local hour that holds the moment, and its date."""
    return _hour_and_day(time_ms - time_ms % _QUARTER_MS, zone)


@lru_cache(maxsize=16)
def _hour_and_day(quarter_ms: int, zone: str) -> tuple[int, date]:
    local = local_time(quarter_ms, zone)
    return max(0, quarter_ms - local.minute * 60_000), local.date()


def day_of(time_ms: int, zone: str) -> date:
    return hour_and_day(time_ms, zone)[1]


def start_of(day: date, zone: str) -> int:
    """Where a clock change skips midnight, that is the moment of the change."""
    return max(0, round(datetime.combine(day, time.min, ZoneInfo(zone)).timestamp() * 1000))


def monday_of(day: date) -> date:
    return day - day.weekday() * ONE_DAY


def start_of_period(time_ms: int, by: Period, zone: str) -> int:
    hour_ms, day = hour_and_day(max(0, time_ms), zone)
    return hour_ms if by == "hour" else start_of(day if by == "day" else monday_of(day), zone)


def by_hour(start_ms: int, end_ms: int, zone: str) -> Iterator[tuple[int, int]]:
    """Cuts a span where the hours change. Yields the start and the length of each piece."""
    start_ms = max(0, start_ms)
    while start_ms < end_ms:
        next_ms = min(end_ms, max(hour_and_day(start_ms, zone)[0] + HOUR_MS, start_ms + 1))
        yield start_ms, next_ms - start_ms
        start_ms = next_ms
