"""Stand-ins on loopback for what a real greenhouse has around it: a broker, a forecast and a phone."""

import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import trio

from holon_node.core.equipment import matches
from holon_node.demos.simulated_greenhouse import SimulatedGreenhouse

SPEED = 60

_REPORT_EVERY_S = 0.25
_BACKLOG = 1000
_LARGEST = 64 * 1024
_CONNECT, _PUBLISH, _SUBSCRIBE, _PING = 1, 3, 8, 12
_ACCEPTED = bytes([0, 0, 2, 0x24, 0])  # a CONNACK whose one property is a Maximum QoS of 0
_ENDED = (trio.BrokenResourceError, trio.ClosedResourceError, EOFError, ValueError, LookupError)


class _Reader:
    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream, self._buffer = stream, b""

    async def take(self, count: int) -> bytes:
        while len(self._buffer) < count:
            if count > _LARGEST or not (more := await self._stream.receive_some()):
                raise EOFError
            self._buffer += more
        taken, self._buffer = self._buffer[:count], self._buffer[count:]
        return taken

    async def packet(self) -> tuple[int, bytes]:
        (first,), length = await self.take(1), 0
        for shift in (0, 7, 14):
            (digit,) = await self.take(1)
            length |= (digit & 127) << shift
            if digit < 128:
                break
        return first >> 4, await self.take(length)


def _packet(first: int, body: bytes) -> bytes:
    length = [len(body)] if len(body) < 128 else [len(body) & 127 | 128, len(body) >> 7]
    return bytes([first, *length]) + body


def _text(body: bytes) -> tuple[str, bytes]:
    end = 2 + int.from_bytes(body[:2])
    return body[2:end].decode(), body[end:]


class Surroundings:
    def __init__(self, speed: float = SPEED, reporting: bool = True) -> None:
        self.house = SimulatedGreenhouse(self.publish, trio.current_time, speed)
        self._reporting = reporting
        self.phone: list[str] = []
        self.broker_port = self.web_port = 0
        self._clients: dict[trio.MemorySendChannel[bytes], list[str]] = {}

    async def run(self, task_status: Any = trio.TASK_STATUS_IGNORED) -> None:
        async with trio.open_nursery() as nursery:

            async def listen(serve: Callable[[trio.SocketStream], Awaitable[None]]) -> int:
                listeners: Any = await nursery.start(partial(trio.serve_tcp, serve, 0, host="127.0.0.1"))
                return int(listeners[0].socket.getsockname()[1])

            self.broker_port, self.web_port = await listen(self._broker), await listen(self._web)
            task_status.started()
            while self._reporting:
                self.house.report()
                await trio.sleep(_REPORT_EVERY_S)

    def publish(self, topic: str, payload: str) -> None:
        packet = _packet(0x30, len(topic).to_bytes(2) + topic.encode() + b"\0" + payload.encode())
        for client, filters in self._clients.items():
            if any(matches(each, topic) for each in filters):
                with suppress(trio.WouldBlock):
                    client.send_nowait(packet)

    async def _broker(self, stream: trio.SocketStream) -> None:
        """As much of MQTT 5 as a node needs to reach the devices: QoS 0, and nothing retained."""
        client, outgoing = trio.open_memory_channel[bytes](_BACKLOG)
        self._clients[client] = []

        async def write() -> None:
            with suppress(*_ENDED):
                async for packet in outgoing:
                    await stream.send_all(packet)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(write)
            reader = _Reader(stream)
            with suppress(*_ENDED):
                while True:
                    if answer := self._answer(*await reader.packet(), self._clients[client]):
                        await client.send(answer)
            del self._clients[client]
            nursery.cancel_scope.cancel()

    def _answer(self, kind: int, body: bytes, filters: list[str]) -> bytes | None:
        if kind == _PUBLISH:
            topic, rest = _text(body)
            self.house.hear(topic, rest[1 + rest[0] :].decode())
        elif kind == _SUBSCRIBE:
            rest, before = body[3 + body[2] :], len(filters)
            while rest:
                topic, rest = _text(rest)
                filters.append(topic)
                rest = rest[1:]
            return _packet(0x90, body[:2] + bytes(1 + len(filters) - before))
        return {_CONNECT: _packet(0x20, _ACCEPTED), _PING: _packet(0xD0, b"")}.get(kind)

    async def _web(self, stream: trio.SocketStream) -> None:
        """A GET is for the forecast, which is of a hot day, and a POST is an alert."""
        reader, head = _Reader(stream), b""
        with suppress(*_ENDED):
            while not head.endswith(b"\r\n\r\n"):
                head += await reader.take(1)
            if head.startswith(b"POST"):
                length = head.lower().partition(b"content-length:")[2].split()[0]
                self.phone += (await reader.take(int(length))).decode().split("\n")
            hour = {"temperature_2m": 27, "precipitation": 0, "precipitation_probability": 0}
            hourly = {
                name: [value] * 48 for name, value in {**hour, "et0_fao_evapotranspiration": 0.25}.items()
            }
            body = json.dumps(
                {"hourly": {"time": [int(time.time()) + 3600 * n for n in range(48)], **hourly}}
            )
            await stream.send_all(f"HTTP/1.1 200 OK\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
