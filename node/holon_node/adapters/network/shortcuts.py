"""Fewer turns of the scheduler for each frame. libp2p takes a dozen, and they were most of a reply's time."""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import trio
from libp2p.io.trio import TrioTCPStream
from libp2p.stream_muxer.yamux import yamux

_READ_AHEAD_BYTES = 64 * 1024
_FRAME_BYTES = yamux.MAX_MESSAGE_SIZE - yamux.HEADER_SIZE

_original_read = TrioTCPStream.read


class _EagerLock:
    """No checkpoint while it is free. The read or write that it guards has one."""

    def __init__(self) -> None:
        self._lock = trio.Lock()

    async def __aenter__(self) -> None:
        if self._lock.locked():
            await self._lock.acquire()
        else:
            self._lock.acquire_nowait()

    async def __aexit__(self, *raised: object) -> None:
        self._lock.release()


def _with_eager(construct: Callable[..., None], *locks: str) -> Callable[..., None]:
    def constructed(self: Any, *arguments: Any, **options: Any) -> None:
        construct(self, *arguments, **options)
        for name in locks:
            getattr(self, name)  # fails loudly if an upgrade has renamed it
            setattr(self, name, _EagerLock())

    return constructed


async def _read_ahead(self: Any, n: int | None = None) -> bytes:
    """Noise reads each message's length apart, which would be a system call for two bytes."""
    ahead: bytearray = vars(self).setdefault("ahead", bytearray())
    if not ahead and n != 0:
        ahead += await _original_read(self, _READ_AHEAD_BYTES)
    data = bytes(ahead[:n])
    del ahead[:n]
    return data


async def write_some(stream: Any, data: memoryview) -> int:
    """Writes one Yamux frame and returns its size. The stream needs one writer, and room in its window."""
    if stream.closed or stream.send_closed:
        raise trio.ClosedResourceError("the stream is closed")
    size = min(len(data), int(stream.send_window), int(_FRAME_BYTES))
    stream.send_window -= size
    header = struct.pack(yamux.YAMUX_HEADER_FORMAT, 0, yamux.TYPE_DATA, 0, stream.stream_id, size)
    await stream.conn._write_frame(header + data[:size])
    return size


def widen_window(stream: Any) -> None:
    """Triples the window at the next read. One window drains before a sender has signed its next batch."""
    stream._pending_recv_release += 2 * yamux.DEFAULT_WINDOW_SIZE


@cache
def apply() -> None:
    for owner, name, shortcut in (
        (yamux.Yamux, "__init__", _with_eager(yamux.Yamux.__init__, "streams_lock", "_write_lock")),
        (TrioTCPStream, "__init__", _with_eager(TrioTCPStream.__init__, "read_lock", "write_lock")),
        (TrioTCPStream, "read", _read_ahead),
    ):
        setattr(owner, name, shortcut)
