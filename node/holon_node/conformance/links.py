"""The tester's links to the target. One task does all the talking, and reads only while it waits."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import trio

from holon_node.conformance.frame_monitor import OFFERED, SIZES, FrameMonitor, Heard, Unreadable
from holon_node.conformance.personas import Draft, Map, encoded, framed
from holon_node.conformance.results import HungUp, LastSent, Silence
from holon_node.core.ports import Network, Unreachable, Wire
from holon_protocol import limits
from holon_protocol.errors import Invalid
from holon_protocol.frames import BUNDLES, Splitter
from holon_protocol.tickets import Ticket

T = TypeVar("T")
Said = Draft | Map | bytes  # bytes go as they are, with no length before them

# What the target may send in one run, all of which is kept.
FRAMES = 20_000
BYTES = 32 * 1024 * 1024

_STAGGER_S = 0.25
_REDIAL_S = 0.25


class Flooded(Exception):
    """The target sent more than FRAMES or BYTES."""


@dataclass(frozen=True)
class LocalNode:
    """One of the tester's nodes. None listens, and none tells the target of an address."""

    node: str
    network: Network
    instance: bytes


class Link:
    def __init__(self, local: LocalNode, wire: Wire) -> None:
        self.local = local
        self.wire = wire
        self.opened_s = trio.current_time()
        self.splitter = Splitter()
        self.frames: list[Map] = []
        self.heard: list[Heard] = []
        self.reading = trio.CancelScope(shield=True)  # an interrupted run still has to tidy up
        self.closed = False
        self.ponging = True
        self.extensions: list[str] = []  # for our hello
        self.bad_frames = 0  # how many we have sent on it

    @property
    def clock_ms(self) -> int:
        return round((trio.current_time() - self.opened_s) * 1000)

    def of_type(self, type: str, start: int = 0) -> list[Map]:
        return [frame for frame in self.frames[start:] if frame["t"] == type]

    def hello(self, instance: bytes | None = None) -> Map:
        hello = {"t": "hello", "instance": instance or self.local.instance, "clock": self.clock_ms}
        return hello | {"extensions": self.extensions} if self.extensions else hello

    def pack(self, said: Said) -> bytes:
        if isinstance(said, bytes):
            return said
        return framed(said.on_link(self.opened_s) if isinstance(said, Draft) else encoded(said))

    async def close(self) -> None:
        self.closed = True
        self.reading.cancel()
        with trio.CancelScope(shield=True):
            await self.wire.aclose()


