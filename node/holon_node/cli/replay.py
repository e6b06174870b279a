"""`replay`: what a configuration would have done with recorded readings."""

import io
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.compile_progress import own_compiles_shown
from holon_node.cli.console import say
from holon_node.cli.options import examples, lookback
from holon_node.core.durations import lookback_ms
from holon_node.core.errors import HolonError

if TYPE_CHECKING:
    from holon_node.replay.comparison import Replayed
    from holon_node.replay.report import OutputTotal

app = Commands()

_FILE = "Reading the file"
_LINE_CHARACTERS = 100_000
_LIVE_EVERY_S, _PLAIN_EVERY_S = 0.2, 5.0


class Dates(StrEnum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


class Decimal(StrEnum):
    point = "point"
    comma = "comma"


@app.command(
    epilog=examples(
        "replay --last 7d --set dry_below=35 --chart week.svg",
        "replay ./vents --readings summer.csv --column air=T_Air --set day=24 --set day=27",
    )
)
def replay(
    client: Client,
    path: Annotated[
        Path | None,
        typer.Argument(metavar="[PATH]", help="A holon.toml, or its folder. By default, the holon's own."),
    ] = None,
    last: Annotated[str | None, lookback("Replay so much of the holon's own history.")] = None,
    readings: Annotated[Path | None, typer.Option(metavar="FILE", help="Replay a CSV file.")] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="Try this value beside the present one, or give two to compare.",
        ),
    ] = None,
    compare: Annotated[bool, typer.Option(help="With --set, replay both values.")] = True,
    chart: Annotated[Path | None, typer.Option(metavar="FILE", help="Also draw it, as SVG.")] = None,
    summary: Annotated[bool, typer.Option("--summary", help="Leave out the list of decisions.")] = False,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SENSOR=COLUMN", help="A sensor's column, by heading or number.", rich_help_panel=_FILE
        ),
    ] = None,
    time_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Or two, as DATE,TIME.", rich_help_panel=_FILE)
    ] = None,
    dates: Annotated[
        Dates | None,
        typer.Option(case_sensitive=False, help="The order of day, month and year.", rich_help_panel=_FILE),
    ] = None,
    timezone: Annotated[
        str | None,
        typer.Option(
            metavar="ZONE",
            help="Of its times, like Europe/Berlin or UTC+1. By default the holon's.",
            rich_help_panel=_FILE,
        ),
    ] = None,
    decimal: Annotated[
        Decimal | None, typer.Option(case_sensitive=False, help="Its decimal mark.", rich_help_panel=_FILE)
    ] = None,
) -> None:
    """Show what a configuration would have done. Nothing is switched or sent. It needs no running node."""
    if (last is None) == (readings is None):
        raise typer.BadParameter("give either --last DURATION or --readings FILE")
    if last and (column or time_column or dates or timezone or decimal):
        raise typer.BadParameter("the options for reading a file go with --readings, not with --last")
    settings, columns = _pairs(changes, "--set NAME=VALUE"), _pairs(column, "--column SENSOR=COLUMN")
    _check_chart(chart, readings)

    from holon_node.replay import comparison, times
    from holon_node.replay.readings_file import Hints
    from holon_node.replay.subject import subject_of

    try:
        zone = None if timezone is None else times.zone_named(timezone)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--timezone") from None
    subject = subject_of(path, client.call if last or path is None or client.acting else None)
    if readings is None:
        recording = comparison.from_history(subject, client.call, lookback_ms(last or ""))
    else:
        mark = decimal and {"point": ".", "comma": ","}[decimal]
        by_sensor = {name.lower(): heading for name, heading in columns}
        hints = Hints(by_sensor, time_column, dates.value if dates else None, zone, mark)
        with _lines_of(readings) as lines:
            recording = comparison.from_file(subject, str(readings), lines, hints)
    with _progress_shown() as progress:
        report = comparison.replay(subject, recording, settings, compare=compare, progress=progress)
    if client.as_json:
        console.print_json(report.model_dump(mode="json", exclude={"decisions"} if summary else None))
    else:
        _say_report(report, summary)
    if chart is not None:
        from holon_node.replay.chart import chart as draw

        _write_chart(chart, draw(report, recording))


