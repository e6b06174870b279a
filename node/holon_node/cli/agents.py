"""`ask`, `notes` and `spending`."""

import sys
import time
from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.options import Peer, duration, examples
from holon_node.core.durations import duration_ms

app = Commands()


@app.command(
    epilog=examples(
        "ask helper 'What is still open?'",
        "ask tank 'How full are you?' --as anna --timeout 1m",
        "ask helper - --new < question.txt",
    )
)
def ask(
    client: Client,
    peer: Peer,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The question, or - for stdin.")],
    new: Annotated[bool, typer.Option("--new", help="Begin a new conversation.")] = False,
    timeout: Annotated[str, duration("How long to wait for the answer.")] = "5m",
) -> None:
    """Ask a holon a question, and print its answer. Without --as, you ask a local holon as its owner."""
    if text == "-":
        text = sys.stdin.buffer.read(1 << 20).decode("utf-8-sig", errors="replace")
    here = [] if client.acting else client.call("status")["holons"]
    own = next(
        (each["id"] for each in here if peer == each["id"] or peer.casefold() == each["name"].casefold()),
        None,
    )
    client.acting = own or client.acting
    question = client.call("ask_begin", text=text, peer=None if own else peer, new=new)["question"]
    deadline = time.monotonic() + duration_ms(timeout) / 1000
    answer = {"more": True, "seq": question}
    while answer["more"]:
        left_s = max(deadline - time.monotonic(), 0.001)
        answer = client.call("ask_wait", question=question, after=answer["seq"], timeout=left_s)
        if answer["more"]:
            for line in answer["text"].splitlines():
                console.hint(line)
    client.show(answer, _say_lines)


def _say_lines(answer: Any) -> None:
    for line in answer["text"].splitlines():
        console.say(line.expandtabs(4))


@app.command(epilog=examples("notes", "notes --add 'Give amounts in litres'", "notes --remove 41"))
def notes(
    client: Client,
    add: Annotated[str | None, typer.Option(metavar="TEXT", help="Save a note.")] = None,
    remove: Annotated[int | None, typer.Option(metavar="ID", help="Remove a note.")] = None,
) -> None:
    """List or change the notes that this holon's agents see in every run."""
    if remove is not None:
        client.call("notes.remove", id=remove)
    if add is not None:
        client.call("notes.add", text=add)

    def in_words(kept: Any) -> None:
        rows = ((each["id"], each["heard_from"], each["text"]) for each in kept)
        console.table(("ID", "HEARD FROM", "NOTE"), rows, "There are no notes.")

    client.show(client.call("notes.list"), in_words)


@app.command(epilog=examples("spending", "spending --days 7 --json"))
def spending(
    client: Client, days: Annotated[int, typer.Option(min=1, max=400, help="How far back to look.")] = 30
) -> None:
    """Show spending on language models: against the budget, by model, and per useful outcome."""
    client.show(client.call("spending", days=days), lambda it: _say_spending(it, days))


_AMOUNTS = ("TURNS", "TOKENS", "MONEY", "TIME")


def _amounts(cost: Any) -> tuple[str, ...]:
    turns = f"{cost['turns']:,.1f}".removesuffix(".0")
    return turns, f"{cost['tokens']:,.0f}", f"{cost['money']:,.4f}", console.span(cost["seconds"])


def _say_spending(spent: Any, days: int) -> None:
    totals = {"today": "today", "budget for a day": "day_budget", "budget for a run": "run_budget"}
    totals[f"last {days} days" if days > 1 else "last day"] = "total"
    console.table(("", *_AMOUNTS), ((label, *_amounts(spent[key])) for label, key in totals.items()), "")
    if spent["models"]:
        console.say()
        console.table(
            ("MODEL", *_AMOUNTS), ((each["model"], *_amounts(each)) for each in spent["models"]), ""
        )
    if spent["groups"]:
        console.say()
        console.say("For each useful outcome, with the cost of the other runs shared among them:")
        rows = (
            (
                each["group"],
                each["runs"],
                each["useful"],
                *(_amounts(it) if (it := each["per_useful"]) else "----"),
            )
            for each in spent["groups"]
        )
        console.table(("GROUP", "RUNS", "USEFUL", *_AMOUNTS), rows, "")
