"""Rewrites the node's advice for somebody who is looking at the page, and not at a terminal.

Errors and concerns give their next step as a command. Where the page can do the same, its name takes the
command's place. Where only the command can, an owner is told where to type it, and others whom to ask.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from holon_node.core.errors import HolonError
from holon_node.core.operations import Role
from holon_node.dashboard.logins import Login

_ASK = "Ask the node's owner."
_WHERE_TO_TYPE = "Commands are typed in a terminal, on the node's machine."


class _Way(NamedTuple):
    command: str  # a pattern for the command's beginning
    role: Role  # the least that can do this on the page
    name: str  # stands for the command
    order: str = ""  # stands for "run" and the command, where "see" and the name will not do


_WAYS = (
    _Way("(health|outputs|sensors(?! --scan))", "view", "the Overview"),
    _Way("(approvals|requests|harm list|task (list|show))", "view", "the Inbox"),
    _Way("(events|why)", "view", "the History"),
    _Way("(peers|trust)", "view", "the Network page"),
    _Way(
        "runs (retry|resolve|cancel)",
        "own",
        "the run on the Arrangement page",
        r"\1 it on the Arrangement page",
    ),
    _Way("runs", "view", "the Arrangement page"),
    _Way("settings", "view", "the Controls page"),
    _Way(r"allow \S+ --add ([^ `]+)", "operate", "the Network page", r"allow “\1” on the Network page"),
    _Way("approve", "operate", "Approve in the Inbox", "approve it in the Inbox"),
    _Way("(disconnect|unblock)", "operate", "the Network page", r"\1 it on the Network page"),
    _Way("groups resume", "operate", "the Arrangement page", "resume it on the Arrangement page"),
    _Way(r"output (\S+) off", "operate", "the Overview", r"switch \1 off on the Overview"),
    _Way(r"output \S+ auto", "operate", "“Back to automatic” on the Overview"),
    _Way(r"set (\w+)", "operate", "the Controls page", r"change \1 on the Controls page"),
    _Way("stop-all", "operate", "Stop all", "press Stop all"),
    _Way("task (input|rate)", "operate", "the task's page in the Inbox"),
    _Way("arm", "own", "arming on the Overview", "arm it on the Overview"),
    _Way(
        "new(?!.* --human)", "own", "“New part” on the Controls page", "use “New part” on the Controls page"
    ),
    _Way("parts", "own", "“Connect parts” on the Controls page", "use “Connect parts” on the Controls page"),
    _Way("(config|edit)", "own", "“Edit configuration” on the Arrangement page"),
    _Way("(invite|connect(?!.* --at))", "own", "Connect in the Inbox", "use Connect in the Inbox"),
)

_SENTENCE_END = re.compile(r"(?<=[.!?]) +(?=[A-Z`])")
_COMMAND = re.compile(r"(?P<run>\b[Rr]un )?`holon-node (?P<words>[^`]*)`")
_OPTION = re.compile(r"(?<![\w`-])--([a-z][a-z-]*)")


def for_the_page(advice: str, login: Login) -> str:
    """Give it only the node's own words: it would rewrite a command that somebody else had written too."""
    sentences = [_rewritten(each, login) for each in _SENTENCE_END.split(advice)]
    if any("holon-node " in each for each in sentences):
        sentences.append(_WHERE_TO_TYPE)
    return " ".join(dict.fromkeys(sentences))


def _rewritten(sentence: str, login: Login) -> str:
    def on_the_page(command: re.Match[str]) -> str:
        for way in _WAYS:
            if (found := re.match(rf"{way.command}(?![\w-])", command["words"])) and login.has(way.role):
                words = found.expand(way.order or f"see {way.name}") if command["run"] else way.name
                return words[0].upper() + words[1:] if command.start() == 0 else words
        return command[0]

    rewritten = _COMMAND.sub(on_the_page, sentence)
    if "holon-node " in rewritten:
        return rewritten if login.has("own") else _ASK
    return _OPTION.sub(lambda option: f"“{option[1].replace('-', ' ')}”", rewritten)


@contextmanager
def errors_for_the_page(login: Login) -> Iterator[None]:
    try:
        yield
    except HolonError as error:
        error.fix = for_the_page(error.fix, login)
        raise
