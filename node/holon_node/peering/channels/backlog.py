"""Keeps a link reading while earlier frames take long: a heavy envelope is checked, or a slow card flushes.

Otherwise a `stop-all` from that node would wait behind them, and so would the pings that keep the link
alive. All other frames keep their order.
"""

from collections.abc import Awaitable, Callable, Sequence

import trio

from holon_node.peering.channels.courier import WINDOW_BYTES
from holon_node.peering.channels.dispatch import EnvelopeDispatcher
from holon_protocol import limits
from holon_protocol.frames import Bundle, Carried, Frame

_STALL_S = 0.05  # until then the next read waits, and so gathers more for its commit
_WAITING_BYTES = 2 * WINDOW_BYTES  # beyond this the link does stop reading

Handle = Callable[[Sequence[Frame], trio.Nursery], Awaitable[None]]


class Backlog:
    def __init__(self, dispatcher: EnvelopeDispatcher, handle: Handle) -> None:
        self._dispatcher = dispatcher
        self._handle = handle
        self._waiting: list[Frame] = []
        self._bytes = 0  # with those that are under way
        self._is_working = False
        self._progress = trio.Event()

    async def take(self, arrived: Sequence[Frame], nursery: trio.Nursery) -> None:
        rest = []
        for frame in arrived:
            if type(frame) is Carried and self._dispatcher.is_unstored(frame):
                await self._dispatcher.dispatch([frame])
            else:
                rest.append(frame)
        if rest:
            self._waiting += rest
            self._bytes += sum(map(_size_bytes, rest))
            if not self._is_working:
                self._is_working = True
                nursery.start_soon(self._work_off, nursery)
                with trio.move_on_after(_STALL_S):
                    await self._progress.wait()
        while self._bytes > _WAITING_BYTES:
            await self._progress.wait()

    async def _work_off(self, nursery: trio.Nursery) -> None:
        """Takes all that waits as one read. With a commit for each, a slow card would never catch up."""
        while self._waiting:
            arrived, self._waiting, size_bytes = self._waiting, [], self._bytes
            await self._handle(arrived, nursery)
            self._bytes -= size_bytes
            self._progress.set()
            self._progress = trio.Event()
        self._is_working = False


def _size_bytes(frame: Frame) -> int:
    """Frames of other kinds are rare, and count as the most that they could be."""
    if type(frame) is Bundle:
        others = limits.SEAT_BYTES + len(frame.signed) + len(frame.body) + len(frame.root)
        return sum(limits.SEAT_BYTES + len(each.body) for each in frame.earlier) + others
    if type(frame) is not Carried:
        return limits.FRAME_BYTES
    return limits.SEAT_BYTES + len(frame.signed) + len(frame.body or b"") + len(frame.seat or b"")
