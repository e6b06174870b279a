"""A chart of one sensor, and the usage of one part, put together from their sources."""

from datetime import date

from holon_node.core.operations import Call
from holon_node.core.reports import Report
from holon_node.core.typed import units
from holon_node.dashboard.charts.grids import Grid, Span, Window, readers_zone
from holon_node.dashboard.charts.run_times import with_times
from holon_node.dashboard.charts.setpoints import Setpoint, setpoints_of
from holon_node.dashboard.charts.sources import Point, Source, Told, Usage
from holon_node.dashboard.logins import Login


class Curve(Report):
    part: str
    sensor: str
    unit: str
    points: tuple[Point, ...]  # a cell with no reading has none
    problem: str | None
    # The period before has a grid of its own, and for each of its cells a place in the chart's.
    grid: Grid | None = None
    places: tuple[int | None, ...] | None = None


class PartUsage(Report):
    part: str
    holon: str
    peer: str | None
    window: Window
    grid: Grid
    first_ms: int | None  # the part has no statistics from before this
    usage: tuple[Usage, ...]
    notes: tuple[str, ...]
    problem: str | None


class Chart(Report):
    grid: Grid
    curves: tuple[Curve, ...]  # the second is what the first is compared with
    setpoints: tuple[Setpoint, ...]
    runs: PartUsage


def _curve(source: Source, sensor: str, told: Told, grid: Grid, unit: str | None = None) -> Curve:
    """In `unit` if it can be converted to that, so that two curves share an axis."""
    if unit is None or units.conversion(told.statistics.unit, unit) is None:
        unit = told.statistics.unit
    points = told.points(grid, unit)
    return Curve(part=source.name, sensor=sensor, unit=unit, points=points, problem=told.problem)


def _part_usage(source: Source, told: Told, window: Window, grid: Grid, *more_notes: str) -> PartUsage:
    return PartUsage(
        part=source.name,
        holon=source.scope.id,
        peer=source.peer.id if source.peer else None,
        window=window,
        grid=grid,
        first_ms=told.first_ms,
        usage=tuple(told.usage(grid)),
        notes=tuple(dict.fromkeys((*told.notes, *more_notes))),
        problem=told.problem,
    )


async def chart_of(
    login: Login,
    source: Source,
    sensor: str,
    span: Span,
    until: date | None,
    *,
    before: bool,
    other: tuple[Source, str] | None,
    reader: str | None,
) -> Chart:
    now_ms = source.scope.time_ms

    async def read(zone: str) -> tuple[Window, Grid, Told]:
        window = Window.of(span, until, zone, now_ms)
        grid = window.grid((window.before if before else window).finest(now_ms))
        return window, grid, await source.tell(grid, sensor=sensor)

    window, grid, told = await source.in_its_zone(read, readers_zone(reader, span, now_ms))
    curves, notes = [first := _curve(source, sensor, told, grid)], tuple[str, ...]()
    if other:
        second = await other[0].tell(grid, sensor=other[1])
        curves.append(_curve(*other, second, grid, first.unit))
        notes = second.notes
    elif before and not told.problem:
        earlier = window.before.grid(grid.by)
        curve = _curve(source, sensor, await source.tell(earlier, sensor=sensor), earlier, first.unit)
        curves.append(curve.model_copy(update={"grid": earlier, "places": grid.places_of(earlier, span)}))
    has_setpoints = source.peer is None and not told.problem
    runs = _part_usage(source, told, window, window.grid("hour") if grid.by == "5m" else grid, *notes)
    if span == "day" and source.peer is None and runs.usage:
        scope = Call(source.scope.runtime, source.scope.id).scope()  # as of now, for a run under way
        runs = runs.model_copy(update={"usage": with_times(scope, runs.grid, runs.usage)})
    return Chart(
        grid=grid,
        curves=tuple(curves),
        setpoints=tuple(setpoints_of(source.scope, login, sensor, grid)) if has_setpoints else (),
        runs=runs,
    )


async def usage_of(
    source: Source, span: Span, until: date | None, only: str | None, reader: str | None
) -> PartUsage:
    async def read(zone: str) -> PartUsage:
        window = Window.of(span, until, zone, source.scope.time_ms)
        grid = window.grid("hour" if span == "day" else "day")
        # A day in another zone than its own is summed from its hours.
        asked = grid if zone == source.zone or span == "season" else window.grid("hour")
        return _part_usage(source, await source.tell(asked, only=only), window, grid)

    return await source.in_its_zone(read, readers_zone(reader, span, source.scope.time_ms))
