"""Commands about the node itself."""

import os
import sys
from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client, home_of
from holon_node.cli.commands import Commands, NodeClient
from holon_node.cli.console import say
from holon_node.cli.options import Json, examples
from holon_node.core.durations import in_words

app = Commands()

_ANSWER_S = 10.0


@app.command(epilog=examples("demo greenhouse", "demo --once", "demo --stay > story.txt"))
def demo(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Which story: greenhouse, publishing or watering.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Exit after the story, even at a terminal.")] = False,
    stay: Annotated[bool, typer.Option("--stay", help="Run until Ctrl-C, even with no terminal.")] = False,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For publishing: a model. Its key is read from HOLON_MODEL_KEY."),
    ] = None,
    url: Annotated[str | None, typer.Option(help="The address of that model's server.")] = None,
    provider: Annotated[str | None, typer.Option(help="Its API: openai, the default, or anthropic.")] = None,
) -> None:
    """Run a narrated demo on real nodes, in a temporary folder and on loopback only.

    At a terminal the nodes then keep running until Ctrl-C. In a script the demo ends after its story.
    """
    from holon_node.demos.stage import play

    if once and stay:
        raise typer.BadParameter("give --once or --stay, not both")
    if (model or url or provider) and not (model and url and name == "publishing"):
        raise typer.BadParameter("give both --model and --url, and only for the story publishing")
    given = {
        "model": model,
        "url": url,
        "provider": provider,
        "key": model and os.environ.get("HOLON_MODEL_KEY"),
    }
    stay = stay or (not once and sys.stdin.isatty() and sys.stdout.isatty())
    play(name, stay=stay, say=say, model={key: value for key, value in given.items() if value})


@app.command(epilog=examples("run", "run --listen /ip4/0.0.0.0/tcp/7700 --no-mdns"))
def run(
    context: typer.Context,
    listen: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MULTIADDR", help="Where to listen. By default every IPv4 interface, on port 7654."
        ),
    ] = None,
    no_mdns: Annotated[bool, typer.Option("--no-mdns", help="Turn off discovery on the LAN (mDNS).")] = False,
    web: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT|off", help="Where the dashboard listens. By default, as `web` last set it."
        ),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Also log each refused frame.")] = False,
) -> None:
    """Run the node in the foreground, until Ctrl-C or SIGTERM."""
    from holon_node.assembly.quick_start import quick_start

    with quick_start():
        from holon_node.cli.foreground import run_node

    run_node(home_of(context), listen or [], mdns=not no_mdns, web=web, verbose=verbose)


@app.command(epilog=examples("status", "status --json"))
def status(client: NodeClient) -> None:
    """Show addresses, holons and links. Exits 1 unless the node is running and ready."""
    client.show(Client(client.home, timeout_s=_ANSWER_S, patient=True).call("status"), _say_status)


def _say_status(status: Any) -> None:
    say("The node is running.", console.GREEN)
    refused = (f"{count} {reason}" for reason, count in sorted(status["refused"].items()))
    console.fields(
        [
            *(("address", each) for each in status["addresses"]),
            *(("link", _link(each)) for each in status["links"]),
            ("refused", console.listed(refused, "")),
        ]
    )
    say()
    console.table(
        ("HOLON", "HEALTH", "UNDELIVERED", "REQUESTS", "ID"),
        ((h["name"], h["health"], h["undelivered"], h["requests"], h["id"]) for h in status["holons"]),
        "There is no holon yet. Create one with `holon-node new NAME`.",
    )


def _link(link: Any) -> str:
    skew_ms = link["skew_ms"]
    skew = (
        f", its clock {in_words(skew_ms)} {'ahead' if skew_ms > 0 else 'behind'}"
        if abs(skew_ms) > 5000
        else ""
    )
    where = link["ip"] or f"through {link['relay'].partition('/p2p/')[0]}"
    return f"{where}, {link['round_trip_ms']} ms{skew}"


@app.command(epilog=examples("doctor"))
def doctor(client: NodeClient) -> None:
    """Say what is wrong and what to do about it. Exits 1 if there is a problem."""
    diagnosis = Client(client.home, timeout_s=_ANSWER_S, patient=True).call("doctor")
    client.show(diagnosis, _say_findings)
    raise typer.Exit(0 if diagnosis["ok"] else 1)


def _say_findings(diagnosis: Any) -> None:
    for finding in diagnosis["findings"]:
        style = {"ok": None, "warning": console.YELLOW, "problem": console.RED}[finding["level"]]
        say(f"{finding['level']:<8} {finding['text']}", style)
        if finding["fix"]:
            say(f"{'':<8} {finding['fix']}")


@app.command(epilog=examples("permissions", "permissions --json"))
def permissions(as_json: Json = False) -> None:
    """List who may call each operation: dashboard roles, code, tokens, and the CLI on a stopped node."""
    from holon_node.api.permissions import permission_table  # loads every feature

    headings = (
        "OPERATION",
        "ROLE",
        "HOLONS",
        "GRANT FOR CODE",
        "EFFECT",
        "GUARDED",
        "OFFLINE",
        "GRANT FOR A TOKEN",
    )
    console.show(permission_table(), as_json, lambda rows: console.table(headings, map(_cells, rows), ""))


def _cells(row: dict[str, Any]) -> list[str]:
    return ["yes" if value is True else value or "-" for value in row.values()]
