"""`sensors series` and `usage`: the statistics, as a table, CSV or JSON."""

import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.console import span
from holon_node.cli.options import lookback
from holon_node.core import printable

Csv = Annotated[bool, typer.Option("--csv", help="Print CSV, with times in the holon's time zone.")]

_SERIES_COLUMNS = ("time", "low", "mean", "high", "count", "unit")
_USAGE_COLUMNS = (
    *("time", "name", "kind", "total", "unit", "runs", "unconfirmed_s", "resets", "unknown_s"),
    *("low", "mean", "high"),
)


def series(
    client: Client,
    name: Annotated[str, typer.Argument(metavar="SENSOR")],
    last: Annotated[str | None, lookback("How far back to go. By default 24h.")] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="PERIOD", help="5m, hour, day or week. By default, what suits the span."),
    ] = None,
    unit: Annotated[
        str | None, typer.Option("--unit", metavar="UNIT", help="Convert to this. By default the sensor's.")
    ] = None,
    as_csv: Csv = False,
) -> None:
    """Show a sensor's low, mean and high over any span. It needs no running node."""
    _check_format(client, as_csv)
    found = client.call("sensors.series", name=name, over=last, by=by, unit=unit)
    _show(client, found, _SERIES_COLUMNS if as_csv else None, _say_series)


def usage(
    client: Client,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Outputs and meters. By default, all.")
    ] = None,
    last: Annotated[str | None, lookback("How far back to go. By default 7d.")] = None,
    by: Annotated[str | None, typer.Option(metavar="PERIOD", help="hour, day (the default) or week.")] = None,
    as_csv: Csv = False,
) -> None:
    """Show how long each output was on, and what each meter counted. It needs no running node."""
    _check_format(client, as_csv)
    found = client.call("usage", over=last, by=by, names=names or None)
    _show(client, found, _USAGE_COLUMNS if as_csv else None, _say_usage)


def _check_format(client: Client, as_csv: bool) -> None:
    if as_csv and client.as_json:
        raise typer.BadParameter("give --csv or --json, not both")


def _show(client: Client, found: Any, columns: Sequence[str] | None, in_words: Callable[[Any], None]) -> None:
    if columns is None:
        client.show(found, in_words)
    else:
        unit = {"unit": found.get("unit")}
        rows = (unit | point | {"time": _local(found, point).isoformat()} for point in found["points"])
        sys.stdout.write(printable.as_csv([columns, *([row[key] for key in columns] for row in rows)]))
    for note in () if client.as_json else found["notes"]:
        console.warn(note)


def _local(found: Any, point: Any) -> datetime:
    return datetime.fromisoformat(point["time"]).astimezone(ZoneInfo(found["timezone"]))


def _heading(found: Any) -> str:
    period = {"day": "DAY", "week": "WEEK OF"}.get(found["by"], "TIME")
    return f"{period} ({found['timezone']})"


def _when(found: Any, point: Any) -> str:
    return f"{_local(found, point):{'%Y-%m-%d' if found['by'] in ('day', 'week') else '%Y-%m-%d %H:%M'}}"


def _amount(value: float, unit: str, digits: int = 6) -> str:
    """Large values keep all of their whole digits."""
    return f"{value:.0f} {unit}".strip() if abs(value) >= 10**digits else f"{value:.{digits}g} {unit}".strip()


def _say_series(found: Any) -> None:
    columns: console.Columns = {
        _heading(found): lambda each: _when(found, each),
        "LOW": lambda each: _amount(each["low"], found["unit"]),
        "MEAN": lambda each: _amount(each["mean"], found["unit"]),
        "HIGH": lambda each: _amount(each["high"], found["unit"]),
        "READINGS": "count",
    }
    empty = f"There are no readings of {found['sensor']} in that span. Try a longer one, such as --last 30d."
    console.table_of(found["points"], columns, empty)


def _remarks(used: Any) -> str:
    remarks = [
        f"{span(used['unconfirmed_s'])} of it is unconfirmed" if round(used["unconfirmed_s"] or 0) else "",
        f"the meter was reset ({used['resets']})" if used["resets"] else "",
        f"without {span(used['unknown_s'])} that had no value" if round(used["unknown_s"] or 0) else "",
    ]
    return "; ".join(filter(None, remarks))


def _say_usage(found: Any) -> None:
    rows = [{**each, "when": _when(found, each)} for each in found["points"]]
    if len(found["points"]) > len(found["totals"]):
        rows += [{**each, "when": "in all"} for each in found["totals"]]
    columns: console.Columns = {
        _heading(found): "when",
        "NAME": "name",
        "TOTAL": lambda e: span(e["total"]) if e["kind"] == "output" else _amount(e["total"], e["unit"]),
        "RUNS": lambda each: "" if each["runs"] is None else each["runs"],
        "": _remarks,
    }
    empty = "No output ran and no meter counted in that span. A sensor that counts up needs `meter = true`."
    console.table_of(rows, columns, empty)
