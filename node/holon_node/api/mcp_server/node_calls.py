"""Calls the node's operations, and tries again while the node restarts."""

import json
from collections.abc import Mapping
from typing import Any, Protocol

import trio

from holon_node.core.errors import HolonError

RESTART_S = 10.0  # for so long a call waits for a node that is not running

_RETRY_S = 0.25


class JsonTransport(Protocol):
    async def call_for_json(
        self, operation: str, acting: str | None, arguments: Mapping[str, Any]
    ) -> bytes: ...


class NodeCalls:
    def __init__(self, transport: JsonTransport, acting: str | None) -> None:
        self._transport = transport
        self._acting = acting

    async def call(
        self,
        operation: str,
        arguments: Mapping[str, Any],
        *,
        repeatable: bool = True,
        patience_s: float = RESTART_S,
    ) -> Any:
        """The result as plain JSON. Only a `repeatable` call is made again after its answer was lost."""
        give_up_at = trio.current_time() + patience_s
        lost: HolonError | None = None
        while True:
            try:
                return json.loads(await self._transport.call_for_json(operation, self._acting, arguments))
            except HolonError as error:
                if error.code != "stopped" and not (error.code == "interrupted" and repeatable):
                    raise
                if error.code == "interrupted":
                    lost = error
                if trio.current_time() >= give_up_at:
                    # "Stopped" would say that nothing was done, and after a lost answer that is not known.
                    raise lost or error from None
            await trio.sleep(_RETRY_S)
