"""`a2a add`, `list`, `refresh` and `remove`."""

import shlex
from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.console import say
from holon_node.cli.options import Peer, examples

app = Commands(help="Work with agents that speak A2A.", no_args_is_help=True)


@app.command(
    epilog=examples(
        "a2a add localhost:9999", "a2a add https://agents.example.org/translator --secret AGENT_KEY"
    )
)
def add(
    client: Client,
    address: Annotated[str, typer.Argument(metavar="URL", help="The agent's address, or that of its card.")],
    name: Annotated[
        str | None, typer.Option(help="What to call it. By default, the name in its card.")
    ] = None,
    secret: Annotated[
        str | None, typer.Option(metavar="NAME", help="The secret to log in with, from `secret set`.")
    ] = None,
    domain: Annotated[
        list[str] | None, typer.Option(help="A domain for its charter, besides those of its skills.")
    ] = None,
    also: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Another site that its card, redirects or files may lead to."),
    ] = None,
) -> None:
    """Add an A2A agent as a peer that takes tasks."""
    options = {"name": name, "secret": secret, "domains": domain or [], "also": also or []}
    client.show(client.call("a2a.add", address=address, **options), _say_agent)


@app.command("list", epilog=examples("a2a list"))
def list_agents(client: Client) -> None:
    """List the A2A agents that are peers."""
    client.show(client.call("a2a.list"), _say_agents)


@app.command(epilog=examples("a2a refresh translator"))
def refresh(client: Client, peer: Peer) -> None:
    """Read an agent's card again."""
    client.show(client.call("a2a.refresh", peer=peer), _say_agent)


@app.command(epilog=examples("a2a remove translator"))
def remove(client: Client, peer: Peer) -> None:
    """Disconnect an agent, and end its open tasks."""
    client.show(client.call("a2a.remove", peer=peer), lambda agent: say(f"Removed {agent['name']}."))


def _say_agent(agent: Any) -> None:
    say(f"{agent['name']} is a peer, with the domains: {', '.join(agent['domains'])}.")
    name, domain = shlex.quote(agent["name"]), shlex.quote(agent["domains"][0])
    say(f"To give it work: holon-node task offer {name} 'GOAL' --domain {domain}")


def _say_agents(agents: Any) -> None:
    columns: console.Columns = {
        "NAME": "name",
        "ADDRESS": "address",
        "DOMAINS": lambda each: ", ".join(each["domains"]),
        "PROBLEM": lambda each: each["problem"] or "-" if each["connected"] else "disconnected",
    }
    console.table_of(agents, columns, "No agents yet. Run `holon-node a2a add URL`.")
