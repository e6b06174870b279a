"""Commands about relationships."""

from contextlib import suppress
from typing import Annotated, Any

import typer

from holon_node.cli import console, parts
from holon_node.cli.accountabilities import say_claims
from holon_node.cli.client import Client
from holon_node.cli.code import say_requests
from holon_node.cli.commands import Commands
from holon_node.cli.console import brief, listed, say, short
from holon_node.cli.options import Allow, At, Peer, Requester, duration, examples, pasted_text
from holon_node.core.errors import HolonError
from holon_node.core.typed import tickets as pasted

app = Commands()

Note = Annotated[str | None, typer.Option(metavar="TEXT", help="A few words for the other owner.")]
Block = Annotated[bool, typer.Option("--block", help="Also decline its future requests.")]


def _say_connection(peer: Any) -> None:
    name = peer["name"]
    if peer["state"] == "connected":
        say(f"Connected with {name}: {peer['id']}", console.GREEN)
        _say_permissions(peer)
    elif peer["by_mail"]:
        say(f"{name} is away, so the request goes to its mailbox. See `holon-node mailbox show`.")
    elif peer["state"] == "requested":
        say(f"Asked {name} to connect. Approval is pending: its owner must run `holon-node approve`.")
    else:
        say(f"{name} is {peer['state']}.")


def _say_permissions(peer: Any) -> None:
    console.fields([("it may here", listed(peer["allowed"])), ("we may there", listed(peer["granted"]))])


def _say_charter(title: str, charter: Any) -> None:
    if charter is None:
        say(f"{title}: none")
        return
    say(f"{title}:")
    duties = (("accountable for", each) for each in charter["accountabilities"])
    console.fields(
        [("purpose", charter["purpose"]), ("domains", listed(charter["domains"], "none")), *duties]
    )


@app.command(epilog=examples("invite", "invite --allow message,task:water --expires 1h"))
def invite(
    client: Client,
    allow: Allow = None,
    expires: Annotated[str | None, duration("How long the ticket is good for. By default 24h.")] = None,
    at: At = None,
) -> None:
    """Print a one-time ticket for another holon to join with."""
    invitation = client.call("invite", allow=allow, expires=expires, at=at)
    client.show(invitation, invitation["ticket"])
    if not client.as_json:
        until = console.local_time(invitation["expires"])
        console.hint(f"It works once, until {until}, and allows: {listed(invitation['allowed'])}.")
        console.hint("On the other machine, run: holon-node join TICKET")


@app.command(epilog=examples("join holon1urrw...", "join holon1urrw... --allow message,task"))
def join(
    client: Client,
    ticket: Annotated[
        list[str], typer.Argument(metavar="TICKET", help="From `invite`; - reads it from stdin.")
    ],
    allow: Allow = None,
) -> None:
    """Connect with the holon that made a ticket."""
    text = pasted_text(ticket)
    if pasted.pieces(text, pasted.MACHINE) and not pasted.pieces(text, pasted.HOLON):
        if allow or client.acting:
            raise typer.BadParameter("a `parts` ticket connects the whole node: leave out --allow and --as")
        parts.connect(client, [text])
        return
    client.show(client.call("join", ticket=text, allow=allow), _say_connection)


@app.command(epilog=examples("connect tank", "connect tank --at 192.168.1.20:7654"))
def connect(client: Client, peer: Peer, at: At = None, allow: Allow = None, note: Note = None) -> None:
    """Ask a holon to connect. For an existing peer, --at updates its address."""
    client.show(client.call("connect", peer=peer, at=at, allow=allow, note=note), _say_connection)


@app.command(epilog=examples("find --domain water"))
def find(
    client: Client,
    domain: Annotated[str | None, typer.Option(help="Only holons that work in this domain.")] = None,
    at: At = None,
) -> None:
    """List holons that publish their card, the most trusted first. Only --domain searches the DHT."""
    client.show(client.call("find", domain=domain, at=at), _say_found)


def _say_found(found: Any) -> None:
    columns: console.Columns = {
        "NAME": "name",
        "ID": lambda each: short(each["id"]),
        "TRUST": lambda each: (
            f"{each['score']:.2f}{'' if each['eligible'] else ' (avoid)'}"
            if each["confidence"]
            else "unknown"
        ),
        "CONNECTED": lambda each: "yes" if each["connected"] else "no",
        "DOMAINS": lambda each: brief(
            listed(dict.fromkeys([*each["charter"]["domains"], *_skill_domains(each)]), "")
        ),
        "PURPOSE": lambda each: brief(each["charter"]["purpose"]),
    }
    empty = "None found. A holon is listed only if it has `publish = true` under [charter]."
    console.table_of(found, columns, empty)
    _say_skills(found)


def _skill_domains(holon: Any) -> list[str]:
    return [each["domain"] for each in holon.get("skills", ())]


def _say_skills(holons: Any) -> None:
    rows = [
        (holon["name"], each["domain"], each["summary"])
        for holon in holons
        for each in holon.get("skills", ())
    ]
    console.further_table(("NAME", "SKILL", "IT SAYS"), rows)


@app.command(epilog=examples("introduce irrigation tank --note 'The tank has water to spare'"))
def introduce(client: Client, first: Peer, second: Peer, note: Note = None) -> None:
    """Introduce two peers to each other. Each then decides whether to connect."""
    done = client.call("introduce", first=first, second=second, note=note)
    client.show(done, f"Introduced {first} and {second}. Each now decides for itself.")


