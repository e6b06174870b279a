"""`move`, `backup`, `restore` and `recover`. A passphrase is never an argument, which `ps` would show."""

import logging
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands, NodeClient
from holon_node.cli.console import say
from holon_node.cli.options import At, duration, examples, pasted_text
from holon_node.core.errors import HolonError
from holon_node.core.typed import tickets

app = Commands()

File = Annotated[Path, typer.Argument(metavar="FILE")]
Identity = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The identity key, if `key offline` took it off this node."),
]

_SHORT = 12
_PROGRESS_S = 10.0
_IDENTITY_BYTES = 8192


def passphrase(*, new: bool = False) -> str:
    if (typed := os.environ.get("HOLON_PASSPHRASE")) is None:
        if not sys.stdin.isatty():
            raise HolonError(
                "invalid", "This needs a passphrase.", "Set HOLON_PASSPHRASE, or use a terminal."
            )
        typed = console.ask_hidden("Passphrase: ")
        if new and typed and console.ask_hidden("Again: ") != typed:
            raise HolonError("invalid", "The two passphrases differ.", "Nothing was written. Try again.")
    if not (typed := typed.rstrip("\r\n")):
        raise HolonError("invalid", "The passphrase is empty.", "Use four or more random words.")
    if new and len(typed) < _SHORT:
        console.warn("a passphrase this short can be guessed by whoever gets the file.")
    return typed


def identity_in(file: Path | None) -> dict[str, str]:
    if file is None:
        return {}
    try:
        with file.expanduser().open("rb") as opened:
            raw = opened.read(_IDENTITY_BYTES)
    except OSError as error:
        raise HolonError("invalid", f"{file} cannot be read: {error.strerror}.", "Check its name.") from None
    return {"identity": console.decoded(raw), "passphrase": passphrase()}


@app.command(epilog=examples("move --here", "move holonmove1... --as tank", "move --cancel"))
def move(
    client: Client,
    ticket: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TICKET]", help="What `move --here` printed on the new node."),
    ] = None,
    here: Annotated[
        bool, typer.Option("--here", help="On the new node: print a ticket for one holon.")
    ] = False,
    cancel: Annotated[
        bool, typer.Option("--cancel", help="On the new node: revoke tickets, and drop partial copies.")
    ] = False,
    expires: Annotated[str | None, duration("How long the ticket is valid. By default 1h.")] = None,
    at: At = None,
    identity: Identity = None,
) -> None:
    """Move a holon to another node: `move --here` there, then `move TICKET` here."""
    if bool(ticket) + here + cancel != 1:
        raise typer.BadParameter("run `move --here` on the new node, then `move TICKET` on the old one.")
    if (not here and (expires or at)) or (not ticket and identity):
        raise typer.BadParameter("--expires and --at go with --here, and --identity with a ticket.")
    if here:
        client.show(client.call("move.here", expires=expires, at=at), _say_ticket)
    elif cancel:
        client.show(client.call("move.cancel"), _say_cancelled)
    else:
        if sys.stderr.isatty():
            console.hint("Moving. Ctrl-C is safe: `holon-node doctor` then shows how far it got.")
        client.show(
            client.call("move", ticket=pasted_text(ticket or []), **identity_in(identity)), _say_moved
        )


def _say_ticket(welcome: Any) -> None:
    say(welcome["ticket"])
    console.hint("On the old node, run: holon-node move TICKET")
    console.hint(
        f"Until {console.local_time(welcome['expires'])}, whoever has it can run code on this machine."
    )


def _say_cancelled(cancelled: Any) -> None:
    say(f"Tickets ended: {cancelled['tickets']}. Copies dropped: {len(cancelled['dropped'])}.")


def _say_moved(moved: Any) -> None:
    say(f"Moved {moved['name']} ({console.size(moved['size_bytes'])}) to {moved['node']}.")
    console.hint("Its peers will follow. Any outputs are disarmed there, until `holon-node arm`.")


@app.command(epilog=examples("backup /media/usb/home.backup"))
def backup(client: NodeClient, file: File) -> None:
    """Write the whole home to one encrypted file, whether or not the node is running."""
    made = client.call("backup", file=str(file.expanduser().absolute()), passphrase=passphrase(new=True))
    client.show(made, _say_backup)


def _say_backup(made: Any) -> None:
    names = console.brief(console.listed((each["name"] for each in made["holons"]), "no holon"), 200)
    say(f"Backed up {names} to {made['file']} ({console.size(made['size_bytes'])}).")
    _say_missing_keys(made["holons"])
    for each in made.get("warnings", ()):  # the running node may be older than this command
        console.warn(each)


