"""TCP, TLS and UDP, by host and port. A socket lasts no longer than the instance that opened it."""

import socket as system
import ssl
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from typing import Annotated

import trio
from pydantic import Field

from holon_node.automation.sandbox.policy import Caller
from holon_node.automation.sandbox.capabilities.capability import capability
from holon_node.automation.sandbox.capabilities.secret_insertion import Inserter, Parts
from holon_node.automation.sandbox.grant_syntax import endpoint, own_endpoint
from holon_node.automation.sandbox.reserved_addresses import check_address
from holon_node.core.errors import HolonError

SOCKETS = 8
CHUNK_BYTES = 64 * 1024
CONNECT_S = 10.0
CA_CHARACTERS = 65_536


class Connection:
    """`permission` is the grant that it needs for `where`, as long as it is open."""

    def __init__(
        self, where: str, opened: trio.socket.SocketType, watched: bool, permission: str = "socket"
    ) -> None:
        self.where = where
        self.socket = opened
        self.watched = watched
        self.permission = permission
        self.inserter = Inserter(where)
        self._tls: trio.abc.Stream | None = None
        self._held = b""

    async def secure(self, host: str, context: ssl.SSLContext) -> None:
        # Few servers say goodbye in TLS before they hang up, which `https_compatible` forgives.
        stream = trio.SocketStream(self.socket)
        self._tls = tls = trio.SSLStream(stream, context, server_hostname=host, https_compatible=True)
        with _as_os_error():
            await tls.do_handshake()

    async def send(self, data: bytes) -> None:
        if self._tls is not None:
            with _as_os_error():
                return await self._tls.send_all(data)
        unsent = memoryview(data)
        while unsent:
            unsent = unsent[await self.socket.send(unsent) :]
        return None

    async def receive(self) -> bytes:
        """Empty once the other side has closed, so an empty datagram is passed over."""
        while True:
            with _as_os_error():
                chunk = await (self._tls.receive_some if self._tls else self.socket.recv)(CHUNK_BYTES)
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


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except trio.BrokenResourceError as error:
        cause = error.__cause__
        raise (cause if isinstance(cause, OSError) else ConnectionError("the connection broke")) from None


class Sockets:
    """One instance's. `watch` is how a mounted plugin is told of a socket whose data it wants."""

    def __init__(self, watch: Callable[[int, Connection], None] | None = None) -> None:
        self.watch = watch
        self.open: dict[int, Connection] = {}
        self.numbers = count(1)
        # Those of the version that this one is about to replace, which still holds its ports.
        self.replaces: Callable[[], Sockets | None] = lambda: None

    def check_room(self, watch: bool) -> None:
        if watch and self.watch is None:
            raise HolonError(
                "refused", "Only a plugin with an @on_data handler can watch a socket.", "Give it one."
            )
        if len(self.open) >= SOCKETS:
            raise HolonError("refused", f"At most {SOCKETS} sockets may be open.", "Close one first.")

    def add(self, connection: Connection) -> int:
        self.open[number := next(self.numbers)] = connection
        if connection.watched and self.watch is not None:
            self.watch(number, connection)
        return number

    def inherited(self, where: str) -> trio.socket.SocketType | None:
        if (older := self.replaces()) is None or older is self:
            return None
        same = (each for each in older.open.values() if (each.permission, each.where) == ("listen", where))
        return next((each.socket.dup() for each in same), None)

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
    caller.require(connection.permission, connection.where)
    return connection


@contextmanager
def _reaching(where: str, patience_s: float) -> Iterator[None]:
    try:
        with trio.fail_after(patience_s):
            yield
    except trio.TooSlowError:
        raise HolonError("timeout", f"{where} was silent for {patience_s:g} s.", "Is it up?") from None
    except ssl.SSLCertVerificationError as error:
        problem = f"The certificate of {where} was not accepted: {error.verify_message.rstrip('.')}."
        fix = "Check the name and this machine's clock. For a private server, give its certificate as ca."
        raise HolonError("refused", problem, fix) from None
    except ssl.SSLError as error:
        problem = f"TLS with {where} failed: {error.reason or 'it hung up'}."
        raise HolonError("unreachable", problem, "Does that port speak TLS?") from None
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


@lru_cache(maxsize=4)
def _trusting(ca: str | None) -> ssl.SSLContext:
    if ca is None:
        import httpx

        return httpx.create_ssl_context()  # the same authorities as for HTTP
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # so the server's own certificate will do
    try:
        context.load_verify_locations(cadata=ca)
    except (ssl.SSLError, TypeError, ValueError):
        fix = "Give the text of a PEM file, from -----BEGIN CERTIFICATE----- on."
        raise HolonError("invalid", "ca holds no certificate.", fix) from None
    return context


def _address(read: Callable[[str, int], str], host: str, port: int) -> str:
    try:
        return read(host, port)
    except ValueError as error:
        raise HolonError("invalid", f"That is not an address: {error}.") from None


@capability("socket.connect", "idempotent")
async def connect(
    caller: Caller,
    host: str,
    port: int,
    udp: bool = False,
    watch: bool = False,
    tls: bool = False,
    ca: Annotated[str, Field(max_length=CA_CHARACTERS)] | None = None,
) -> int:
    caller.require("socket", where := _address(endpoint, host, port))
    if (tls and udp) or (ca is not None and not tls):
        raise HolonError("invalid", "tls is for TCP, and ca is for tls.", "Leave one out.")
    await check_address(caller.call.scope(), host, port)
    _sockets(caller).check_room(watch)
    context = await trio.to_thread.run_sync(_trusting, ca) if tls else None
    with _reaching(where, CONNECT_S):
        connection = Connection(where, await _dial(host.strip("[]"), port, udp), watch)
        try:
            if context is not None:
                await connection.secure(host.strip("[]"), context)
        except BaseException:
            connection.socket.close()
            raise
    connection.inserter.watch_for_all(caller)
    return _sockets(caller).add(connection)


@capability("socket.listen", "idempotent")
async def listen(caller: Caller, host: str, port: int, watch: bool = False) -> int:
    caller.require("listen", where := _address(own_endpoint, host, port))
    (sockets := _sockets(caller)).check_room(watch)
    if (opened := sockets.inherited(where)) is None:
        try:
            opened = _bind(host.strip("[]"), port)
        except OSError as error:
            fix = "Choose a free port, on an address of this machine."
            raise HolonError("refused", f"Cannot listen on {where}: {error.strerror}.", fix) from None
    return sockets.add(Connection(where, opened, watch, "listen"))


def _bind(host: str, port: int) -> trio.socket.SocketType:
    with system.socket(system.AF_INET6 if ":" in host else system.AF_INET, system.SOCK_DGRAM) as bound:
        bound.bind((host, port))
        return trio.socket.from_stdlib_socket(bound.dup())


@capability("socket.send", "once")
async def send(caller: Caller, socket: int, data: Parts) -> None:
    connection = _connection(caller, socket)
    if connection.permission == "listen":
        raise HolonError("refused", "A listening socket only receives.", "Send with sockets.connect.")
    filled = connection.inserter.fill(caller, data, in_a_line=True)

    async def act() -> None:
        with _reaching(connection.where, CONNECT_S):
            await connection.send(filled)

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


CAPABILITIES = (connect, listen, send, receive, close)
