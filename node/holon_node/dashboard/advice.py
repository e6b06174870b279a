"""Rewrites the node's advice for somebody who is looking at the page, and not at a terminal.

Errors and concerns give their next step as a command. Where the page can do the same, the sentence becomes
one about the page. Where only the command can, an owner is told where to type it, and others whom to ask.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from holon_node.core.errors import HolonError
from holon_node.core.operations import Role
from holon_node.dashboard.logins import Login

_ASK = "Ask the node's owner."

# By a command's first words: the least role that can do the same on the page, and how.
_ON_THE_PAGE: dict[str, tuple[Role, str]] = {
    "allow": ("operate", "What a peer may do is set on the Network page."),
    "approvals": ("view", "See the Inbox."),
    "approve": ("operate", "A request to connect is answered in the Inbox."),
    "arm": ("own", "Arm it on the Overview."),
    "config": ("own", "See Edit configuration, on the Arrangement page."),
    "connect": ("own", "Use Connect, in the Inbox."),
    "disconnect": ("operate", "A peer that is gone for good can be disconnected on the Network page."),
    "edit": ("own", "Use Edit configuration, on the Arrangement page."),
    "events": ("view", "See the History."),
    "groups resume": ("operate", "Resume it on the Arrangement page."),
    "harm list": ("view", "See the Inbox."),
    "health": ("view", "See the Overview."),
    "invite": ("own", "Use Connect, in the Inbox."),
    "new": ("own", "Use New part, on the Controls page."),
    "output": ("operate", "Switch it on the Overview."),
    "outputs": ("view", "See its tile on the Overview."),
    "peers": ("view", "See the Network page."),
    "requests": ("view", "See the Inbox."),
    "runs": ("view", "See its runs on the Arrangement page."),
    "sensors": ("view", "See its tile on the Overview."),
    "set": ("operate", "Change it on the Controls page."),
    "settings": ("view", "See the Controls page."),
    "skill list": ("operate", "The form for an offer shows what a peer takes."),
    "stop-all": ("operate", "Press Stop all again."),
    "task": ("view", "See the task in the Inbox."),
    "team show": ("view", "See the Network page."),
    "trust": ("view", "The Network page says why."),
    "unblock": ("operate", "Unblock it on the Network page first."),
    "why": ("view", "See the History."),
}
# The page cannot do these, although it can do the rest of their command.
_ONLY_BY_COMMAND = re.compile(r"--scan|--at |runs retry")

_SENTENCE_END = re.compile(r"(?<=[.!?]) +(?=[A-Z`])")
_CLAUSE_END = re.compile(r"; +|, (?=(?:and|then|or) (?:run|use|try|see|`))| (?=and run `)")
_COMMAND = re.compile(r"holon-node ([a-z][a-z-]*)(?: ([a-z]+))?[^`]*")
_ELSEWHERE = re.compile(r"\b(there|its (node|machine|owner)|other machine)\b", re.IGNORECASE)
_OPTION = re.compile(r"(?<![\w`-])--([a-z][a-z-]*)")


def for_the_page(advice: str, login: Login) -> str:
    """Give it only the node's own words: it would rewrite a command that somebody else had written too."""
    sentences = (part for each in _SENTENCE_END.split(advice) for part in _rewritten(each, login))
    return " ".join(dict.fromkeys(sentences))


def _rewritten(sentence: str, login: Login) -> Iterator[str]:
    if (command := _COMMAND.search(sentence)) is None:
        yield _OPTION.sub(lambda found: f"“{found[1].replace('-', ' ')}”", sentence)
        return
    # What comes before the clause with the command is advice of its own.
    *before, clause = _CLAUSE_END.split(sentence[: command.end()])
    kept = [_whole(", ".join(before))] if before else []
    is_elsewhere = _ELSEWHERE.search(clause + sentence[command.end() :]) is not None
    way = _ON_THE_PAGE.get(f"{command[1]} {command[2]}") or _ON_THE_PAGE.get(command[1])
    if way is None or _ONLY_BY_COMMAND.search(command[0]):
        if not login.has("own"):
            yield from (*kept, _ASK)
        else:
            yield sentence if is_elsewhere else f"{sentence.removesuffix('.')} (in a terminal on the node)."
    elif is_elsewhere:
        yield from (*kept, f"On that node's own dashboard: {way[1][0].lower()}{way[1][1:]}")
    else:
        yield from (*kept, way[1] if login.has(way[0]) else _ASK)


def _whole(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


@contextmanager
def errors_for_the_page(login: Login) -> Iterator[None]:
    try:
        yield
    except HolonError as error:
        error.fix = for_the_page(error.fix, login)
        raise
