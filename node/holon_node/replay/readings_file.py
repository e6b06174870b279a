"""Makes a Recording of a CSV file, as a logger, a spreadsheet or this node wrote it.

The file has a column for each sensor, or a row for each reading with the sensor's name in it. What it leaves
open is never guessed in silence: that is an error which names an option, or a note in the report.
"""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, time, tzinfo
from itertools import pairwise
from operator import itemgetter
from statistics import median
from typing import NamedTuple

from holon_node.core.errors import HolonError, quoted
from holon_node.core.reports import as_time
from holon_node.core.strict_settings import suggest
from holon_node.core.typed import units
from holon_node.replay import cells, times
from holon_node.replay.recording import DAY_MS, READINGS, SPAN_DAYS, Recording, Series, too_many
from holon_node.replay.table import Row, Table, key_of, keys_of

_NAMES = ("sensor", "entity_id", "entity", "field", "name", "variable", "parameter", "metric", "topic")
_VALUES = ("value", "state", "reading", "mean")
_UNITS = ("unit", "units", "unit_of_measurement")
_DEVICES = ("device", "device_id", "device_name", "host", "node", "logger", "station", "location", "room")
_LONGEST_TAIL_MS = 3_600_000


class Wanted(NamedTuple):
    """What the reader must know of a sensor."""

    unit: str = ""
    range: tuple[float, float] | None = None
    is_computed: bool = False  # so it needs no column
    is_binary: bool = False


@dataclass(frozen=True)
class Hints:
    """The options that settle what a file leaves open."""

    columns: Mapping[str, str] = field(default_factory=dict)  # by sensor
    time_column: str | None = None
    dates: times.Order | None = None
    zone: tzinfo | None = None
    decimal: str | None = None


@dataclass
class _Column:
    heading: str
    number: int
    unit: str
    unit_column: int | None
    device: str | None = None  # where the file names one in each row
    rows: list[int] = field(default_factory=list)  # places in the list of times
    cells: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)  # where a column of the file holds them


def read_file(lines: Iterable[str], sensors: Mapping[str, Wanted], zone: tzinfo, hints: Hints) -> Recording:
    """`zone` is the holon's, for times that name none."""
    for name in hints.columns.keys() - sensors.keys():
        problem = f"The configuration has no sensor called {quoted(name)}."
        raise HolonError(
            "unknown", problem, f"Write --column SENSOR=COLUMN. {suggest(name, sensors, 'sensors')}"
        )
    return _Reader(Table(lines, [*sensors, *hints.columns.values(), *_VALUES]), sensors, hints).read(zone)


