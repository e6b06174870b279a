"""A coming day, with or without a time: `2027-01-05`, `5 Jan 17:00`, `friday`, `tomorrow 6 pm`, `17:00`."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from holon_node.core.errors import quoted
from holon_node.core.typed.clock import DAY_MINUTES, read_clock
from holon_node.core.typed.numbers import LONGEST, tidy

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_NEAR = {"today": 0, "tonight": 0, "tomorrow": 1}

_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th|\.)?"
_MONTH = r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r"(?:,? (?P<year>20\d\d))?"
_TIME = r"(?:(?:,? |t)(?P<time>.+))?"
_DATES = [
    re.compile(each + _TIME)
    for each in (
        r"(?P<year>\d{4})[-/.](?P<month>\d{1,2})[-/.](?P<day>\d{1,2})",
        r"(?P<day>\d{1,2})\. ?(?P<month>\d{1,2})\.(?: ?(?P<year>\d{4})|(?P<short>\d\d))?",
        r"(?P<first>\d{1,2})[/-](?P<second>\d{1,2})(?:[/-](?:(?P<year>\d{4})|(?P<short>\d\d)))?",
        rf"(?:the )?{_DAY} ?(?:of )?{_MONTH}{_YEAR}",
        rf"{_MONTH} {_DAY}{_YEAR}",
    )
]
_WORD_FIRST = re.compile(r"(?P<word>[a-z]+)\.?(?:,? (?P<rest>.+))?")
_WORD_LAST = re.compile(r"(?P<rest>.+?),? (?:on )?(?P<word>[a-z]+)")


def read_moment(typed: str, now: datetime) -> datetime:
    """In the zone of `now`. A day with no time is its last minute. What is left out is the next to come."""
    text = re.sub(r"^(?:by|on|until) ", "", tidy(typed[:LONGEST]).lower())
    days, clock = _days_and_clock(text, typed, now.date())
    minutes = DAY_MINUTES - 1 if clock is None else read_clock(clock)
    if text.startswith("tonight") and minutes <= DAY_MINUTES // 2:
        minutes += DAY_MINUTES // 2
    moments = [datetime.combine(each, time(), now.tzinfo) + timedelta(minutes=minutes) for each in days]
    if (moment := next((each for each in moments if each > now), None)) is None:
        raise ValueError(f"{quoted(typed)} has passed")
    return moment


def _days_and_clock(text: str, typed: str, today: date) -> tuple[list[date], str | None]:
    """The days that it may mean, soonest first, and its time of day."""
    for pattern in (_WORD_FIRST, _WORD_LAST):
        if (found := pattern.fullmatch(text)) is None:
            continue
        if found["word"] in _NEAR:
            return [today + timedelta(_NEAR[found["word"]])], found["rest"]
        if (weekday := _place_of(found["word"], _WEEKDAYS)) is None:
            continue
        if found["rest"] and (dated := _date_in(found["rest"], typed, today)):
            days = [each for each in dated[0] if each >= today][:1] or dated[0]
            if days[0].weekday() != weekday:
                raise ValueError(f"{quoted(typed)} is a {_WEEKDAYS[days[0].weekday()].title()}")
            return days, dated[1]
        coming = today + timedelta((weekday - today.weekday()) % 7)
        return [coming, coming + timedelta(7)], found["rest"]
    if dated := _date_in(text, typed, today):
        return dated
    if not re.fullmatch(r"[\d., ]*", text):  # a bare number may as well be hours or days from now
        with suppress(ValueError):
            read_clock(text)
            return [today, today + timedelta(1)], text
    raise ValueError(f"{quoted(typed)} is not a date; write it like 5 Jan, 2027-01-05 17:00 or tomorrow 9:00")


def _place_of(word: str, names: list[str]) -> int | None:
    return next((place for place, each in enumerate(names) if len(word) >= 3 and each.startswith(word)), None)


def _date_in(text: str, typed: str, today: date) -> tuple[list[date], str | None] | None:
    for pattern in _DATES:
        if (found := pattern.fullmatch(text)) is None:
            continue
        parts = found.groupdict()
        if parts.get("first"):
            day, month = _day_and_month(int(parts["first"]), int(parts["second"]), typed)
        elif parts["month"].isdecimal():
            day, month = int(parts["day"]), int(parts["month"])
        elif (place := _place_of(parts["month"], _MONTHS)) is not None:
            day, month = int(parts["day"]), place + 1
        else:
            continue
        year = parts["year"] or (parts.get("short") and f"20{parts['short']}")
        days = []
        for each in [int(year)] if year else [today.year, today.year + 1]:
            with suppress(ValueError):
                days.append(date(min(each, 9998), month, day))
        if not days:
            raise ValueError(f"{quoted(typed)} is not in the calendar")
        return days, parts["time"]
    return None


def _day_and_month(first: int, second: int, typed: str) -> tuple[int, int]:
    if first != second and min(first, second) >= 1 and max(first, second) <= 12:
        both = f"{first} {_MONTHS[second - 1].title()} or {second} {_MONTHS[first - 1].title()}"
        raise ValueError(f"{quoted(typed)} could be {both}; write the one that you mean")
    return max(first, second), min(first, second)
