"""`key`."""

import os
from pathlib import Path
from typing import Any

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.console import say
from holon_node.cli.moving import File, Identity, identity_in, passphrase
from holon_node.cli.options import examples
from holon_node.core.errors import HolonError, os_error_as

app = Commands(help="Change the signing key, and keep the identity key offline.", no_args_is_help=True)


@app.command(epilog=examples("key show"))
def show(client: Client) -> None:
    """Show the holon's id, signing key and node, and whether its identity key is offline."""
    client.show(client.call("key.show"), _say_keys)


def _say_keys(keys: Any) -> None:
    say(keys["name"], console.BOLD)
    identity = "on this node, so it would be stolen with it" if keys["identity_here"] else "offline"
    cut_off = f"seats up to epoch {keys['stolen_through']}" if keys["stolen_through"] else None
    seat = [("epoch", keys["epoch"]), ("signing key", keys["signing_key"]), ("node", keys["node"])]
    console.fields([("id", keys["id"]), *seat, ("identity key", identity), ("cut off", cut_off)])


@app.command(epilog=examples("key change", "key change --identity /media/usb/tank.identity"))
def change(client: Client, identity: Identity = None) -> None:
    """Rotate the signing key. The holon keeps its id, and earlier signatures stay valid."""
    client.show(client.call("key.change", **identity_in(identity)), _say_keys)


@app.command(epilog=examples("key offline /media/usb/tank.identity"))
def offline(client: Client, file: File) -> None:
    """Write the identity key to FILE, under a passphrase, and delete it from this node."""
    file = file.expanduser()
    if file.resolve().is_relative_to(client.home.path.resolve()):
        raise HolonError("invalid", f"{file} would be stolen with the home.", "Write it to another disk.")
    if not client.call("key.show")["identity_here"]:
        raise HolonError(
            "refused", "The identity key is offline already.", "To have another copy, copy its file."
        )
    typed = passphrase(new=True)
    written = _write(file, client.call("key.export", passphrase=typed)["identity"])
    client.show(client.call("key.remove", identity=written, passphrase=typed), _say_keys)
    console.hint(
        f"Keep {file} off this machine, and keep a copy. Without it the holon can never move or recover."
    )
    console.hint("Backups made before now still hold the identity key.")


def _write(file: Path, text: str) -> str:
    """Flushes the file to disk, and returns what can be read back from it."""
    from holon_node.core.atomic_files import sync_folder, write_private

    fix = "The key is still on the node. Name a new file."
    with os_error_as("storage", f"{file} could not be written", fix):
        write_private(file, text.encode(), os.O_EXCL)
        sync_folder(file.parent)
        return file.read_text()


@app.command(epilog=examples("key online /media/usb/tank.identity"))
def online(client: Client, file: File) -> None:
    """Put the identity key back on this node."""
    client.show(client.call("key.add", **identity_in(file)), _say_keys)
