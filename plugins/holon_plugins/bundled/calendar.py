"""Follows an iCalendar feed (RFC 5545), and records in the stream `calendar` what is about to begin.

It needs http:ORIGIN for the feed.
"""

import datetime as datetime_module
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache
from itertools import islice, takewhile
from typing import Any, NamedTuple, TypedDict
from zoneinfo import ZoneInfo

from dateutil.rrule import rrulestr

from holon import HolonError, emit, every, function, http, needs, persists, saved

needs("emit:calendar", "emit:alerts", why="to record what is about to begin, and a feed that fails")
persists("The feed's address, its coming entries, and which of them it has announced.")

REFRESH_S = 900
DAYS = 90
ENTRIES = 500
LATE_S = 300  # an entry is still announced this long after it began
ALL_DAY_HOUR = 9
FAILURES = 8  # in a row, before an alert about a feed that used to work

_WANTED = (
    "BEGIN|END|UID|SUMMARY|LOCATION|STATUS|CLASS|SEQUENCE|DTSTART|DTEND|DURATION|RRULE|RDATE|EXDATE"
    "|RECURRENCE-ID|TZID|TZOFFSETTO|X-WR-TIMEZONE"
)
_LINE = re.compile(rf'\n({_WANTED})((?:;(?:"[^"\n]*"|[^":\n])*+)?):(.*)', re.IGNORECASE)
_DURATION = re.compile(r"\+?P(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)S)?)?")
_DAY = timedelta(days=1)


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


class Status(TypedDict):
    entries: int
    age_s: int | None
    problems: list[str]


class Line(NamedTuple):
    parameters: str
    value: str


Part = dict[str, list[Line]]


class State:
    tried: float | None = None
    fetched: float | None = None
    failures = 0
    failure: str | None = None


@function(effect="idempotent")
def follow(url: str, timezone: str = "UTC", ahead_minutes: float = 60) -> Status:
    """Reads the feed every 15 minutes, and records `calendar.soon` that long before each entry.

    Times are given in `timezone`, where an all-day entry is announced at 9:00.
    """
    ZoneInfo(timezone)
    if not 0 <= ahead_minutes <= 60 * 24 * 30:
        raise ValueError("ahead_minutes is from 0 to 43,200")
    url = re.sub(r"(?i)^webcals?://", "https://", url.strip())
    if saved.get("wanted", {}).get("url") != url:
        unfollow()
    saved["wanted"] = {"url": url, "timezone": timezone, "ahead_s": ahead_minutes * 60}
    State.tried, State.failures = None, 0
    look()
    return status()


@function(effect="idempotent")
def unfollow() -> None:
    """Forgets the feed."""
    saved.change(remove=["wanted", "reading", "announced"])
    State.fetched = State.failure = None


@function(effect="read")
def upcoming(limit: int = 10) -> list[Entry]:
    """What has not yet ended, soonest first, up to 90 days ahead."""
    return [each for each in _kept()["entries"] if _seconds(each["end"]) > time.time()][: max(limit, 0)]


@function(effect="read")
def status() -> Status:
    """How old its copy is, and what could not be read."""
    age_s, kept = None if State.fetched is None else int(time.monotonic() - State.fetched), _kept()
    problems = [State.failure, *kept["problems"]] if State.failure else kept["problems"]
    return Status(entries=len(kept["entries"]), age_s=age_s, problems=problems)


@function(effect="read")
def read(text: str, since: str, days: int = DAYS, timezone: str = "UTC") -> Reading:
    """The entries of a calendar's text in the days from `since`, an ISO time. Private ones are left out."""
    start, zone = datetime.fromisoformat(since), ZoneInfo(timezone)
    return Calendar(text.encode(), zone, start if start.tzinfo else start.replace(tzinfo=zone), days).read()


@every(seconds=60)
def look() -> None:
    if (wanted := saved.get("wanted")) is not None:
        if State.tried is None or time.monotonic() - State.tried >= REFRESH_S:
            _refresh(wanted)
        _announce(wanted["ahead_s"])


def _kept() -> Any:
    return saved.get("reading", {"entries": [], "problems": []})


def _seconds(written: str) -> float:
    return datetime.fromisoformat(written).timestamp()


