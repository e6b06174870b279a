"""Sums hours into days, and does so again, a few days at a time, after the time zone has changed."""

from contextlib import suppress
from datetime import date
from itertools import takewhile

from holon_node.core.config import zone_of
from holon_node.core.damage import Damaged
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import number_key
from holon_node.core.timers import defer
from holon_node.upkeep.statistics.periods import ONE_DAY, day_of, start_of
from holon_node.upkeep.statistics.tables import DAYS, HOURS, SUMMARY, Day, Summary
from holon_node.upkeep.statistics.tallies import Cells, merged_cells

RESUM = "statistics.resum"

_DAYS_AT_ONCE = 10
_PAUSE_MS = 100


def first_hour_from(scope: Scope, start_ms: int) -> int | None:
    after = number_key(start_ms - 1) if start_ms > 0 else None
    return next((int.from_bytes(key) for key, _ in scope.scan(HOURS, after=after)), None)


def hours_of(scope: Scope, day: date, zone: str) -> list[tuple[int, Cells]]:
    start_ms, end_ms = start_of(day, zone), start_of(day + ONE_DAY, zone)
    rows = scope.scan(HOURS, after=number_key(start_ms - 1) if start_ms else None)
    hours = ((int.from_bytes(key), row.cells) for key, row in rows)
    return list(takewhile(lambda hour: hour[0] < end_ms, hours))


def cells_of(scope: Scope, day: date, summary: Summary) -> Cells:
    """From the day's own row, or from its hours if that is missing, out of date or damaged."""
    with suppress(Damaged):
        if (row := scope.get(DAYS, number_key(day.toordinal()))) and row.edition == summary.edition:
            return row.cells
    return merged_cells(cells for _, cells in hours_of(scope, day, summary.zone))


def summary_of(scope: Scope) -> Summary:
    """As it is in the present time zone, whether or not a change of that is stored yet."""
    stored, zone = scope.get(SUMMARY), zone_of(scope)
    if stored is None:
        return Summary(zone=zone)
    return stored if stored.zone == zone else Summary(stored.series, zone, stored.edition + 1, 0)


def follow_zone(step: Step, entry: Entry | None = None) -> None:
    if (stored := step.get(SUMMARY)) is not None and (summary := summary_of(step)) != stored:
        step.put(SUMMARY, b"", summary)
        defer(step, RESUM, "")


def resum(step: Step, subject: str) -> None:
    summary = summary_of(step)
    from_ms = summary.resum_from_ms
    for _ in range(_DAYS_AT_ONCE):
        if from_ms is None or (from_ms := first_hour_from(step, from_ms)) is None:
            break
        day = day_of(from_ms, summary.zone)
        step.put(DAYS, number_key(day.toordinal()), Day(summary.edition, cells_of(step, day, summary)))
        from_ms = start_of(day + ONE_DAY, summary.zone)
    step.put(SUMMARY, b"", summary._replace(resum_from_ms=from_ms))
    if from_ms is not None:
        defer(step, RESUM, "", _PAUSE_MS)
