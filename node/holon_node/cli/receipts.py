"""The `receipt` commands."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.console import local_time, say
from holon_node.cli.options import Json, TaskId, examples
from holon_node.core.errors import HolonError, quoted

app = Commands(
    help="Receipts: signed proof that a task was agreed and rated, without its content.",
    epilog=examples("receipt export ID > tank.receipt", "receipt verify tank.receipt"),
    no_args_is_help=True,
)

_FILE_BYTES = 256 * 1024
_AUDIENCES = {
    "nobody": "nobody",
    "connections": "the holons that this one asks to connect, or accepts",
    "everyone": "whoever connects with this holon, or finds its published card",
}
_WHERE = "A file, the receipt itself, or - for stdin."


def _text(given: str) -> str:
    if given.lstrip().startswith("holonreceipt1"):
        return given
    try:
        with sys.stdin.buffer if given == "-" else Path(given).open("rb") as file:
            raw = file.read(_FILE_BYTES)
    except OSError as error:
        raise HolonError("invalid", f"{quoted(given)}: {error.strerror}.", f"Give {_WHERE.lower()}") from None
    return console.decoded(raw)


@app.command(epilog=examples("receipt export ID > tank.receipt", "receipt export ID --by worker"))
def export(
    client: Client,
    task: TaskId,
    by: Annotated[str | None, typer.Option(metavar="requester|worker", help="Whose verdict.")] = None,
) -> None:
    """Print the receipt of a rated task."""
    statement = client.call("receipt.export", id=task, by=by)
    client.show(statement, statement["receipt"])


@app.command(epilog=examples("receipt verify tank.receipt", "receipt verify first.receipt second.receipt"))
def verify(
    receipts: Annotated[list[str], typer.Argument(metavar="RECEIPT...", help=_WHERE)], as_json: Json = False
) -> None:
    """Check receipts, with no node, home or network. Exits 1 if one is invalid."""
    from holon_node.api.offline import check_receipts

    console.show(check_receipts([_text(each) for each in receipts]), as_json, _say_verified)


def _say_verified(verified: Any) -> None:
    for statement in verified["receipts"]:
        say("The receipt verifies.", console.GREEN)
        _say_statement(statement)
    for each in verified["contradictions"]:
        say(f"Together they prove that {each}.", console.RED)


def _say_statement(shown: Any) -> None:
    by = "requester" if shown["witness"] == shown["requester"] else "worker"
    console.fields(
        [
            *(
                (key, shown[key] or None)
                for key in ("task", "requester", "worker", "domain", "price", "stake")
            ),
            ("deadline", local_time(shown["deadline"])),
            ("outcome", shown["outcome"] or "none signed"),
            (
                "verdict",
                f"{shown['verdict']}, by the {by}, revision {shown['revision']}, {local_time(shown['time'])}",
            ),
            ("its subject answers", console.brief(shown["answer"], 600) if shown["answer"] else None),
        ]
    )
    if shown["future"]:
        console.warn("Its verdict is dated in the future, so it has no weight.")


@app.command(epilog=examples("receipt add tank.receipt"))
def add(client: Client, receipt: Annotated[str, typer.Argument(metavar="RECEIPT", help=_WHERE)]) -> None:
    """Add a receipt to this holon's evidence. It counts as far as its signer is trusted."""
    added = client.call("receipt.add", receipt=_text(receipt))
    client.show(added, "Added." if added["new"] else "It holds nothing new.")


@app.command(epilog=examples("receipt references", "receipt references --domain water"))
def references(
    client: Client, domain: Annotated[str | None, typer.Option(help="As for a search in this domain.")] = None
) -> None:
    """List the receipts that this holon can show to strangers as its references."""
    client.show(client.call("receipt.references", domain=domain), _say_references)


def _say_references(shown: Any) -> None:
    console.table(
        ("RATED GOOD BY", "DOMAIN", "PRICE", "WHEN"),
        ((e["witness"], e["domain"], e["price"], local_time(e["time"])) for e in shown["receipts"]),
        "No other holon's latest verdict on this one is good, so it has no references yet.",
    )
    console.hint(f"They are shown to {_AUDIENCES[shown['shown_to']]}. `references` under [trust] sets that.")
