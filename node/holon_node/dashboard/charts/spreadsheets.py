"""What a chart shows, as CSV. A sensor's first columns are those of `sensors series --csv`."""

from collections.abc import Iterable, Iterator
from typing import Any

from holon_node.core import printable
from holon_node.dashboard.charts.reports import Chart, PartUsage
from holon_node.upkeep.statistics import periods

Row = dict[str, Any]

_READINGS = ("low", "mean", "high", "count", "unit")
_USAGE = ("holon", "name", "kind", "seconds_on", "unconfirmed_s", "runs", "litres", "litres_are", "unknown_s")


def _written(columns: tuple[str, ...], rows: Iterable[Row]) -> str:
    return printable.as_csv([columns, *([row.get(key) for key in columns] for row in rows)])


def _time(time_ms: int, zone: str) -> str:
    return periods.local_time(time_ms, zone).isoformat(timespec="seconds")


def _usage_rows(part: PartUsage) -> Iterator[Row]:
    for usage in part.usage:
        for total in usage.totals:
            row: Row = {"time": _time(part.grid.edges[total.cell], part.grid.zone)}
            row |= {"holon": part.part, "name": usage.name, "kind": "meter" if usage.is_meter else "output"}
            if usage.is_meter:
                row["unknown_s"] = round(total.unknown_s, 3)
            else:
                row |= {"seconds_on": round(total.on_s, 3), "unconfirmed_s": round(total.unconfirmed_s, 3)}
                row["runs"] = total.runs
            if total.litres is not None:
                row["litres"] = round(total.litres, 3)
                row["litres_are"] = "measured" if usage.is_meter else "estimated"
            yield row


def _chart_rows(chart: Chart) -> Iterator[Row]:
    for curve in chart.curves:
        grid, named = curve.grid or chart.grid, {"holon": curve.part, "name": curve.sensor, "kind": "sensor"}
        for point in curve.points:
            time = _time(grid.edges[point.cell], grid.zone)
            yield {"time": time, "count": point.readings, "unit": curve.unit, **point._asdict(), **named}
    first = chart.curves[0]
    for setpoint in chart.setpoints:
        named = {"holon": first.part, "name": setpoint.label, "kind": "setpoint"}
        for level in setpoint.levels:
            yield {
                "time": _time(level.since_ms, chart.grid.zone),
                "unit": first.unit,
                **level._asdict(),
                **named,
            }
    yield from _usage_rows(chart.runs)


def of_chart(chart: Chart) -> str:
    return _written(("time", *_READINGS, *_USAGE[:-1]), _chart_rows(chart))


def of_usage(parts: Iterable[PartUsage]) -> str:
    return _written(("time", *_USAGE), (row for part in parts for row in _usage_rows(part)))
