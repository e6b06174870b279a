"""Compares the calendar plugin, in the real sandbox, with recurring-ical-events on that library's test feeds.

python -m scripts.compatibility.calendar_feeds [FOLDER]

The feeds are installed with the library. Each is read for every year that it mentions, for the year
after the last, and for a month of a later summer. A feed counts as valid if the library itself reads it.
The library's entries are adjusted to what the plugin promises: nothing cancelled or private, and an all-day
entry lasts at least its day.
"""

import re
import sys
import warnings
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import icalendar
import recurring_ical_events
import trio

from holon.testing._catalogue import OFFERED
from holon_plugins import Failure, Limits, Plugin, Sandbox, Usage, bundled
from holon_plugins.cache import cache_folder
from holon_plugins.empty_host import empty_host

FEEDS = Path(recurring_ical_events.__file__).with_name("test") / "calendars"
ZONE = ZoneInfo("Europe/Berlin")
MOST = 500  # entries in one reading

Row = tuple[datetime, datetime, str]


def _instant(moment: date) -> datetime:
    timed = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return datetime.fromtimestamp(timed.replace(tzinfo=timed.tzinfo or ZONE).timestamp(), ZoneInfo("UTC"))


def _expected(query: Any, since: datetime, days: int) -> list[Row]:
    rows = []
    for each in query.between(since, (_instant(since) + timedelta(days=days)).astimezone(ZONE)):
        marks = {str(each.get(name, "")).upper() for name in ("STATUS", "CLASS")}
        if marks.isdisjoint({"CANCELLED", "PRIVATE", "CONFIDENTIAL"}):
            start, end = each["DTSTART"].dt, each["DTEND"].dt
            end = end if isinstance(start, datetime) else max(end, start + timedelta(days=1))
            title = " ".join(str(each.get("SUMMARY", "")).split())[:200] or "(no title)"
            rows.append((_instant(start), _instant(end), title))
    return sorted(rows)


def expectations(content: bytes) -> dict[tuple[datetime, int], list[Row]]:
    """The library's entries, by spans that are short enough for the plugin to give all of them."""
    icalendar.use_zoneinfo()
    calendar = icalendar.Calendar.from_ical(content)
    written = b"".join(each.to_ical() for each in calendar.walk("VEVENT"))
    years = {int(each) for each in re.findall(rb"[:=,]((?:19|20)\d\d)[01]\d[0-3]\d", written)} or {2020}
    query, found = recurring_ical_events.of(calendar), {}
    spans = [(datetime(year, 1, 1, tzinfo=ZONE), 366) for year in sorted({*years, max(years) + 1})]
    spans.append((datetime(max(years) + 2, 7, 15, tzinfo=ZONE), 30))
    for since, days in spans:
        if len(rows := _expected(query, since, days)) > MOST and days > 1:
            spans += [(since, days // 2), (since + timedelta(days=days // 2), days - days // 2)]
        else:
            found[since, days] = rows
    return found


async def difference(plugin: Plugin, content: bytes, expected: dict[tuple[datetime, int], list[Row]]) -> str:
    """Says where the plugin first disagrees, if it does."""
    for (since, days), rows in expected.items():
        given = {"text": content.decode(), "since": since.isoformat(), "days": days, "timezone": ZONE.key}
        try:
            reading = await plugin.call("read", given, empty_host, Limits(), Usage())
        except Failure as failure:
            return f"{since:%Y-%m-%d}: {failure.message}"
        times = [
            [_instant(datetime.fromisoformat(e[key])) for key in ("start", "end")] for e in reading["entries"]
        ]
        got = sorted((*pair, each["title"]) for pair, each in zip(times, reading["entries"], strict=True))
        if got != rows:
            odd = [
                f"{'extra' if e in got else 'lacks'} {e[0]} to {e[1]} {e[2]}"
                for e in sorted({*got} ^ {*rows})
            ]
            return f"{len(got)} entries for {len(rows)}: {odd[:2]} {reading['problems'][:2]}"
    return ""


async def main(files: list[Path]) -> None:
    sandbox, plugin = Sandbox(cache_folder(), offered=OFFERED), None
    agreed = valid = entries = 0
    for file in files:
        try:
            expected = expectations(file.read_bytes())
        except Exception as error:
            print(f"invalid  {file.name}: {type(error).__name__}")
            continue
        if plugin is None or not plugin.alive:
            plugin = await sandbox.load(bundled()["calendar"], empty_host, Limits(), Usage())
        if problem := await difference(plugin, file.read_bytes(), expected):
            print(f"differs  {file.name}: {problem}")
        valid, agreed, entries = valid + 1, agreed + (not problem), entries + sum(map(len, expected.values()))
    print(f"The plugin agrees on {agreed} of {valid} valid feeds, which have {entries:,} entries.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    trio.run(main, sorted((Path(sys.argv[1]) if sys.argv[1:] else FEEDS).glob("*.ics")))
