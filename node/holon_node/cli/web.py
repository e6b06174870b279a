"""`web`: login links for the dashboard."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.commands import Commands, NodeClient
from holon_node.cli.console import local_time, say
from holon_node.cli.options import ProxyUrl, duration, examples

app = Commands()

_WHITE_ON_BLACK = "97;40"  # a code is dark on light, whatever the terminal's own colours


class Role(StrEnum):
    view = "view"
    operate = "operate"
    own = "own"


@app.callback(
    invoke_without_command=True, epilog=examples("web", "web --lan", "web --as ben --role view --expires 1d")
)
def link(
    client: NodeClient,
    context: typer.Context,
    person: Annotated[
        str | None,
        typer.Option("--as", metavar="PERSON", help="Whom to log in. Their holon is created if needed."),
    ] = None,
    role: Annotated[Role, typer.Option(help="What the login may do.")] = Role.own,
    lan: Annotated[
        bool | None,
        typer.Option("--lan/--no-lan", help="Open the dashboard to the LAN, or close it, from now on."),
    ] = None,
    url: ProxyUrl = None,
    expires: Annotated[str, duration("How long the link is valid. The login outlives it.")] = "15m",
) -> None:
    """Print a one-time login link to the dashboard, and its QR code."""
    if context.invoked_subcommand is None:
        made = client.call("web.link", person=person, role=role, lan=lan, url=url, expires=expires)
        client.show(made, _say_link)


def _say_link(made: Any) -> None:
    for line in qr_lines(made["url"]):
        say(line, _WHITE_ON_BLACK)
    say(made["url"], console.BOLD)
    for other in made["also"]:
        say(f"or {other}")
    until = local_time(made["expires"])
    console.hint(
        f"It logs one browser in as {made['person']}, with the role {made['role']}. Use it by {until}."
    )
    if made["is_new_person"]:
        console.hint(f"{made['person']} is a new holon. On a node with several, commands take --as HOLON.")
    if made["url"].startswith("http://127."):
        console.hint("Only this machine can open it. For a phone, run `holon-node web --lan`.")
    elif made["url"].startswith("http:"):
        console.warn("This is plain HTTP: whoever can read this network's traffic can take the login.")


def qr_lines(text: str) -> Iterator[str]:
    """Two rows of the code in each line. What is drawn is the light part."""
    import segno

    rows = [list(row) for row in segno.make_qr(text, error="l").matrix_iter(border=3)]
    for upper, lower in zip(rows[::2], [*rows[1::2], [1] * len(rows)], strict=True):
        yield "".join("█▄▀ "[top + 2 * bottom] for top, bottom in zip(upper, lower, strict=True))


def _say_logins(logins: Any) -> None:
    def state(login: Any) -> str:
        until = local_time(login["link_expires"])
        return f"an unused link, until {until}" if until else login["device"] or "a browser"

    columns: console.Columns = {
        "LOGIN": "id",
        "PERSON": "person",
        "ROLE": "role",
        "MADE": lambda each: local_time(each["made"]),
        "ON": state,
    }
    console.table_of(logins, columns, "Nobody has a login. `holon-node web` prints a link.")


@app.command(epilog=examples("web logins"))
def logins(client: NodeClient) -> None:
    """List the logins, and the links that are not used yet."""
    client.show(client.call("web.logins"), _say_logins)


@app.command(epilog=examples("web revoke 3fa9c210", "web revoke ben"))
def revoke(
    client: NodeClient,
    login: Annotated[str, typer.Argument(metavar="LOGIN|PERSON", help="One login, or all of a person's.")],
) -> None:
    """End a login. Its open pages stop at once."""
    ended = client.call("web.revoke", login=login)
    client.show(ended, f"Revoked {console.listed(each['id'] for each in ended)}.")