class Links:
    def __init__(
        self,
        ticket: Ticket,
        nursery: trio.Nursery,
        patience_s: float,
        react: Callable[[Link, Sequence[Heard]], Awaitable[None]],
    ) -> None:
        self._ticket = ticket
        self._nursery = nursery
        self._react = react
        self._inlet, self._outlet = trio.open_memory_channel[tuple[Link, bytes]](16)
        self._address: str | None = None
        self._frames = self._bytes = 0
        self._skew_ms = 0
        self.patience_s = patience_s
        self.last_sent = LastSent()
        self.monitor = FrameMonitor(ticket, self.last_sent)
        self.all: list[Link] = []
        self.heard: list[Heard] = []

    @property
    def time_ms(self) -> int:
        """The target's own wall clock, so that no check depends on AGE-SHIFT, which is only a SHOULD."""
        return min(max(0, round(trio.current_time() * 1000) + self._skew_ms), limits.TIME_MS - 10**9)

    async def dial(self, local: LocalNode) -> Link:
        """Raises Unreachable if the first dial fails, and Silence if a later one does."""
        link = Link(local, await (self._first_dial(local) if self._address is None else self._redial(local)))
        self.all.append(link)
        self._nursery.start_soon(self._pump, link)
        return link

    async def _first_dial(self, local: LocalNode) -> Wire:
        wires: dict[str, Wire] = {}
        failures: dict[str, str] = {}

        async def dial(address: str, failed: trio.Event) -> None:
            try:
                wires[address] = await local.network.dial(self._ticket.node, address)
                nursery.cancel_scope.cancel()
            except Unreachable as error:
                failures[address] = str(error)
                failed.set()

        async with trio.open_nursery() as nursery:
            for address in dict.fromkeys(self._ticket.addresses):
                nursery.start_soon(dial, address, failed := trio.Event())
                with trio.move_on_after(_STAGGER_S):
                    await failed.wait()
        if not wires:
            raise Unreachable(
                "; ".join(f"{a}: {why}" for a, why in failures.items()) or "it gives no address"
            )
        self._address, wire = wires.popitem()
        for spare in wires.values():
            await spare.aclose()
        return wire

    async def _redial(self, local: LocalNode) -> Wire:
        """It tries again, because a node may limit how fast one machine connects."""
        assert self._address is not None
        deadline = trio.current_time() + self.patience_s
        while True:
            try:
                return await local.network.dial(self._ticket.node, self._address)
            except Unreachable as error:
                if trio.current_time() >= deadline:
                    raise Silence(f"no further link: {error}") from None
            await trio.sleep(_REDIAL_S)

    async def greeted(
        self, local: LocalNode, instance: bytes | None = None, extensions: Sequence[str] = ()
    ) -> Link:
        link = await self.dial(local)
        link.extensions = list(extensions)
        await self.say(link, link.hello(instance))
        await self.until(lambda: link.of_type("hello") and link.of_type("pong"), "hello and pong", link)
        return link

    async def say(self, link: Link, *said: Said) -> None:
        """In one write. If the link has ended, the next wait says so."""
        data = b"".join(map(link.pack, said))
        with trio.move_on_after(self.patience_s * (1 + len(data) / 2**19)) as scope, suppress(Unreachable):
            await link.wire.send(data)
        if scope.cancelled_caught:
            await link.close()
            raise Silence("it stopped reading from the link")

    def pong(self, link: Link, echo: int) -> Map:
        return {"t": "pong", "echo": echo, "clock": link.clock_ms, "time": self.time_ms}

    async def ping(self, link: Link, *before: Said, **more: object) -> Map:
        start, clock_ms = len(link.frames), link.clock_ms
        await self.say(link, *before, {"t": "ping", "clock": clock_ms, **more})

        def answer() -> Map | None:
            return next((each for each in link.of_type("pong", start) if each["echo"] == clock_ms), None)

        return await self.until(answer, "pong that echoes the ping", link)

    async def until(
        self, found: Callable[[], T | None], awaited: str, link: Link | None, patience_s: float | None = None
    ) -> T:
        """Reads every link until `found` gives something. The end of `link` ends the wait."""
        patience_s = patience_s or self.patience_s
        deadline = trio.current_time() + patience_s
        while not (result := found()):
            if link is not None and link.closed:
                raise HungUp(f"the end of the link, and no {awaited}")
            with trio.move_on_at(deadline) as scope:
                source, data = await self._outlet.receive()
            if scope.cancelled_caught:
                raise Silence(f"no {awaited} in {patience_s:g} s")
            await self._read(source, data)
        return result

    async def pause(self, seconds: float) -> None:
        with suppress(Silence):
            await self.until(lambda: None, "", None, seconds)

    async def _pump(self, link: Link) -> None:
        """A wire's own read may lose bytes if it is cancelled, so no deadline ever reaches it."""
        with link.reading:
            while data := await link.wire.receive():
                await self._inlet.send((link, data))
            await self._inlet.send((link, b""))

    async def _read(self, link: Link, data: bytes) -> None:
        if link.closed or not data:
            link.closed = True
            return
        self._bytes += len(data)
        link.splitter.feed(data)
        start = len(link.heard)
        try:
            while (raw := link.splitter.next(limits.FRAME_BYTES)) is not None:
                self._frames += 1
                if self._frames > FRAMES or self._bytes > BYTES:
                    raise Flooded
                with suppress(Unreadable):
                    await self._take(link, self.monitor.frame(raw))
        except Invalid as error:
            with suppress(Unreadable):
                self.monitor.insist(SIZES, False, str(error))
            await link.close()
        await self._react(link, link.heard[start:])

    async def _take(self, link: Link, frame: Map) -> None:
        link.frames.append(frame)
        is_offered = frame["t"] != "bundle" or BUNDLES in link.extensions
        self.monitor.insist(OFFERED, is_offered, "a bundle, on a link whose hello did not list them")
        if frame["t"] in ("hello", "ping") and link.ponging:
            await self.say(link, self.pong(link, frame["clock"]))
        elif frame["t"] == "pong":
            self._skew_ms = frame["time"] - round(trio.current_time() * 1000)
        elif frame["t"] == "envelope":
            link.heard.append(self.monitor.envelope(frame))
            self.heard.append(link.heard[-1])
