"""Finds the table in a CSV file: its separator, its heading below any title, and its time columns."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, time
from itertools import chain, islice
from typing import NamedTuple

from holon_node.core.errors import HolonError, quoted
from holon_node.core.strict_settings import suggest
from holon_node.core.typed import units
from holon_node.replay import cells, times

SAMPLE_LINES = 200  # the table must begin within them

# A decimal comma also splits a row, so the comma comes late.
_SEPARATORS = "\t;|, "
_BREAKS_IN_A_CELL = 5
_STARTS_A_ROW = re.compile(r'"?\d[\d./-]{4}')
_TIME_WORDS = re.compile(
    r"time|date|stamp|epoch|unix|zeit|datum|tijd|heure|fecha|hora|^(ts|t|tid|data|ora|day|when|utc)$"
    r"|^last_(changed|updated)|_at$"
)


class Row(NamedTuple):
    line: int
    cells: list[str]

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def key_of(name: str) -> str:
    """Equal for `Soil Moisture` and `soil_moisture`."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold()))


def keys_of(heading: str) -> tuple[str, str]:
    return key_of(heading), key_of(cells.name_and_unit(heading)[0])


class Table:
    """`wanted` are names that the heading is likely to have. The rows can be read once."""

    def __init__(self, lines: Iterable[str], wanted: Collection[str]) -> None:
        lines = iter(lines)
        start = list(islice(lines, SAMPLE_LINES))
        if (top := "".join(start[:2])).startswith("PK\x03\x04") or top.count("\0") > 3:
            raise HolonError("invalid", "This is not a text file.", "Save a workbook as CSV, in UTF-8.")
        # csv.Sniffer is misled by titles and decimal commas.
        filled = {each: sum(map(_has_time, _rows(start, each))) for each in _SEPARATORS}
        self.separator = next(each for each in _SEPARATORS if 2 * filled[each] >= max(filled.values()))
        sample = list(_rows(start, self.separator))
        if not any(map(_has_time, sample)):
            fix = "Each row needs a date with its time, like 2024-05-03 14:30, and a value."
            raise HolonError(
                "invalid", f"No row of its first {SAMPLE_LINES} lines has a time and a value.", fix
            )
        heading = _heading(sample, {key_of(each) for each in wanted})
        below = [each for each in sample if heading is None or each.line > heading.line]
        self.sample = list(filter(_has_time, below))
        self.has_heading = heading is not None
        width = max(len(each.cells) for each in self.sample)
        self.headings = heading.cells if heading else [str(number + 1) for number in range(width)]
        if heading and self.separator == " " and len(self.headings) == width - 1:
            self.headings.insert(0, "date")  # the space inside the time has split it
        self._unit_rows = [each for each in below if each.line < self.sample[0].line]
        self.rows = (e for e in _rows(chain(start, lines), self.separator) if e.line >= self.sample[0].line)

    def unit_of(self, column: int) -> str:
        """From its heading, or from a row of units below that."""
        below = (cells.name_and_unit(f"x ({each.at(column).strip('()[]')})")[1] for each in self._unit_rows)
        return cells.name_and_unit(self.headings[column])[1] or next(filter(units.is_known, below), "")

    def named(self, name: str) -> list[int]:
        """The columns with that heading, or else those that have it apart from case, spacing and unit."""
        numbered = list(enumerate(self.headings))
        exact = [number for number, each in numbered if each == name.strip()]
        whole = [number for number, each in numbered if key_of(name) and key_of(name) == key_of(each)]
        return (
            exact
            or whole
            or [number for number, each in numbered if key_of(name) and key_of(name) in keys_of(each)]
        )

    def find(self, name: str, option: str) -> int:
        """A column by its heading or its number."""
        found = self.named(name)
        if not found and name.strip().isdecimal() and 1 <= int(name[:9]) <= len(self.headings):
            return int(name) - 1
        if len(found) > 1:
            choices = " or ".join(f"{option}{each + 1}" for each in found[:5])
            raise HolonError("ambiguous", f"Several columns are called {quoted(name)}.", f"Give {choices}.")
        if not found:
            raise HolonError(
                "unknown", f"There is no column {quoted(name)}.", suggest(name, self.headings, "columns")
            )
        return found[0]

    def time_columns(self, given: str | None) -> list[int]:
        """One column, or a date's and a time's."""
        if given is not None:
            names = [given] if self.named(given) else re.split("[,+]", given, maxsplit=1)
            return [self.find(each, "--time-column ") for each in names]
        kinds = {number: self._kind(number) for number in range(len(self.headings))}
        named = [number for number in kinds if _TIME_WORDS.search(keys_of(self.headings[number])[1])]
        for number in (*named, *kinds):
            kind = kinds[number]
            # A reading can look like a spreadsheet's date, so a bare number must be named or come first.
            if kind in (None, "clock") or (kind == "number" and number not in (0, *named)):
                continue
            clocks = [each for each in kinds if kinds[each] == "clock"]
            clocks += [each for each in named if each != number and self._is_time_of_day(each)]
            if clocks and (kind == "date" or self._is_whole_days(number)):
                return [number, min(clocks, key=lambda each: abs(each - number - 0.5))]
            moments = [each for each in named if kinds[each] in ("moment", "number")]
            return moments[:1] if kind == "date" and moments else [number]
        fix = "Name it with --time-column COLUMN, or --time-column DATE,TIME if there are two."
        raise HolonError("invalid", "No column holds dates with their times.", fix)

    def _kind(self, column: int) -> times.Kind | None:
        kinds = Counter(times.kind_of(each.at(column)) for each in self.sample)
        if kinds["moment"]:  # a spreadsheet leaves out midnight
            kinds["moment"] += kinds.pop("date", 0)
        return kinds.most_common(1)[0][0]

    def _is_whole_days(self, column: int) -> bool:
        found = (times.read_time(each.at(column), "dmy", UTC) for each in self.sample)
        return all(each is None or each.time() == time() for each in found)

    def _is_time_of_day(self, column: int) -> bool:
        return all(re.fullmatch(r"0([.,]\d+)?|\d\d?\.\d\d(\.\d\d)?", each.at(column)) for each in self.sample)


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    for number, record in _records(lines):
        if separator == " ":
            record = re.sub(r"(?i)(?<=\d) +([ap]m)\b", r"\1", record)
        try:
            found = next(csv.reader([record], delimiter=separator, skipinitialspace=True), [])
        except csv.Error as error:
            raise HolonError("invalid", f"Line {number}: {error}.", "Is it a CSV file?") from None
        if any(row := [" ".join(each.split()).removeprefix("'") for each in found]):
            yield Row(number, row)


