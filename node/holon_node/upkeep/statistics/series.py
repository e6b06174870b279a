"""Adding to a series, and reading series back."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date
from itertools import groupby

from holon_node.core.config import zone_of
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import number_key
from holon_node.upkeep.statistics import days, periods
from holon_node.upkeep.statistics.periods import Period
from holon_node.upkeep.statistics.tables import DAYS, HOURS, NUMBERS, SUMMARY, Day, Hour
from holon_node.upkeep.statistics.tallies import Cells, Tally, merged_cells


def add(step: Step, name: str, time_ms: int, tally: Tally) -> None:
    """Merges a tally into the hour and the day that hold that moment."""
    days.follow_zone(step)
    summary = days.summary_of(step)
    if (number := step.get(NUMBERS, name.encode())) is None:
        step.put(NUMBERS, name.encode(), number := summary.series)
        step.put(SUMMARY, b"", summary._replace(series=number + 1))

    def with_it(cells: Cells) -> Cells:
        return {**cells, number: tally.merged(Tally(*cells[number]) if number in cells else None)}

    hour_ms, day = periods.hour_and_day(time_ms, summary.zone)
    # The day first, since it may have to be summed from the hours as they were.
    cells = with_it(days.cells_of(step, day, summary))
    step.put(DAYS, number_key(day.toordinal()), Day(summary.edition, cells))
    hour = step.get(HOURS, number_key(hour_ms))
    step.put(HOURS, number_key(hour_ms), Hour(with_it(hour.cells if hour else {})))


def add_span(step: Step, name: str, start_ms: int, end_ms: int, per_second: Sequence[float]) -> None:
    """Adds to each hour of a span its own share. With `(1, 0)`, the first sum counts the span's seconds."""
    for time_ms, length_ms in periods.by_hour(start_ms, end_ms, zone_of(step)):
        add(step, name, time_ms, Tally([each and each * length_ms / 1000 for each in per_second]))


def names(scope: Scope, prefix: str) -> list[str]:
    """The series whose names start so, oldest first."""
    rows = sorted(scope.scan(NUMBERS, prefix.encode()), key=lambda row: row[1])
    return [prefix + key.decode() for key, _ in rows]


def first_hour(scope: Scope) -> int | None:
    """The start of the oldest hour of any series."""
    return days.first_hour_from(scope, 0)


def read(
    scope: Scope,
    wanted: Collection[str],
    by: Period,
    since_ms: int,
    *,
    until_ms: int | None = None,
    with_empty: bool = False,
) -> Iterator[tuple[int, dict[str, Tally]]]:
    """Each period from the one that holds `since_ms` on: its start, and a tally for each name.

    It ends with today, or with the day that holds `until_ms`. A period or a name with nothing in it is
    left out. Weeks begin on Monday. The caller may await between two periods. `with_empty` yields each stored
    period, so that a long search gives it the chance to.
    """
    numbers = {name: n for name in wanted if (n := scope.get(NUMBERS, name.encode())) is not None}
    until_ms = scope.time_ms if until_ms is None else min(until_ms, scope.time_ms)
    for start_ms, cells in _periods(scope, by, max(0, since_ms), until_ms) if numbers else ():
        found = {name: Tally(*cells[number]) for name, number in numbers.items() if number in cells}
        if found or with_empty:
            yield start_ms, found


def _periods(scope: Scope, by: Period, since_ms: int, until_ms: int) -> Iterator[tuple[int, Cells]]:
    summary = days.summary_of(scope)
    zone = summary.zone
    hour_ms, first = periods.hour_and_day(since_ms, zone)
    if by == "hour":
        for day in _days_from(scope, first, until_ms, zone):
            yield from (hour for hour in days.hours_of(scope, day, zone) if hour[0] >= hour_ms)
    elif by == "day":
        for day in _days_from(scope, first, until_ms, zone):
            yield periods.start_of(day, zone), days.cells_of(scope, day, summary)
    else:
        for monday, week in groupby(
            _days_from(scope, periods.monday_of(first), until_ms, zone), periods.monday_of
        ):
            yield periods.start_of(monday, zone), merged_cells(days.cells_of(scope, d, summary) for d in week)


def _days_from(scope: Scope, first: date, until_ms: int, zone: str) -> Iterator[date]:
    """Without those before anything was stored."""
    if (start_ms := days.first_hour_from(scope, periods.start_of(first, zone))) is not None:
        day, last = periods.day_of(start_ms, zone), periods.day_of(until_ms, zone)
        while day <= last:
            yield day
            day += periods.ONE_DAY
