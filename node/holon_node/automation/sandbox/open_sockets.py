"""The sockets that one run of code, or one instance of a plugin, has open. They end when it does."""

import socket as system
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

import trio

from holon_node.automation.sandbox.secret_insertion import SecretInserter
from holon_node.core.errors import HolonError

SOCKETS = 8
CHUNK_BYTES = 64 * 1024


class Connection:
    """`permission` is the grant that it needs for `where`, as long as it is open."""

    def __init__(
        self, where: str, opened: trio.socket.SocketType, watched: bool, permission: str = "socket"
    ) -> None:
        self.where = where
        self.socket = opened
        self.watched = watched
        self.permission = permission
        self.inserter = SecretInserter(where)
        self._tls: trio.abc.Stream | None = None
        self._grants_of = b""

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
            data = self.inserter.hide(self._grants_of + chunk)
            if self.socket.type == system.SOCK_DGRAM:
                cut = len(data)
            elif chunk:
                cut = len(data) - self.inserter.unfinished(data)
            else:
                self._grants_of = b""
                return data
            self._grants_of = data[cut:]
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
    """One instance's sockets. `watch` is called with each whose data goes to the plugin's handler."""

    def __init__(self, watch: Callable[[int, Connection], None] | None = None) -> None:
        self.watch = watch
        self.open: dict[int, Connection] = {}
        self.numbers = count(1)
        # The sockets of the version that this one is about to replace, which still holds its ports.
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
