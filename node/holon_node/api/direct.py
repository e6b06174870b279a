"""The transport to a node on the caller's own trio loop. It returns the features' own result classes."""

from collections.abc import Mapping
from typing import Any

from holon_node.api.transports import Deliver
from holon_node.core.features import features_of
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime


class Direct:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def call(self, operation: str, acting: str | None, arguments: Mapping[str, Any]) -> Any:
        return (
            await features_of(self._runtime).operations[operation].run(Call(self._runtime, acting), arguments)
        )

    async def feed(
        self, feed: str, acting: str | None, arguments: Mapping[str, Any], deliver: Deliver
    ) -> None:
        await features_of(self._runtime).feeds[feed].run(Call(self._runtime, acting), arguments, deliver)
