"""`repair` and `compact`, which rebuild the store of a stopped node."""

import logging
import sys
from typing import Any

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands, NodeClient
from holon_node.cli.console import say
from holon_node.cli.options import examples
from holon_node.core.errors import HolonError

app = Commands()

_SHOWN = 5


def _begin(client: Client, command: str) -> None:
    if client.is_running():
        raise HolonError(
            "refused",
            f"The node in {client.home.path} is running.",
            f"Stop it, run `holon-node {command}`, and start it again.",
        )
    if sys.stderr.isatty():
        console.hint("Copying the store. Ctrl-C is safe: the old one stays until the new one is whole.")
    logging.disable(logging.ERROR)  # each finding and alert would only repeat what we print


@app.command(epilog=examples("repair", "repair --json"))
def repair(client: NodeClient) -> None:
    """Rebuild a damaged store from all that is readable, and say what was lost. The old store is kept."""
    from holon_node.api import offline

    _begin(client, "repair")
    client.show(offline.repair_home(client.home), _say_repaired)


def say_damage(damage: list[str], to: Any = None) -> None:
    for each in damage[:_SHOWN]:
        say(f"The store is damaged: {each}.", console.RED, to=to)
    if more := damage[_SHOWN:]:
        say(f"And {len(more):,} more, which --json lists.", to=to)


def _say_repaired(result: Any) -> None:
    if not result["repaired"]:
        say("No damage was found, so nothing was changed.")
        return
    say_damage(result["damage"])
    say(f"Built a new store from {result['saved_rows']:,} rows. The damaged one is in {result['kept']}.")
    if lost := result["lost_rows"]:
        counts = (f"{name} ({'unknown' if rows is None else f'{rows:,}'})" for name, rows in lost.items())
        say(f"Rows that could not be read: {console.brief(console.listed(counts), 400)}.", console.YELLOW)
    if result["may_lack_commits"]:
        say("The latest changes may be lost, even ones that were acknowledged.", console.YELLOW)
    if result["lost_holons"]:
        lost_holons = f"Holons that could not be saved: {result['lost_holons']}."
        say(f"{lost_holons} Only an earlier backup, if you have one, can bring them back.", console.RED)
    for holon in result["holons"]:
        _say_holon(holon)
    console.hint("A disk that damaged data once may do so again. Make a backup now, and replace the disk.")


def _say_holon(holon: Any) -> None:
    name = holon["name"]
    if holon["state"] == "whole":
        say(f"{name}: nothing was lost.", console.GREEN)
        return
    if holon["lost_events"]:
        gaps = (str(first) if first == last else f"{first} to {last}" for first, last in holon["gaps"])
        say(f"{name}: {holon['lost_events']:,} events are lost: {console.brief(console.listed(gaps), 200)}.")
    if holon["state"] == "held":
        say(f"{name} is held: {holon['why_held'].rstrip('.')}.", console.YELLOW)
        say(f"  Stop every other copy of it, then run `holon-node recover --as {name}`.")
    elif holon["state"] == "recovered":
        say(f"{name} took a new seat, as a restored holon does. Its outputs stay disarmed until `arm`.")
        say("  Check its `peers`, `grants` and `config`, since it may have lost a change to them.")
    else:
        say(f"{name} goes on with its peers as before.")
    for each in holon["abandoned"]:
        events = console.brief(console.listed(map(str, each["events"]), "none"), 200)
        say(f"  {each['envelopes']} undelivered to {each['peer']} will not be sent. Their events: {events}")


@app.command(epilog=examples("compact"))
def compact(client: NodeClient) -> None:
    """Give the space that pruning has freed in the store back to the disk. The node must be stopped."""
    from holon_node.api import offline

    _begin(client, "compact")
    client.show(offline.compact_home(client.home), _say_compacted)


def _say_compacted(result: Any) -> None:
    before, after = console.size(result["before_bytes"]), console.size(result["after_bytes"])
    if result["after_bytes"] < result["before_bytes"]:
        say(f"The store took {before}, and now takes {after}.")
    else:
        say(f"The store takes {before}, and has no space to give back.")
