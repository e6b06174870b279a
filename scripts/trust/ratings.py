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
MAX_TITLE_ROWS = 20

# Spreadsheets count days from 30 December 1899.
SPREADSHEET_DAY_OF_1970 = 25_569
SPREADSHEET_DAY_OF_2100 = 73_051
EARLIEST_UNIX_SECONDS = 1e8  # 1973
DAY_SECONDS = 86_400

_DATE = re.compile(r"\d{1,4}[-/. ]\w+[-/. ]\d{1,4}|\w+ \d{1,2}, \d{4}")
_NO_VALUE = re.compile(r"n/?a|nan|null|none|[-?]+|#.+[!?A]", re.IGNORECASE)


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
    table = [_cells(row, columns) for row in rows]
    time_format = time_format or _guess_time_format([cells[3] for cells in table])
    ratings = [_parse(row.line, cells, time_format) for row, cells in zip(rows, table, strict=True)]
    values = [rating for _, _, rating, _ in ratings]
    worst, best = scale or _symmetric_scale(values)
    for row, value in zip(rows, values, strict=True):
        if not worst <= value <= best:
            raise RatingsError(f"line {row.line}: the rating {value:g} is outside --scale {worst:g} {best:g}")
    middle = (worst + best) / 2
    opinions = [
        Opinion(rater, target, DOMAIN, max(-1, min(1, (rating - middle) / (best - middle))), time)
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
            is_comment = bool(cells) and cells[0].startswith(("#", "%", "```")) and not _has_value(cells[2:])
            if any(cells) and not is_comment:
                yield Row(reader.line_num, cells)
    except csv.Error as error:
        raise RatingsError(f"line {reader.line_num}: {error}; is this a CSV file?") from error


def _find_table(rows: list[Row]) -> tuple[list[int], list[Row]]:
    """Skips any title and header. Returns the places of the four columns, and the rows of data."""
    columns, start = _find_start(rows)
    above = [row.cells for row in rows[:start]]
    data = [row for row in rows[start:] if row.cells not in above]
    if not data:
        raise RatingsError("found no ratings; each line needs a rater, a target, a rating and a time")
    columns = columns or sorted({place for row in data for place, cell in enumerate(row.cells) if cell})
    if len(columns) != 4:
        raise RatingsError(f"found {len(columns)} columns; name four of them rater, target, rating and time")
    return columns, data


def _find_start(rows: list[Row]) -> tuple[list[int] | None, int]:
    """The columns if a header names them, and the first row of data, however bad that row is."""
    for place, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if (columns := _named_columns(row)) and not _has_value(row.cells):
            return columns, place + 1
    whole = next(
        (n for n, row in enumerate(rows) if len(_filled(row)) >= 4 and _has_value(row.cells)), len(rows)
    )
    names = {name for row in rows[whole:] for name in _filled(row)[:2]}
    for place, row in enumerate(rows[:whole]):
        cells = _filled(row)
        has_gap = any(_NO_VALUE.fullmatch(cell) for cell in cells)
        if cells[0] in names or (len(cells) >= 3 and (has_gap or _has_value(cells))):
            return None, place
    return None, whole


def _filled(row: Row) -> list[str]:
    return [cell for cell in row.cells if cell]


def _has_value(cells: list[str]) -> bool:
    """Whether any cell is a number or a date, as none in a header is."""
    return any(_number(cell) is not None or _DATE.match(cell) for cell in cells)


def _named_columns(header: Row) -> list[int] | None:
    words = [
        set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", cell).lower())) for cell in header.cells
    ]
    matches = [[n for n, each in enumerate(words) if each & names] for names in COLUMN_NAMES.values()]
    columns = [places[0] for places in matches if len(places) == 1]
    return columns if len(set(columns)) == 4 else None


def _cells(row: Row, columns: list[int]) -> list[str]:
    cells = [row.cells[place] if place < len(row.cells) else "" for place in columns]
    for name, cell in zip(COLUMN_NAMES, cells, strict=True):
        if not cell:
            raise RatingsError(f"line {row.line}: the {name} is missing; fill it in or delete the line")
    return cells


def _parse(line: int, cells: list[str], time_format: str) -> tuple[str, str, float, float]:
    rater, target, rating_text, time_text = cells
    if (rating := _number(rating_text)) is None:
        raise RatingsError(
            f"line {line}: the rating {rating_text!r} is not a number; mend or delete the line"
        )
    if (time := _time(time_text, time_format)) is None:
        raise RatingsError(
            f"line {line}: cannot tell the time from {time_text!r}; use Unix seconds or ISO 8601, "
            "or give a format, such as --time-format '%d/%m/%Y %H:%M'"
        )
    return rater, target, rating, time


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


def _time(text: str, time_format: str) -> float | None:
    """Unix seconds. `time_format` is for strptime, or says what a bare number counts."""
    if time_format not in ("seconds", "days"):
        return _date(text, [time_format])
    number = _number(text)
    if number is None:
        return _date(text, [None, *UNAMBIGUOUS_TIME_FORMATS])
    if time_format == "days" and number < EARLIEST_UNIX_SECONDS:
        return (number - SPREADSHEET_DAY_OF_1970) * DAY_SECONDS if _is_spreadsheet_day(number) else None
    # As seconds, a time above 1e11 would be after the year 5000, so it is in milliseconds or finer.
    while number > 1e11:
        number /= 1000
    return number


def _date(text: str, formats: list[str | None]) -> float | None:
    for each in formats:
        try:
            moment = datetime.strptime(text, each) if each else datetime.fromisoformat(text)
        except ValueError:
            continue
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


def _guess_time_format(texts: list[str]) -> str:
    """What the column's bare numbers are. Nine in ten decide, so that a stray one is reported, not obeyed."""
    for pattern, time_format in ((r"\d{8}", "%Y%m%d"), (r"\d{14}", "%Y%m%d%H%M%S")):
        compact = [text for text in texts if re.fullmatch(pattern, text) and text.startswith(("19", "20"))]
        if len(compact) >= 0.9 * len(texts):
            return time_format
    small = [
        number for number in map(_number, texts) if number is not None and number < EARLIEST_UNIX_SECONDS
    ]
    return "days" if sum(map(_is_spreadsheet_day, small)) >= 0.9 * len(small) else "seconds"


def _is_spreadsheet_day(number: float) -> bool:
    return SPREADSHEET_DAY_OF_1970 <= number < SPREADSHEET_DAY_OF_2100


def _symmetric_scale(ratings: list[float]) -> tuple[float, float]:
    if min(ratings) >= 0:
        raise RatingsError("no rating is negative; give the worst and the best, such as --scale 1 5")
    end = max(map(abs, ratings))
    return -end, end
