"""Puts a question to a keeper's node, and waits for its answer."""

from collections.abc import Callable

from holon_node.core.ports import Unreachable
from holon_node.core.runtime import Runtime
from holon_node.peering.channels import Link, queries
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


async def ask_keeper(
    runtime: Runtime, link: Link, question: Callable[[int], Frame], *expected: str
) -> MailAnswer:
    """Raises Unreachable, or Declined for any outcome but `ok` and those expected."""
    answer = await queries.ask(runtime, link, question, MailAnswer, ANSWER_S, "the link to the keeper ended")
    if answer is None:
        raise Unreachable("the keeper does not answer")
    if answer.outcome not in ("ok", *expected):
        raise Declined(answer.outcome)
    return answer