def _pairs(given: list[str] | None, form: str) -> list[tuple[str, str]]:
    pairs = [
        (name.strip(), value.strip()) for name, _, value in (each.partition("=") for each in given or ())
    ]
    if not all(name and value for name, value in pairs):
        raise typer.BadParameter(f"write {form}")
    return pairs


def _check_chart(chart: Path | None, readings: Path | None) -> None:
    """Before the replay, which may take minutes. The suffix also keeps it from replacing the readings."""
    if chart is not None and (
        chart.suffix.lower() != ".svg" or chart == readings or not chart.parent.is_dir()
    ):
        raise typer.BadParameter("name an .svg file in a folder that exists", param_hint="--chart")


def _write_chart(file: Path, drawn: str) -> None:
    try:
        file.write_text(drawn, encoding="utf-8")
    except OSError as error:
        raise HolonError("refused", f"{file}: {error.strerror}.", "Give --chart another file.") from None
    console.hint(f"The chart is in {file}.")


@contextmanager
def _lines_of(file: Path) -> Iterator[Iterator[str]]:
    try:
        with file.expanduser().open("rb") as raw:
            text = io.TextIOWrapper(raw, console.encoding_of(raw.peek(2)), errors="replace")
            yield iter(partial(text.readline, _LINE_CHARACTERS), "")
    except OSError as error:
        raise HolonError("invalid", f"{file}: {error.strerror}.", "Give --readings a CSV file.") from None


@contextmanager
def _progress_shown() -> Iterator[Callable[[float], None]]:
    """A terminal gets one line that counts up, and a log a line now and then."""
    live, due = sys.stderr.isatty(), 0.0

    def show(share: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + (_LIVE_EVERY_S if live else _PLAIN_EVERY_S)
            line = f"Replaying: {share * 100:.0f} %"
            print(f"\r{line}" if live else line, end="" if live else "\n", file=sys.stderr, flush=True)

    try:
        with own_compiles_shown():
            yield show
    finally:
        if live and due:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _say_report(report: "Replayed", summary: bool) -> None:
    from holon_node.replay.comparison import label_of
    from holon_node.replay.report import counted

    zone, baseline = ZoneInfo(report.timezone), report.baseline
    label = label_of(report, baseline)
    if not summary and report.decisions:
        say(f"Decisions, with {label}:" if report.settings else "Decisions:", console.BOLD)
        for decision in report.decisions:
            say(f"{decision.time.astimezone(zone):%Y-%m-%d %H:%M:%S}  {decision.text}")
        if report.unlisted_decisions:
            say(f"{report.unlisted_decisions:,} more are not listed. The totals count them.", console.DIM)
        say()
    span = " to ".join(f"{each.astimezone(zone):%Y-%m-%d %H:%M}" for each in (report.start, report.end))
    say(
        f"Replayed {counted(report.readings, 'reading')}, from {span} ({zone}). Nothing was switched.",
        console.BOLD,
    )
    for each in (each for each in report.sensors if each.readings):
        values = f"{each.low:g} to {each.high:g} {each.unit}".strip()
        say(f"  {each.name}: {each.readings:,} from {console.brief(each.origin)}, {values}")
    say()
    variants = [("live", report.actual)] if report.actual is not None else []
    variants += [(label_of(baseline, report), baseline.outputs)] if baseline else []
    variants += [(label if report.settings else "replayed", report.outputs)]
    has_litres = any(each.litres is not None for each in report.outputs)
    console.table(
        ("OUTPUT", "", "RUNS", "MOVES", "HOURS", "LITRES" * has_litres),
        (_row(name, outputs[number]) for number in range(len(report.outputs)) for name, outputs in variants),
        "The configuration has no outputs.",
    )
    missing = list(report.not_reproduced)
    if baseline is not None:
        missing += [
            f"With {label_of(baseline, report)}: {each}"
            for each in baseline.not_reproduced
            if each not in missing
        ]
    for heading, lines in (("Not reproduced:", missing), ("Bear in mind:", report.notes)):
        if lines:
            say()
            say(heading, console.BOLD)
        for line in lines:
            say(f"  {line}")


def _row(variant: str, total: "OutputTotal") -> tuple[str, ...]:
    litres = "" if total.litres is None else f"{total.litres:,.1f} (estimated)"
    return total.name, variant, f"{total.runs:,}", f"{total.moves:,}", f"{total.hours:,.2f}", litres
