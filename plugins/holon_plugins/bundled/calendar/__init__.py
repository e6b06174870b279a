"""Follows an iCalendar feed (RFC 5545), and records in the stream `calendar` what is about to begin.

It needs http:ORIGIN for the feed.
"""

import re
import time
from datetime import UTC, datetime, timedelta
from typing import Any, TypedDict
from zoneinfo import ZoneInfo

from holon import HolonError, emit, every, function, http, needs, persists, saved

from .entries import Entry, Reading, read_feed

needs("emit:calendar", "emit:alerts", why="to record what is about to begin, and a feed that fails")
persists("The feed's address, its coming entries, and which of them it has announced.")

REFRESH_S = 900
DAYS = 90
LATE_S = 300  # an entry is still announced this long after it began
ALL_DAY_HOUR = 9
FAILURES = 8  # in a row, before an alert about a feed that used to work
DAY_S = 86_400


class Status(TypedDict):
    entries: int
    age_s: int | None
    problems: list[str]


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
    return read_feed(text.encode(), zone, start if start.tzinfo else start.replace(tzinfo=zone), days)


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
        reading = read_feed(response.content, ZoneInfo(wanted["timezone"]), since, DAYS)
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
    entries: dict[str, Any] = {}
    for each in _kept()["entries"]:
        key = f"{_seconds(each['start'])} {each['uid']}"
        entries[f"{key} {each['title']}" if key in entries else key] = each  # a feed may reuse a UID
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
            first, last = start + ALL_DAY_HOUR * 3600, start + DAY_S
        if first <= now < last and key not in announced:
            emit("calendar.soon", entry, streams=["calendar"])
            announced[key] = entry
            saved["announced"] = announced
