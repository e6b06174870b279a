"""Request and response over a link, for the frames that carry a `query` number: mail, moves and backups."""

from collections.abc import Callable
from typing import Any, TypeVar

import trio

from holon_node.core.ports import Unreachable
from holon_node.core.runtime import Runtime
from holon_node.peering.channels import links
from holon_node.peering.channels.link import Link, Patience
from holon_protocol.frames import BackupAnswer, Frame, MailAnswer, MoveAnswer

A = TypeVar("A", MailAnswer, MoveAnswer, BackupAnswer)


class _Queries:
    def __init__(self, runtime: Runtime) -> None:
        self.count = 0
        self.answers: dict[tuple[Link, type[Frame], int], Any] = {}  # None until it has come


async def ask(
    runtime: Runtime,
    link: Link,
    question: Callable[[int], Frame],
    kind: type[A],
    timeout_s: float,
    if_lost: str,
) -> A | None:
    """Returns the answer of that kind, or None at the timeout. Raises Unreachable if the link ends first."""
    queries, up = runtime.part(_Queries), runtime.part(links.Links).up
    queries.count += 1
    queries.answers[key := (link, kind, queries.count)] = None
    try:
        link.post(question(queries.count))
        patience = Patience(link, timeout_s)
        while queries.answers[key] is None and patience.lasts():
            if link.node not in up or up[link.node].link is not link:
                raise Unreachable(if_lost)
            with trio.move_on_at(patience.deadline):
                await runtime.signals.wait(key, (links.CHANGED, link.node))
    finally:
        answer: A | None = queries.answers.pop(key)
    return answer


async def answered(runtime: Runtime, link: Link, answer: MailAnswer | MoveAnswer | BackupAnswer) -> None:
    if (key := (link, type(answer), answer.query)) in runtime.part(_Queries).answers:
        runtime.part(_Queries).answers[key] = answer
        runtime.signals.fire(key)