def _say_missing_keys(holons: Any) -> None:
    for each in holons:
        if not each["identity_key"]:
            console.hint(
                f"The identity key of {each['name']} is offline: `recover` will need --identity FILE."
            )


@app.command(
    epilog=examples(
        "restore /media/usb/home.backup",
        "restore /media/usb/backups",
        "restore --from holonbackup1...",
        "restore home.backup --new-node",
    )
)
def restore(
    client: NodeClient,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A backup, or a folder of scheduled backups.")
    ] = None,
    new_node: Annotated[
        bool, typer.Option("--new-node", help="Give the node a new id. Do so if the old machine was stolen.")
    ] = False,
    ticket: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="TICKET",
            help="What `backups ticket` printed at a peer, or - to read it from stdin.",
        ),
    ] = None,
) -> None:
    """Create a new home from a backup. Its holons are held (inactive) until you run `recover`."""
    from holon_node.api import offline

    if file is not None and ticket is None and tickets.pieces(str(file), tickets.BACKUP):
        file, ticket = None, str(file)
    logging.disable(logging.WARNING)  # each holon's alert would only repeat what we print below
    if file is not None and ticket is None:
        restored = offline.restore_home(client.home, file.expanduser(), passphrase, new_node=new_node)
    elif file is None and ticket is not None:
        text = pasted_text([ticket])
        restored = offline.restore_home_from_keeper(
            client.home, text, passphrase, _progress(), new_node=new_node
        )
    else:
        raise typer.BadParameter(
            "give a backup's FILE, or else --from with a ticket, in quotes if it has spaces."
        )
    client.show(restored, _say_restored)


def _progress() -> Callable[[int, int], None]:
    said_at = time.monotonic()

    def show(got_bytes: int, size_bytes: int) -> None:
        nonlocal said_at
        if time.monotonic() - said_at > _PROGRESS_S:
            said_at = time.monotonic()
            console.hint(f"Fetched {console.size(got_bytes)} of {console.size(size_bytes)}.")

    return show


def _say_restored(restored: Any) -> None:
    names = console.brief(console.listed((each["name"] for each in restored["holons"]), "no holon"), 200)
    for each in restored["skipped"]:
        console.warn(f"{each} An earlier one is used.")
    say(f"Restored {names}, as of {console.local_time(restored['time'])}.")
    if restored["set_aside"]:
        say(f"What was left of the earlier home is in {restored['set_aside']}.")
    if count := len(restored["holons"]):
        say(f"Now held. Stop every other copy, then run `holon-node recover{' --all' * (count > 1)}`.")
    _say_missing_keys(restored["holons"])


@app.command(epilog=examples("recover", "recover --all", "recover --stolen --identity tank.identity"))
def recover(
    client: Client,
    everyone: Annotated[bool, typer.Option("--all", help="Every holon that is held.")] = False,
    stolen: Annotated[bool, typer.Option("--stolen", help="Also revoke its earlier signing keys.")] = False,
    identity: Identity = None,
) -> None:
    """Reactivate a holon that is held after a restore or as a copy. First stop every other copy of it."""
    if not everyone:
        client.show(client.call("recover", stolen=stolen, **identity_in(identity)), _say_recovery)
        return
    if stolen or identity or client.acting:
        raise typer.BadParameter("--stolen, --identity and --as are for one holon. Leave out --all.")
    result = client.call("recover_all")
    client.show(result, _say_recoveries)
    raise typer.Exit(1 if result["left"] else 0)


def _say_recoveries(result: Any) -> None:
    for each in result["recovered"]:
        _say_recovery(each)
    for each in result["left"]:
        console.warn(each)
    if not result["recovered"] and not result["left"]:
        say("No holon is held.")


def _say_recovery(recovery: Any) -> None:
    say(f"Recovered {recovery['name']}, with a seat in epoch {recovery['epoch']}. Its peers will follow.")
    for each in recovery["abandoned"]:
        events = console.brief(console.listed(map(str, each["events"]), "none"), 200)
        say(f"  {each['envelopes']} undelivered to {each['peer']} will not be sent. Their events: {events}")
    console.hint(
        "`holon-node doctor` lists what was interrupted or skipped. Outputs stay disarmed until `arm`."
    )
    for each in recovery["warnings"]:
        console.warn(each)
