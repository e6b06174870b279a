"""`remove`."""

import sys
from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.commands import Commands, NodeClient
from holon_node.cli.console import say
from holon_node.cli.options import examples
from holon_node.core.errors import HolonError

app = Commands()

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


def confirm(question: str, yes: bool) -> None:
    """For what cannot be undone: with nobody to ask, the answer is no."""
    if not yes and not sys.stdin.isatty():
        raise HolonError(
            "refused", "This cannot be undone, and needs a confirmation.", "Add --yes, or use a terminal."
        )
    if not yes and not typer.confirm(console.clean(question), False, err=True):
        raise HolonError("refused", "Nothing was changed.")


@app.command(epilog=examples("remove bed1", "remove bed1 --yes"))
def remove(
    client: NodeClient,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A holon's name or id.")],
    yes: Yes = False,
    force: Annotated[
        bool, typer.Option("--force", help="Even if an output has not confirmed that it is safe.")
    ] = False,
    now: Annotated[
        bool, typer.Option("--now", help="Do not keep trying peers that are out of reach.")
    ] = False,
) -> None:
    """Delete a holon for good: make its outputs safe, end its tasks, and tell its peers."""
    plan = client.call("remove.plan", name=name)
    if not yes:
        console.hint(
            f"This deletes {plan['name']} ({plan['id']}), with its history, files, secrets and keys."
        )
        for label in ("outputs", "peers", "children"):
            if plan[label]:
                console.hint(f"  Its {label}: {_names(plan[label])}")
        if plan["tasks"]:
            console.hint(f"  Open tasks that end: {plan['tasks']}")
    confirm(f"Remove {plan['name']}?", yes)
    client.show(client.call("remove", name=plan["id"], force=force, now=now), _say_removed)


def _names(names: list[str]) -> str:
    return console.brief(console.listed(names), 300)


def _say_removed(removed: Any) -> None:
    say(f"Removed {_names([removed['name'], *removed['children']])}.")
    if removed["safe"]:
        say(f"Confirmed safe: {_names(removed['safe'])}.")
    if removed["tasks"]:
        say(f"Open tasks that it failed, rejected or cancelled: {removed['tasks']}.")
    if removed["told"]:
        say(f"Told: {_names(removed['told'])}.")
    for each in removed["warnings"]:
        console.warn(each)
    if removed["until"] is None:
        if removed["untold"]:
            console.warn(f"these peers were not told, and will not be: {_names(removed['untold'])}.")
        return
    if removed["untold"]:
        console.warn(f"not told yet: {_names(removed['untold'])}.")
    until = console.local_time(removed["until"])
    console.hint(f"The running node goes on trying until {until}, and keeps its history so long.")
    console.hint(f"To give up, and delete them at once: holon-node remove {removed['id']} --now")
