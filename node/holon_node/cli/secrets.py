"""`secret`. A value comes from a prompt or stdin, so neither the shell's history nor `ps` shows it."""

import sys
from typing import Annotated

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.options import examples
from holon_node.core.errors import HolonError

app = Commands(help="Keep passwords and keys, which plugins can use but not read.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME")]


@app.command("set", epilog=examples("secret set WEATHER_KEY", "secret set WEATHER_KEY < key.txt"))
def set_secret(client: Client, name: Name) -> None:
    """Set a secret, from a prompt or from stdin."""
    client.call("secret.list")  # so that nobody types a secret for a node that is not there
    if sys.stdin.isatty():
        value = console.ask_hidden(f"{console.clean(name)}: ")
    else:
        value = console.read_stdin(64 * 1024, "The secret").rstrip("\r\n")
    if not value:
        raise HolonError("invalid", "The secret is empty.", "Type it at the prompt, or pipe it in.")
    client.show(client.call("secret.set", name=name, value=value), f"Set {name}.")


@app.command("list", epilog=examples("secret list"))
def list_secrets(client: Client) -> None:
    """List the names of the secrets."""
    names = client.call("secret.list")
    client.show(names, lambda _: console.table(("NAME",), zip(names), "There are no secrets."))


@app.command(epilog=examples("secret remove WEATHER_KEY"))
def remove(client: Client, name: Name) -> None:
    """Delete a secret."""
    client.show(client.call("secret.remove", name=name), f"Removed {name}.")
