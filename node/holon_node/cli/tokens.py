"""`token` and `listen`: access for programs."""

from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands, NodeClient
from holon_node.cli.console import local_time, say
from holon_node.cli.options import ProxyUrl, examples

app = Commands(
    help="Give a program its own access, with only the grants that it needs.", no_args_is_help=True
)
listener = Commands()

Name = Annotated[str, typer.Argument(metavar="NAME")]


@app.command(
    epilog=examples(
        "token new doorbell --may send:anna", "token new worker --may task.serve:water attachment"
    )
)
def new(
    client: Client,
    name: Name,
    may: Annotated[
        list[str], typer.Option(metavar="GRANT...", help="What it may do, like send or task:water.")
    ],
    more: Annotated[
        list[str] | None, typer.Argument(metavar="GRANT...", help="More grants, after the first of --may.")
    ] = None,
    rate: Annotated[int | None, typer.Option(min=1, help="Requests a second. By default 100.")] = None,
) -> None:
    """Make a token, and print it. It is shown only this once."""
    client.show(client.call("token.new", name=name, may=[*may, *(more or ())], rate=rate), _say_new)


def _say_new(made: Any) -> None:
    say(made["token"])
    console.hint(f"It acts as {made['holon']}, and may: {', '.join(made['may'])}. It is not shown again.")
    console.hint("Give it to the program in HOLON_TOKEN, or send it as `Authorization: Bearer TOKEN`.")


@app.command("list", epilog=examples("token list"))
def list_tokens(client: Client) -> None:
    """List the tokens, and what each may do."""
    client.show(client.call("token.list"), _say_tokens)


def _say_tokens(tokens: Any) -> None:
    rows = (
        (each["name"], local_time(each["made"]), f"{each['rate']}/s", " ".join(each["may"]))
        for each in tokens
    )
    console.table(
        ("NAME", "MADE", "RATE", "MAY"), rows, "There are no tokens. `holon-node token new` makes one."
    )


@app.command(epilog=examples("token revoke doorbell"))
def revoke(client: Client, name: Name) -> None:
    """End a token at once, with its open feeds and waits."""
    revoked = client.call("token.revoke", name=name)
    client.show(revoked, f"Revoked {revoked['name']}.")


@listener.command(
    epilog=examples("listen", "listen 0.0.0.0:7656", "listen --url https://hooks.example.org", "listen off")
)
def listen(
    client: NodeClient,
    address: Annotated[
        str,
        typer.Argument(
            metavar="[HOST:PORT|off]",
            help="By default where it is, or else 127.0.0.1:7656.",
            show_default=False,
        ),
    ] = "on",
    url: ProxyUrl = None,
) -> None:
    """Open a TCP port for programs with a token, webhooks and Prometheus, from now on."""
    is_running = client.is_running()
    client.show(client.call("listen", address=address, url=url), lambda now: _say_listening(now, is_running))


def _say_listening(listening: Any, is_running: bool) -> None:
    if (address := listening["address"]) is None:
        say("The node does not listen for programs.")
        return
    say(
        f"The node {'listens' if is_running else 'will listen'} for programs on {address}: {listening['url']}"
    )
    if not address.startswith(("127.", "[::1]")):
        console.warn("This is plain HTTP: whoever can read this network's traffic can take a token.")
