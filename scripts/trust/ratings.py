"""Reads a file of ratings, as a program, a person or a spreadsheet saved it."""

import codecs
import csv
import gzip
import io
import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from holon_trust import Opinion

DOMAIN = "trade"
DELIMITERS = ",;\t| "
COLUMN_NAMES = {
    "rater": {"rater", "source", "from", "witness", "src", "truster", "reviewer"},
    "target": {"target", "ratee", "rated", "to", "subject", "dst", "trustee"},
    "rating": {"rating", "score", "value", "weight", "sign", "stars"},
    "time": {"time", "timestamp", "date", "datetime", "at", "when"},
}
UNAMBIGUOUS_TIME_FORMATS = [
    f"{day}{clock}"
    for day in (
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%d.%m.%Y",
        "%d %b %Y",
        "%d %B %Y",
        "%d-%b-%Y",
        "%b %d, %Y",
        "%B %d, %Y",
    )
    for clock in ("", " %H:%M", " %H:%M:%S")
]


class RatingsError(Exception):
    """The file cannot be used. The message says where, why and what to do."""


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]


def read_ratings(
    path: Path, scale: tuple[float, float] | None = None, time_format: str | None = None
) -> list[Opinion]:
    """The ratings, oldest first, with `scale` (worst, best) mapped to -1..1.

    By default 0 is neutral, and the largest rating in either direction is the end of the scale.
    """
    columns, rows = _find_table(_split(_read_text(path)))
    ratings = [_parse(row, columns, time_format) for row in rows]
    values = [rating for _, _, rating, _ in ratings]
    worst, best = scale or _symmetric_scale(values)
    for row, value in zip(rows, values, strict=True):
        if not worst <= value <= best:
            raise RatingsError(f"line {row.line}: the rating {value:g} is outside --scale {worst:g} {best:g}")
    middle = (worst + best) / 2
    unit = _seconds_per_unit([time for *_, time in ratings])
    opinions = [
        Opinion(rater, target, DOMAIN, max(-1, min(1, (rating - middle) / (best - middle))), time * unit)
        for rater, target, rating, time in ratings
    ]
    return sorted(opinions, key=lambda opinion: opinion.at)


def _read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
    except (OSError, EOFError) as error:
        raise RatingsError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from error
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise RatingsError("this is a workbook or an archive; save the ratings as CSV")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def _split(text: str) -> list[Row]:
    # csv.Sniffer is misled by title lines and decimal commas, so count the rows that each delimiter fills.
    sample = text[:20_000]
    delimiter = max(DELIMITERS, key=lambda each: sum(len(row.cells) >= 4 for row in _rows(sample, each)))
    return list(_rows(text, delimiter))


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for fields in reader:
            cells = [unicodedata.normalize("NFKC", field).strip().strip("\ufeff\x1a") for field in fields]
            is_comment = bool(cells) and cells[0].startswith(("#", "%", "```")) and not _has_number(cells[1:])
            if any(cells) and not is_comment:
                yield Row(reader.line_num, cells)
    except csv.Error as error:
        raise RatingsError(f"line {reader.line_num}: {error}; is this a CSV file?") from error


def _find_table(rows: list[Row]) -> tuple[list[int], list[Row]]:
    """Skips any title and header. Returns the places of the four columns, and the rows of data."""
    start = next((n for n, row in enumerate(rows) if _looks_like_rating(row, 4)), None)
    if start is None:
        raise RatingsError("found no ratings; each line needs a rater, a target, a rating and a time")
    above, data = rows[:start], rows[start:]
    data = [row for row in data if all(row.cells != header.cells for header in above)]
    if above and _looks_like_rating(above[-1], 3):
        raise RatingsError(f"line {above[-1].line}: expected a rater, a target, a rating and a time")
    for header in reversed(above):
        if columns := _named_columns(header):
            return columns, data
    used = sorted({place for row in data for place, cell in enumerate(row.cells) if cell})
    if len(used) != 4:
        raise RatingsError(f"found {len(used)} columns; name four of them rater, target, rating and time")
    return used, data


def _looks_like_rating(row: Row, filled_cells: int) -> bool:
    return sum(map(bool, row.cells)) >= filled_cells and _has_number(row.cells)


def _named_columns(header: Row) -> list[int] | None:
    words = [
        set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", cell).lower())) for cell in header.cells
    ]
    matches = [[n for n, each in enumerate(words) if each & names] for names in COLUMN_NAMES.values()]
    columns = [places[0] for places in matches if len(places) == 1]
    return columns if len(set(columns)) == 4 else None


def _parse(row: Row, columns: list[int], time_format: str | None) -> tuple[str, str, float, float]:
    cells = [row.cells[place] if place < len(row.cells) else "" for place in columns]
    for name, cell in zip(COLUMN_NAMES, cells, strict=True):
        if not cell:
            raise RatingsError(f"line {row.line}: the {name} is missing; fill it in or delete the line")
    rater, target, rating_text, time_text = cells
    if (rating := _number(rating_text)) is None:
        raise RatingsError(f"line {row.line}: the rating {rating_text!r} is not a number")
    if (time := _time(time_text, time_format)) is None:
        raise RatingsError(
            f"line {row.line}: cannot tell the time from {time_text!r}; use Unix seconds or ISO 8601, "
            "or give a format, such as --time-format '%d/%m/%Y %H:%M'"
        )
    return rater, target, rating, time


def _has_number(cells: list[str]) -> bool:
    return any(_number(cell) is not None for cell in cells)


def _number(text: str) -> float | None:
    text = text.replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")
    # Two or more groups of three digits, as in a Unix time, cannot be mistaken for decimals.
    if grouped := re.fullmatch(r"\d{1,3}([,. '\u2019])\d{3}(?:\1\d{3})+(?:[.,]\d+)?", text):
        text = text.replace(grouped[1], "")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _time(text: str, time_format: str | None) -> float | None:
    if time_format is None and (number := _number(text)) is not None:
        return number
    for each in [time_format] if time_format else [None, *UNAMBIGUOUS_TIME_FORMATS]:
        try:
            moment = datetime.strptime(text, each) if each else datetime.fromisoformat(text)
        except ValueError:
            continue
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


def _seconds_per_unit(times: list[float]) -> float:
    """As seconds, a time above 1e11 would be after the year 5000, so it is in milliseconds or finer."""
    unit = 1.0
    while min(times) * unit > 1e11:
        unit /= 1000
    return unit


def _symmetric_scale(ratings: list[float]) -> tuple[float, float]:
    if min(ratings) >= 0:
        raise RatingsError("no rating is negative; give the worst and the best, such as --scale 1 5")
    end = max(map(abs, ratings))
    return -end, end
