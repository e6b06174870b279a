"""`parts`: connects a whole machine's holons at once."""

import sys
from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.commands import Commands, NodeClient
from holon_node.cli.console import say
from holon_node.cli.options import At, duration, examples, pasted_text
from holon_node.core.errors import HolonError
from holon_node.core.typed import tickets as pasted

app = Commands(
    help="Connect all the holons of this node with the partners that they declare.", no_args_is_help=True
)

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]

_WHO = {"people": "a person", "*": "any holon"}


def _confirm(lines: list[str], question: str, yes: bool) -> None:
    for line in lines:
        say(line, to=sys.stderr)
    if lines and sys.stdin.isatty() and not yes and not typer.confirm(question, True, err=True):
        raise HolonError("refused", "Nothing was changed.")


def _allowing(pairings: Any) -> list[str]:
    return [
        f"{each['holon']} connects with {each['partner']}, and allows it {console.listed(each['allowed'])}."
        for each in pairings
        if not each["connected"]
    ]


@app.command(epilog=examples("parts invite", "parts invite --machines 1 --expires 10m"))
def invite(
    client: NodeClient,
    machines: Annotated[int, typer.Option(help="How many other machines may use the ticket.")] = 4,
    expires: Annotated[str, duration("How long the ticket lasts.")] = "1h",
    at: At = None,
    yes: Yes = False,
) -> None:
    """Connect this node's holons with each other, and print one ticket for all of them."""
    offers = [
        f"With the ticket, {each['holon']} allows {_WHO.get(each['domain'], 'a holon in ' + each['domain'])}"
        f" {console.listed(each['allowed'])}."
        for each in client.call("parts.offers")
    ]
    _confirm([*_allowing(client.call("parts.plan")), *offers], "Go on?", yes)
    _check(client.call("parts.connect"))
    invitation = client.call("parts.invite", machines=machines, expires=expires, at=at)
    client.show(invitation, invitation["ticket"])
    until = console.local_time(invitation["expires"])
    console.hint(f"On each other machine, until {until}: holon-node parts connect TICKET")


@app.command(epilog=examples("parts connect", "parts connect TICKET TICKET"))
def connect(
    client: NodeClient,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[TICKET]...", help="From `parts invite` on other machines.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Connect this node's holons with each other, and with those that the tickets name."""
    tickets = tickets_in(words or [])
    _confirm(_allowing(client.call("parts.plan", tickets=tickets)), "Connect them?", yes)
    pairings = client.call("parts.connect", tickets=tickets)
    rows = (
        (each["holon"], each["partner"], console.listed(each["allowed"]))
        for each in pairings
        if each["connected"]
    )
    empty = "No parts are connected. `holon-node doctor` names the partners that each looks for."
    client.show(pairings, lambda _: console.table(("HOLON", "PARTNER", "MAY THERE"), rows, empty))
    _check(pairings)


def tickets_in(words: list[str]) -> list[str]:
    return pasted.split_pasted(pasted_text(words), pasted.MACHINE)


def _check(pairings: Any) -> None:
    failed: dict[str, list[str]] = {}
    for each in pairings:
        if each["problem"]:
            failed.setdefault(each["problem"], []).append(f"{each['holon']} with {each['partner']}")
    if failed:
        lines = (f"{console.listed(pairs)}: {problem}" for problem, pairs in failed.items())
        raise HolonError("refused", "\n".join(lines), "It is safe to run this again.")
