"""TCP and UDP, by host and port. A socket lasts no longer than the instance that opened it."""

import socket as system
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Annotated

import trio
from pydantic import Field

from holon_node.core.errors import HolonError
from holon_node.sandbox.callers import Caller
from holon_node.sandbox.capabilities.declaring import capability
from holon_node.sandbox.capabilities.inserting import Inserter, Parts
from holon_node.sandbox.grammar import endpoint
from holon_node.sandbox.reserving import check_address

SOCKETS = 8
CHUNK_BYTES = 64 * 1024
CONNECT_S = 10.0


class Connection:
    def __init__(self, where: str, opened: trio.socket.SocketType, watched: bool) -> None:
        self.where = where
        self.socket = opened
        self.watched = watched
        self.inserter = Inserter(where)
        self._held = b""

    async def receive(self) -> bytes:
        """Empty once the other side has closed."""
        while True:
            chunk = await self.socket.recv(CHUNK_BYTES)
            data = self.inserter.hide(self._held + chunk)
            if self.socket.type == system.SOCK_DGRAM:
                cut = len(data)
            elif chunk:
                cut = len(data) - self.inserter.unfinished(data)
            else:
                self._held = b""
                return data
            self._held = data[cut:]
            if cut:
                return data[:cut]


class Sockets:
    """One instance's. `watch` is how a mounted plugin is told of a socket whose data it wants."""

    def __init__(self, watch: Callable[[int, Connection], None] | None = None) -> None:
        self.watch = watch
        self.open: dict[int, Connection] = {}
        self.numbers = count(1)

    def close(self, number: int) -> None:
        if (connection := self.open.pop(number, None)) is not None:
            connection.socket.close()

    def close_all(self) -> None:
        for number in list(self.open):
            self.close(number)


def _sockets(caller: Caller) -> Sockets:
    assert caller.sockets is not None
    return caller.sockets


def _connection(caller: Caller, number: int) -> Connection:
    if (connection := _sockets(caller).open.get(number)) is None:
        raise HolonError("unknown", f"Socket {number} is closed.", "Connect again.")
    caller.require("socket", connection.where)
    return connection


@contextmanager
def _reaching(where: str, patience_s: float) -> Iterator[None]:
    try:
        with trio.fail_after(patience_s):
            yield
    except trio.TooSlowError:
        raise HolonError("timeout", f"{where} was silent for {patience_s:g} s.", "Is it up?") from None
    except (OSError, UnicodeError) as error:
        why = getattr(error, "strerror", None) or error
        raise HolonError("unreachable", f"{where}: {why}.", "Is it up?") from None


async def _dial(host: str, port: int, udp: bool) -> trio.socket.SocketType:
    if not udp:
        try:
            stream = await trio.open_tcp_stream(host, port)
        except OSError as error:  # the reason is in the attempts that it gathered
            raise getattr(error.__cause__, "exceptions", [error])[0] from None
        stream.setsockopt(system.SOL_SOCKET, system.SO_KEEPALIVE, 1)
        return stream.socket
    (family, kind, protocol, _, address), *_ = await trio.socket.getaddrinfo(
        host, port, type=system.SOCK_DGRAM
    )
    opened = trio.socket.socket(family, kind, protocol)
    await opened.connect(address)  # which closes the socket if it is cancelled
    return opened


@capability("socket.connect", "idempotent")
async def connect(caller: Caller, host: str, port: int, udp: bool = False, watch: bool = False) -> int:
    try:
        where = endpoint(host, port)
    except ValueError as error:
        raise HolonError("invalid", f"That is not an address: {error}.") from None
    caller.require("socket", where)
    await check_address(caller.call.scope(), host, port)
    sockets = _sockets(caller)
    if watch and sockets.watch is None:
        raise HolonError(
            "refused", "Only a plugin with an @on_data handler can watch a socket.", "Give it one."
        )
    if len(sockets.open) >= SOCKETS:
        raise HolonError("refused", f"At most {SOCKETS} sockets may be open.", "Close one first.")
    with _reaching(where, CONNECT_S):
        connection = Connection(where, await _dial(host.strip("[]"), port, udp), watch)
    sockets.open[number := next(sockets.numbers)] = connection
    connection.inserter.watch_for_all(caller)
    if watch and sockets.watch is not None:
        sockets.watch(number, connection)
    return number


@capability("socket.send", "once")
async def send(caller: Caller, socket: int, data: Parts) -> None:
    connection = _connection(caller, socket)
    filled = connection.inserter.fill(caller, data)

    async def act() -> None:
        with _reaching(connection.where, CONNECT_S):
            unsent = memoryview(filled)
            while unsent:
                unsent = unsent[await connection.socket.send(unsent) :]

    await caller.perform("socket.send", {"to": connection.where}, "once", act)


@capability("socket.receive", "read")
async def receive(caller: Caller, socket: int, timeout: Annotated[float, Field(gt=0)] = 10) -> str:
    connection = _connection(caller, socket)
    if connection.watched:
        raise HolonError("refused", "What arrives on a watched socket goes to the @on_data handler.")
    with _reaching(connection.where, timeout):
        return b64encode(await connection.receive()).decode()


@capability("socket.close", "idempotent")
async def close(caller: Caller, socket: int) -> None:
    _sockets(caller).close(socket)


CAPABILITIES = (connect, send, receive, close)
