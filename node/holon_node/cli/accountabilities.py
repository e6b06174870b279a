"""`accountabilities`: whether a holon keeps its charter, and what its peers claim of theirs."""

from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.options import duration, examples
from holon_node.core.durations import in_words
from holon_node.core.errors import Code, HolonError, quoted

app = Commands()

_HEADINGS = ("NOW", "KEPT", "BROKEN", "UNKNOWN", "OVER", "IT SAYS", "EVIDENCE")
_NO_ANSWER = {
    "not-allowed": "does not allow `observe`. Its owner can, with `holon-node allow PEER --add observe`",
    "no-answer": "does not answer, so it is unknown how it keeps its accountabilities",
    "not-supported": "runs a version that does not check accountabilities",
}


@app.command(
    epilog=examples("accountabilities", "accountabilities --last 30d", "accountabilities --peer bed")
)
def accountabilities(
    client: Client,
    last: Annotated[str | None, duration("The span that the shares of time cover. By default 7d.")] = None,
    peer: Annotated[
        str | None,
        typer.Option("--peer", metavar="PEER", help="Show a peer's own claims. It must allow `observe`."),
    ] = None,
) -> None:
    """Show whether each accountability is kept, broken or unknown, and for what share of the time."""
    if peer is None:
        client.show(client.call("accountabilities.list", last=last), _say_own)
        return
    if last:
        raise typer.BadParameter("a peer reports on the last 7 days, so leave out --last")
    (claims,) = client.call("accountabilities.claims", peer=peer)
    if claims["answer"] != "given":
        code: Code = "unreachable" if claims["answer"] == "no-answer" else "refused"
        raise HolonError(code, f"{quoted(claims['name'])} {_NO_ANSWER[claims['answer']]}.")
    client.show(claims["accountabilities"], lambda found: _say_claims_of(claims["name"], found))


def _say_own(found: Any) -> None:
    empty = "No accountability has a check. Add an [accountabilities.NAME] table with `holon-node edit`."
    console.table(("NAME", *_HEADINGS), ((each["name"], *_cells(each)) for each in found), empty)


def _say_claims_of(name: str, found: Any) -> None:
    console.say(f"{name}'s own claims, which this node cannot verify:")
    console.table(_HEADINGS, map(_cells, found), "It checks no accountability.")


def say_claims(claims: Any) -> None:
    """Under the list of peers."""
    for each in claims:
        if each["accountabilities"]:
            console.say()
            _say_claims_of(each["name"], each["accountabilities"])


def _cells(status: Any) -> tuple[str, ...]:
    shares = status["kept"], status["broken"], max(0, 1 - status["kept"] - status["broken"])
    said = " ".join(status["says"].split()), " ".join(status["evidence"].split())
    return status["state"], *map(_percent, shares), in_words(status["over_s"] * 1000), *said


def _percent(share: float) -> str:
    """One bad hour in a month must not be rounded away."""
    return f"{share * 100:.1f}".removesuffix(".0") + " %"
