"""`sensors`: the readings, a scan for devices, a person's observations, and the export."""

import csv
import json
import sys
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer

from holon_node.cli import console, statistics
from holon_node.cli.client import Client, home_of
from holon_node.cli.commands import Commands
from holon_node.cli.console import say, span
from holon_node.cli.options import As, duration, examples
from holon_node.core import printable
from holon_node.core.durations import duration_ms
from holon_node.core.typed.devices import as_answer
from holon_node.core.typed.urls import split_host

app = Commands(
    epilog=examples("sensors", "sensors --scan", "sensors --scan --for 2m", "sensors --peer irrigation")
)

OfPeer = Annotated[
    str | None, typer.Option("--peer", metavar="PEER", help="Show a peer's instead. It must allow `observe`.")
]


@app.callback(invoke_without_command=True)
def sensors(
    client: Client,
    context: typer.Context,
    scan: Annotated[
        bool, typer.Option("--scan", help="Discover devices, and print lines to paste into holon.toml.")
    ] = False,
    listen: Annotated[str | None, duration("How long to scan. By default 5s.", "--for")] = None,
    broker: Annotated[
        str | None, typer.Option(metavar="HOST[:PORT]", help="An MQTT broker other than holon.toml's.")
    ] = None,
    username: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For the broker. The password is read from a prompt or stdin."),
    ] = None,
    tls: Annotated[bool, typer.Option("--tls", help="Reach that broker by TLS.")] = False,
    peer: OfPeer = None,
) -> None:
    """Show each sensor's latest value and its age."""
    if context.invoked_subcommand is not None:
        if scan or listen or peer or client.acting or client.as_json:
            raise typer.BadParameter(f"options go after `{context.invoked_subcommand}`")
        return
    if (scan and peer) or ((listen or broker or username or tls) and not scan):
        raise typer.BadParameter("--for, --broker, --username and --tls go with --scan, and --peer does not")
    if scan:
        scheme, host, port = split_host(broker or "")
        login = {
            "host": host or None,
            "port": port,
            "username": username,
            "password": username and _password(),
            "tls": tls or scheme == "mqtts",
        }
        console.hint(f"Listening for {listen or '5s'}...")
        client.show(client.call("sensors.scan", listen=listen, **login), _say_scan)
    else:
        found = client.call("observe", peer=peer)["sensors"] if peer else client.call("sensors.list")
        client.show(found, _say_sensors)


def _password() -> str | None:
    typed = console.ask_hidden("Password: ") if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
    return typed or None


def _say_sensors(found: Any) -> None:
    columns: console.Columns = {
        "SENSOR": "name",
        "VALUE": lambda each: "-" if each["value"] is None else f"{each['value']:g} {each['unit']}".strip(),
        "AGE": lambda each: "-" if each["age_s"] is None else span(each["age_s"]),
        "STATE": lambda each: f"{each['state']}: {each['fault']}" if each["fault"] else each["state"],
    }
    empty = "There are no sensors. `holon-node sensors --scan` discovers devices, and prints lines to paste."
    console.table_of(found, columns, empty)


def _say_scan(scan: Any) -> None:
    """All of it is valid TOML."""
    if scan["other_topics"]:
        say("# These topics were heard too, with no value in them that the scan could use:", console.DIM)
        for topic in scan["other_topics"]:
            say(f"#   {json.dumps(topic, ensure_ascii=not topic.isprintable())}", console.DIM)
        say()
    for find in scan["finds"]:
        value = f"{find['value']:g}" if isinstance(find["value"], float) else find["value"]
        when = "now" if find["live"] else "at some earlier time"
        say("# no value yet" if value is None else f"# {value} {when}", console.DIM)
        say(f"# when a template asks: {as_answer(find['keys'])}", console.DIM)
        for line in find["toml"].split("\n"):
            say(line)
        say()
    for problem in scan["problems"]:
        console.warn(problem)
    if not scan["finds"] and not scan["problems"]:
        console.hint(
            "No device was found. A battery sensor can be silent for an hour: wake it, or try --for 5m."
        )


@app.command(
    epilog=examples("sensors add ph 6.4 --note 'test strip'"),
    context_settings={"ignore_unknown_options": True},
)
def add(
    client: Client,
    name: Annotated[str, typer.Argument(metavar="SENSOR", help="One with `manual = true`.")],
    value: Annotated[list[str], typer.Argument(metavar="VALUE", help="A number, with or without a unit.")],
    note: Annotated[str | None, typer.Option(metavar="TEXT")] = None,
) -> None:
    """Record what you have measured by hand."""
    added = client.call("sensors.add", name=name, value=" ".join(value), note=note)
    client.show(added, f"Recorded as event {added['seq']}.")


app.command(
    epilog=examples("sensors series air", "sensors series air --last 180d --by day --csv > season.csv")
)(statistics.series)


@app.command(epilog=examples("sensors note 'Aphids on bed 2'"))
def note(client: Client, text: Annotated[str, typer.Argument(metavar="TEXT")]) -> None:
    """Record what you have seen, in words."""
    noted = client.call("sensors.note", text=text)
    client.show(noted, f"Recorded as event {noted['seq']}.")


@app.command(epilog=examples("sensors export > readings.csv", "sensors export soil air --last 7d"))
def export(
    context: typer.Context,
    names: Annotated[list[str] | None, typer.Argument(metavar="[SENSOR]...", help="By default, all.")] = None,
    last: Annotated[str | None, duration("How far back to go.")] = None,
    acting: As = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """Print the readings as CSV, oldest first, with times in UTC. It needs no running node."""
    since = datetime.now(UTC) - timedelta(milliseconds=duration_ms(last)) if last else None
    wanted, seen = {name.strip().lower() for name in names or ()}, set()
    columns = ("time", "sensor", "value", "unit", "note")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for number, page in enumerate(Client(home_of(context), acting).pages("events", type="sensor.reading")):
        if not number and not as_json:
            writer.writerow(columns)
        for event in page["events"]:
            time, data = datetime.fromisoformat(event["time"]), event["data"]
            seen.add(data["sensor"])
            if (wanted and data["sensor"] not in wanted) or (since and time < since):
                continue
            if as_json:
                console.print_json({"time": event["time"], **data})
            else:
                texts = (printable.inert(data.get(key, "")) for key in columns[3:])
                writer.writerow((f"{time:%Y-%m-%dT%H:%M:%SZ}", data["sensor"], data["value"], *texts))
    if unknown := sorted(wanted - seen):
        console.warn(
            f"There are no readings of {console.listed(unknown)}, only of {console.listed(sorted(seen))}."
        )
