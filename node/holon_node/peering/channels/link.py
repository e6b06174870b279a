"""A link: the one long-lived stream to another node, with its frames, heartbeat and clocks."""

import logging
import math
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from functools import lru_cache

import trio

from holon_node.core.addresses import as_ip, dialable, read_address
from holon_node.core.damage import Damaged
from holon_node.core.large_data import in_slices
from holon_node.core.ports import Unreachable, Wire
from holon_node.core.runtime import Runtime
from holon_node.peering.channels import routes
from holon_node.peering.channels.send_queue import LEAST_BYTES, SendQueue
from holon_protocol import frames, limits
from holon_protocol.cbor_slices import is_light
from holon_protocol.envelopes import Envelope
from holon_protocol.errors import Invalid
from holon_protocol.expiry import Sighting

PING_S = 10.0
QUIET_S = 12.0  # a ping is overdue, though the link may yet recover
SILENCE_S = 30.0
GREETING_S = 10.0
SOON_S = 0.04
HELD_UP_S = 900.0  # the longest that a question waits for a slow link, besides its own timeout

# What a node that hosts none of our peers may use before it must dial again.
STRANGER_FRAMES = 1024
STRANGER_S = 120.0
BAD_FRAMES = 64

_QUEUE_BYTES = 16 * 1024 * 1024
_STRANGER_QUEUE_BYTES = 1024 * 1024
_ROOM_BYTES = 256 * 1024
_URGENT_KINDS = "devices."  # such as `stop-all`, which LINK-ORDER lets pass other envelopes

# Takes the frames of one read. What it starts in the nursery ends with the link.
Handle = Callable[[Sequence[frames.Frame], trio.Nursery], Awaitable[None]]

log = logging.getLogger(__name__)


@lru_cache(maxsize=256)
def _own_addresses(advertised: tuple[str, ...], ip: str) -> tuple[str, ...]:
    usable = dialable(advertised, told_by=ip)
    return tuple(each for each in usable if (read := read_address(each)) and read.ip == as_ip(ip))


async def _unpacked(raw: bytes) -> frames.Frame:
    return frames.unpack(raw) if is_light(raw) else await in_slices(frames.unpack_in_slices(raw))


