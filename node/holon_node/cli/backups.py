"""`backups`: scheduled backups of this node, and those that it keeps for peers."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands, NodeClient
from holon_node.cli.console import say
from holon_node.cli.moving import passphrase
from holon_node.cli.options import At, Peer, examples
from holon_node.cli.removal import Yes, confirm
from holon_node.core.durations import duration_ms
from holon_node.core.errors import quoted

app = Commands()

_INTERVALS = {"hour": "1h", "hourly": "1h", "day": "1d", "daily": "1d", "week": "7d", "weekly": "7d"}


@app.callback(invoke_without_command=True)
def backups(client: NodeClient, context: typer.Context) -> None:
    """Back up on a schedule, to a folder or a peer, or keep a peer's backups. Alone, it lists both."""
    if context.invoked_subcommand is None:
        list_backups(client)


@app.command("list", epilog=examples("backups list"))
def list_backups(client: NodeClient) -> None:
    """Show where backups go and when the last good one was made, and those that are kept for peers."""
    client.show(client.call("backups.list"), _say_backups)


def _say_backups(found: Any) -> None:
    _say_targets(found["targets"])
    if found["kept"]:
        say()
        rows = (
            (
                each["name"],
                each["backups"],
                console.local_time(each["latest"]) or "none",
                f"{console.size(each['size_bytes'])} of {console.size(each['quota_bytes'])}",
                each["folder"] or "",
            )
            for each in found["kept"]
        )
        console.table(("KEPT FOR", "BACKUPS", "LATEST", "USED", "FOLDER"), rows, "")
        _say_problems(found["kept"])


def _say_targets(targets: Any) -> None:
    rows = (
        (
            each["name"],
            each["every"],
            each["keep"],
            console.local_time(each["last_good"]) or "none",
            console.size(each["size_bytes"]),
            _state_of(each),
        )
        for each in targets
    )
    empty = "No backups are scheduled. `holon-node backups schedule FOLDER` starts them."
    console.table(("TO", "EVERY", "KEEP", "LAST GOOD", "SIZE", "STATE"), rows, empty)
    _say_spared(targets)
    _say_problems(targets)


def _state_of(target: Any) -> str:
    if target["overdue"]:
        return "overdue"
    if target["problem"]:
        return "failing"
    return "ok" if target["last_good"] else "due"


def _say_spared(targets: Any) -> None:
    for each in targets:
        if each["spared"]:
            console.hint(
                f"{each['name']} has {each['spared']} more, which hold what the newer ones lack or have "
                "another passphrase. They stay until you delete them."
            )


def _say_problems(rows: Any) -> None:
    for each in rows:
        if each["problem"]:
            console.warn(f"{each['name']}: {each['problem']}")


def _interval(text: str) -> str:
    try:
        duration_ms(text := _INTERVALS.get(text.strip().lower(), text))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    return text


@app.command(
    epilog=examples(
        "backups schedule /media/usb/backups",
        "backups schedule /media/usb/backups --every 6h --keep 28",
        "backups schedule --peer anna",
    )
)
def schedule(
    client: Client,
    folder: Annotated[Path | None, typer.Argument(metavar="[FOLDER]", help="Best on another disk.")] = None,
    peer: Annotated[
        str | None, typer.Option("--peer", metavar="PEER", help="A peer whose owner has run `backups keep`.")
    ] = None,
    every: Annotated[
        str | None,
        typer.Option(metavar="DURATION", parser=_interval, help="The time between two backups. At first 1d."),
    ] = None,
    keep: Annotated[
        int | None, typer.Option(metavar="N", min=2, max=1000, help="How many to keep. At first 7.")
    ] = None,
) -> None:
    """Back the whole node up now, and from then on by itself. Run it again to change the settings."""
    if (folder is None) == (peer is None):
        raise typer.BadParameter("give a FOLDER, or else --peer PEER.")
    if folder is not None and client.acting:
        raise typer.BadParameter("a backup holds every holon, so --as goes only with --peer.")
    if folder is not None and len(folder.expanduser().parts) == 1 and not folder.is_dir():
        raise typer.BadParameter(
            f"there is no folder {quoted(str(folder))} here. Give a whole path, or for a peer use --peer."
        )
    place = {"peer": peer} if folder is None else {"folder": str(folder.expanduser().absolute())}
    typed = passphrase(new=True)
    if sys.stderr.isatty():
        console.hint("Making the first backup.")
    operation = "backups.to_peer" if folder is None else "backups.to_folder"
    client.show(client.call(operation, passphrase=typed, every=every, keep=keep, **place), _say_scheduled)


