"""A time of day, by the clock or by the sun, and the instant that it means on a given day."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import lru_cache
from zoneinfo import ZoneInfo

from holon_node.core.durations import clean_duration, duration_ms
from holon_node.core.errors import quoted
from holon_node.core.typed.clock import as_clock, read_clock
from holon_node.core.typed.numbers import LONGEST, tidy

NO_LOCATION = "a time by the sun needs a place. Add [location], with latitude and longitude"

_HOUR_MS = 3_600_000
_HORIZON = -0.27  # degrees: the elevation of the sun's centre as its upper edge appears
_BY_THE_SUN = re.compile(
    r"(?:at )?(?:(?P<length>.+) (?P<side>before|after) )?(?P<anchor>sunrise|sunset)"
    r"(?: ?(?P<sign>[+-]) ?(?P<offset>.+))?"
)


@dataclass(frozen=True)
class Place:
    zone: str = "UTC"
    latitude: float | None = None
    longitude: float | None = None

    def local(self, time_ms: int) -> datetime:
        return datetime.fromtimestamp(time_ms / 1000, ZoneInfo(self.zone))


@dataclass(frozen=True)
class TimeOfDay:
    anchor: str  # "sunrise" or "sunset", or empty for the clock
    offset_ms: int  # from the anchor, or from midnight

    def __str__(self) -> str:
        if not self.anchor:
            return as_clock(self.offset_ms // 60_000)
        if not self.offset_ms:
            return self.anchor
        return (
            f"{self.anchor}{'+' if self.offset_ms > 0 else '-'}{clean_duration(abs(self.offset_ms) / 1000)}"
        )

    @property
    def typical_ms(self) -> int:
        """Its time on a day on which the sun is up from six to six."""
        return {"": 0, "sunrise": 6, "sunset": 18}[self.anchor] * _HOUR_MS + self.offset_ms

    def on(self, day: date, place: Place) -> int:
        """The instant, which an offset or a northern summer can put into the day before or after."""
        if self.anchor:
            return _sun_ms(day, place)[self.anchor] + self.offset_ms
        return local_ms(datetime.combine(day, time()) + timedelta(milliseconds=self.offset_ms), place.zone)


def read_time_of_day(given: object) -> TimeOfDay:
    """Reads a clock time, `sunset`, `sunrise+30m` or `1 hour before sunset`. Raises ValueError."""
    if not isinstance(given, str) or "sun" not in given.lower():
        return TimeOfDay("", read_clock(given) * 60_000)
    found = _BY_THE_SUN.fullmatch(tidy(given[:LONGEST]).lower())
    if found is None or (found["length"] and found["offset"]):
        raise ValueError(f"{quoted(given)} is not a time; write it like 06:30, sunrise or sunset-30m")
    length = found["length"] or found["offset"]
    if (offset_ms := duration_ms(length) if length else 0) > 12 * _HOUR_MS:
        raise ValueError(f"a time may be at most 12h from {found['anchor']}")
    is_before = found["side"] == "before" or found["sign"] == "-"
    return TimeOfDay(found["anchor"], -offset_ms if is_before else offset_ms)


def local_ms(wall: datetime, zone: str) -> int:
    """A local time that occurs twice is the first. One that is skipped is the first instant after the gap."""
    local = wall.replace(tzinfo=ZoneInfo(zone))
    while local.astimezone(UTC).astimezone(local.tzinfo).replace(tzinfo=None) != local.replace(tzinfo=None):
        local = local.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return round(local.timestamp() * 1000)


@lru_cache(maxsize=256)
def _sun_ms(day: date, place: Place) -> dict[str, int]:
    """Where the sun does not rise or set, the times are the limits of those on the days before.

    So in the polar night both are at mean solar noon, and under the midnight sun at mean solar midnight.
    """
    from astral import Observer, sun

    assert place.latitude is not None and place.longitude is not None
    observer = Observer(place.latitude, place.longitude)
    # Astral finds the events within a calendar day. Only in solar time is that day never cut in two.
    solar = timezone(timedelta(minutes=round(place.longitude * 4)))
    solar_day = datetime.combine(day, time(12), ZoneInfo(place.zone)).astimezone(solar).date()
    noon = datetime.combine(solar_day, time(12), solar)
    try:
        rises, sets = sun.sunrise(observer, solar_day, solar), sun.sunset(observer, solar_day, solar)
    except ValueError:
        rises = sets = noon
    if rises >= sets:
        half = timedelta(hours=12)
        is_up = sun.elevation(observer, noon) + sun.elevation(observer, noon + half) > _HORIZON * 2
        rises, sets = (noon - half, noon + half) if is_up else (noon, noon)
    return {
        "sunrise": round(rises.timestamp() / 60) * 60_000,
        "sunset": round(sets.timestamp() / 60) * 60_000,
    }
