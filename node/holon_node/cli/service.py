"""`service`: the node as a systemd unit that starts at boot."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from holon_node.cli import console, systemd
from holon_node.cli.commands import Commands, NodeClient
from holon_node.cli.options import Json, examples
from holon_node.core.errors import HolonError

app = Commands(help="Run the node at boot, under systemd.", no_args_is_help=True)

Folder = Annotated[Path, typer.Option(metavar="DIR", help="The folder of systemd's units.")]

_UNITS = Path("/etc/systemd/system")
_DEVICE_GROUPS = ("gpio", "dialout")


@app.command(epilog=examples("service install", "service install --print"))
def install(
    client: NodeClient,
    listen: Annotated[list[str] | None, typer.Option(metavar="MULTIADDR", help="As for `run`.")] = None,
    no_mdns: Annotated[bool, typer.Option("--no-mdns", help="As for `run`.")] = False,
    only_print: Annotated[bool, typer.Option("--print", help="Print the unit, and install nothing.")] = False,
    folder: Folder = _UNITS,
) -> None:
    """Start the node now and at each boot, as your user, with a watchdog. It calls sudo itself."""
    import grp
    import pwd

    from holon_node.core.addresses import typed_address

    if os.geteuid() == 0 and os.environ.get("SUDO_USER", "root") != "root":
        fix = "Run it without sudo: it asks for your password itself."
        raise HolonError("refused", "Under sudo, the node would run as root, in another home.", fix)
    cache = os.environ.get("HOLON_CACHE")
    options = [word for each in listen or () for word in ("--listen", str(typed_address(each)))]
    text = systemd.unit_text(
        python=sys.executable,
        home=str(client.home.path),
        user=pwd.getpwuid(os.geteuid()).pw_name,
        groups=[each.gr_name for each in grp.getgrall() if each.gr_name in _DEVICE_GROUPS],
        options=[*options, *["--no-mdns"] * no_mdns],
        cache=cache and str(Path(cache).expanduser().absolute()),
    )
    done = {"file": str(folder / systemd.UNIT), "unit": text}
    if only_print:
        client.show(done, lambda _: sys.stdout.write(text))
        return
    _check_systemd()
    if client.is_running() and not _succeeds("systemctl", "is-active", "--quiet", systemd.UNIT):
        raise HolonError("refused", "A node is running in this home.", "Stop it with Ctrl-C, and try again.")
    _as_root("tee", done["file"], given=text)
    _as_root("systemctl", "daemon-reload")
    _as_root("systemctl", "enable", "--quiet", systemd.UNIT)
    os.sync()  # a power cut would leave an empty unit, which systemd takes for a masked one
    _as_root("systemctl", "restart", systemd.UNIT)
    client.show(done, "The node is running, and starts at each boot.")
    console.hint("Its log: journalctl -u holon-node -f")


@app.command(epilog=examples("service remove"))
def remove(folder: Folder = _UNITS, as_json: Json = False) -> None:
    """Stop the node and delete its systemd unit. Its data is kept."""
    if not (file := folder / systemd.UNIT).exists():
        raise HolonError("unknown", f"There is no {file}.", "`holon-node service install` writes it.")
    _check_systemd()
    _as_root("systemctl", "disable", "--quiet", "--now", systemd.UNIT)
    _as_root("rm", "--", str(file))
    _as_root("systemctl", "daemon-reload")
    console.show({"file": str(file)}, as_json, "The node is stopped, and no longer starts at boot.")


def _check_systemd() -> None:
    if not _succeeds("systemctl", "show", "--property=Version"):
        fix = "Have your init system start `holon-node run`, and run `holon-node make-safe` when that ends."
        raise HolonError("refused", "systemd is not running on this machine.", fix)


def _succeeds(*command: str, given: str = "", quiet: bool = True) -> bool:
    import subprocess

    try:
        errors = subprocess.DEVNULL if quiet else None
        done = subprocess.run(command, input=given.encode(), stdout=subprocess.DEVNULL, stderr=errors)
    except OSError:
        return False
    return done.returncode == 0


def _as_root(*command: str, given: str = "") -> None:
    words = (*(["sudo"] if os.geteuid() else []), *command)
    if not _succeeds(*words, given=given, quiet=False):
        fix = "See above, and `journalctl -u holon-node`. `service install --print` shows the unit."
        raise HolonError("refused", f"`{' '.join(words)}` failed.", fix)
