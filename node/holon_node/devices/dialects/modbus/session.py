"""One holon's share of a Modbus line, in the shape of a Session."""

from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

import trio

from holon_node.core.equipment import Answer, Equipment, MqttMessage, Refusal
from holon_node.core.ports import Unreachable
from holon_node.core.signals import Signals
from holon_node.devices.dialects.modbus.line import Line
from holon_node.devices.dialects.modbus.messages import request_of
from holon_node.devices.dialects.modbus.wiring import Wiring
from holon_node.devices.hubs.interface import Site

# Each node's lines, by place. They outlast their sessions, since a late answer may too.
_LINES: WeakKeyDictionary[Equipment, dict[str, Line]] = WeakKeyDictionary()


class LineSession:
    def __init__(self, wiring: Wiring, line: Line) -> None:
        self.wiring = wiring
        self._line = line
        self._signals = Signals()
        self._arrivals: deque[MqttMessage | Callable[[], None]] = deque()
        self._is_open = False
        self._failure: str | None = None

    def opened(self) -> None:
        if not self._is_open:
            self._is_open = True
            self._signals.fire(self)

    def broken(self, why: str) -> None:
        self._failure = why
        self._signals.fire(self)

    def deliver(self, arrival: MqttMessage | Callable[[], None]) -> None:
        self._arrivals.append(arrival)
        self._signals.fire(self)

    def _check(self) -> None:
        if self._failure is not None:
            raise Unreachable(self._failure)

    async def wait_until_open(self) -> None:
        while not self._is_open:
            self._check()
            await self._signals.wait(self)

    async def subscribe(self, filters: list[str], refused: Refusal | None = None) -> None:
        """A session hears the results of its own requests, and nothing else."""
        self._check()

    async def publish(
        self, topic: str, payload: bytes, retain: bool = False, answered: Answer | None = None
    ) -> None:
        self._check()
        self._line.submit(self, request_of(payload), answered)

    async def receive(self) -> MqttMessage:
        while True:
            while self._arrivals:
                if isinstance(arrival := self._arrivals.popleft(), MqttMessage):
                    return arrival
                arrival()
            self._check()
            await self._signals.wait(self)


@asynccontextmanager
async def connect(wiring: Wiring, site: Site) -> AsyncIterator[LineSession]:
    line = _LINES.setdefault(site.equipment, {}).setdefault(wiring.place, Line())
    session = LineSession(wiring, line)
    line.join(session)
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(line.serve, site)
            await session.wait_until_open()
            yield session
            await line.finish_writes(session)
            nursery.cancel_scope.cancel()
    finally:
        line.leave(session)
