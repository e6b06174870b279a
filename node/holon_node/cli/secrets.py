"""`secret`. A value comes from a prompt or stdin, so neither the shell's history nor `ps` shows it."""

import sys
from typing import Annotated

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.options import As, Json, examples
from holon_node.core.errors import HolonError

app = typer.Typer(help="Keep passwords and keys, which plugins can use but not read.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME")]


@app.command("set", epilog=examples("secret set WEATHER_KEY", "secret set WEATHER_KEY < key.txt"))
def set_secret(context: typer.Context, name: Name, acting: As = None, as_json: Json = False) -> None:
    """Set a secret, from a prompt or from stdin."""
    client = Client(context, acting)
    client.call("secret.list")  # so that nobody types a secret for a node that is not there
    if sys.stdin.isatty():
        value = console.ask_hidden(f"{console.clean(name)}: ")
    else:
        value = console.read_stdin(64 * 1024, "The secret").rstrip("\r\n")
    if not value:
        raise HolonError("invalid", "The secret is empty.", "Type it at the prompt, or pipe it in.")
    console.show(client.call("secret.set", name=name, value=value), as_json, f"Set {name}.")


@app.command("list", epilog=examples("secret list"))
def list_secrets(context: typer.Context, acting: As = None, as_json: Json = False) -> None:
    """List the names of the secrets."""
    names = Client(context, acting).call("secret.list")
    console.show(names, as_json, lambda _: console.table(("NAME",), zip(names), "There are no secrets."))


@app.command(epilog=examples("secret remove WEATHER_KEY"))
def remove(context: typer.Context, name: Name, acting: As = None, as_json: Json = False) -> None:
    """Delete a secret."""
    console.show(Client(context, acting).call("secret.remove", name=name), as_json, f"Removed {name}.")
