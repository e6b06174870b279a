"""Cuts a feed into its events, and hands those that can matter to icalendar, one at a time.

A calendar's feed is mostly its past, and its descriptions. Parsing all of a large one would exceed the
sandbox's limits, and one bad event would cost all the others.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import icalendar

_WANTED = re.compile(
    r"^(?:UID|SUMMARY|LOCATION|STATUS|CLASS|SEQUENCE|DTSTART|DTEND|DURATION|RRULE|RDATE|EXDATE|RECURRENCE-ID)"
    r"[;:].*[^:\s]",
    re.IGNORECASE | re.MULTILINE,
)
_COMPONENT = re.compile(r"\nBEGIN:(VEVENT|VTIMEZONE)[ \t]*(\n(?:(?!END:\1|BEGIN:\1).*\n)*+)", re.IGNORECASE)
_INNER = re.compile(r"\nBEGIN:(\w+).*?\nEND:\1", re.IGNORECASE | re.DOTALL)  # such as an alarm
_UID = re.compile(r"\nUID(?:;[^:\n]*)?:(.*)", re.IGNORECASE)
_DATED = re.compile(r"\n(DTSTART|DTEND|DURATION|RRULE|RDATE|RECURRENCE-ID)[;:](.*)", re.IGNORECASE)
_DATE = re.compile(r"(?<!\d)\d{8}(?!\d)")


@dataclass
class Feed:
    timezone: str | None  # for times that name none
    events: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # their lines, by UID


def open_feed(content: bytes) -> Feed:
    """Also tells icalendar the zones that the feed describes. Raises ValueError."""
    text = _unfolded(content)
    named = re.search(r"\nX-WR-TIMEZONE(?:;[^:\n]*)?:(.*)", text, re.IGNORECASE)
    feed = Feed(named[1].strip() if named else None)
    icalendar.timezone.tzp.use_zoneinfo()  # forgets the zones of the last feed
    for found in _COMPONENT.finditer(text):
        if found[1].upper() == "VTIMEZONE":
            _learn_zone(found[2])
        else:
            uid = _UID.search(lines := _INNER.sub("", found[2]))
            feed.events[uid[1].strip() if uid else ""].append(lines)
    return feed


def _unfolded(content: bytes) -> str:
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
        return content.decode()
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")


def _learn_zone(lines: str) -> None:
    """A zone that cannot be read stays unknown, which is reported for the events that use it."""
    if not re.search(r"FREQ=(?!YEARLY)", lines, re.IGNORECASE):
        lines = lines.replace("DTSTART:1601", "DTSTART:1970")  # Outlook's rules would be counted from 1601
        try:
            icalendar.Timezone.from_ical(f"BEGIN:VTIMEZONE{lines}END:VTIMEZONE")
        except (ValueError, TypeError, KeyError, AttributeError, AssertionError):
            return


def is_far_from(events: list[str], since: datetime, until: datetime) -> bool:
    """Whether the dates in the text alone show that none of these events falls between those times."""
    days, margin = [], timedelta(days=2)
    for name, rest in _DATED.findall("".join(events)):
        name, found = name.upper(), _DATE.findall(rest)
        if name == "DURATION" and re.fullmatch(r"PT(1?\dH)?(\d{1,3}M)?(\d\d?S)?\s*", rest, re.IGNORECASE):
            continue
        if not found or "THISANDFUTURE" in rest.upper() or "/P" in rest:
            return False  # a rule without an end, a long duration, or something to report
        if name in ("RRULE", "RDATE"):
            margin = timedelta(days=400)  # for the length of its last occurrence
        days += found
    return bool(days) and (max(days) < f"{since - margin:%Y%m%d}" or min(days) > f"{until + margin:%Y%m%d}")


def parse_event(lines: str) -> Any:
    """A property that cannot be read is listed in the event's `errors`."""
    wanted = "\n".join(_WANTED.findall(lines))
    return icalendar.Event.from_ical(f"BEGIN:VEVENT\n{wanted}\nEND:VEVENT".encode())
