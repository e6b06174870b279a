"""`ask` and `chat`: questions to a holon, and its answers."""

import json
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.attachments import Files, upload
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.options import Peer, duration, examples
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError

app = Commands()

New = Annotated[bool, typer.Option("--new", help="Begin a new conversation.")]
Timeout = Annotated[str, duration("How long to wait for an answer.")]

_COMMANDS = "/file PATH attaches a file to your next line, /new forgets what was said, and /quit ends."
_REDRAW_S = 0.04


@app.command(
    epilog=examples(
        "ask helper 'What is still open?'",
        "ask helper 'What ails this leaf?' --file leaf.jpg",
        "ask tank 'How full are you?' --as anna --timeout 1m",
        "ask helper - --new < question.txt",
    )
)
def ask(
    client: Client,
    peer: Peer,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The question, or - for stdin.")],
    files: Files = None,
    new: New = False,
    timeout: Timeout = "5m",
) -> None:
    """Ask a holon a question, and print its answer. Without --as, you ask a local holon as its owner."""
    if text == "-":
        text = sys.stdin.buffer.read(1 << 20).decode("utf-8-sig", errors="replace")
    asked = _peer_unless_own(client, peer)
    question = client.call("ask_begin", text=text, peer=asked, new=new, files=upload(client, files))
    deadline = time.monotonic() + duration_ms(timeout) / 1000
    answer = {"more": True, "seq": question["question"]}
    while answer["more"]:
        answer = client.call("ask_wait", **question, after=answer["seq"], timeout=_left_s(deadline))
        if answer["more"]:
            for line in answer["text"].splitlines():
                console.hint(line)
    client.show(answer, _say_lines)


def _peer_unless_own(client: Client, peer: str) -> str | None:
    """For a holon of this node, the client acts as that holon from now on."""
    for each in [] if client.acting else client.call("status")["holons"]:
        if peer == each["id"] or peer.casefold() == each["name"].casefold():
            client.acting = each["id"]
            return None
    return peer


def _left_s(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0.001)


def _say_lines(answer: Any) -> None:
    for line in answer["text"].splitlines():
        console.say(line.expandtabs(4))


@app.command(
    epilog=examples("chat", "chat helper --new", "chat helper --file leaf.jpg", "chat tank --as anna")
)
def chat(
    client: Client,
    peer: Annotated[
        str | None, typer.Argument(metavar="[PEER]", help="A name or an id. By default, your own holon.")
    ] = None,
    files: Files = None,
    new: New = False,
    timeout: Timeout = "5m",
) -> None:
    """Talk with a holon: each line is a question. Your own holon's answer appears as its model writes it."""
    if not client.is_running():
        raise client.home.stopped()
    asked = None if peer is None else _peer_unless_own(client, peer)
    if asked is None:
        client.acting = client.call("token.self")["holon_id"]  # a wrong holon is reported before any typing
    attached, has_failed = upload(client, files) or [], False
    if is_typed := sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401  (it gives input() its line editing)
        console.hint(_COMMANDS)
    while (line := _next_line(is_typed)) not in (None, "/quit", "/exit"):
        word, _, rest = (line or "").partition(" ")
        try:
            if line == "/new":
                new, attached = True, []
                console.hint("Your next line begins a new conversation.")
            elif word == "/file" and rest:
                attached += upload(client, [_path_in(rest)]) or []
                console.hint(f"{attached[-1]['name']} goes with your next line.")
            elif word[:1] == "/" and word[1:].isalpha() and not rest:
                console.hint(_COMMANDS)
            elif line:
                given = {"text": line, "peer": asked, "new": new, "files": attached}
                question = client.call("ask_begin", **given, stream=not client.as_json)["question"]
                new, attached = False, []
                _follow(client, question, timeout)
        except HolonError as error:
            console.complain(error)
            has_failed = True
        except KeyboardInterrupt:
            if not is_typed:
                raise
            console.hint("You stopped waiting, and the run goes on. `holon-node runs cancel` stops one.")
    if has_failed and not is_typed:
        raise typer.Exit(1)


def _next_line(is_typed: bool) -> str | None:
    if not is_typed:
        raw = sys.stdin.buffer.readline(1 << 20)
        return raw.decode("utf-8-sig", errors="replace").strip() if raw else None
    try:
        return input("> ").strip()
    except (EOFError, KeyboardInterrupt):
        print()
        return None


def _path_in(typed: str) -> Path:
    """A file that is dragged into a terminal comes in quotes, or with its spaces escaped."""
    return Path(typed.strip().strip("'\"").replace("\\ ", " "))


def _follow(client: Client, question: int, timeout: str) -> None:
    deadline, after, seen = time.monotonic() + duration_ms(timeout) / 1000, question, 0
    printer = _Printer()
    try:
        while True:
            news = client.call(
                "ask_next", question=question, after=after, seen=seen, timeout=_left_s(deadline)
            )
            seen = news["version"]
            if (answer := news["answer"]) is None:
                printer.show_draft(news["draft"])
                time.sleep(_REDRAW_S)
                continue
            if client.as_json:
                print(json.dumps(answer), flush=True)
            else:
                printer.show(answer["text"])
                printer.end()
            if not answer["more"]:
                return
            after = answer["seq"]
    finally:
        printer.end()


class _Printer:
    """Prints a text as it grows."""

    def __init__(self) -> None:
        self._shown = ""

    def show_draft(self, text: str) -> None:
        if not self._shown.startswith(text):  # a model that was asked again may say the same
            self.show(text)

    def show(self, text: str) -> None:
        if not text.startswith(self._shown):
            self.end()
            console.hint("(That was not its answer yet.)")
        lines = text[len(self._shown) :].replace("\r\n", "\n").replace("\t", "    ").split("\n")
        print("\n".join(map(console.clean, lines)), end="", flush=True)
        self._shown = text

    def end(self) -> None:
        if self._shown:
            print(flush=True)
        self._shown = ""
