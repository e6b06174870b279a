"""`alerts`."""

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.options import As, Json, examples

app = typer.Typer(
    help="Test the delivery of alerts by ntfy or webhook. To list alerts, use `events --stream alerts`.",
    no_args_is_help=True,
)


@app.command(epilog=examples("alerts test", "alerts test --as bed1"))
def test(context: typer.Context, acting: As = None, as_json: Json = False) -> None:
    """Send a test alert now, and say whether the server accepted it."""
    ways = Client(context, acting).call("alerts.test")
    console.show(ways, as_json, f"Sent by {' and '.join(ways)}.")
