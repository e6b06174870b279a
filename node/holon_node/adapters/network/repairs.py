"""Ways around defects of py-libp2p 0.8.1. They override private methods, hence the exact pin."""

import logging
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import trio
from libp2p.io import msgio
from libp2p.io.abc import Reader
from libp2p.io.exceptions import IncompleteReadError
from libp2p.io.trio import TrioTCPStream
from libp2p.network.connection.raw_connection import RawConnection
from libp2p.network.connection.swarm_connection import SwarmConn
from libp2p.network.swarm import Swarm
from libp2p.protocol_muxer.exceptions import MultiselectCommunicatorError
from libp2p.protocol_muxer.multiselect_communicator import MultiselectCommunicator
from libp2p.stream_muxer.yamux.yamux import DEFAULT_WINDOW_SIZE, Yamux, YamuxStream
from libp2p.utils.varint import decode_uvarint_from_stream
from multiaddr import Multiaddr

STALL_S = 10.0
SLOWEST_BYTES_PER_S = 2000
STREAMS = 16
UNREAD_BYTES = 4 * DEFAULT_WINDOW_SIZE
UNCLAIMED = 64
PROTOCOL_NAME_BYTES = 1024

log = logging.getLogger(__name__)
# With no handler, libp2p prints each failed dial bare on stderr: all day, while a peer's laptop is shut.
logging.getLogger("libp2p").addHandler(logging.NullHandler())

_Method = Callable[[Any], Awaitable[None]]

_extra: Counter[Any] = Counter()  # the streams that a connection may have beyond STREAMS

_original_read_data_body = Yamux._read_data_body


class RepairedSwarm(Swarm):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # Inbound sockets that have not opened our protocol yet, oldest first.
        self._unclaimed: dict[Any, trio.CancelScope] = {}

    async def _do_handle_inbound_connection(
        self, read_write_closer: Any, maddr: Any, failure_event: Any
    ) -> None:
        """The original holds its slot until the swarm ends, so a host refuses its 251st caller ever."""
        caller = read_write_closer.get_remote_address()
        try:
            with trio.move_on_after(STALL_S) as timeout:
                self._admit(caller, timeout)
                muxed: Any = await self.upgrade_inbound_raw_conn(
                    RawConnection(read_write_closer, False), maddr
                )
                await muxed.event_closed.wait()
        except Exception as error:
            log.debug("An inbound connection failed: %r", error)
        finally:
            self._unclaimed.pop(caller, None)

    async def take(self, stream: Any) -> None:
        """Treats a circuit, or a socket that we punched through a NAT, as a caller. Returns when it ends."""
        await self._handle_inbound_connection(stream, Multiaddr("/p2p-circuit"))

    def _admit(self, caller: Any, timeout: trio.CancelScope) -> None:
        """Callers that say nothing must not use up the slots: the oldest makes way."""
        self._unclaimed[caller] = timeout
        if len(self._unclaimed) > UNCLAIMED:
            self._unclaimed.pop(next(iter(self._unclaimed))).cancel()

    def claim(self, connection: Any) -> trio.CancelScope | None:
        """Keeps an inbound connection open, until the scope that it gives ends. None after the first time."""
        timeout = self._unclaimed.pop(connection.get_remote_address(), None)
        if timeout is not None:
            timeout.deadline = math.inf
        return timeout

    async def notify_disconnected(self, conn: Any) -> None:
        """The original also tells the auto-connector, which keeps the id of every caller for ever."""
        await self._notify("disconnected", conn)

    def _schedule_prune(self) -> None:
        """The node chooses which links to drop."""


@contextmanager
def widened(connection: Any, streams: int) -> Iterator[None]:
    """Makes room for streams that we have agreed to, such as circuits."""
    _extra[connection] += streams
    try:
        yield
    finally:
        _extra[connection] -= streams
        if not _extra[connection]:
            del _extra[connection]


def forget(stream: Any) -> None:
    """Yamux keeps a stream until the peer has closed it too and all is read, and leaves its reader asleep."""
    connection, muxed = stream.muxed_conn, stream.muxed_stream
    muxed.closed = muxed.recv_closed = True
    connection.stream_buffers.pop(muxed.stream_id, None)
    if (waiting := connection.stream_events.get(muxed.stream_id)) is not None:
        waiting.set()
    connection._finalize_stream_locked(muxed, fully_closed=True)
    stream.swarm_conn.remove_stream(stream)


