"""The `mcp` command."""

import importlib.util
import os
import signal
import sys

import typer

from holon_node.cli import console
from holon_node.cli.client import home_of
from holon_node.cli.options import As, NodeUrl, examples
from holon_node.core.errors import HolonError

app = typer.Typer()

_NEW_TOKEN = "token new ide --may peers,skill.list,trust,send,task,status"


@app.command(epilog=examples(_NEW_TOKEN, "mcp"))
def mcp(context: typer.Context, url: NodeUrl = None, acting: As = None) -> None:
    """Serve MCP on stdio, so that an IDE or a chat client acts as a holon.

    It needs a token in HOLON_TOKEN, and has only the tools that the token's grants allow.
    """
    if not (token := "".join(os.environ.get("HOLON_TOKEN", "").split())):
        raise HolonError(
            "refused",
            "HOLON_TOKEN is not set, and a model is never given the owner's rights.",
            f"Make a token with `holon-node {_NEW_TOKEN}`, and set it in the client's configuration.",
        )
    if not (token.isascii() and token.isprintable()):
        raise HolonError("invalid", "HOLON_TOKEN is not a token.", "Copy it again, with nothing around it.")
    if importlib.util.find_spec("mcp") is None:
        fix = "Install the extra holon-node[models], as `./install.sh --models` does."
        raise HolonError("refused", "This needs the Python package mcp, which is not installed.", fix)
    # A thread is blocked on stdin, and would hold up an orderly exit. This process stores nothing.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.stdin.isatty():
        console.hint("Waiting for an MCP client on stdin. A client starts this command by itself.")

    import trio

    from holon_node.api.mcp_server.server import serve_stdio

    trio.run(serve_stdio, url or str(home_of(context).path), token, acting)