def _records(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """A quoted cell may have a few line breaks, yet a quote left open must spoil no other row."""
    held: list[tuple[int, str]] = []
    for number, line in enumerate(lines, start=1):
        line = line.replace("\0", "").strip("\r\n\x1a\ufeff ")
        if held and (len(held) > _BREAKS_IN_A_CELL or _STARTS_A_ROW.match(line)):
            yield from held
            held = []
        held.append((number, line))
        if (record := " ".join(each for _, each in held)).count('"') % 2 == 0:
            yield held[0][0], record
            held = []
    yield from held


def _has_time(row: Row) -> bool:
    """It is a row of readings, and not a title like `Exported,2024-05-03`."""
    if row.cells[0].startswith("#"):
        return False
    first = next((n for n, each in enumerate(row.cells) if times.kind_of(each) not in (None, "clock")), None)
    others = (each for number, each in enumerate(row.cells) if number != first)
    return first is not None and any(
        cells.is_gap(each) or cells.meanings(each) or cells.flag(each) is not None for each in others
    )


def _heading(sample: list[Row], wanted: set[str]) -> Row | None:
    def likeness(row: Row) -> tuple[bool, bool, int, int]:
        keys = {key for each in row.cells for key in keys_of(each)}
        return (
            bool(keys & wanted),
            any(map(_TIME_WORDS.search, keys)),
            len(keys & wanted),
            sum(map(bool, row.cells)),
        )

    data = list(filter(_has_time, sample))
    middle = data[len(data) // 2]  # a title may look like a row of readings
    above = (each for each in sample if each.line < middle.line and not _has_time(each))

    def is_heading(row: Row) -> bool:
        words = sum(bool(each) and not cells.meanings(each) for each in row.cells)
        fits = row.line < data[0].line and len(row.cells) == len(middle.cells) and bool(row.cells[-1])
        return words >= 2 or fits  # the time column may have no name

    return max(filter(is_heading, above), key=likeness, default=None)
