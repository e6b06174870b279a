"""A feed's entries in a span of time. icalendar reads the events, and recurring-ical-events repeats them."""

import warnings
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any, TypedDict

import icalendar
import recurring_ical_events
import x_wr_timezone

from . import feeds, rules

ENTRIES = 500
PROBLEMS = 20

_HIDDEN = {"CANCELLED", "PRIVATE", "CONFIDENTIAL"}
_TIMING = ("DTSTART", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID")  # without these, its times would be wrong
_BAD_EVENT = (ValueError, TypeError, OverflowError, LookupError, AttributeError)


class Entry(TypedDict):
    uid: str
    title: str
    location: str
    start: str
    end: str
    all_day: bool


class Reading(TypedDict):
    entries: list[Entry]
    problems: list[str]


def read_feed(content: bytes, home: tzinfo, since: datetime, days: int) -> Reading:
    """Raises ValueError if it is no calendar. A bad event is only listed among the problems."""
    if not 1 <= days <= 3660:
        raise ValueError("days is from 1 to 3,660")
    until = since.astimezone(UTC) + timedelta(days=days)
    with rules.ending_with(until.year + 1), warnings.catch_warnings(action="ignore"):
        return _Reader(feeds.open_feed(content), home, since.astimezone(home), until.astimezone(home)).read()


def _first(event: Any, name: str) -> Any:
    found = event.get(name, "")
    return found[0] if isinstance(found, list) else found


def _text(event: Any, name: str) -> str:
    return " ".join(str(_first(event, name)).split())[:200]


def _called(event: Any) -> str:
    return _text(event, "SUMMARY") or _text(event, "UID") or "An entry"


def _is_hidden(event: Any) -> bool:
    return any(_text(event, name).upper() in _HIDDEN for name in ("STATUS", "CLASS"))


def _series_among(events: list[Any]) -> Iterator[list[Any]]:
    """Groups the events of one UID. A higher SEQUENCE replaces a lower, but equals are separate entries."""
    changes = [each for each in events if "RECURRENCE-ID" in each]
    originals = [each for each in events if "RECURRENCE-ID" not in each]
    latest = max((each.get("SEQUENCE", 0) for each in originals), default=0)
    distinct = {
        (each["DTSTART"].to_ical(), _text(each, "SUMMARY")): each
        for each in reversed(originals)
        if each.get("SEQUENCE", 0) == latest
    }
    # The changed instances belong to the one that repeats.
    first, *others = sorted(distinct.values(), key=lambda each: "RRULE" not in each) or [None]
    if first is not None or changes:
        yield changes if first is None else [first, *changes]
    yield from ([each] for each in others)


class _Reader:
    def __init__(self, feed: feeds.Feed, home: tzinfo, since: datetime, until: datetime) -> None:
        self._feed, self._home, self._since, self._until = feed, home, since, until
        self._problems: dict[str, None] = {}

    def read(self) -> Reading:
        entries: list[Entry] = []
        nameless = [[each] for each in self._feed.events.pop("", ())]
        for texts in (*self._feed.events.values(), *nameless):
            if feeds.is_far_from(texts, self._since, self._until):
                continue
            for series in _series_among([each for each in map(self._event, texts) if each is not None]):
                try:
                    entries += self._entries(series)
                except _BAD_EVENT as error:
                    self._report(f"{_called(series[0])} is left out: {error}")
        problems = [f"Only the first {ENTRIES} entries are kept."] if len(entries) > ENTRIES else []
        entries.sort(key=lambda each: (datetime.fromisoformat(each["start"]), each["title"]))
        return Reading(entries=entries[:ENTRIES], problems=[*problems, *self._problems][:PROBLEMS])

    def _report(self, problem: str) -> None:
        self._problems[f"{problem[:300].rstrip('.')}."] = None

    def _event(self, lines: str) -> Any:
        try:
            event = feeds.parse_event(lines)
        except _BAD_EVENT as error:
            return self._report(f"An entry is left out: {error}")
        broken = {name: why for name, why in event.errors if name}
        for name in ("DTSTART", "DTEND", "DURATION", "RECURRENCE-ID", "SEQUENCE", "UID"):
            if name in event:  # some programs write one twice
                event[name] = _first(event, name)
        fatal = [f"its {name} cannot be read" for name in _TIMING if name in broken]
        if fatal or "DTSTART" not in event:
            why = fatal[0] if fatal else "it has no start"
            return None if _is_hidden(event) else self._report(f"{_called(event)} is left out: {why}")
        for name in broken:
            event.pop(name, None)
            if not _is_hidden(event):
                self._report(f"{_called(event)} is read without its {name}, which is garbled")
        start = event["DTSTART"]
        if "TZID" in start.params and isinstance(start.dt, datetime) and start.dt.tzinfo is None:
            zone, instead = str(start.params["TZID"])[:80], self._feed.timezone or self._home
            self._report(f"The time zone {zone} is not described, and is read as {instead}")
        event.setdefault("UID", f"{start.to_ical().decode()} {_text(event, 'SUMMARY')}")
        return event

    def _entries(self, series: list[Any]) -> Iterator[Entry]:
        calendar = icalendar.Calendar()
        if self._feed.timezone:
            calendar["X-WR-TIMEZONE"] = self._feed.timezone
        calendar.subcomponents = series
        # Before any start is moved, since a series keeps its hour in the feed's zone.
        calendar = x_wr_timezone.to_standard(calendar)
        original, *changes = calendar.subcomponents
        if "RECURRENCE-ID" not in original:
            if _is_hidden(original):  # what is said of a series holds for its changed instances too
                return
            # Rules that later changes build on go to the library as they are.
            if not any("RANGE" in each["RECURRENCE-ID"].params or "RRULE" in each for each in changes):
                rules.skip_past(original, self._since)
                rules.include_last_day(original)
            rules.check_rules(original, self._until)
        for each in recurring_ical_events.of(calendar).between(self._since, self._until):
            if not _is_hidden(each):
                start, end = each["DTSTART"].dt, each["DTEND"].dt
                all_day = not isinstance(start, datetime)
                yield Entry(
                    uid=_text(each, "UID"),
                    title=_text(each, "SUMMARY") or "(no title)",
                    location=_text(each, "LOCATION"),
                    start=self._written(start),
                    end=self._written(max(end, start + timedelta(days=1)) if all_day else end),
                    all_day=all_day,
                )

    def _written(self, moment: date) -> str:
        timed = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
        return timed.replace(tzinfo=timed.tzinfo or self._home).astimezone(self._home).isoformat()