def _say_scheduled(target: Any) -> None:
    say(
        f"Backed up to {target['name']} ({console.size(target['size_bytes'])}), where it was read back whole."
    )
    say(f"While the node runs, it makes one every {target['every']}, and keeps the newest {target['keep']}.")
    _say_spared([target])
    console.hint("Keep the passphrase somewhere other than this machine. Nothing restores without it.")
    if target["same_disk"]:
        console.warn(
            "that folder is on the disk that the node runs on, so its backups would be lost with it."
        )


@app.command(epilog=examples("backups now"))
def now(client: NodeClient) -> None:
    """Make each scheduled backup at once. Exits 1 if any fails."""
    client.show(targets := client.call("backups.now"), _say_targets)
    raise typer.Exit(1 if any(each["problem"] for each in targets) else 0)


@app.command(epilog=examples("backups stop /media/usb/backups", "backups stop anna"))
def stop(client: NodeClient, name: Annotated[str, typer.Argument(metavar="FOLDER|PEER")]) -> None:
    """Stop backing up to a folder or a peer. The backups that are there stay."""
    known = {each["name"] for each in client.call("backups.list")["targets"]}
    path = str(Path(name).expanduser().absolute())
    target = client.call("backups.stop", name=path if path in known and name not in known else name)
    client.show(target, f"No more backups go to {target['name']}. Those that are there stay.")


@app.command(epilog=examples("backups keep tank --quota 2GB", "backups keep tank --quota 2GB --in /mnt/disk"))
def keep(
    client: Client,
    peer: Peer,
    quota: Annotated[str, typer.Option(metavar="SIZE", help="The most that its backups may take together.")],
    folder: Annotated[
        Path | None, typer.Option("--in", metavar="FOLDER", help="Where they go. By default, in the home.")
    ] = None,
) -> None:
    """Agree to keep a peer's backups. They are encrypted, and this node cannot read them."""
    kept = client.call(
        "backups.keep", peer=peer, quota=quota, folder=folder and str(folder.expanduser().absolute())
    )
    client.show(
        kept, f"This node keeps up to {console.size(kept['quota_bytes'])} of backups for {kept['name']}."
    )
    if not client.as_json:
        console.hint("On its node, run: holon-node backups schedule --peer PEER")


@app.command(epilog=examples("backups ticket tank"))
def ticket(client: NodeClient, peer: Peer, at: At = None) -> None:
    """Print a ticket with which a new machine can fetch a peer's backups from here."""
    client.show(client.call("backups.ticket", peer=peer, at=at), _say_ticket)


def _say_ticket(made: Any) -> None:
    say(made["ticket"])
    console.hint("On the new machine, run: holon-node restore --from TICKET")
    console.hint(
        f"It works until {console.local_time(made['expires'])}. The backups still need their passphrase."
    )


@app.command(epilog=examples("backups drop tank"))
def drop(client: NodeClient, peer: Peer, yes: Yes = False) -> None:
    """Stop keeping a peer's backups, and delete those that are here."""
    confirm(f"Delete the backups of {peer}? They may be the only ones.", yes)
    kept = client.call("backups.drop", peer=peer)
    deleted = f"Deleted {kept['backups']}." if kept["folder"] else f"None was deleted: {kept['problem']}"
    client.show(kept, f"This node no longer keeps backups for {kept['name']}. {deleted}")
