"""The holons for which a feature is still loading something into memory, after a start.

A decision cannot wait. So whoever is about to ask for one that needs the data waits here first, and the
rest of the node goes on.
"""

import trio

from holon_node.core.runtime import Runtime


class Loading(dict[str, trio.Event]):
    """By holon."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__()

    def begin(self, holon_id: str) -> None:
        self.setdefault(holon_id, trio.Event())

    def end(self, holon_id: str) -> None:
        if (ended := self.pop(holon_id, None)) is not None:
            ended.set()

    async def wait_for(self, holon_id: str) -> None:
        if holon_id in self:
            await self[holon_id].wait()
