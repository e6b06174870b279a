"""The times in a readings file. The whole column settles the order of day and month, and a repeated hour."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import pairwise
from typing import Literal
from zoneinfo import ZoneInfo

from dateutil import parser, tz

from holon_node.core.errors import HolonError, quoted
from holon_node.core.typed.numbers import tidy
from holon_node.core.typed.zones import read_zone
from holon_node.replay import cells

Order = Literal["dmy", "mdy", "ymd"]
Kind = Literal["moment", "date", "clock", "number"]

ORDERS: dict[Order, str] = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_SPREADSHEET_DAYS = (25_569, 73_051)  # 1970 to 2100
_UNIX_SECONDS = (1e8, 4.2e9)  # 1973 to 2103
_YEARS = range(1900, 2200)  # programs write year 1 or 9999 for "never"
_DAY = timedelta(days=1)

_NUMERIC_DATE = re.compile(r"(\d{1,4})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d{1,2})(?!\d)\.?[ T,_]*(.*)")
_WORDED_DATE = re.compile(r"(?=.*\d.*\d)(?=.*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))", re.I)
_COMPACT = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:[T_ ]?\d{4}(?:\d\d)?Z?)?")
_CLOCK = re.compile(r"\d{1,2}(?:[:h]\d\d|(?= ?[ap]\.?m\b))", re.I)
_OFFSET = re.compile(r"\b(?:UTC|GMT)(?: ?([+-])(\d{1,2}?):?([0-5]\d)?)?(?![\w:])", re.I)


def kind_of(cell: str) -> Kind | None:
    """What a cell looks like, if like any part of a time."""
    if len(cell) > 60:
        return None
    if found := _NUMERIC_DATE.fullmatch(cell):
        return "moment" if found[5] else "date"
    if _COMPACT.fullmatch(cell):
        return "moment" if len(cell) > 8 else "date"
    if _WORDED_DATE.match(cell) and _worded(cell, UTC):
        return "moment" if _CLOCK.search(cell) else "date"
    if _CLOCK.match(cell):
        return "clock"
    return "number" if _of_number(cells.meanings(cell)[:1]) else None


def zone_named(typed: str) -> tzinfo:
    """A place, or for a logger that keeps no summer time an offset like UTC+1. Raises ValueError."""
    typed = tidy(typed)
    return zone_in(f"UTC{typed}" if typed.startswith(("+", "-")) else typed, whole=True) or ZoneInfo(
        read_zone(typed)
    )


def zone_in(heading: str, *, whole: bool = False) -> tzinfo | None:
    """The offset that a heading like `Time (GMT+02:00)` names."""
    found = _OFFSET.fullmatch(heading) if whole else _OFFSET.search(heading.replace("_", " "))
    if found is None or int(found[2] or 0) > 14:
        return None
    offset = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
    return timezone(-offset if found[1] == "-" else offset)


def _of_number(meanings: Sequence[float]) -> datetime | None:
    """A spreadsheet's count of days, which is local time, or a Unix time in seconds down to nanoseconds."""
    for number in meanings:
        if _SPREADSHEET_DAYS[0] <= number < _SPREADSHEET_DAYS[1]:
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
        for per_second in (1, 1e3, 1e6, 1e9):
            if _UNIX_SECONDS[0] <= number / per_second < _UNIX_SECONDS[1]:
                return datetime.fromtimestamp(number / per_second, UTC)
    return None


def _parsed(text: str, default: datetime, zone: tzinfo) -> datetime | None:
    def offset_of(name: str | None, offset: int | None) -> tzinfo | None:
        if offset is not None or name is None:
            return None if offset is None else timezone(timedelta(seconds=offset))
        for month in (1, 7):  # CET and CEST, where the zone has those
            if (sample := datetime(2024, month, 1, tzinfo=zone)).tzname() == name:
                return timezone(sample.utcoffset() or timedelta())
        raise ValueError(name)

    # dateutil reads GMT+2 as POSIX does, two hours behind.
    text = re.sub(r"(?i)(?:UTC|GMT) ?(?=[+-]\d)|\(.*\)$| Uhr$", "", text)
    with suppress(ValueError, OverflowError):
        return parser.parse(text, default=default, tzinfos=offset_of)
    return None


def _worded(text: str, zone: tzinfo) -> datetime | None:
    """None unless the text has its own year, month and day."""
    first, second = (_parsed(text, datetime(each, each - 1999, each - 1999), zone) for each in (2000, 2004))
    return first if first == second else None


@lru_cache(maxsize=2048)
def _clock(text: str, zone: tzinfo) -> datetime | None:
    """That time of day on the spreadsheet's first day."""
    if not text or text == "0":
        return _SPREADSHEET_EPOCH
    if re.fullmatch(r"0[.,]\d{3,}", text):  # a spreadsheet's fraction of a day
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
    text = re.sub(
        r"^(\d\d?)[.-](\d\d)(?:[.-](\d\d))?\b", lambda found: ":".join(filter(None, found.groups())), text
    )
    if not _CLOCK.match(text):
        return None
    if text.startswith("24:00"):
        return (midnight := _clock(f"00{text[2:]}", zone)) and midnight + _DAY
    return _parsed(text, _SPREADSHEET_EPOCH, zone)


def _at(day: datetime | None, clock: datetime | None) -> datetime | None:
    return None if day is None or clock is None else clock + (day.replace(tzinfo=None) - _SPREADSHEET_EPOCH)


