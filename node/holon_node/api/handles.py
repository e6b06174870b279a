"""The Python API's objects. Their methods are the CLI's commands, and raise HolonError where those fail."""

from collections.abc import AsyncIterator, Callable
from typing import Any

import trio

from holon_node.api import jobs
from holon_node.api.methods import HolonMethods, NodeMethods
from holon_node.core.steps import Event


class Holon(HolonMethods):
    """One holon, with its owner's authority."""

    async def follow(
        self, *, type: str | None = None, stream: str | None = None, task: str | None = None, after: int = 0
    ) -> AsyncIterator[Event]:
        """The matching history after `after`, and then each new event, for ever."""
        while True:
            page = await self.events(type=type, stream=stream, task=task, after=after, wait="1h")
            for event in page.events:
                yield event
            after = page.cursor

    async def serve(
        self,
        domain: str,
        function: Callable[..., Any],
        *,
        idempotent: bool = False,
        concurrency: int = 32,
        task_status: Any = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Does the domain's tasks with `function`, until cancelled. A task's input is its arguments.

        Returning completes the task, raising fails it, and the requester's cancel cancels the call.
        If this program or the node dies meanwhile the task fails, unless `idempotent` says that the
        function is safe to call again.
        """
        server = jobs.Server(self._transport, self._acting, function, concurrency)
        await server.run(domain, idempotent, task_status)


class Node(NodeMethods):
    """A running node, embedded or attached."""

    def holon(self, name: str | None = None) -> Holon:
        """The holon with that name or id. None means the only one."""
        return Holon(self._transport, name)
