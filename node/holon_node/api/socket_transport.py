"""How the Python API reaches a node in another process or thread: HTTP, under asyncio or trio.

It drives h11 itself, because importing httpx would double the time that a program takes to start.
"""

import select
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, TypeVar

import anyio
import h11
from anyio.abc import ByteStream, SocketAttribute

from holon_node.api import result_adapters
from holon_node.api.client_types import is_collection
from holon_node.api.node_addresses import Address
from holon_node.api.results import PAYLOADS
from holon_node.api.transports import Deliver
from holon_node.core.errors import HolonError
from holon_node.core.http import paths
from holon_protocol.values import check_data

T = TypeVar("T")

_IDLE_CONNECTIONS = 8
_IDLE_S = 4.0  # less than any server's own limit, so that it never closes one under a request
_FROM_A_PROXY = (502, 503, 504)  # if the body is not a node's
_BROKEN = (OSError, anyio.BrokenResourceError, anyio.EndOfStream, h11.ProtocolError)


class _Connection:
    def __init__(self, stream: ByteStream) -> None:
        self.stream = stream
        self.http = h11.Connection(h11.CLIENT)
        self.used_at = anyio.current_time()

    def is_reusable(self) -> bool:
        """An idle socket becomes readable when the node closes it."""
        descriptor = self.stream.extra(SocketAttribute.raw_socket).fileno()
        if descriptor < 0 or anyio.current_time() - self.used_at > _IDLE_S:
            return False
        watch = select.poll()
        watch.register(descriptor, select.POLLIN)
        return not watch.poll(0)

    async def request(self, head: h11.Request, body: bytes) -> h11.Response:
        events = (head, h11.Data(body), h11.EndOfMessage())
        with suppress(anyio.BrokenResourceError):  # a node may refuse a request before it has read all of it
            await self.stream.send(b"".join(self.http.send(each) or b"" for each in events))
        while not isinstance(response := await self._next_event(), h11.Response):
            pass
        return response

    async def receive(self) -> bytes:
        """More of the response's body, or nothing at its end."""
        event = await self._next_event()
        return bytes(event.data) if isinstance(event, h11.Data) else b""

    async def read(self) -> bytes:
        body = bytearray()
        while chunk := await self.receive():
            body += chunk
        return bytes(body)

    async def _next_event(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.stream.receive(1 << 18))
        return event


class OverSocket:
    """It connects when it is called, so it can be made before the node starts, and outlasts a restart."""

    def __init__(self, address: Address, token: str | None = None) -> None:
        self._address = address
        self._headers = [("host", address.host), ("content-type", "application/json")]
        if token is not None:
            self._headers.append(("authorization", f"Bearer {token}"))
        self._idle: list[_Connection] = []
        self._is_closed = False

    async def aclose(self) -> None:
        self._is_closed = True
        while self._idle:
            await anyio.aclose_forcefully(self._idle.pop().stream)

    async def call(self, operation: str, acting: str | None, arguments: Mapping[str, Any]) -> Any:
        answer = await self.call_for_json(operation, acting, arguments)
        return result_adapters.of(operation).validate_json(answer)

    async def call_for_json(self, operation: str, acting: str | None, arguments: Mapping[str, Any]) -> bytes:
        body = paths.request_body(_as_json(operation, arguments))
        async with self._exchange("POST", paths.target(operation, acting), body) as connection:
            return await _unbroken(connection.read())

    async def feed(
        self, feed: str, acting: str | None, arguments: Mapping[str, Any], deliver: Deliver
    ) -> None:
        item = result_adapters.of(feed)
        async with self._exchange("GET", paths.target(feed, acting, **arguments), b"") as connection:
            await deliver(None)
            unread = bytearray()
            while chunk := await _unbroken(connection.receive()):
                unread += chunk
                if b"\n" in chunk:
                    *lines, unread = unread.split(b"\n")
                    for line in lines:
                        if line.startswith(b"data: "):
                            await deliver(item.validate_json(line.removeprefix(b"data: ")))
        raise paths.interrupted()

    @asynccontextmanager
    async def _exchange(self, verb: str, target: str, body: bytes) -> AsyncIterator[_Connection]:
        """Each wait and feed holds a connection of its own. Closing it tells the node to stop waiting."""
        headers = [*self._headers, ("content-length", str(len(body)))]
        head = h11.Request(method=verb, target=self._address.prefix + target, headers=headers)
        while True:
            async with self._connection() as connection:
                if (response := await _unbroken(connection.request(head, body))).status_code == 200:
                    yield connection
                    return
                error = paths.error_in(await _unbroken(connection.read()))
            if response.status_code != 429:
                is_proxys = error.code == "internal" and response.status_code in _FROM_A_PROXY
                raise paths.interrupted() if is_proxys else error
            # A token is over its rate, and nothing was done.
            seconds = dict(response.headers).get(b"retry-after", b"")
            await anyio.sleep(min(max(int(seconds), 1), 60) if seconds.isdigit() else 1)

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[_Connection]:
        connection = await self._idle_or_new()
        try:
            yield connection
        finally:
            is_whole = connection.http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}
            if is_whole and not self._is_closed and len(self._idle) < _IDLE_CONNECTIONS:
                connection.http.start_next_cycle()
                connection.used_at = anyio.current_time()
                self._idle.append(connection)
            else:
                await anyio.aclose_forcefully(connection.stream)

    async def _idle_or_new(self) -> _Connection:
        if self._is_closed:
            raise RuntimeError("this handle was used after the end of its `with` block")
        while self._idle:
            if (connection := self._idle.pop()).is_reusable():
                return connection
            await anyio.aclose_forcefully(connection.stream)
        return _Connection(await self._address.connect())


async def _unbroken(work: Awaitable[T]) -> T:
    try:
        return await work
    except _BROKEN:
        raise paths.interrupted() from None


def _as_json(operation: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Refuses what JSON would quietly turn into something else, in the words that the node uses."""
    plain = {}
    for key, value in arguments.items():
        try:
            plain[key] = check_data(value) if key in PAYLOADS.get(operation, ()) else _plain(value)
        except (ValueError, RecursionError) as error:
            raise HolonError("invalid", f"{key}: {error}.") from None
    return plain


def _plain(value: Any) -> Any:
    """Takes what the node's validation would: any collection for a list, and bytes for text."""
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="surrogateescape")  # the node refuses what was not UTF-8
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):  # such as a message, whose `data` is a payload
        return {key: check_data(each) if key == "data" else _plain(each) for key, each in value.items()}
    if isinstance(value, Integral):  # such as numpy's
        return int(value)
    if isinstance(value, Real | Decimal):
        return float(value)
    if isinstance(value, datetime):  # in a result that is passed back, such as a listed file
        return value.isoformat()
    if is_collection(value):
        return [_plain(each) for each in value]
    return check_data(value)
