"""How the Python API reaches a node, and the direct way to an embedded one."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeVar

from holon_node.core.operations import Call, Deliver, Feed, Operation
from holon_node.core.runtime import Runtime

R = TypeVar("R")


class Transport(Protocol):
    async def call(
        self, operation: Operation[..., R], acting: str | None, arguments: Mapping[str, Any]
    ) -> R: ...

    async def feed(
        self, feed: Feed[..., R], acting: str | None, arguments: Mapping[str, Any], deliver: Deliver[R | None]
    ) -> None: ...


class Direct:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def call(self, operation: Operation[..., R], acting: str | None, arguments: Mapping[str, Any]) -> R:
        return await operation.run(Call(self._runtime, acting), arguments)

    async def feed(
        self, feed: Feed[..., R], acting: str | None, arguments: Mapping[str, Any], deliver: Deliver[R | None]
    ) -> None:
        await feed.run(Call(self._runtime, acting), arguments, deliver)
