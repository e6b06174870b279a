"""The `team` commands."""

from typing import Annotated, Any

import typer

from holon_node.cli import console, tasks
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.console import say
from holon_node.cli.options import Peer, Reason, amount, duration, examples
from holon_node.cli.templates import Answers, From, template_of
from holon_node.core.errors import HolonError

app = Commands(
    help="Create and manage teams: holons that delegate their work to members.",
    epilog=examples(
        "team new desk --purpose 'Edit what we publish'",
        "team add desk anna --role editing",
        "task offer desk 'Edit this' --domain editing --file draft.md",
        "task holders ID",
    ),
    no_args_is_help=True,
)

Team = Annotated[str, typer.Argument(metavar="TEAM", help="Its name or its id.")]
Wait = Annotated[str, duration("How long to wait for answers. Recruiting continues afterwards.")]


def _roles(typed: list[str] | None) -> dict[str, Any] | None:
    roles: dict[str, Any] = {}
    for each in typed or ():
        name, _, domain = each.partition("=")
        role = roles.setdefault(name.strip(), {"count": 0, "domain": domain.strip() or None})
        role["count"] += 1
    return roles or None


@app.command(
    epilog=examples(
        "team new desk --purpose 'Edit what we publish'",
        "team new lab --role research --role research --role editor=editing --recruit",
        "team new lab --from research-team --recruit",
    )
)
def new(
    client: Client,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    purpose: Annotated[str | None, typer.Option(metavar="TEXT", help="What it is for.")] = None,
    role: Annotated[
        list[str] | None, typer.Option(metavar="ROLE[=DOMAIN]", help="A role to fill. Repeat for more.")
    ] = None,
    recruit: Annotated[
        bool, typer.Option("--recruit", help="Find members among the peers, and replace those that fail.")
    ] = False,
    publish: Annotated[bool, typer.Option("--publish", help="Let others find its charter.")] = False,
    template: From = None,
    answers: Answers = None,
    wait: Wait = "30s",
) -> None:
    """Create a team. It is a new holon on this node, so other commands take `--as NAME`."""
    chosen = template_of(template, answers)
    team = client.call(
        "team.new", name=name, purpose=purpose, roles=_roles(role), recruit=recruit, publish=publish, **chosen
    )
    _settled(client, team, wait)
    if not recruit and not client.as_json:
        console.hint(f"Next: holon-node team add {team['name']} PEER --role ROLE")


def _settled(client: Client, team: Any, wait: str) -> None:
    try:
        team = client.call("team.wait", team=team["name"], timeout=wait)
    except HolonError as error:
        if error.code != "timeout":
            raise
        team = client.call("team.show", team=team["name"])
    if team["text"]:
        raise HolonError("refused", team["text"], "`holon-node peers` and `find --domain` show who there is.")
    client.show(team, _say_team)


@app.command(
    epilog=examples("team add desk anna --role editor --domain editing", "team add lab --role research")
)
def add(
    client: Client,
    team: Team,
    role: Annotated[str, typer.Option(help="Its role.")],
    peer: Annotated[
        str | None, typer.Argument(metavar="[PEER]", help="By default, the best candidate.")
    ] = None,
    domain: Annotated[str | None, typer.Option(help="The kind of work it gets. By default the role.")] = None,
    accountability: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="What is expected.")
    ] = None,
    price: Annotated[int | None, amount("Its pay for each task.")] = None,
    wait: Wait = "3s",
) -> None:
    """Offer a peer a role. It is a member once it has accepted."""
    terms = {"role": role, "domain": domain, "accountabilities": accountability, "price": price}
    _settled(client, client.call("team.add", team=team, peer=peer, **terms), wait)


@app.command(epilog=examples("team remove desk anna"))
def remove(
    client: Client,
    team: Team,
    peer: Peer,
    role: Annotated[str | None, typer.Option(help="Only from this role.")] = None,
    text: Reason = None,
) -> None:
    """Remove a member. Its open work is reassigned to the others."""
    client.show(client.call("team.remove", team=team, peer=peer, role=role, text=text), _say_team)


@app.command(epilog=examples("team show desk"))
def show(client: Client, team: Team) -> None:
    """Print a team's members, and who holds which part of each of its open tasks."""
    found = client.call("team.show", team=team)
    held = [Client(client.home, found["id"]).call("task.holders", id=each) for each in found["tasks"]]
    client.show({**found, "holders": held}, _say_team)


def _say_team(team: Any) -> None:
    say(f"The team {team['name']} is {team['state']}.", console.BOLD)
    domains = console.listed(team["domains"], "")
    console.fields(
        [("id", team["id"]), ("purpose", team["purpose"]), ("domains", domains), ("note", team["text"])]
    )
    rows = [
        (
            e["role"],
            e["name"],
            e["kind"],
            "online" if e["online"] else "offline",
            e["parts"],
            f"{e['score']:.2f}",
            e["price"],
        )
        for e in team["members"]
    ]
    for each in team["vacancies"]:
        state = f"{each['state']} (task {console.short(each['task'])})" if each["task"] else each["state"]
        rows.append((each["role"], each["name"] or "", "", state, "", "", ""))
    console.further_table(("ROLE", "MEMBER", "KIND", "STATE", "PARTS", "TRUST", "PRICE"), rows)
    for each in team.get("holders", ()):
        say()
        tasks.say_holders(each)


@app.command("list", epilog=examples("team list"))
def list_teams(client: Client) -> None:
    """List the teams that this holon has founded, and its roles in any."""

    def in_words(teams: Any) -> None:
        rows = [
            (e["name"], "founder", e["state"], console.listed((m["name"] for m in e["members"]), ""))
            for e in teams["founded"]
        ]
        rows += [(e["name"], e["role"], f"founded by {e['founder']}", "") for e in teams["member_of"]]
        console.table(("TEAM", "OUR ROLE", "STATE", "MEMBERS"), rows, "No teams.")

    client.show(client.call("team.list"), in_words)


@app.command(epilog=examples("team dissolve desk"))
def dissolve(client: Client, team: Team, text: Reason = None) -> None:
    """End a team. Its open tasks fail, and its members are released."""
    client.show(client.call("team.dissolve", team=team, text=text), _say_team)
