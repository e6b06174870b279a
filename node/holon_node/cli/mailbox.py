"""`mailbox`."""

from typing import Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.console import say
from holon_node.cli.options import As, Json, Peer, examples

app = typer.Typer(help="Have an always-on peer hold mail while a holon is offline.", no_args_is_help=True)


@app.command(epilog=examples("mailbox use hub"))
def use(context: typer.Context, peer: Peer, acting: As = None, as_json: Json = False) -> None:
    """Choose the peer that holds this holon's mail. It must allow `mailbox`, and cannot read the mail."""
    console.show(Client(context, acting).call("mailbox.use", peer=peer), as_json, _say_mail)


@app.command(epilog=examples("mailbox off"))
def off(context: typer.Context, acting: As = None, as_json: Json = False) -> None:
    """Stop using a mailbox. Nothing is lost: senders keep their own copies."""
    console.show(Client(context, acting).call("mailbox.off"), as_json, _say_mail)


@app.command(epilog=examples("mailbox show"))
def show(context: typer.Context, acting: As = None, as_json: Json = False) -> None:
    """Show this holon's mailbox, its mail for offline peers, and the mailboxes that it keeps."""
    console.show(Client(context, acting).call("mailbox.show"), as_json, _say_mail)


def _say_mail(mail: Any) -> None:
    if own := mail["own"]:
        say(f"The mailbox at {own['name']}: {own['problem'] or own['state']}.")
    else:
        say("This holon has no mailbox.")
    if outgoing := mail["outgoing"]:
        say()
        rows = ((e["name"], e["undelivered"], e["left"], e["problem"] or e["state"]) for e in outgoing)
        console.table(("AWAY", "UNDELIVERED", "IN ITS MAILBOX", "STATE"), rows, "")
    if kept := mail["kept"]:
        say()
        boxes = ((e["name"], e["parcels"], f"{e['size_bytes']:,}", f"{e['quota_bytes']:,}") for e in kept)
        console.table(("KEPT FOR", "PARCELS", "BYTES", "QUOTA"), boxes, "")
