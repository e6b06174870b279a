"""`subscribe`, `unsubscribe` and `subscriptions`."""

from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.options import Peer, duration, examples

app = Commands()

Stream = Annotated[str, typer.Argument(metavar="STREAM", help="A stream of its history, such as readings.")]


@app.command(epilog=examples("subscribe weather readings", "subscribe bed decisions --last 24h"))
def subscribe(
    client: Client,
    peer: Peer,
    stream: Stream,
    last: Annotated[str | None, duration("Also take the events of so long ago.")] = None,
    from_start: Annotated[bool, typer.Option("--from-start", help="Take all that it has kept.")] = False,
) -> None:
    """Follow a peer's stream. Its owner must have allowed stream:STREAM."""
    if from_start and last is not None:
        raise typer.BadParameter("give --last or --from-start, not both")
    found = client.call("subscribe", peer=peer, stream=stream, last=last, from_start=from_start)
    client.show(found, _say_subscribed)


def _say_subscribed(found: Any) -> None:
    if found["state"] in ("current", "behind"):
        console.say(f"Following {found['stream']} of {found['name']}.")
    elif found["problem"]:
        console.warn(f"{found['problem']} {found['fix']}")
    else:
        console.say(
            f"Subscribed, but {found['name']} has not answered yet. Its events will come when it does."
        )
    console.hint("To see them, run: holon-node events --type stream.received --follow")


@app.command(epilog=examples("unsubscribe weather readings"))
def unsubscribe(client: Client, peer: Peer, stream: Stream) -> None:
    """Stop following a peer's stream."""
    ended = client.call("unsubscribe", peer=peer, stream=stream)
    client.show(ended, f"No longer following {ended['stream']} of {ended['name']}.")


@app.command(epilog=examples("subscriptions"))
def subscriptions(client: Client) -> None:
    """List the streams that this holon follows."""
    client.show(client.call("subscriptions"), _say_subscriptions)


def _say_subscriptions(found: Any) -> None:
    columns: console.Columns = {
        "PEER": "name",
        "STREAM": "stream",
        "STATE": "state",
        "HEARD": lambda each: console.local_time(each["heard"]) or "",
        "SET BY": lambda each: "holon.toml" if each["declared"] else "subscribe",
    }
    console.table_of(found, columns, "No subscriptions. `holon-node subscribe PEER STREAM` makes one.")
    for each in found:
        if each["problem"]:
            console.warn(f"{each['problem']} {each['fix']}")
