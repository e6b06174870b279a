"""How the Python API reaches a node. Operations and feeds go by name, so that a client imports no feature."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol

AWAY = ("stopped", "interrupted")  # the codes of the errors that a restart causes

Deliver = Callable[[Any], Awaitable[None]]


class Transport(Protocol):
    async def call(self, operation: str, acting: str | None, arguments: Mapping[str, Any]) -> Any: ...

    async def feed(
        self, feed: str, acting: str | None, arguments: Mapping[str, Any], deliver: Deliver
    ) -> None:
        """Delivers None once the feed has opened, and then its items, until it is cancelled or raises."""
