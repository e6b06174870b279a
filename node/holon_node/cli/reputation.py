"""`trust`."""

from typing import Annotated, Any

import typer

from holon_node.cli import output
from holon_node.cli.client import Client
from holon_node.cli.options import As, Json, Peer, examples

app = typer.Typer()


@app.command(epilog=examples("trust tank", "trust tank --domain water"))
def trust(
    context: typer.Context,
    peer: Peer,
    domain: Annotated[str | None, typer.Option(help="By default all domains together.")] = None,
    acting: As = None,
    as_json: Json = False,
) -> None:
    """Say how far this holon trusts a peer, and why."""
    output.show(Client(context, acting).call("trust", peer=peer, domain=domain), as_json, _say_trust)


def _say_trust(trust: Any) -> None:
    where = trust["domain"] or "all domains"
    output.say(
        f"{trust['name']} in {where}: score {trust['score']:.2f}, confidence {trust['confidence']:.2f}"
    )
    output.fields([("own verdicts", f"{trust['good']} good, {trust['bad']} bad")])