@app.command(epilog=examples("peers", "peers --all --json"))
def peers(
    client: Client,
    everyone: Annotated[bool, typer.Option("--all", help="Also those that are not connected.")] = False,
) -> None:
    """List the peers, what each side may do, and how those that allow `observe` say they are doing."""
    found = client.call("peers", all=everyone)
    if any(each["online"] and "observe" in each["granted"] for each in found):
        with suppress(HolonError):  # a token may list the peers, and not ask them
            claims = {each["peer"]: each for each in client.call("accountabilities.claims")}
            found = [
                each | {"claims": claims[each["id"]]} if each["id"] in claims else each for each in found
            ]
    client.show(found, _say_peers)


def _say_peers(peers: Any) -> None:
    columns: console.Columns = {
        "NAME": "name",
        "ID": lambda each: short(each["id"]),
        "STATE": lambda e: (
            e["state"] if e["state"] != "connected" else "online" if e["online"] else "offline"
        ),
        "IT MAY HERE": lambda each: listed(each["allowed"], "-"),
        "WE MAY THERE": lambda each: listed(each["granted"], "-"),
        "PURPOSE": lambda each: brief(each["charter"]["purpose"] if each["charter"] else ""),
    }
    empty = "No peers yet. Run `holon-node invite` here and `holon-node join` on the other machine."
    console.table_of(peers, columns, empty)
    _say_skills(peers)
    say_claims(each["claims"] for each in peers if "claims" in each)


@app.command(epilog=examples("requests"))
def requests(client: Client) -> None:
    """List the connection requests, introductions and plugins that wait for you."""
    waiting = client.call("requests")
    plugins = [] if client.as_json else [each for each in client.call("grants") if each["requested"]]
    for each in plugins:
        say(f"The plugin {each['name']}:", console.BOLD)
        say_requests(each["name"], each["requested"])
    if waiting or not plugins:
        client.show(waiting, _say_requests)


def _say_requests(requests: Any) -> None:
    for each in requests:
        what = "asks to connect" if each["kind"] == "connection" else "was introduced"
        _say_charter(f"{each['name']} {what}", each["charter"])
        console.fields([("id", each["id"]), ("introduced by", each["introducer"]), ("note", each["note"])])
        say()
    say("Answer with `holon-node approve PEER` or `decline PEER`." if requests else "Nothing is waiting.")


@app.command(epilog=examples("approve tank", "approve tank --allow message,task"))
def approve(client: Client, peer: Requester, allow: Allow = None) -> None:
    """Accept a connection request or an introduction."""
    client.show(client.call("approve", peer=peer, allow=allow), _say_connection)


@app.command(epilog=examples("decline tank", "decline spammer --block"))
def decline(client: Client, peer: Requester, block: Block = False) -> None:
    """Decline a connection request or an introduction."""
    declined = client.call("decline", peer=peer, block=block)
    client.show(declined, f"{'Blocked' if block else 'Declined'} {declined['name']}.")


@app.command(epilog=examples("allow tank message,task", "allow tank --add task:water", "allow tank none"))
def allow(
    client: Client,
    peer: Peer,
    permissions: Annotated[
        list[str] | None, typer.Argument(metavar="[PERMISSIONS]", help="The new, complete list.")
    ] = None,
    add: Annotated[list[str] | None, typer.Option(metavar="PERMISSIONS", help="Allow these too.")] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="PERMISSIONS", help="Withdraw these.")] = None,
) -> None:
    """Show or set what a peer may do with this holon.

    The permissions are message, task, task:DOMAIN, introduce, evidence, observe, stop and mailbox.
    """
    changed = client.call("allow", peer=peer, permissions=permissions or None, add=add, remove=remove)
    client.show(changed, _say_permissions)


@app.command(epilog=examples("role tank", "role tank --purpose 'Supply the beds' --domain water"))
def role(
    client: Client,
    peer: Peer,
    purpose: Annotated[str | None, typer.Option(metavar="TEXT", help="What you rely on it for.")] = None,
    domain: Annotated[list[str] | None, typer.Option(help="A kind of work. Repeat for more.")] = None,
    accountability: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="A duty that you count on. Repeat for more.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove the role charter.")] = False,
) -> None:
    """Show or set a peer's role charter: what you expect of it. Its own charter is shown too."""
    changed = client.call(
        "role", peer=peer, purpose=purpose, domains=domain, accountabilities=accountability, clear=clear
    )
    client.show(changed, _say_charters)


def _say_charters(peer: Any) -> None:
    _say_charter(f"What {peer['name']} says of itself", peer["charter"])
    _say_charter("What we expect of it", peer["role"])


@app.command(epilog=examples("rename tank north-tank"))
def rename(client: Client, peer: Peer, name: Annotated[str, typer.Argument(metavar="NAME")]) -> None:
    """Change your own label for a peer."""
    renamed = client.call("rename", peer=peer, name=name)
    client.show(renamed, f"{renamed['id']} is now called {renamed['name']}.")


@app.command(epilog=examples("disconnect tank", "disconnect tank --block"))
def disconnect(client: Client, peer: Peer, block: Block = False) -> None:
    """End a connection, or withdraw a request. Open tasks can still be finished."""
    client.show(client.call("disconnect", peer=peer, block=block), _say_connection)


@app.command(epilog=examples("block spammer"))
def block(client: Client, peer: Peer) -> None:
    """Disconnect a peer, and decline whatever it asks from now on."""
    disconnect(client, peer, block=True)


@app.command(epilog=examples("unblock tank"))
def unblock(client: Client, peer: Peer) -> None:
    """Let a blocked holon ask to connect again."""
    client.show(client.call("unblock", peer=peer), _say_connection)
