"""When outputs ran, to the second. The statistics know only the hour, so this comes from the history."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from holon_node.core.damage import Damaged
from holon_node.core.events import Filter, older
from holon_node.core.reports import as_time
from holon_node.core.steps import Scope
from holon_node.dashboard.charts.grids import Grid
from holon_node.dashboard.charts.sources import Usage
from holon_node.dashboard.history_times import first_from
from holon_node.devices import station_of

RUNS = 500  # whose ends are read for one chart

_ENDS_WITHIN_MS = 12 * 3_600_000  # after the chart's end, for a run that began in it
_LEEWAY_S = 1.5  # for each run. A device that answers late is charged for that

Times = tuple[int, int]  # from and until, in milliseconds since 1970


def with_times(scope: Scope, grid: Grid, usage: Iterable[Usage]) -> tuple[Usage, ...]:
    """Adds the times in each hour whose runs explain its total, and were all confirmed.

    The history may be pruned, and has no end for a run that a crash cut short or that nobody asked for.
    """
    runs = _runs(scope, grid)
    return tuple(
        each if each.is_meter else each.model_copy(update={"times": _times(grid, each, runs[each.name])})
        for each in usage
    )


def _times(grid: Grid, usage: Usage, runs: list[Times]) -> dict[int, tuple[Times, ...]]:
    found = {}
    for total in usage.totals:
        start_ms, end_ms = grid.edges[total.cell], grid.edges[total.cell + 1]
        pieces = sorted((max(a, start_ms), min(b, end_ms)) for a, b in runs if a < end_ms and b > start_ms)
        unexplained_s = abs(total.on_s - sum(b - a for a, b in pieces) / 1000)
        if pieces and unexplained_s <= _LEEWAY_S * len(pieces) and total.unconfirmed_s < 1:
            found[total.cell] = tuple(pieces)
    return found


def _runs(scope: Scope, grid: Grid) -> defaultdict[str, list[Times]]:
    found = defaultdict[str, list[Times]](list)
    for name, guard in station.guards.items() if (station := station_of(scope)) else ():
        if guard.lease and (run := guard.run_under_way):
            found[name].append((start_ms := scope.time_ms - run.age_ms, start_ms + run.length_ms))
    with suppress(Damaged):
        before = first_from(scope, as_time(grid.edges[-1] + _ENDS_WITHIN_MS))
        for event in islice(older(scope, Filter("output.off"), before), RUNS):
            if (end_ms := round(event.time.timestamp() * 1000)) < grid.edges[0]:
                break
            if length_ms := round(1000 * event.data["seconds"]):
                found[event.data["output"]].append((end_ms - length_ms, end_ms))
    return found
