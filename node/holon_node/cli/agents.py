"""`notes` and `spending`."""

from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.options import examples

app = Commands()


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
        rows = ((each["id"], each["heard_from"], _note(each)) for each in kept)
        console.table(("ID", "HEARD FROM", "NOTE"), rows, "There are no notes.")

    client.show(client.call("notes.list"), in_words)


def _note(note: Any) -> str:
    return (
        f"With {note['about']}: {note['text'] or '(no reason)'}" if note.get("about") else str(note["text"])
    )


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
    console.further_table(
        ("MODEL", *_AMOUNTS), ((each["model"], *_amounts(each)) for each in spent["models"])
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