def _refresh(wanted: dict[str, Any]) -> None:
    State.tried = time.monotonic()
    try:
        response = http.get(wanted["url"])
        if response.status != 200:  # not raise_for_status, which would put a private address in an alert
            raise ValueError(f"its server answered with status {response.status}")
        since = datetime.now(UTC) - timedelta(seconds=LATE_S)
        reading = Calendar(response.content, ZoneInfo(wanted["timezone"]), since, DAYS).read()
    except (HolonError, ValueError) as error:
        State.failure = f"The calendar could not be read: {str(error).rstrip('.')}."
        State.failures += 1
        if State.failures == (FAILURES if "reading" in saved else 1):
            emit("calendar.failed", {"text": State.failure}, streams=["calendar", "alerts"])
        return
    State.fetched, State.failures, State.failure = State.tried, 0, None
    if reading != saved.get("reading"):
        saved["reading"] = reading


def _announce(ahead_s: float) -> None:
    """A crash between an event and the write behind it repeats the event, and never loses it."""
    now, announced = time.time(), saved.get("announced", {})
    entries = {f"{_seconds(each['start'])} {each['uid']}": each for each in _kept()["entries"]}
    for key, entry in list(announced.items()):
        if key not in entries:
            if _seconds(entry["end" if entry["all_day"] else "start"]) > now:
                emit("calendar.withdrawn", entry, streams=["calendar"])
            del announced[key]
            saved["announced"] = announced
    for key, entry in entries.items():
        start = _seconds(entry["start"])
        first, last = start - ahead_s, start + LATE_S
        if entry["all_day"]:
            first, last = start + ALL_DAY_HOUR * 3600, start + _DAY.total_seconds()
        if first <= now < last and key not in announced:
            emit("calendar.soon", entry, streams=["calendar"])
            announced[key] = entry
            saved["announced"] = announced


def _value(part: Part, name: str) -> str:
    return part[name][0].value.strip() if name in part else ""


def _text(part: Part, name: str) -> str:
    plain = re.sub(r"\\([\\;,nN])", lambda found: " " if found[1] in "nN" else found[1], _value(part, name))
    return " ".join(plain.split())[:200]


def _sequence(part: Part) -> str:
    return _value(part, "SEQUENCE").zfill(10)


def _naive(value: str) -> datetime:
    if not re.fullmatch(r"\d{8}(T\d{6})?Z?", value := value.strip()):
        raise ValueError(f"{value[:40]!r} is no date or time")
    return datetime.fromisoformat(value.removesuffix("Z"))


