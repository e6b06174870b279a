"""The times that a schedule names, in a time zone. It reads no clock."""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from holon_node.core.config import WrittenDuration
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError, quoted
from holon_node.core.reports import as_time, clean_lower
from holon_node.core.strict_settings import Strict
from holon_node.core.times_of_day import NO_LOCATION, Place, local_ms, read_time_of_day
from holon_node.core.typed.zones import read_zone

PREVIEWED = 1000

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def _check_cron(typed: str) -> str:
    cron = _NICKNAMES.get(typed.strip().lower(), " ".join(typed.split()))
    try:
        if len(cron.split()) != 5:
            raise CronSimError("it needs five fields")
        next(CronSim(cron, datetime(2024, 1, 1)))
    except (CronSimError, StopIteration, ValueError) as error:
        cause = str(error).lower() or "it names no day that exists"
        fields = 'Write minute, hour, day, month and weekday, like "30 6 * * mon-fri"'
        raise ValueError(f"{quoted(typed)} is not a cron expression: {cause}. {fields}") from None
    return cron


def _check_time(typed: Any) -> str:
    try:
        time = datetime.fromisoformat(typed.isoformat() if isinstance(typed, date) else typed.strip().upper())
    except (ValueError, AttributeError):
        raise ValueError('write a date and a time, like "2027-03-01 06:30"') from None
    if not 1971 <= time.year <= 9000:
        raise ValueError("the year must be from 1971 to 9000")
    return time.isoformat()


def _check_time_of_day(typed: Any, info: ValidationInfo) -> str:
    of_day = read_time_of_day(typed)
    if of_day.anchor and info.context is not None and not info.context["document"].get("location"):
        raise ValueError(NO_LOCATION)
    return str(of_day)


WrittenTimeOfDay = Annotated[str, BeforeValidator(_check_time_of_day)]
Daily = Annotated[
    tuple[WrittenTimeOfDay, ...],
    Field(min_length=1, max_length=48),
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
]
Cron = Annotated[str, Field(max_length=200), AfterValidator(_check_cron)]
WrittenTime = Annotated[str, BeforeValidator(_check_time)]


class Schedule(Strict):
    every: WrittenDuration | None = None
    cron: Cron | None = None
    at: WrittenTime | None = None
    daily: Daily | None = None
    missed: Annotated[Literal["once", "skip"], BeforeValidator(clean_lower)] = "once"

    @model_validator(mode="after")
    def _is_one_schedule(self) -> Self:
        self.exactly_one("every", "cron", "at", "daily")
        if self.every is not None and duration_ms(self.every) < 1000:
            raise ValueError("every must be 1s or more")
        return self

    def times_ms(self, place: Place, after_ms: int) -> Iterator[int]:
        """Of a calendar rule."""
        if self.cron is not None:
            yield from cron_times_ms(self.cron, place.zone, after_ms)
        elif self.daily is not None:
            yield from daily_times_ms(self.daily, place, after_ms)
        elif self.at is not None and (time_ms := instant_ms(self.at, place.zone)) > after_ms:
            yield time_ms


def cron_times_ms(cron: str, zone: str, after_ms: int) -> Iterator[int]:
    for time in CronSim(cron, as_time(after_ms).astimezone(ZoneInfo(zone))):
        # Started inside a repeated hour, cronsim can give a time that has passed.
        if (time_ms := round(time.timestamp() * 1000)) > after_ms:
            yield (after_ms := time_ms)


def daily_times_ms(daily: Sequence[str], place: Place, after_ms: int) -> Iterator[int]:
    times, today = [read_time_of_day(each) for each in daily], place.local(after_ms).date()
    # An offset from the sun can reach into another day, so each time has its own ascending series.
    series = (
        map(each.on, (today + timedelta(days) for days in itertools.count(-2)), itertools.repeat(place))
        for each in times
    )
    for time_ms in heapq.merge(*series):
        if time_ms > after_ms:
            yield (after_ms := time_ms)


def instant_ms(written: str, zone: str) -> int:
    time = datetime.fromisoformat(written)
    return local_ms(time, zone) if time.tzinfo is None else round(time.timestamp() * 1000)


def preview(cron: str, zone: str, start: str, count: int) -> list[str]:
    """The next times after `start`, in RFC 3339 with the zone's offset."""
    try:
        cron, zone = _check_cron(cron[:200]), read_zone(zone[:100])
        times = cron_times_ms(cron, zone, instant_ms(_check_time(start), zone))
    except ValueError as error:
        text = str(error)
        raise HolonError("invalid", text[0].upper() + text[1:] + "." * (text[-1] not in ".?")) from None
    local = (
        as_time(each).astimezone(ZoneInfo(zone)) for each in itertools.islice(times, min(count, PREVIEWED))
    )
    return [each.isoformat() for each in local]
