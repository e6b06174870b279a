"""`code`, and `grants`, `grant` and `revoke`."""

import json
import shlex
import sys
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.compile_progress import progress_shown
from holon_node.cli.console import say
from holon_node.cli.options import Plugin, duration, examples

app = Commands()

_STDIN_BYTES = 1024 * 1024  # above the node's limit, so that the node's own error states that limit

Grants = Annotated[list[str] | None, typer.Argument(metavar="[GRANT]...")]
AllRequested = Annotated[bool, typer.Option("--requested", help="Every grant that the plugin has asked for.")]


@app.command(
    epilog=examples(
        "code 'sorted(peer.name for peer in peers())'",
        "code 'plugins.tally.add(amount=2)'",
        "code 'help()'",
        "code - --may files.read:/srv/reports < summary.py",
    )
)
def code(
    client: Client,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="Python, or - for stdin.")],
    may: Annotated[
        list[str] | None, typer.Option(metavar="GRANT", help="An extra grant. Repeat for more.")
    ] = None,
    only: Annotated[bool, typer.Option("--only", help="Give it no grants but those of --may.")] = False,
    cpu: Annotated[str | None, duration("Its CPU limit.")] = None,
    timeout: Annotated[str | None, duration("Its time limit.")] = None,
) -> None:
    """Run Python in a fresh sandbox, and print its last expression. It can use the holon and its plugins."""
    if source == "-":
        source = console.read_stdin(_STDIN_BYTES, "The code")
    with progress_shown(client.home):
        outcome = client.call("code", source=source, may=may, only=only, cpu=cpu, timeout=timeout)
    show_outcome(client, outcome)


def show_outcome(client: Client, outcome: Any) -> None:
    client.show(outcome, _say_outcome)
    if (error := outcome["error"]) is not None:
        sys.stdout.flush()
        console.say_lines(error["traceback"] or f"Error: {error['message']}", to=sys.stderr)
        if error["traceback"] and error["kind"] == "memory":
            console.say_lines(f"Error: {error['message']}", to=sys.stderr)
        raise typer.Exit(1)


def _say_outcome(outcome: Any) -> None:
    console.say_lines(outcome["output"])
    if outcome["truncated"]:
        console.warn(f"only the first {len(outcome['output']):,} characters of its output are kept.")
    if (value := outcome["value"]) is not None:
        text = console.as_text(value)
        wide = len(text) > 100 and not isinstance(value, str)
        console.say_lines(json.dumps(value, ensure_ascii=False, indent=2) if wide else text)


@app.command(epilog=examples("grants", "grants weather"))
def grants(client: Client, plugin: Annotated[str | None, typer.Argument(metavar="[PLUGIN]")] = None) -> None:
    """List what each plugin has been granted, and what it has asked for."""
    client.show(client.call("grants", plugin=plugin), _say_grants)


@app.command(
    epilog=examples(
        "grant weather http:https://api.open-meteo.com",
        "grant weather --requested",
        "grant history 'command:git log *' files.read:/srv/project",
    )
)
def grant(client: Client, plugin: Plugin, grants: Grants = None, requested: AllRequested = False) -> None:
    """Let a plugin do more: events, emit, send, task, plugins, http, files, socket, command, secret..."""
    _change(client, "grant", plugin, grants, requested)


@app.command(epilog=examples("revoke weather http:https://api.open-meteo.com", "revoke weather --requested"))
def revoke(client: Client, plugin: Plugin, grants: Grants = None, requested: AllRequested = False) -> None:
    """Take grants from a plugin, or decline what it has asked for. It takes effect at once."""
    _change(client, "revoke", plugin, grants, requested)


def _change(client: Client, operation: str, plugin: str, grants: list[str] | None, requested: bool) -> None:
    if not grants and not requested:
        raise typer.BadParameter("name a GRANT, or give --requested")
    asked = client.call("grants", plugin=plugin)[0]["requested"] if requested else []
    chosen = [*(grants or ()), *(each["grant"] for each in asked)]
    client.show(client.call(operation, plugin=plugin, grants=chosen), lambda it: _say_grants([it]))


def _say_grants(plugins: Any) -> None:
    for each in plugins:
        say(each["name"], console.BOLD)
        console.fields([("granted", "\n".join(each["granted"]) or "nothing")])
        say_requests(each["name"], each["requested"])
    if not plugins:
        say("There are no plugins. `holon-node plugin new NAME` starts one.")


def say_requests(plugin: str, requested: Iterable[Any]) -> None:
    for each in requested:
        say(f"  It asks for {each['grant']}{each['why'] and ': '}{each['why']}", console.YELLOW)
        say(f"    holon-node grant {plugin} {shlex.quote(each['grant'])}", console.DIM)