def _recur(rule: str, start: datetime, since: datetime, until: datetime) -> tuple[list[datetime], str]:
    """The wall-clock times of a rule, and its UNTIL, which only the caller can place in a zone."""
    keys = dict(re.findall(r"([A-Z]+)=([^;\s]+)", rule.upper().replace("COUNT=-1", "")))
    last, interval = keys.pop("UNTIL", ""), int(keys.get("INTERVAL", 1))
    if keys.get("FREQ") not in ("DAILY", "WEEKLY", "MONTHLY", "YEARLY") or interval < 1:
        raise ValueError("only daily, weekly, monthly and yearly rules are read")
    if last and (until := min(until, min(_naive(last), until) + 2 * _DAY)) < since:
        return [], last
    if keys["FREQ"] in ("DAILY", "WEEKLY") and "COUNT" not in keys:  # years of its past need not be counted
        step = timedelta(weeks=interval)
        start += max((since - start) // step - 1, 0) * step
    # dateutil looks for the next 30 February until this year ends.
    vars(datetime_module)["MAXYEAR"] = until.year
    times = rrulestr(";".join(map("=".join, keys.items())), dtstart=start)
    wanted = (each for each in takewhile(lambda each: each <= until, times) if each >= since)
    return list(islice(wanted, ENTRIES)), last


class DescribedZone(tzinfo):
    """A VTIMEZONE. Outlook's have names like "W. Europe Standard Time" or "Customized Time Zone"."""

    def __init__(self, observances: list[Part], until: datetime) -> None:
        self.changes = []
        for part in observances:
            hours, minutes = divmod(abs(int(written := _value(part, "TZOFFSETTO")[:5])), 100)
            offset = timedelta(hours=hours, minutes=minutes) * (-1 if written[0] == "-" else 1)
            start = _naive(_value(part, "DTSTART"))
            times = [
                start,
                *(_naive(each) for line in part.get("RDATE", ()) for each in line.value.split(",")),
            ]
            if "RRULE" in part:
                start = start.replace(year=max(start.year, 1970))  # Outlook's begin in 1601
                repeats, last = _recur(_value(part, "RRULE"), start, start, until)
                times += [each for each in repeats if not last or each - _DAY < _naive(last)]
            self.changes += [(each, offset) for each in times]
        self.changes.sort(reverse=True)

    def utcoffset(self, moment: datetime | None) -> timedelta:
        assert moment is not None
        wall = moment.replace(tzinfo=None)
        return next((offset for at, offset in self.changes if at <= wall), self.changes[-1][1])

    def dst(self, moment: datetime | None) -> None:
        return None

    def tzname(self, moment: datetime | None) -> None:
        return None


class Calendar:
    def __init__(self, content: bytes, home: tzinfo, since: datetime, days: int) -> None:
        if not 1 <= days <= 3660:
            raise ValueError("days is from 1 to 3,660")
        self.home, self.since, self.until = home, since.astimezone(UTC), since.astimezone(UTC) + days * _DAY
        self.problems: list[str] = []
        self.events: list[Part] = []
        self.observances: dict[str, list[Part]] = {}
        self.zone = cache(self._zone)
        if content[:2] in (b"\xff\xfe", b"\xfe\xff"):
            content = content.decode("utf-16").encode()
        # Unfolded as bytes, because a fold may fall inside a character.
        content = content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        content = content.replace(b"\n ", b"").replace(b"\n\t", b"").strip()
        if content[:15].upper() != b"BEGIN:VCALENDAR":
            raise ValueError("it is not iCalendar; use the feed's address, which often ends in .ics")
        if b"END:VCALENDAR" not in content[-1000:].upper():
            raise ValueError("it is cut short")
        try:
            self._parse(content.decode())
        except UnicodeDecodeError:
            self._parse(content.decode("cp1252", "replace"))

    def _parse(self, text: str) -> None:
        within: list[Part] = [{}]
        for found in _LINE.finditer(text):
            name, parameters, value = found.groups()
            if (name := name.upper()) == "BEGIN":
                within.append({})
            elif name != "END":
                if value.strip():
                    within[-1].setdefault(name, []).append(Line(parameters, value))
            elif len(within) > 1:
                part, kind = within.pop(), value.strip().upper()
                if kind == "VEVENT":
                    self.events.append(part)
                elif kind in ("STANDARD", "DAYLIGHT"):
                    self.observances.setdefault(_text(within[-1], "TZID").rstrip(":"), []).append(part)
        self.floating = self.zone(name) if (name := _text(within[0], "X-WR-TIMEZONE")) else self.home

    def _zone(self, name: str) -> tzinfo:
        for key in (name, "/".join(name.split("/")[-2:])):  # like /mozilla.org/20070129_1/Europe/Berlin
            with suppress(KeyError, ValueError):
                return ZoneInfo(key)
        if name in self.observances:
            return DescribedZone(self.observances[name], self.until.replace(tzinfo=None) + 400 * _DAY)
        self.problems.append(f"The time zone {name[:80]} is not described, and is read as {self.home}.")
        return self.home

    def _moments(self, lines: list[Line], floating: tzinfo) -> Iterator[date | datetime]:
        for parameters, values in lines:
            named = re.search(r'(?i);TZID=(?:"([^"]*)"|([^;]*))', parameters)
            for each in filter(None, values.strip().split(",")):
                wall = _naive(each := each.partition("/")[0])
                if "T" not in each:
                    yield wall.date()
                elif each.endswith("Z"):
                    yield wall.replace(tzinfo=UTC)
                else:
                    yield wall.replace(tzinfo=self.zone(named[1] or named[2] or "") if named else floating)

    def read(self) -> Reading:
        series: dict[str, dict[str, Part]] = {}  # by UID, and in that by RECURRENCE-ID
        for event in sorted(self.events, key=_sequence):
            uid = _text(event, "UID") or f"{_value(event, 'DTSTART')} {_text(event, 'SUMMARY')}"
            series.setdefault(uid, {})[_value(event, "RECURRENCE-ID")] = event
        entries: list[Entry] = []
        for uid, parts in series.items():
            moved = [line for each in parts.values() for line in each.get("RECURRENCE-ID", ())]
            if any("THISANDFUTURE" in each.parameters.upper() for each in moved):
                self.problems.append(f"A change to all later times of {uid} is read as a change to one.")
            for instance, event in parts.items():
                # What is said of a series holds for its changed instances too.
                marks = {
                    _value(e, key).upper() for e in (event, parts.get("", {})) for key in ("STATUS", "CLASS")
                }
                try:
                    hidden = not marks.isdisjoint(("CANCELLED", "PRIVATE", "CONFIDENTIAL"))
                    if not hidden and not self._is_deleted(event, parts.get("", {})):
                        entries += self._entries(uid, event, None if instance else moved)
                except (ValueError, TypeError, OverflowError, IndexError) as error:
                    self.problems.append(f"{_text(event, 'SUMMARY') or uid} is left out: {error}.")
        if len(entries) > ENTRIES:
            self.problems.insert(0, f"Only the first {ENTRIES} entries are kept.")
        entries.sort(key=lambda each: (_seconds(each["start"]), each["title"]))
        return Reading(entries=entries[:ENTRIES], problems=self.problems[:20])

    def _is_deleted(self, instance: Part, series: Part) -> bool:
        """Some programs leave a changed instance in the feed after a later EXDATE has removed it."""
        if _sequence(instance) >= _sequence(series):
            return False
        removed = set(self._moments(series.get("EXDATE", []), self.floating))
        return not removed.isdisjoint(self._moments(instance.get("RECURRENCE-ID", []), self.floating))

    def _entries(self, uid: str, event: Part, moved: list[Line] | None) -> Iterator[Entry]:
        """`moved` is None for a changed instance, which never repeats, even if it has a rule."""
        if (first := next(self._moments(event.get("DTSTART", []), self.floating), None)) is None:
            raise ValueError("it has no start")
        all_day, first = not isinstance(first, datetime), self._timed(first)
        length = self._length(event, first, all_day)
        for start in [first] if moved is None else self._starts(event, first, length, moved, all_day):
            end = (start if all_day else start.astimezone(UTC)) + length
            if start < self.until and (end > self.since or start >= self.since):
                yield Entry(
                    uid=uid,
                    title=_text(event, "SUMMARY") or "(no title)",
                    location=_text(event, "LOCATION"),
                    start=start.astimezone(self.home).isoformat(),
                    end=end.astimezone(self.home).isoformat(),
                    all_day=all_day,
                )

    def _timed(self, moment: date | datetime) -> datetime:
        return moment if isinstance(moment, datetime) else datetime(*moment.timetuple()[:3], tzinfo=self.home)

    def _length(self, event: Part, first: datetime, all_day: bool) -> timedelta:
        length = timedelta()
        if (end := next(self._moments(event.get("DTEND", []), first.tzinfo or UTC), None)) is not None:
            length = self._timed(end) - (first if all_day else first.astimezone(UTC))
        elif found := _DURATION.fullmatch(_value(event, "DURATION")):
            weeks, days, hours, minutes, seconds = (int(each or 0) for each in found.groups())
            length = timedelta(weeks=weeks, days=days, hours=hours, minutes=minutes, seconds=seconds)
        return max(length, _DAY if all_day else timedelta())

    def _starts(
        self, event: Part, first: datetime, length: timedelta, moved: list[Line], all_day: bool
    ) -> list[datetime]:
        zone, wall = first.tzinfo or UTC, first.replace(tzinfo=None)
        starts = [first, *map(self._timed, self._moments(event.get("RDATE", []), zone))]
        for line in event.get("RRULE", ()):
            since, until = self.since - length - _DAY, self.until + _DAY
            times, last = _recur(line.value, wall, since.replace(tzinfo=None), until.replace(tzinfo=None))
            repeats = [each.replace(tzinfo=zone) for each in times]
            for end in self._moments([Line("", last)], zone):
                repeats = [e for e in repeats if (e if isinstance(end, datetime) else e.date()) <= end]
            starts += repeats
        # Outlook names an all-day instance by a time, and some programs a timed one by its day.
        gone = {
            each if not isinstance(each, datetime) else each.date() if all_day else each.timestamp()
            for each in self._moments([*event.get("EXDATE", ()), *moved], zone)
        }
        distinct = {each.timestamp(): each for each in starts}
        return [each for at, each in distinct.items() if at not in gone and each.date() not in gone]
