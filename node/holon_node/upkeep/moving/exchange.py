"""The old node's questions to the new one. Each may be asked again, so a broken link costs only time."""

import trio

from holon_node.core.errors import HolonError
from holon_node.core.ports import Unreachable
from holon_node.core.runtime import Runtime
from holon_node.peering.channels import Link, links
from holon_protocol.frames import MoveAnswer, MoveQuestion
from holon_protocol.tickets import MoveTicket

ANSWER_S = 120.0

_AGAIN_S = 1.0


class _Questions:
    def __init__(self, runtime: Runtime) -> None:
        self.asked = 0
        self.open: dict[tuple[Link, int], MoveAnswer | None] = {}


async def ask(runtime: Runtime, ticket: MoveTicket, question: MoveQuestion, patience_s: float) -> MoveAnswer:
    """`patience_s` is for how long a node that is out of reach is dialled again."""
    deadline = trio.current_time() + patience_s
    while True:
        try:
            line = await runtime.part(links.Links).reach(ticket.node, ticket.addresses)
            return await _ask_on(runtime, line.link, question)
        except Unreachable as error:
            if trio.current_time() >= deadline:
                problem = f"The new node is out of reach: {error}."
                raise HolonError(
                    "unreachable", problem, "Check that it is running, and can be reached."
                ) from None
        await trio.sleep(_AGAIN_S)


async def _ask_on(runtime: Runtime, link: Link, question: MoveQuestion) -> MoveAnswer:
    questions, up = runtime.part(_Questions), runtime.part(links.Links).up
    questions.asked += 1
    questions.open[key := (link, questions.asked)] = None
    link.welcome()
    link.post(question.changed(query=questions.asked))
    try:
        with trio.move_on_after(ANSWER_S):
            while (answer := questions.open[key]) is None:
                if link.node not in up or up[link.node].link is not link:
                    raise Unreachable("the link broke")
                await runtime.signals.wait(key, (links.CHANGED, link.node))
            return answer
        raise Unreachable("it does not answer")
    finally:
        del questions.open[key]


async def answered(runtime: Runtime, link: Link, answer: MoveAnswer) -> None:
    if (key := (link, answer.query)) in runtime.part(_Questions).open:
        runtime.part(_Questions).open[key] = answer
        runtime.signals.fire(key)