def read_time(text: str, order: Order, zone: tzinfo) -> datetime | None:
    """It has no zone unless the text names one. A tab stands between a date's cell and a time's."""
    date, tab, clock = text.partition("\t")
    if tab:
        day = read_time(date, order, zone)
        return _at(day and day.replace(hour=0, minute=0, second=0), _clock(clock, zone) if clock else None)
    if len(text) > 60:
        return None
    if _COMPACT.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{text[:8]}T{text[8:].lstrip('T_ ') or '00'}")
    if (found := _NUMERIC_DATE.fullmatch(text)) is None:
        return _of_number(cells.meanings(text)[:1]) or (
            _worded(text, zone) if _WORDED_DATE.match(text) else None
        )
    with suppress(ValueError):
        if len(found[1]) == 4 and found[2] == "-":
            return datetime.fromisoformat(text)
    parts = dict(zip("ymd" if len(found[1]) == 4 else order, (found[1], found[3], found[4]), strict=True))
    if len(parts["y"]) not in (2, 4):
        return None
    year = int(parts["y"]) + (0 if len(parts["y"]) == 4 else 2000 if parts["y"] < "70" else 1900)
    try:
        return _at(datetime(year, int(parts["m"]), int(parts["d"])), _clock(found[5], zone))
    except ValueError:
        return None


@dataclass
class TimeColumn:
    heading: str
    zone: tzinfo  # of the times that name none
    note: Callable[[str], None]

    def read(self, texts: Sequence[str], order: Order | None) -> list[datetime | None]:
        """None for each text that is no time."""
        # In a column of nothing but fractions of a day, 0.25 is 06:00 and not 00:25.
        if all(re.fullmatch(r"0([.,]\d+)?|\D*", each.partition("\t")[2]) for each in texts):
            texts = [re.sub(r"(\t0[.,]\d+)$", r"\g<1>00", each) for each in texts]
        unclear = next((f for f in map(_NUMERIC_DATE.fullmatch, texts) if f and len(f[1]) < 4), None)
        if order is not None or unclear is None:
            times = [read_time(each, order or "dmy", self.zone) for each in texts]
        else:
            times = self._in_the_likely_order(texts, unclear)
        times = [each if each and each.year in _YEARS else None for each in times]
        self._check_for_summer_time(times)
        return times

    def _in_the_likely_order(self, texts: Sequence[str], example: re.Match[str]) -> list[datetime | None]:
        tried = {order: [read_time(each, order, self.zone) for each in texts] for order in ORDERS}
        fewest = min(each.count(None) for each in tried.values())
        left = {order: times for order, times in tried.items() if times.count(None) == fewest}
        if example[2] == ".":  # nobody puts the month first with dots
            left = {order: times for order, times in left.items() if order != "mdy"} or left
        # Readings that run on through midnight in one order jump by a month there in any other.
        unbroken = [order for order, times in left.items() if _longest_gap(times) < _DAY]
        if len(left) > 1 and len(unbroken) == 1:
            self.note(
                f"The dates were read {ORDERS[unbroken[0]]}, since only then do the days follow each other. "
                "--dates says otherwise."
            )
            return left[unbroken[0]]
        if example[2] != "-" and len(left) > 1:
            left.pop("ymd", None)
        first, *others = left.values()
        if any(each != first for each in others):
            like = quoted(example[0].partition("\t")[0])
            problem = (
                f"The dates in the column {quoted(self.heading)}, like {like}, "
                f"could be {' or '.join(ORDERS[each] for each in left)}."
            )
            raise HolonError("ambiguous", problem, f"Give {' or '.join(f'--dates {each}' for each in left)}.")
        return first

    def _check_for_summer_time(self, times: Sequence[datetime | None]) -> None:
        """A logger that writes 02:30 on the night when that hour is left out keeps one offset all year."""
        for each in times:
            if each and each.tzinfo is None and each.hour < 4 and not tz.datetime_exists(each, self.zone):
                skipped, zone = f"{each:%Y-%m-%d %H:%M}", self.zone
                self.zone = timezone(each.replace(tzinfo=zone).utcoffset() or timedelta())
                self.note(
                    f"The column {quoted(self.heading)} has the time {skipped}, which {zone} skips. "
                    f"So it was read as {self.zone} all year. --timezone says otherwise."
                )
                return

    def moments_ms(self, times: Sequence[datetime]) -> list[int]:
        """For one sensor's rows, whose order in the file tells the two passes of a repeated hour apart."""
        plain = [each.replace(tzinfo=None) for each in times]
        rises = sum(earlier < later for earlier, later in pairwise(plain))
        falls = sum(earlier > later for earlier, later in pairwise(plain))
        step = -1 if falls > rises else 1
        is_ordered = min(rises, falls) <= 1 + len(times) // 200
        moments, seen, repeating = [], set[datetime](), None
        last = datetime.min
        for each in times[::step]:
            if each.tzinfo is None:
                first, second = (each.replace(tzinfo=self.zone, fold=fold) for fold in (0, 1))
                is_second = False
                if first.utcoffset() != second.utcoffset():
                    if is_ordered and each < last and each.date() == last.date():
                        repeating = each.date()
                    is_second, last = each in seen or repeating == each.date(), each
                    seen.add(each)
                each = second if is_second else first
            moments.append(round(each.timestamp() * 1000))
        return moments[::step]


def _longest_gap(times: Sequence[datetime | None]) -> timedelta:
    known = sorted(each.replace(tzinfo=None) for each in times if each)
    return max((later - earlier for earlier, later in pairwise(known)), default=timedelta())
