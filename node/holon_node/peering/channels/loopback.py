"""The wire from this node to itself, so that two holons here exchange the same frames as any others."""

import math

import trio


class LoopWire:
    remote_ip = "127.0.0.1"
    relay = None

    def __init__(self, node: str) -> None:
        self.node = node
        # The couriers' windows bound what is in here.
        self._send, self._receive = trio.open_memory_channel[bytes](math.inf)

    async def send(self, data: bytes) -> None:
        await self._send.send(data)

    async def receive(self) -> bytes:
        return await self._receive.receive()

    def widen(self) -> None:
        """It has no window."""

    async def aclose(self) -> None:
        await trio.lowlevel.checkpoint()
