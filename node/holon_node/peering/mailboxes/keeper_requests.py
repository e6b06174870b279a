"""Puts a question to a keeper's node, and waits for its answer."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import trio

from holon_node.core.ports import Unreachable
from holon_node.core.runtime import Runtime
from holon_node.peering.channels import Link, Links, links
from holon_protocol.frames import Frame, MailAnswer

ANSWER_S = 60.0

_REFUSALS = {
    "not-allowed": "the keeper does not allow this holon a mailbox",
    "no-box": "the keeper has no mailbox for it",
    "full": "the mailbox is full",
    "storage": "the keeper cannot store anything",
}


class Declined(Unreachable):
    def __init__(self, outcome: str) -> None:
        super().__init__(_REFUSALS.get(outcome, f"the keeper answered {outcome}"))
        self.outcome = outcome


class Questions:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._asked = 0
        self._open: dict[tuple[Link, int], MailAnswer | None] = {}
        self._turns: WeakKeyDictionary[Link, trio.Lock] = WeakKeyDictionary()

    def turn(self, link: Link) -> trio.Lock:
        """For the pieces of one parcel, which must not mix with another's."""
        return self._turns.setdefault(link, trio.Lock())

    async def ask(self, link: Link, question: Callable[[int], Frame], *expected: str) -> MailAnswer:
        """Raises Unreachable, or Declined for any outcome but `ok` and those expected."""
        self._asked += 1
        key = link, self._asked
        self._open[key] = None
        try:
            link.post(question(self._asked))
            with trio.move_on_after(ANSWER_S):
                while (answer := self._open[key]) is None:
                    line = self._runtime.part(Links).up.get(link.node)
                    if line is None or line.link is not link:
                        raise Unreachable("the link to the keeper ended")
                    await self._runtime.signals.wait(key, (links.CHANGED, link.node))
                if answer.outcome not in ("ok", *expected):
                    raise Declined(answer.outcome)
                return answer
            raise Unreachable("the keeper does not answer")
        finally:
            del self._open[key]

    def hear(self, link: Link, answer: MailAnswer) -> None:
        if (key := (link, answer.query)) in self._open:
            self._open[key] = answer
            self._runtime.signals.fire(key)


async def hear(runtime: Runtime, link: Link, answer: MailAnswer) -> None:
    runtime.part(Questions).hear(link, answer)
