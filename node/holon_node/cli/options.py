"""The options and arguments that commands share, and their completion."""

import json
import math
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from holon_node.cli.client import Client, home_of
from holon_node.core.durations import duration_ms, lookback_ms
from holon_node.core.errors import HolonError
from holon_node.core.typed import tickets
from holon_node.core.typed.amounts import read_whole
from holon_node.core.typed.urls import read_url


def _checked_url(url: str | None) -> str | None:
    try:
        return url and read_url(url, "http://127.0.0.1:7656")
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


NodeUrl = Annotated[
    str | None,
    typer.Option(
        "--url",
        metavar="URL",
        callback=_checked_url,
        help="Reach the node at its listener, with HOLON_TOKEN.",
    ),
]
ProxyUrl = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="The URL of a reverse proxy. '' removes it.")
]


def examples(*lines: str) -> str:
    return "\n\n".join(["Examples:", *(f"holon-node {line}" for line in lines)])


def _completer(
    operation: str, words: Callable[[Any], Iterable[str]], **arguments: Any
) -> Callable[..., list[str]]:
    def complete(context: typer.Context, incomplete: str) -> list[str]:
        try:
            client = Client(home_of(context), context.params.get("acting"), timeout_s=1)
            found = words(client.call(operation, **arguments))
        except HolonError:
            return []
        # A peer chooses its own name, and a shell would expand anything but a plain word.
        plain = (word for word in found if all(each.isalnum() or each in "._-" for each in word))
        return [word for word in plain if word.startswith(incomplete)]

    return complete


def _check_duration(text: str, read: Callable[[str], int] = duration_ms) -> str:
    try:
        read(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    return text


def duration(help: str, *names: str) -> Any:
    return typer.Option(*names, metavar="DURATION", parser=_check_duration, help=help)


def amount(help: str, least: int = 0) -> Any:
    """A whole number that may be large enough to be typed as `50,000`."""

    def read(text: str) -> int:
        try:
            return read_whole(text, within=(least, math.inf))
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None

    return typer.Option(metavar="N", parser=read, help=help)


def pasted_text(words: list[str]) -> str:
    """What the shell has split into words, or stdin for `-`."""
    if words == ["-"]:
        return sys.stdin.buffer.read(tickets.LONGEST).decode(errors="replace")
    return " ".join(words)


def lookback(help: str) -> Any:
    return typer.Option(metavar="DURATION", parser=lambda text: _check_duration(text, lookback_ms), help=help)


def read_json(text: str | None, name: str) -> Any:
    """JSON as typed, or `@FILE`, since the system limits one argument to 128 KiB."""
    if text is None:
        return None
    try:
        return json.loads(Path(text[1:]).expanduser().read_bytes() if text.startswith("@") else text)
    except OSError as error:
        raise typer.BadParameter(f"{text[1:]!r}: {error.strerror}", param_hint=name) from None
    except RecursionError:
        raise typer.BadParameter("it is nested too deeply", param_hint=name) from None
    except ValueError as error:
        fix = """Write it like '{"litres": 40}', or @FILE."""
        raise typer.BadParameter(f"this is not JSON ({error}). {fix}", param_hint=name) from None


_holons = _completer("status", lambda status: (each["name"] for each in status["holons"]))
_peers = _completer("peers", lambda peers: (each["name"] for each in peers), all=True)
_requests = _completer("requests", lambda requests: (each["name"] for each in requests))
_plugins = _completer("plugin.list", lambda plugins: (each["name"] for each in plugins))
_groups = _completer("group.list", lambda groups: (each["name"] for each in groups))
_tasks = _completer("task.list", lambda page: (each["id"] for each in page["tasks"]), open=True)

As = Annotated[
    str | None,
    typer.Option(
        "--as",
        metavar="HOLON",
        autocompletion=_holons,
        help="Which holon to act as, if this node has several.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Peer = Annotated[str, typer.Argument(metavar="PEER", autocompletion=_peers, help="Its name or id.")]
Requester = Annotated[str, typer.Argument(metavar="PEER", autocompletion=_requests, help="Its name or id.")]
TaskId = Annotated[
    str, typer.Argument(metavar="ID", autocompletion=_tasks, help="A task's id, or its suffix.")
]
Group = Annotated[str, typer.Argument(metavar="GROUP", autocompletion=_groups)]
Plugin = Annotated[str, typer.Argument(metavar="PLUGIN", autocompletion=_plugins)]
Allow = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PERMISSIONS",
        help="What the peer may do with this holon: message (the default), task, task:DOMAIN, introduce, "
        "evidence, observe, stop, stream:NAME, mailbox, or none.",
    ),
]
At = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A multiaddress, or HOST:PORT.")]
Text = Annotated[str | None, typer.Argument(metavar="[TEXT]")]
Reason = Annotated[str | None, typer.Option("--text", metavar="TEXT", help="A reason, for the other side.")]
Data = Annotated[str | None, typer.Option(metavar="JSON", help="Structured data, or @FILE.")]
Key = Annotated[str | None, typer.Option(help="An idempotency key: a repeat with the same key does nothing.")]
Cause = Annotated[int | None, typer.Option(metavar="SEQ", help="The number of the event that caused this.")]
