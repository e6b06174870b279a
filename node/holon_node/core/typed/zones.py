"""A time zone: its name in the tz database, in any case, or just its city."""

import difflib
import re
import unicodedata
import zoneinfo
from datetime import datetime, timedelta
from functools import cache

from holon_node.core.errors import quoted
from holon_node.core.typed.numbers import LONGEST, tidy

_OFFSET = re.compile(r"\(?(?:utc|gmt|ut)?_?([+-])_?(\d{1,2}?)(?:[:.,]?([0-5]\d)|[.,](5))?h?(?:\).*)?")
# Advice names these before any other zone with the same offset or abbreviation.
_FAMILIAR = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "Europe/Moscow", "Africa/Lagos", "Africa/Nairobi"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "America/Sao_Paulo"),
    *("Asia/Kolkata", "Asia/Shanghai", "Asia/Tokyo", "Australia/Sydney", "Pacific/Auckland"),
)
_PLACES = ("Africa/", "America/", "Asia/", "Atlantic/", "Australia/", "Europe/", "Indian/", "Pacific/")


def read_zone(typed: str) -> str:
    """Returns the zone's name. An offset or an abbreviation is refused: it says nothing of summer time."""
    if typed == "UTC":  # the default, which should not cost a search of the disk
        return typed
    zones = _zones()
    letters = unicodedata.normalize("NFKD", tidy(typed[:LONGEST]).lower())
    text = re.sub(r" ?[/\\] ?", "/", re.sub("[\u0300-\u036f]", "", letters)).replace(" ", "_")
    if text in zones:
        return zones[text]
    if offset := _OFFSET.fullmatch(text):
        minutes = int(offset[2]) * 60 + (30 if offset[4] else int(offset[3] or 0))
        advice = _for_offset(-minutes if offset[1] == "-" else minutes, list(zones.values()))
    else:
        places = {name: zone for name, zone in zones.items() if zone.startswith(_PLACES)}
        cities = [zone for name, zone in places.items() if name.endswith(f"/{text}")]
        if len({tuple(_seasons(each)) for each in cities}) == 1:
            return cities[0]
        near = cities or _abbreviated(text, list(places.values())) or _misspelt(text, places)
        advice = f"Did you mean {' or '.join(near)}?" if near else 'Write one like "Europe/Berlin".'
    raise ValueError(f"{quoted(typed)} is not a time zone. {advice}")


@cache
def _zones() -> dict[str, str]:
    """By their names in lower case. Listing them searches the disk."""
    return {zone.lower(): zone for zone in sorted(zoneinfo.available_timezones())}


def _seasons(zone: str) -> list[tuple[timedelta | None, str | None]]:
    """The offset and the abbreviation in January and in July."""
    times = (datetime(2026, month, 15, tzinfo=zoneinfo.ZoneInfo(zone)) for month in (1, 7))
    return [(each.utcoffset(), each.tzname()) for each in times]


def _familiar_first(zones: list[str]) -> list[str]:
    return [each for each in (*_FAMILIAR, *zones) if each in zones and each.startswith(_PLACES)]


def _for_offset(minutes: int, zones: list[str]) -> str:
    wanted = timedelta(minutes=minutes)
    offsets = {
        zone: sorted(each or timedelta() for each, _ in _seasons(zone)) for zone in _familiar_first(zones)
    }
    winter = [zone for zone, (low, _) in offsets.items() if low == wanted][:1]
    summer = [zone for zone, (low, high) in offsets.items() if low != high == wanted][:1]
    like = winter + [f"{each} (which has that offset in summer)" for each in summer]
    advice = f"Name a city, so that summer time is followed, like {' or '.join(like or ['Europe/Berlin'])}."
    fixed = f"Etc/GMT{-minutes // 60:+}" if minutes else "UTC"
    if minutes % 60 or fixed not in zones:
        return advice
    return f"{advice} For that offset all year, write {fixed}{', whose sign is reversed' * bool(minutes)}."


def _abbreviated(text: str, zones: list[str]) -> list[str]:
    """One zone for each meaning: IST is used in India, Ireland and Israel."""
    meanings: dict[timedelta | None, str] = {}
    for zone in _familiar_first(zones) if len(text) <= 5 else ():
        for offset, name in _seasons(zone):
            if name == text.upper():
                meanings.setdefault(offset, zone)
    return list(meanings.values())


def _misspelt(text: str, places: dict[str, str]) -> list[str]:
    """Only the city is compared, or any unknown city in Europe would be close to some other one there."""
    cities = {name.rpartition("/")[2]: zone for name, zone in places.items()}
    return [cities[each] for each in difflib.get_close_matches(text.rpartition("/")[2], cities, 1, 0.8)]
