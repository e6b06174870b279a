"""Prepares recurrence rules, and bounds their work: dateutil counts every occurrence from the first."""

import datetime
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from math import prod
from typing import Any

STEPS = 30_000  # occurrences that may be counted for one rule

_PERIOD_S = {"SECONDLY": 1, "MINUTELY": 60, "HOURLY": 3600, "DAILY": 86_400, "WEEKLY": 604_800}
_PERIOD_S |= {"MONTHLY": 2_419_200, "YEARLY": 31_536_000}
_PARTS_S = {"BYHOUR": 3600, "BYMINUTE": 60, "BYSECOND": 1}


@contextmanager
def ending_with(year: int) -> Iterator[None]:
    """dateutil looks for the next 30 February until `datetime.MAXYEAR` ends."""
    names = vars(datetime)
    before, names["MAXYEAR"] = names["MAXYEAR"], min(year, names["MAXYEAR"])
    try:
        yield
    finally:
        names["MAXYEAR"] = before


def _wall(moment: datetime.date) -> datetime.datetime:
    return datetime.datetime(*moment.timetuple()[:6])


def _rules(event: Any) -> list[Any]:
    found = event.get("RRULE", [])
    return found if isinstance(found, list) else [found]


def _is_counted(rule: Any) -> bool:
    return bool(rule.get("COUNT", [-1])[0] >= 0)


def skip_past(event: Any, since: datetime.datetime) -> None:
    """Moves the start of a weekly or more frequent series on by whole rounds, to shortly before `since`."""
    if len(rules := _rules(event)) != 1 or _is_counted(rule := rules[0]):
        return
    if getattr(event.start, "tzinfo", None) != getattr(event.end, "tzinfo", None):
        return  # their clocks may change on different days, which would change its length
    interval = rule.get("INTERVAL", [1])[0]
    if 0 < interval <= 1000 and _PERIOD_S.get(rule.get("FREQ", [""])[0], 1e9) <= _PERIOD_S["WEEKLY"]:
        end, step = event.end, timedelta(weeks=interval)
        if (rounds := (_wall(since) - max(_wall(end), _wall(event.start))) // step - 1) > 0:
            for name in {"DTSTART", "DTEND"} & set(event):
                event[name].dt += rounds * step


def include_last_day(event: Any) -> None:
    """A timed series whose UNTIL is only a date means that day too. The library would stop before it."""
    if isinstance(start := event["DTSTART"].dt, datetime.datetime):
        for rule in _rules(event):
            if (last := rule.get("UNTIL")) and not isinstance(last[0], datetime.datetime):
                if not _is_counted(rule):
                    rule.pop("COUNT", None)  # -1, which the library rejects after a time
                end = datetime.datetime.combine(last[0], datetime.time(23, 59, 59), start.tzinfo)
                rule["UNTIL"] = [end.astimezone(datetime.UTC) if end.tzinfo and end.year < 9999 else end]


def check_rules(event: Any, until: datetime.datetime) -> None:
    """Raises ValueError for a rule that would never end, or take too long."""
    for rule in _rules(event):
        period_s, interval = _PERIOD_S.get(rule.get("FREQ", [""])[0]), rule.get("INTERVAL", [1])[0]
        if period_s is None or interval < 1:
            raise ValueError("its rule has no frequency, or no interval")
        last = min([_wall(until), *map(_wall, rule.get("UNTIL", []))])
        steps = (last - _wall(event["DTSTART"].dt)).total_seconds() / period_s / interval
        steps *= prod(len(rule.get(part, [0])) for part, part_s in _PARTS_S.items() if part_s < period_s)
        if min(steps, rule["COUNT"][0] if _is_counted(rule) else steps) > STEPS:
            raise ValueError("it repeats too often to be read")