class Link:
    def __init__(self, runtime: Runtime, wire: Wire, *, dialled: bool) -> None:
        self._runtime = runtime
        self.wire = wire
        self.node = wire.node
        self.ip = wire.remote_ip
        self.relay = wire.relay
        self.dialled = dialled
        self.hello: frames.Hello | None = None
        self.takes_bundles = False
        self._own_extensions: Sequence[str] = ()
        self.sighting: Sighting | None = None
        self._sighted_s = 0
        self._arriving_until = -math.inf  # a large frame counts as under way until then
        self.greeted = trio.Event()  # we have the peer's hello, and a reading of its clock
        self._opened_ms = runtime.clock.steady_ms()
        self._scope = trio.CancelScope()
        self._silence = trio.CancelScope(deadline=trio.current_time() + GREETING_S)
        self._queue = SendQueue(is_paced=False)
        self._splitter = frames.Splitter()
        self._owed: dict[Hashable, Callable[[], None]] = {}
        self._owed_by = math.inf
        self._fill: Callable[[], None] | None = None
        self._resting = trio.CancelScope()
        self._known = False
        self._stranger_frames = 0
        self._bad_frames = 0

    @property
    def clock_ms(self) -> int:
        return self._runtime.clock.steady_ms() - self._opened_ms

    @property
    def quiet_at(self) -> float:
        """When the peer's next ping is overdue unless something arrives first, on trio's clock."""
        return self._silence.deadline - SILENCE_S + QUIET_S

    @property
    def known(self) -> bool:
        if not self._known:
            with suppress(Damaged):
                self._known = routes.is_known(self._runtime.view, self.node)
        return self._known

    def welcome(self) -> None:
        """Lifts the limits on a stranger's link, for a node that the owner has named in some other way."""
        self._known = True

    @property
    def addresses(self) -> tuple[str, ...]:
        """What the peer advertises on the IP that it speaks from. Any other could be a third party's."""
        return _own_addresses(self.hello.addresses if self.hello else (), self.ip)

    def post(self, frame: frames.Frame) -> None:
        self.post_packed(frames.pack(frame), urgent=isinstance(frame, frames.Hello | frames.Pong))

    def post_packed(self, packed: bytes, *, urgent: bool = False) -> None:
        """Never waits. A peer that reads too little for the queue to stay bounded loses its link."""
        if self._queue.queued_bytes + len(packed) > (_QUEUE_BYTES if self.known else _STRANGER_QUEUE_BYTES):
            self.close()
            return
        self._queue.add(packed, urgent=urgent)
        self._runtime.signals.fire((self, "posted"))

    def post_unnumbered(self, envelope: Envelope, *, with_seat: bool = True) -> None:
        seat = envelope.seat.signed if with_seat else None
        carried = frames.Carried(signed=envelope.signed, body=envelope.body, seat=seat)
        self.post_packed(frames.pack(carried), urgent=envelope.header.kind.startswith(_URGENT_KINDS))

    def post_soon(self, name: Hashable, post: Callable[[], None]) -> None:
        """Delays an acknowledgement briefly, so that it covers more envelopes and holds up no answer."""
        if not self._owed:
            self._resting.deadline = self._owed_by = trio.current_time() + SOON_S
        self._owed[name] = post

    def post_next(self, fill: Callable[[], None]) -> None:
        """Has `fill` called just before the next write, to post as much as there is room for."""
        self._fill = fill
        self._runtime.signals.fire((self, "posted"))

    def _post_owed(self) -> None:
        if self._owed and trio.current_time() >= self._owed_by:
            owed, self._owed, self._owed_by = self._owed, {}, math.inf
            for post in owed.values():
                post()

    @property
    def has_room(self) -> bool:
        return self._queue.queued_bytes < _ROOM_BYTES

    @property
    def whole_frame_bytes(self) -> int:
        """How large the next frame can be, if its start must not wait long for its end."""
        return self._queue.whole_frame_bytes(self.clock_ms)

    @property
    def is_congested(self) -> bool:
        """Whatever can be sent again later should be, or it could overflow the queue and end the link."""
        return self._queue.queued_bytes > _QUEUE_BYTES // 4

    @property
    def posted_bytes(self) -> int:
        return self._queue.posted_bytes

    def holds_up(self, posted_bytes: int) -> bool:
        """Whether the answer to what had been posted by then may be late only because the link is slow."""
        is_arriving = trio.current_time() < self._arriving_until
        return self._queue.is_behind(posted_bytes) or is_arriving

    def refuse(self, error: Invalid) -> None:
        self._runtime.refused[error.reason] += 1
        log.debug("Refused a frame from %s: %s", self.node, error)
        if error.reason in ("malformed", "forged", "oversized", "over-deep"):
            self._bad_frames += 1
            if self._bad_frames >= BAD_FRAMES:
                self.close()

    def close(self) -> None:
        self._scope.cancel()

    async def run(
        self,
        hello: frames.Hello,
        handle: Handle,
        serve: Callable[[], Awaitable[None]],
    ) -> None:
        """Returns when the link has ended. `serve` runs beside it from the greeting on."""
        self._own_extensions = hello.extensions or ()
        self.post(hello)
        try:
            with self._scope, self._silence:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._write)
                    nursery.start_soon(self._beat)
                    nursery.start_soon(self._hang_up_at_the_end)
                    nursery.start_soon(self._once_greeted, serve)
                    await self._read(handle, nursery)
                    nursery.cancel_scope.cancel()
        except* Exception:
            log.exception("The link to %s failed", self.node)

    async def _hang_up_at_the_end(self) -> None:
        """In a task of its own, since only this ends a write that the peer does not read."""
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await self.wire.aclose()

    async def _once_greeted(self, serve: Callable[[], Awaitable[None]]) -> None:
        await self.greeted.wait()
        await serve()

    async def _write(self) -> None:
        """The only writer, so frames never interleave, and all that waits goes out in one write."""
        with suppress(Unreachable):
            while True:
                self._post_owed()
                if (fill := self._fill) is not None:
                    self._fill = None
                    fill()
                # A stranger may count our pings against its limit on frames.
                self._queue.is_paced = self.known and self.node != self._runtime.node
                if data := self._queue.take(self.clock_ms):
                    await self.wire.send(data)
                else:
                    await self._rest()
        self.close()

    async def _rest(self) -> None:
        with trio.move_on_at(self._owed_by) as self._resting:
            await self._runtime.signals.wait((self, "posted"))

    async def _beat(self) -> None:
        while self.known or self.clock_ms < STRANGER_S * 1000:
            await trio.sleep(PING_S)
            self._queue.ping()
            self._runtime.signals.fire((self, "posted"))
        self.close()

    async def _read(self, handle: Handle, nursery: trio.Nursery) -> None:
        while data := await self.wire.receive():
            before_bytes = self._splitter.unfinished_bytes
            self._splitter.feed(data)
            try:
                arrived = await self._split()
            except Invalid as error:
                self.refuse(error)
                return
            if (unfinished_bytes := self._splitter.unfinished_bytes) <= LEAST_BYTES:
                self._arriving_until = -math.inf
            elif unfinished_bytes != before_bytes:  # a peer may leave a frame unfinished for good
                self._arriving_until = trio.current_time() + SILENCE_S
            if self.greeted.is_set():
                self._silence.deadline = trio.current_time() + SILENCE_S
            if arrived:
                await handle(arrived, nursery)

    async def _split(self) -> list[frames.Frame]:
        """Deals with the link's own frames, and returns the rest."""
        arrived: list[frames.Frame] = []
        known = self.known
        limit_bytes = limits.FRAME_BYTES if known else limits.STRANGER_FRAME_BYTES
        while (raw := self._splitter.next(limit_bytes)) is not None:
            self._stranger_frames += not known
            if self._stranger_frames > STRANGER_FRAMES or self._bad_frames >= BAD_FRAMES:
                raise Invalid("flood", "too many frames")
            try:
                frame = await _unpacked(raw)
                if type(frame) is frames.Fragment:
                    if (raw := self._splitter.join(frame, limit_bytes)) is None:
                        continue
                    if type(frame := await _unpacked(raw)) is frames.Fragment:
                        raise Invalid("malformed", "a fragment in fragments")
                if (type(frame) is frames.Carried and self.greeted.is_set()) or not self._is_own(frame):
                    arrived.append(frame)
            except Invalid as error:
                self.refuse(error)
        return arrived

    def _is_own(self, frame: frames.Frame) -> bool:
        clock = self._runtime.clock
        if isinstance(frame, frames.Hello | frames.Ping):
            if isinstance(frame, frames.Hello) and self.hello is None:
                self.hello = frame
                extensions = frame.extensions or ()
                self._queue.cuts_frames = frames.FRAGMENTS in extensions
                self.takes_bundles = frames.BUNDLES in extensions and frames.BUNDLES in self._own_extensions
            self.post(frames.Pong(echo=frame.clock, clock=self.clock_ms, time=clock.time_ms()))
        elif isinstance(frame, frames.Pong) and self.hello is not None and frame.echo <= self.clock_ms:
            latest = Sighting.of(frame, self.clock_ms, clock.time_ms())
            self._queue.answered(frame.echo, self.clock_ms, latest.lead_ms - self._sight(latest).lead_ms)
            self._runtime.signals.fire((self, "posted"))
            self.greeted.set()
        elif isinstance(frame, frames.Pong) or not self.greeted.is_set():
            raise Invalid("malformed", "a frame out of turn")
        else:
            return False
        return True

    def _sight(self, sighting: Sighting) -> Sighting:
        """A ping that queued behind a backlog gives a loose bound, so a tighter, earlier one is kept.

        That one is loosened by a millisecond a second, which is more than two crystals can drift apart.
        """
        before_s, self._sighted_s = self._sighted_s, self.clock_ms // 1000
        if self.sighting is not None:
            lead_ms = min(sighting.lead_ms, self.sighting.lead_ms + self._sighted_s - before_s)
            sighting = Sighting(lead_ms, sighting.skew_ms, sighting.round_trip_ms)
        self.sighting = sighting
        return sighting


class Patience:
    """A timeout for the answer to what was just posted. It does not run out while the link holds that up."""

    def __init__(self, link: Link | None, timeout_s: float) -> None:
        self._link = link
        self._posted_bytes = link.posted_bytes if link else 0
        self._step_s = min(timeout_s, PING_S)
        self._was_held_up = False
        self.deadline = trio.current_time() + timeout_s
        self._latest = self.deadline + HELD_UP_S

    def lasts(self) -> bool:
        if (now := trio.current_time()) >= self.deadline:
            is_held_up = self._link is not None and self._link.holds_up(self._posted_bytes)
            if now >= self._latest or not (is_held_up or self._was_held_up):
                return False
            self.deadline, self._was_held_up = now + self._step_s, is_held_up
        return True


class LoopWire:
    """The wire from this node to itself, so that two holons here exchange the same frames as any others."""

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
