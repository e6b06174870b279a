"""`alerts`."""

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.options import As, Json, examples

app = typer.Typer(
    help="Alerts by ntfy or webhook. `events --stream alerts` lists them.", no_args_is_help=True
)


@app.command(epilog=examples("alerts test", "alerts test --as bed1"))
def test(context: typer.Context, acting: As = None, as_json: Json = False) -> None:
    """Send a test alert now, and say whether it was taken."""
    ways = Client(context, acting).call("alerts.test")
    console.show(ways, as_json, f"Sent by {' and '.join(ways)}.")
