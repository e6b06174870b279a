"""The Wire port on one libp2p stream. The stream owns its connection, and closes it."""

from typing import Any

import trio

from holon_node.adapters.network import shortcuts
from holon_node.adapters.network.dialler import host_of
from holon_node.core.ports import Unreachable

_READ_BYTES = 256 * 1024
_FIRST_POLL_S = 0.001
_LONGEST_POLL_S = 0.05


class StreamWire:
    def __init__(self, stream: Any) -> None:
        # Below libp2p's NetStream, whose lock on each read and write only tracks a state that we never ask.
        self._stream = stream.muxed_stream
        self.connection = stream.muxed_conn
        self.node = str(self.connection.peer_id)
        host = host_of(self.connection)
        self.relay = host if host.startswith("/") else None
        self.remote_ip = "" if self.relay else host
        self.closed = trio.Event()
        self._is_wide = False

    async def send(self, data: bytes) -> None:
        await write_all(self._stream, data, self.closed)

    async def receive(self) -> bytes:
        try:
            data: bytes = await self._stream.read(_READ_BYTES)
        except Exception:
            return b""
        return data

    def widen(self) -> None:
        if not self._is_wide:
            self._is_wide = True
            shortcuts.widen_window(self._stream)

    async def aclose(self) -> None:
        self.closed.set()
        await hang_up(self.connection)


async def write_all(stream: Any, data: bytes, closed: trio.Event) -> None:
    rest = memoryview(data)
    while rest:
        await _wait_for_window(stream, closed)
        try:
            rest = rest[await shortcuts.write_some(stream, rest) :]
        except Exception as error:
            raise Unreachable(f"the connection broke ({error})") from None


async def _wait_for_window(stream: Any, closed: trio.Event) -> None:
    """Yamux would give up after 5 s, which a peer on a slow disk or link can take.

    It has no event for this. The link's heartbeat ends the wait if the peer is dead.
    """
    pause_s = _FIRST_POLL_S
    while not (closed.is_set() or stream.closed):
        if stream.send_window > 0:
            return
        await trio.sleep(pause_s)
        pause_s = min(2 * pause_s, _LONGEST_POLL_S)
    raise Unreachable("the connection has ended")


async def hang_up(connection: Any) -> None:
    """Closes the socket, and leaves libp2p to clean up. Its own `close` would wait for the peer."""
    with trio.CancelScope(shield=True):
        await connection.secured_conn.close()
