"""Commands about trust and credit."""

from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.console import listed, local_time, say
from holon_node.cli.options import Peer, examples

app = Commands()

Domain = Annotated[str | None, typer.Option(help="By default, every domain.")]


@app.command(epilog=examples("trust tank", "trust did:key:z6Mk... --domain water"))
def trust(client: Client, peer: Peer, domain: Domain = None) -> None:
    """Show how far this holon trusts another, and why. Give an id for one that it has never met."""
    shown = client.call("trust", peer=peer, domain=domain)
    client.show(shown, _say_trust)
    if domain is None and shown["domains"] and not client.as_json:
        rows = [client.call("trust", peer=shown["id"], domain=each) for each in shown["domains"]]
        cells = ((each["domain"], f"{each['score']:.2f}", _work(each)) for each in rows)
        console.further_table(("DOMAIN", "SCORE", "WORK"), cells)
        for each in (each for each in rows if each["status"] != "accepted"):
            say(f"In {each['domain']}: {each['reason']} {each['remedy']}")


def _work(trust: Any) -> str:
    if trust["status"] == "avoided":
        return "avoided: only when you name it"
    if trust["open_tasks"] == 0:
        return f"{trust['status']}: none" + (
            f" until {local_time(trust['retrial'])}" if trust["retrial"] else ""
        )
    return f"{trust['status']}" + (f": {trust['open_tasks']} at a time" if trust["open_tasks"] else "")


def _say_trust(trust: Any) -> None:
    own, hearsay, credit = trust["own"], trust["hearsay"], trust["credit"]
    where = f"{trust['name']} in {trust['domain'] or 'all domains'}"
    say(f"{where}: score {trust['score']:.2f}, confidence {trust['confidence']:.2f}", console.BOLD)
    verdicts = "1 verdict" if own["verdicts"] == 1 else f"{own['verdicts']} verdicts"
    experience = f"{verdicts}, weighing {own['good']:.1f} good and {own['bad']:.1f} bad"
    console.fields(
        [
            ("own experience", f"{_part(own)}: {experience}" if own["verdicts"] else "none"),
            ("hearsay", _part(hearsay) if hearsay["count"] else "none from a credible witness"),
            ("references", f"{trust['references']} of its own choosing" if trust["references"] else None),
            ("vouched for", "yes" if trust["vouched"] else None),
            *(
                ("contradicts itself", f"two {each['about']}s; --json has the proof")
                for each in trust["contradictions"]
            ),
            (
                "credit",
                f"{_owing(credit['balance'])}; {credit['available']} free of {credit['limit']}",
            ),
            ("disputes", listed(credit["disputes"], "")),
            ("work", _work(trust) if trust["domain"] else None),
            ("why", trust["reason"]),
            ("what next", trust["remedy"]),
        ]
    )
    if hearsay["witnesses"]:
        say()
        columns: console.Columns = {
            "WITNESS": "name",
            "SAYS": lambda each: f"{each['value']:+.2f}",
            "WEIGHT": lambda each: f"{each['weight']:.0%}",
            "BY WAY OF": lambda each: " > ".join(each["path"]),
        }
        console.table_of(hearsay["witnesses"], columns)
    for each in trust["answers"]:
        say()
        say(f"{each['witness']} rated it {each['verdict']} in {each['domain']}, {local_time(each['time'])}.")
        say(f"  {trust['name']} answers: {console.brief(each['answer'], 600)}")


def _part(part: Any) -> str:
    return f"{part['score']:.2f}, as {part['share']:.0%} of the score"


def _owing(balance: int) -> str:
    return "even" if not balance else f"it owes us {balance}" if balance > 0 else f"we owe it {-balance}"


@app.command(
    epilog=examples(
        "choose --domain water", """task offer "$(holon-node choose --domain water)" Water --domain water"""
    )
)
def choose(client: Client, domain: Annotated[str, typer.Option(help="The kind of work.")]) -> None:
    """Print the id of the most trusted peer that works in a domain. Exits 1 if none is trusted enough."""
    chosen = client.call("choose", domain=domain)
    client.show(chosen, chosen["id"])
    if not client.as_json:
        console.hint(f"That is {chosen['name']}.")


@app.command(epilog=examples("vouch tank --domain water", "vouch guild --service", "vouch tank --withdraw"))
def vouch(
    client: Client,
    peer: Peer,
    domain: Domain = None,
    service: Annotated[bool, typer.Option("--service", help="Also count those it vouches for.")] = False,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take the vouch back.")] = False,
) -> None:
    """Declare that you trust a holon, with no task behind it. Its opinions of others then count too."""
    vouched = client.call("vouch", peer=peer, domain=domain, service=service, withdraw=withdraw)
    domains = listed(each or "every domain" for each in vouched["domains"])
    role = ", and count it as a reputation service" if vouched["service"] else ""
    words = (
        f"vouch for {vouched['name']} in {domains}{role}"
        if vouched["domains"]
        else f"no longer vouch for {vouched['name']}"
    )
    client.show(vouched, f"You {words}.")
    if vouched["service"] and not vouched["sharing"]:
        console.warn(
            "Nothing comes from it until both owners have run `holon-node allow PEER --add evidence`."
        )


@app.command(epilog=examples("balance", "balance tank"))
def balance(client: Client, peer: Annotated[str | None, typer.Argument(metavar="[PEER]")] = None) -> None:
    """Show the mutual credit with each peer, its limit, and any disputes."""
    client.show(client.call("balances", peer=peer), _say_balances)


def _say_balances(accounts: Any) -> None:
    columns: console.Columns = {
        "PEER": "name",
        "BALANCE": lambda each: _owing(each["balance"]),
        "IN OPEN TASKS": "at_risk",
        "DISPUTED": "disputed",
        "LIMIT": "limit",
        "FREE": "available",
    }
    console.table_of(accounts, columns, "No task has had a price, a stake or a dispute yet.")
    for each in accounts:
        if each["disputes"]:
            say(f"In dispute with {each['name']}: {listed(each['disputes'])}", console.YELLOW)
