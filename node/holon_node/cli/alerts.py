"""`alerts`."""

from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.options import examples

app = Commands(
    help="Test the delivery of alerts by ntfy or webhook. To list alerts, use `events --stream alerts`.",
    no_args_is_help=True,
)


@app.command(epilog=examples("alerts test", "alerts test --as bed1"))
def test(client: Client) -> None:
    """Send a test alert now, and say whether the server accepted it."""
    ways = client.call("alerts.test")
    client.show(ways, f"Sent by {' and '.join(ways)}.")
