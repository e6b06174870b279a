"""Turns a node's answers into the classes of `results.py`."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from holon_node.api.results import RETURNS
from holon_node.api.transports import Deliver, Transport


@cache
def of(name: str) -> TypeAdapter[Any]:
    """For what an operation returns, or a feed delivers."""
    return TypeAdapter(RETURNS[name])


class Converting:
    """Wraps the transport to an embedded node, so that its results equal those of an attached one."""

    def __init__(self, direct: Transport) -> None:
        self._direct = direct

    async def call(self, operation: str, acting: str | None, arguments: Mapping[str, Any]) -> Any:
        result = await self._direct.call(operation, acting, arguments)
        return of(operation).validate_python(result, from_attributes=True)

    async def feed(
        self, feed: str, acting: str | None, arguments: Mapping[str, Any], deliver: Deliver
    ) -> None:
        async def convert(item: Any) -> None:
            await deliver(None if item is None else of(feed).validate_python(item, from_attributes=True))

        await self._direct.feed(feed, acting, arguments, convert)
