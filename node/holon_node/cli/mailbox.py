"""`mailbox`."""

from typing import Any

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.console import say
from holon_node.cli.options import Peer, examples

app = Commands(help="Have an always-on peer hold mail while a holon is offline.", no_args_is_help=True)


@app.command(epilog=examples("mailbox use hub"))
def use(client: Client, peer: Peer) -> None:
    """Choose the peer that holds this holon's mail. It must allow `mailbox`, and cannot read the mail."""
    client.show(client.call("mailbox.use", peer=peer), _say_mail)


@app.command(epilog=examples("mailbox off"))
def off(client: Client) -> None:
    """Stop using a mailbox. Nothing is lost: senders keep their own copies."""
    client.show(client.call("mailbox.off"), _say_mail)


@app.command(epilog=examples("mailbox show"))
def show(client: Client) -> None:
    """Show this holon's mailbox, its mail for offline peers, and the mailboxes that it keeps."""
    client.show(client.call("mailbox.show"), _say_mail)


def _say_mail(mail: Any) -> None:
    if own := mail["own"]:
        say(f"The mailbox at {own['name']}: {own['problem'] or own['state']}.")
    else:
        say("This holon has no mailbox.")
    rows = ((e["name"], e["undelivered"], e["left"], e["problem"] or e["state"]) for e in mail["outgoing"])
    console.further_table(("AWAY", "UNDELIVERED", "IN ITS MAILBOX", "STATE"), rows)
    boxes = ((e["name"], e["parcels"], f"{e['size_bytes']:,}", f"{e['quota_bytes']:,}") for e in mail["kept"])
    console.further_table(("KEPT FOR", "PARCELS", "BYTES", "QUOTA"), boxes)
