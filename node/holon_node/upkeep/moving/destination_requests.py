"""The old node's questions to the new one. Each may be asked again, so a broken link costs only time."""

import trio

from holon_node.core.errors import HolonError
from holon_node.core.ports import Unreachable
from holon_node.core.runtime import Runtime
from holon_node.peering.channels import links, queries
from holon_protocol.frames import MoveAnswer, MoveQuestion
from holon_protocol.tickets import MoveTicket

ANSWER_S = 120.0

_AGAIN_S = 1.0


async def ask(runtime: Runtime, ticket: MoveTicket, question: MoveQuestion, patience_s: float) -> MoveAnswer:
    """`patience_s` is for how long a node that is out of reach is dialled again."""

    def numbered(query: int) -> MoveQuestion:
        return question.changed(query=query)

    deadline = trio.current_time() + patience_s
    while True:
        try:
            link = (await runtime.part(links.Links).reach(ticket.node, ticket.addresses)).link
            link.welcome()
            answer = await queries.ask(runtime, link, numbered, MoveAnswer, ANSWER_S, "the link broke")
            if answer is None:
                raise Unreachable("it does not answer")
            return answer
        except Unreachable as error:
            if trio.current_time() >= deadline:
                problem = f"The new node is out of reach: {error}."
                raise HolonError(
                    "unreachable", problem, "Check that it is running, and can be reached."
                ) from None
        await trio.sleep(_AGAIN_S)