async def _write_frame(self: Yamux, data: bytes) -> None:
    """A write that is cancelled half-way corrupts the Noise stream for every user of the connection."""
    if len(self.streams) > STREAMS + _extra[self]:  # each stream that the peer opens is answered through here
        await _abandon(self, "it opened too many streams")
    with trio.CancelScope(shield=True) as writing:
        async with self._write_lock:
            # The kernel may take a whole frame at once, and then no more until that has left.
            waiting_bytes = len(data) + vars(self).get("written_bytes", 0)
            vars(self)["written_bytes"] = len(data)
            writing.deadline = trio.current_time() + STALL_S + waiting_bytes / SLOWEST_BYTES_PER_S
            await self.secured_conn.write(data)
    if writing.cancelled_caught:
        await _abandon(self, "it stopped reading")


async def _read_data_body(self: Yamux, length: int) -> bytes:
    """Yamux does not hold a peer to its window, so a stranger could fill our memory."""
    # One that is opened, filled and reset in one frame is never answered.
    if len(self.streams) > STREAMS + _extra[self]:
        await _abandon(self, "it opened too many streams")
    if (
        length + sum(map(len, self.stream_buffers.values()))
        > UNREAD_BYTES + _extra[self] * DEFAULT_WINDOW_SIZE
    ):
        await _abandon(self, "it sent more than its window")
    return await _original_read_data_body(self, length)


async def _abandon(connection: Yamux, why: str) -> None:
    with trio.CancelScope(shield=True):
        await connection.secured_conn.close()
    raise trio.BrokenResourceError(f"dropped the connection: {why}")


async def _release_window(self: YamuxStream, *, bytes_read: int = 0) -> None:
    """Keeps the window fixed. The original grows it to 16 MiB, and sends an update after every read."""
    self._pending_recv_release += bytes_read
    if self._pending_recv_release >= DEFAULT_WINDOW_SIZE // 4:
        released, self._pending_recv_release = self._pending_recv_release, 0
        self.recv_window += released
        await self.send_window_update(released)


async def _do_nothing(self: Any) -> None:
    """Replaces two loops of Yamux that would wake an idle node.

    STREAMS bounds what its sweeper swept, and its pings only tuned the window.
    """


async def _read_exactly(reader: Reader, count: int) -> bytes:
    """The original gives up after 100 reads, so a large Noise message fails on a path of small packets."""
    data = bytearray()
    while len(data) < count:
        more = await reader.read(count - len(data))
        if not more:
            raise IncompleteReadError("the connection ended", expected_bytes=count, received_bytes=len(data))
        data += more
    return bytes(data)


async def _read_protocol_name(self: MultiselectCommunicator) -> str:
    """The original believes any length, and so allocates gigabytes for a caller that has proved nothing."""
    try:
        length = await decode_uvarint_from_stream(self.read_writer)
        if not 0 < length <= PROTOCOL_NAME_BYTES:
            raise ValueError(f"a protocol name of {length} bytes")
        return (await _read_exactly(self.read_writer, length)).decode().removesuffix("\n")
    except Exception as error:
        raise MultiselectCommunicatorError("could not read a protocol name") from error


def _remote_address(self: TrioTCPStream) -> tuple[str, int] | None:
    """The original has no answer for IPv6."""
    if self._cached_remote_address is None:
        with suppress(OSError):
            self._cached_remote_address = self.stream.socket.getpeername()[:2]
    return self._cached_remote_address


def _contained(start: _Method, end: _Method) -> _Method:
    """An exception in one connection's task would end the whole swarm. Now it ends that connection."""

    async def contained(self: Any) -> None:
        try:
            await start(self)
        except Exception as error:
            log.debug("A connection failed: %r", error)
            await end(self)

    return contained


@cache
def apply() -> None:
    """libp2p builds these classes by name, so a subclass would never be used."""
    for owner, name, repair in (
        (Yamux, "_write_frame", _write_frame),
        (Yamux, "_read_data_body", _read_data_body),
        (Yamux, "_stale_stream_sweeper", _do_nothing),
        (Yamux, "_measure_rtt_loop", _do_nothing),
        (YamuxStream, "_auto_tune_and_send_window_update", _release_window),
        (Yamux, "start", _contained(Yamux.start, Yamux._cleanup_on_error)),
        (SwarmConn, "start", _contained(SwarmConn.start, SwarmConn.close)),
        (MultiselectCommunicator, "read", _read_protocol_name),
        (msgio, "read_exactly", _read_exactly),
        (TrioTCPStream, "get_remote_address", _remote_address),
    ):
        getattr(owner, name)  # fails loudly if an upgrade has renamed it
        setattr(owner, name, repair)
