"""The `harm` commands."""

from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.console import brief, say
from holon_node.cli.options import examples

app = Commands(
    help="Trace harm back through its causes, across tasks and holons.",
    epilog=examples("harm trace 42", "harm mark 42 --why 'The bed flooded'", "harm list", "harm forward 57"),
    no_args_is_help=True,
)

Seq = Annotated[int, typer.Argument(min=1, metavar="SEQ", help="An event's number.")]
Why = Annotated[str | None, typer.Option(metavar="TEXT", help="A reason, sent to each holon notified.")]
Keep = Annotated[bool, typer.Option("--keep-verdicts", help="Only notify: rate no task as bad.")]


def _say_traced(traced: Any) -> None:
    done = traced["seq"] is not None
    if done:
        say(f"Recorded as event {traced['seq']}.")
    columns: console.Columns = {
        "NOTIFIED" if done else "UPSTREAM": "name",
        "EVENT": "event",
        "TYPE": "type",
        "TASK": lambda each: each["task"] or "-",
        "RATED BAD" if done else "WOULD BE RATED BAD": lambda each: "yes" if each["rated_bad"] else "no",
    }
    causes = "the causes that have not been pruned" if traced["pruned"] else "its causes"
    console.table_of(traced["upstream"], columns, f"No other holon is among {causes}.")
    if traced["pruned"]:
        console.warn("Some of the causes were pruned, so more holons may have been involved.")
    if not traced["complete"]:
        console.warn("The trace stopped at its limit. To go further back, mark the earliest event above.")


@app.command(epilog=examples("harm trace 42"))
def trace(client: Client, seq: Seq) -> None:
    """Show what `harm mark` would do, and change nothing."""
    client.show(client.call("harm.trace", seq=seq), _say_traced)


@app.command(epilog=examples("harm mark 42 --why 'The bed flooded'"))
def mark(client: Client, seq: Seq, why: Why = None, keep: Keep = False) -> None:
    """Mark an event as harmful. The tasks that led to it are rated bad, and their holons notified."""
    client.show(client.call("harm.mark", seq=seq, why=why, keep_verdicts=keep), _say_traced)


@app.command("list", epilog=examples("harm list"))
def list_notices(client: Client) -> None:
    """List the notices of harm that this holon was sent."""
    client.show(client.call("harm.list"), _say_notices)


def _say_notices(notices: Any) -> None:
    columns: console.Columns = {
        "SEQ": "seq",
        "FROM": "name",
        "ABOUT EVENT": "event",
        "STATE": "state",
        "WHY": lambda each: brief(each["text"], 100),
    }
    console.table_of(notices, columns, "No notices.")
    if any(each["state"] == "waiting" for each in notices):
        console.hint(
            "Look with `holon-node harm trace EVENT`, then `harm forward SEQ` or `harm dismiss SEQ`."
        )


@app.command(epilog=examples("harm forward 57"))
def forward(client: Client, seq: Seq, why: Why = None, keep: Keep = False) -> None:
    """Forward a notice to the holons whose work led to the event, and rate that work bad."""
    client.show(client.call("harm.forward", seq=seq, why=why, keep_verdicts=keep), _say_traced)


@app.command(epilog=examples("harm dismiss 57"))
def dismiss(client: Client, seq: Seq) -> None:
    """Close a notice without forwarding it. It stays in the history."""
    notice = client.call("harm.dismiss", seq=seq)
    client.show(notice, f"The notice is {notice['state']}.")