class _Reader:
    def __init__(self, table: Table, sensors: Mapping[str, Wanted], hints: Hints) -> None:
        self._table = table
        self._sensors = sensors
        self._hints = hints
        self._notes: list[str] = []
        self._time_columns = table.time_columns(hints.time_column)
        self._texts: list[str] = []  # the time of each row that matters
        self._lines: list[int] = []
        self._count = 0
        self._device_column = self._first_of(_DEVICES)

    def _column(self, heading: str, number: int, unit: str) -> _Column:
        """A column of units belongs to the one before it, or as the only one to a heading like `value`."""
        found = [each for name in _UNITS for each in self._table.named(name)]
        is_shared = len(found) == 1 and key_of(self._table.headings[number]) in (*_VALUES, "low", "high")
        return _Column(
            heading, number, unit, number + 1 if number + 1 in found else found[0] if is_shared else None
        )

    def _first_of(self, headings: Iterable[str]) -> int | None:
        return next((number for each in headings for number in self._table.named(each)), None)

    def read(self, zone: tzinfo) -> Recording:
        table, names, values = self._table, self._first_of(_NAMES), self._first_of(_VALUES)
        asked = self._hints.columns.values()
        if names is None or values is None or (asked and all(map(table.named, asked))):
            columns = self._read_side_by_side()
        else:
            columns = self._read_one_a_row(names, values)
        heading = " and ".join(table.headings[each] for each in self._time_columns)
        zone = self._hints.zone or times.zone_in(heading) or zone
        time_column = times.TimeColumn(heading, zone, self._notes.append)
        moments = time_column.read(self._texts, self._hints.dates)
        self._check_times(moments, heading)
        if (
            any(each and each.tzinfo is None for each in moments)
            and time_column.zone is zone
            and not self._hints.zone
        ):
            self._notes.append(f"The file's times were read as {zone}. --timezone says otherwise.")
        series = {name: self._series(name, each, moments, time_column) for name, each in columns.items()}
        return self._recording({name: each for name, each in series.items() if each.values}, columns)

    def _read_side_by_side(self) -> dict[str, _Column]:
        table, numbers = self._table, {}
        for name, sensor in self._sensors.items():
            if name in self._hints.columns or (table.named(name) and not sensor.is_computed):
                numbers[name] = table.find(self._hints.columns.get(name, name), f"--column {name}=")
        others = [number for number in range(len(table.headings)) if number not in self._time_columns]
        needy = [name for name, each in self._sensors.items() if not each.is_computed]
        lone = others[0] if len(others) == 1 and not table.has_heading else self._first_of(_VALUES)
        if not numbers and len(needy) == 1 and lone is not None:
            numbers[needy[0]] = lone
        if not numbers:
            raise self._unmatched("column", [table.headings[each] for each in others])
        columns = {name: self._column(table.headings[n], n, table.unit_of(n)) for name, n in numbers.items()}
        for row in table.rows:
            self._keep(row, columns.values())
        return columns

    def _read_one_a_row(self, names: int, values: int) -> dict[str, _Column]:
        asked = {
            name: key_of(self._hints.columns.get(name, name))
            for name, each in self._sensors.items()
            if name in self._hints.columns or not each.is_computed
        }
        columns: dict[str, _Column] = {}
        takers: dict[str, list[_Column]] = {}  # by the name in the file
        for row in self._table.rows:
            found = own = row.at(names)
            if self._device_column is not None:
                found = f"{row.at(self._device_column)}/{own}"
            if found not in takers and len(takers) < 10_000:
                keys = (*keys_of(found), *keys_of(own), key_of(own.removeprefix("sensor.")))
                unit = cells.name_and_unit(found)[1] or self._table.unit_of(values)
                matching = (name for name, key in asked.items() if key in keys)
                takers[found] = [
                    columns.setdefault(name, self._column(found, values, unit)) for name in matching
                ]
            if takers.get(found):
                self._keep(row, takers[found])
        for name in self._hints.columns.keys() - columns.keys():
            given = self._hints.columns[name]
            raise HolonError("unknown", f"No row is of {quoted(given)}.", suggest(given, takers, "names"))
        if not columns:
            raise self._unmatched("row", list(takers))
        return columns

    def _unmatched(self, what: str, names: list[str]) -> HolonError:
        needy = [name for name, each in self._sensors.items() if not each.is_computed] or list(self._sensors)
        like = [each for each in names if needy[0] in key_of(each)] or names
        listed = ", ".join(map(quoted, like[:12])) + (", ..." if len(like) > 12 else "")
        problem = f"No {what} is named like the sensor {' or '.join(needy)}."
        return HolonError(
            "unknown", problem, f"Say which it is with --column {needy[0]}=COLUMN, from: {listed}."
        )

    def _keep(self, row: Row, columns: Iterable[_Column]) -> None:
        if (
            any(row.cells[len(self._table.headings) :])
            and self._table.has_heading
            and self._table.separator == ","
        ):
            problem = f"Line {row.line} has more cells than the heading, as if a decimal comma had split one."
            raise HolonError("invalid", problem, "Mend that line, or save the file with semicolons.")
        for column in columns:
            self._check_device(row, column)
            column.rows.append(len(self._texts))
            column.cells.append(sys.intern(row.at(column.number)))
            column.units.append("" if column.unit_column is None else sys.intern(row.at(column.unit_column)))
            self._count += 1
        if self._count > READINGS:
            raise too_many("Split the file.")
        self._texts.append("\t".join(row.at(each) for each in self._time_columns))
        self._lines.append(row.line)

    def _check_device(self, row: Row, column: _Column) -> None:
        if self._device_column is None or not cells.meanings(row.at(column.number)):
            return
        device = row.at(self._device_column)
        if column.device not in (None, device):
            problem = (
                f"The column {quoted(self._table.headings[self._device_column])} has both "
                f"{quoted(column.device or '')} and {quoted(device)} for one sensor."
            )
            fix = f"Choose one, like --column SENSOR={column.heading}."
            is_one_a_row = column.heading != self._table.headings[column.number]
            raise HolonError("ambiguous", problem, fix if is_one_a_row else "Keep the rows of only one.")
        column.device = device

    def _check_times(self, moments: list[datetime | None], heading: str) -> None:
        """A footer or a repeated heading has no digit where the time stands, and needs no remark."""
        bad = [n for n, each in enumerate(moments) if each is None and any(map(str.isdigit, self._texts[n]))]
        if not bad:
            return
        example = f"line {self._lines[bad[0]]}, {quoted(self._texts[bad[0]].replace(chr(9), ' '))}"
        if len(bad) > max(1, len(moments) // 20):
            problem = f"In the column {quoted(heading)}, {len(bad):,} times cannot be read, as on {example}."
            raise HolonError(
                "invalid",
                problem,
                "Check --dates, --time-column and --timezone, or write them like 2024-05-03 14:30.",
            )
        self._notes.append(
            f"Rows whose time cannot be read were left out ({len(bad):,}). The first is {example}."
        )

    def _decimal_mark(self, name: str, column: _Column) -> str:
        distinct = dict.fromkeys(column.cells)
        if mark := self._hints.decimal or cells.decimal_mark(distinct):
            return mark
        unclear = [each for each in distinct if len(cells.meanings(each)) > 1]
        others = (
            c for row in self._table.sample for n, c in enumerate(row.cells) if n not in self._time_columns
        )
        if not unclear or (mark := cells.decimal_mark(others)):
            return mark or "."
        written, other = (",", ".") if "," in unclear[0] else (".", ",")
        low, high = self._sensors[name].range or (0, 0)
        small, large = (all(low <= cells.meanings(each)[n] <= high for each in unclear) for n in (0, 1))
        if small != large:
            return written if small else other
        if written == "." and self._table.separator != ";":  # semicolons go with decimal commas
            return "."
        both = " or ".join(f"{each:g}" for each in cells.meanings(unclear[0]))
        problem = f"In the column {quoted(column.heading)}, {unclear[0]} could be {both}."
        raise HolonError("ambiguous", problem, "Give --decimal comma, or --decimal point.")

    def _series(
        self, name: str, column: _Column, moments: list[datetime | None], time_column: times.TimeColumn
    ) -> Series:
        mark, wanted = self._decimal_mark(name, column), self._sensors[name].unit
        series = Series(column.heading, wanted)
        assumed: set[str] = set()
        known: dict[tuple[str, str], float | None] = {}

        def value_of(cell: str, unit: str) -> float | None:
            own = cells.unit_in(cell)
            if (number := cells.number(cell, mark)) is None:
                return cells.flag(cell) if self._sensors[name].is_binary else None
            if own and not units.is_known(own) and own.casefold() not in ("°", wanted.casefold()):
                return None
            if not (unit := next(filter(units.is_known, (own, unit, column.unit)), "")):
                if wanted == "%" and cells.is_fraction(column.heading):
                    return round(number * 100, 9)
                assumed.add(wanted)
                return number
            series.unit = series.unit or unit
            if way := units.conversion(unit, series.unit):
                return way.of(number)
            if not units.is_known(series.unit):  # the sensor's unit is only a label
                return number
            problem = (
                f"The column {quoted(column.heading)} is in {unit}, and the sensor {name} in {series.unit}."
            )
            raise HolonError("invalid", problem, f"Name another with --column {name}=COLUMN.")

        timed = [(n, moment) for n, row in enumerate(column.rows) if (moment := moments[row])]
        if len({each for _, each in timed}) * 2 < len(timed) and all(e.time() == time() for _, e in timed):
            problem = f"The column {quoted(time_column.heading)} has dates, but no time of day."
            raise HolonError("ambiguous", problem, "Give --time-column DATE,TIME, with times like 14:30.")
        readings, unread = [], []
        for (n, _), time_ms in zip(timed, time_column.moments_ms([each for _, each in timed]), strict=True):
            if (cell := (column.cells[n], column.units[n])) not in known:
                known[cell] = value_of(*cell)
            if (value := known[cell]) is not None:
                readings.append((time_ms, value))
            elif not cells.is_gap(cell[0]):
                unread.append(n)
        for reading in dict.fromkeys(sorted(readings, key=itemgetter(0))):
            series.add(*reading)
        if wanted and assumed:
            self._notes.append(f"{quoted(column.heading)} names no known unit, and was taken as {wanted}.")
        if unread:
            first = f"line {self._lines[column.rows[unread[0]]]}, {quoted(column.cells[unread[0]])}"
            self._notes.append(
                f"Cells of {quoted(column.heading)} that are no number were left out ({len(unread):,}), "
                f"as on {first}."
            )
        return series

    def _recording(self, series: dict[str, Series], columns: dict[str, _Column]) -> Recording:
        if not series:
            listed = ", ".join(quoted(each.heading) for each in columns.values())
            raise HolonError(
                "invalid", f"There is no number in {listed}.", "Name another with --column SENSOR=COLUMN."
            )
        start_ms = min(each.times_ms[0] for each in series.values())
        last_ms = max(each.times_ms[-1] for each in series.values())
        if last_ms - start_ms > SPAN_DAYS * DAY_MS or start_ms < 0:
            span = f"from {as_time(start_ms):%Y-%m-%d} to {as_time(last_ms):%Y-%m-%d}"
            problem = f"Its readings run {span}, and a replay covers at most {SPAN_DAYS} days."
            raise HolonError(
                "invalid",
                problem,
                "Delete any row from before the logger's clock was set, or split the file.",
            )
        # The last reading stands for as long as the others do.
        steps_ms = [later - earlier for each in series.values() for earlier, later in pairwise(each.times_ms)]
        tail_ms = min(max(int(median(steps_ms or [0])), 1000), _LONGEST_TAIL_MS)
        return Recording(start_ms, last_ms + tail_ms - 1, series, notes=self._notes)
