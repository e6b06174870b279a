"""What the limits, a lease and a fallback need of the station that their output belongs to."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from holon_node.core.runtime import Runtime
from holon_node.core.transaction import Transaction
from holon_node.devices.outputs.guard import Guard
from holon_node.devices.outputs.ties.station_ties import Ties
from holon_node.devices.sensors.sensor import Sensor


class StationView(Protocol):
    runtime: Runtime
    holon: str
    sensors: dict[str, Sensor]
    guards: dict[str, Guard]
    ties: Ties
    is_closing: bool
    deciding: Transaction | None

    @property
    def is_starting(self) -> bool: ...

    def start_soon(self, work: Callable[..., Awaitable[None]], *arguments: Any) -> None: ...

    def wake(self) -> None: ...

    async def change(self) -> None: ...

    async def wait_until_described(self) -> None: ...
