"""The periods that a chart is cut into."""

from bisect import bisect_right
from datetime import date, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from holon_node.core.reports import Report
from holon_node.core.typed.zones import read_zone
from holon_node.devices import span_statistics
from holon_node.upkeep.statistics import periods

Span = Literal["day", "week", "season"]
By = span_statistics.By

DAYS: dict[Span, int] = {"day": 1, "week": 7, "season": 182}

_DAY_MS = 24 * periods.HOUR_MS
_EARLIEST = date(1972, 1, 1)  # so that two seasons before it are still after 1970


def readers_zone(typed: str | None, span: Span, now_ms: int) -> str | None:
    """The reader's time zone, if a holon that has none of its own can be charted in it.

    That takes hours which begin with those of UTC. A season is read from whole days, which cannot be recut.
    """
    if typed is None or span == "season":
        return None
    try:
        zone = ZoneInfo(name := read_zone(typed))
    except ValueError:
        return None
    times = (datetime.fromtimestamp(now_ms / 1000 + days * 86_400, zone) for days in (0, DAYS["season"]))
    return None if any((each.utcoffset() or timedelta()) % timedelta(hours=1) for each in times) else name


class Grid(Report):
    by: By
    zone: str
    edges: tuple[int, ...]  # the start of each cell, and the end of the last, in milliseconds since 1970
    offsets: tuple[int, ...]  # the zone's distance from UTC at each edge, in milliseconds

    def cell_at(self, time_ms: float) -> int | None:
        return bisect_right(self.edges, time_ms) - 1 if self.edges[0] <= time_ms < self.edges[-1] else None

    def places_of(self, earlier: "Grid", span: Span) -> tuple[int | None, ...]:
        """For each cell of the period before, the cell here at the same time of day.

        Where the clocks changed, two cells have the same place, or one has none.
        """
        cells: dict[int, int] = {}
        for cell, (edge, offset) in enumerate(zip(self.edges[:-1], self.offsets, strict=False)):
            cells.setdefault(edge + offset - DAYS[span] * _DAY_MS, cell)
        if self.by == "day":
            return tuple(range(len(earlier.edges) - 1))
        return tuple(cells.get(sum(each)) for each in zip(earlier.edges[:-1], earlier.offsets, strict=False))


class Window(Report):
    """Whole days, except that the present day is the last 24 hours, in whole hours."""

    span: Span
    zone: str
    start_ms: int
    end_ms: int
    last_day: date
    is_present: bool

    @classmethod
    def of(cls, span: Span, until: date | None, zone: str, now_ms: int) -> "Window":
        today = periods.day_of(now_ms, zone)
        last_day = min(today, max(until or today, _EARLIEST))
        if span == "day" and last_day == today:
            start_ms = periods.start_of_period(now_ms - _DAY_MS, "hour", zone)
            end_ms = periods.start_of_period(now_ms, "hour", zone) + periods.HOUR_MS
        else:
            start_ms = periods.start_of(last_day - timedelta(DAYS[span] - 1), zone)
            end_ms = periods.start_of(last_day + periods.ONE_DAY, zone)
        is_present = last_day == today
        return cls(
            span=span, zone=zone, start_ms=start_ms, end_ms=end_ms, last_day=last_day, is_present=is_present
        )

    @property
    def before(self) -> "Window":
        """The same hours by the clock, one period earlier."""
        length = timedelta(DAYS[self.span])
        start_ms, end_ms = (
            max(
                0,
                round((datetime.fromtimestamp(each / 1000, ZoneInfo(self.zone)) - length).timestamp() * 1000),
            )
            for each in (self.start_ms, self.end_ms)
        )
        if not (self.span == "day" and self.is_present):  # a day may begin at 01:00, when the clocks change
            start_ms = periods.start_of(self.last_day - 2 * length + periods.ONE_DAY, self.zone)
            end_ms = self.start_ms
        earlier = {"start_ms": start_ms, "end_ms": end_ms, "last_day": self.last_day - length}
        return self.model_copy(update=earlier | {"is_present": False})

    def finest(self, now_ms: int) -> By:
        """The shortest periods that are still kept, and of which a chart has room for all."""
        if self.span == "day" and now_ms - self.start_ms <= span_statistics.FINE_FOR_MS:
            return "5m"
        return "day" if self.span == "season" else "hour"

    def grid(self, by: By) -> Grid:
        if by == "day":
            days = (self.last_day - timedelta(back) for back in reversed(range(DAYS[self.span])))
            starts = [periods.start_of(day, self.zone) for day in days]
        elif by == "hour":
            starts = [start_ms for start_ms, _ in periods.by_hour(self.start_ms, self.end_ms, self.zone)]
        else:
            starts = list(range(self.start_ms, self.end_ms, span_statistics.LENGTHS_MS[by]))
        edges, zone = (*starts, self.end_ms), ZoneInfo(self.zone)
        offsets = (datetime.fromtimestamp(each / 1000, zone).utcoffset() or timedelta() for each in edges)
        in_ms = tuple(round(1000 * each.total_seconds()) for each in offsets)
        return Grid(by=by, zone=self.zone, edges=edges, offsets=in_ms)
