"""`network`: relays and the DHT."""

from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.commands import Commands, NodeClient
from holon_node.cli.console import listed, say
from holon_node.cli.options import duration, examples

app = Commands(help="Reach beyond the LAN: use or be a relay and a DHT node.", no_args_is_help=True)


def _count(help: str) -> Any:
    return typer.Option(metavar="N", help=help)


def _nodes(help: str) -> Any:
    return typer.Option(metavar="NODE", help=help)


@app.command(epilog=examples("network show", "network show --json"))
def show(client: NodeClient) -> None:
    """Show the nodes that this one uses, what it serves, and the addresses that it gives out."""
    client.show(client.call("network.show"), _say_network)


@app.command(epilog=examples("network use /ip4/203.0.113.7/tcp/7654/p2p/12D3KooW..."))
def use(
    client: NodeClient,
    address: Annotated[str, typer.Argument(metavar="ADDRESS", help="As `network serve` printed it there.")],
    no_relay: Annotated[bool, typer.Option("--no-relay", help="Do not use its relay.")] = False,
    no_dht: Annotated[bool, typer.Option("--no-dht", help="Do not join its DHT.")] = False,
) -> None:
    """Use another node as a relay, and join its DHT, in which holons are looked up."""
    network = client.call("network.use", address=address, relay=not no_relay, dht=not no_dht)
    client.show(network, _say_network)
    if any(each["problem"] for each in network["uses"]):
        console.hint("This node will keep trying. `holon-node doctor` says what to do.")


@app.command(epilog=examples("network leave 203.0.113.7:7654"))
def leave(
    client: NodeClient,
    node: Annotated[str, typer.Argument(metavar="NODE", help="Its address, its id or a suffix of that.")],
) -> None:
    """Stop using a node's relay and DHT."""
    client.show(client.call("network.leave", node=node), _say_network)


@app.command(
    epilog=examples(
        "network serve --allow 12D3KooW...",
        "network serve --allow anyone --at 203.0.113.7:7654 --circuit-size 100MB",
        "network serve --off",
    )
)
def serve(
    client: NodeClient,
    allow: Annotated[
        list[str] | None, _nodes("Add to the allow-list: a node's id, `peers` (the default) or `anyone`.")
    ] = None,
    deny: Annotated[list[str] | None, _nodes("Remove from the allow-list.")] = None,
    at: Annotated[
        list[str] | None, typer.Option(metavar="ADDRESS", help="This node's public address, or `none`.")
    ] = None,
    relay: Annotated[bool | None, typer.Option("--relay/--no-relay", help="Forward traffic.")] = None,
    dht: Annotated[bool | None, typer.Option("--dht/--no-dht", help="Store DHT records.")] = None,
    reservations: Annotated[int | None, _count("Most nodes to relay for. Default 128.")] = None,
    circuits: Annotated[int | None, _count("Most relayed connections. Default 256.")] = None,
    circuits_per_node: Annotated[int | None, _count("Most of those to one node. Default 32.")] = None,
    circuit_time: Annotated[str | None, duration("Time limit of each. Default 1h.")] = None,
    circuit_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Data limit of each relayed connection. Default 1GiB.")
    ] = None,
    off: Annotated[bool, typer.Option("--off", help="Stop serving. The list and limits are kept.")] = False,
) -> None:
    """Serve other nodes as a relay and a DHT node. Options that you leave out keep their values."""
    network = client.call(
        "network.serve",
        relay=False if off else relay,
        dht=False if off else dht,
        allow=allow,
        deny=deny,
        at=at,
        reservations=reservations,
        circuits=circuits,
        circuits_per_node=circuits_per_node,
        circuit_time=circuit_time,
        circuit_size=circuit_size,
    )
    client.show(network, _say_network)
    if not client.as_json and network["serves"]:
        address = next(iter(network["serves"]["addresses"]), "ADDRESS")
        console.hint(f"On each node that is allowed, run: holon-node network use {address}")


def _say_network(network: Any) -> None:
    say(f"Node {network['node']}{'' if network['running'] else ', which is stopped'}")
    dht = network["dht_nodes"]
    console.fields(
        [
            *(("address", each) for each in network["addresses"]),
            (
                "DHT",
                (dht is not None and f"nodes known: {dht}; holons listed: {len(network['copies'])}") or "",
            ),
        ]
    )
    for used in network["uses"]:
        say(f"Uses {used['address']}/p2p/{used['node']}", console.YELLOW if used["problem"] else None)
        direct = {True: "yes", False: "no", None: ""}[used["can_dial_us"]]
        console.fields(
            [
                ("state", used["problem"] or used["state"]),
                ("for", _roles(used["reserved"], used["in_dht"]) if used["state"] == "ok" else ""),
                ("sees us at", used["sees_us_at"]),
                ("can dial us", direct),
            ]
        )
    if served := network["serves"]:
        _say_served(served)
    elif not network["uses"]:
        say("It uses no relay or DHT, and serves nobody.")


def _roles(relay: bool, dht: bool) -> str:
    return listed(name for name, on in (("relay", relay), ("DHT", dht)) if on)


def _say_served(served: Any) -> None:
    say(f"Serves as: {_roles(served['relay'], served['dht'])}")
    relay = [
        ("reservations", f"{served['reservations']} of {served['max_reservations']}"),
        (
            "circuits",
            "{circuits} of {max_circuits}; {max_circuits_per_node} to a node".format(**served),
        ),
        ("each up to", f"{served['circuit_time']} and {served['circuit_size']}"),
        ("relayed", f"{served['relayed_bytes']:,} bytes"),
    ]
    console.fields(
        [
            *(("at", each) for each in served["addresses"]),
            *(("allows", each) for each in served["allow"] or ["nobody"]),
            *(relay if served["relay"] else []),
            ("records", served["records"] if served["dht"] else None),
        ]
    )
