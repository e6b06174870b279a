"""The node's links: at most one to each other node, whoever dialled."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import trio

from holon_node.core.damage import Damaged
from holon_node.core.durations import in_words
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.ports import Network, Unreachable, Wire
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import View
from holon_node.peering.channels import outbox, routes
from holon_node.peering.channels.backlog import Backlog
from holon_node.peering.channels.card_lookup import CardLookup
from holon_node.peering.channels.courier import Courier
from holon_node.peering.channels.dispatch import EnvelopeDispatcher, portions
from holon_node.peering.channels.link import Link, LoopWire
from holon_node.peering.channels.presence import Presence
from holon_protocol import frames, limits
from holon_protocol.envelopes import Envelope

STRANGER_LINKS = 64
SKEW_MS = 60_000  # clocks further apart than this are reported

# Fired when a link comes up or ends.
CHANGED = "links"
# Fired when `Links.unlinked` gains a channel.
UNLINKED = "unlinked"

BURST_ENVELOPES = 64  # in one read: they come faster than we store them
DECISION_ENVELOPES = 1024  # one read of bundles can hold thousands, and nothing else runs during a decision
_CROSSING_MS = 10_000  # two dials this close together crossed; a later one means that the first is dead
_STAGGER_S = 0.25
_FIRST_PUNCH_WAIT_S = 5.0
_LONGEST_PUNCH_WAIT_S = 900.0

log = logging.getLogger(__name__)


class LiveLink:
    """A link, with the courier, the dispatcher and the card lookup that work on it."""

    def __init__(self, runtime: Runtime, link: Link) -> None:
        self._runtime = runtime
        self.link = link
        self.courier = Courier(runtime, link)
        self.card_lookup = CardLookup(runtime, link)
        self._dispatcher = EnvelopeDispatcher(runtime, link, self.courier)
        self._backlog = Backlog(self._dispatcher, self._handle)
        self.settled = trio.Event()  # it is in use, or has ended
        self._storing: trio.Event | None = None  # the end of the latest burst's commit

    async def handle(self, arrived: Sequence[frames.Frame], nursery: trio.Nursery) -> None:
        if not self.settled.is_set():
            await self.settled.wait()
        # A stranger can stop nothing, and gets no room for a backlog.
        await (self._backlog.take if self.link.known else self._handle)(arrived, nursery)

    async def _handle(self, arrived: Sequence[frames.Frame], nursery: trio.Nursery) -> None:
        carried = [
            frame for frame in arrived if type(frame) is frames.Carried or type(frame) is frames.Bundle
        ]
        is_burst = len(arrived) == len(carried) and sum(map(frames.envelopes_in, carried)) >= BURST_ENVELOPES
        # A seat must be stored before the gate can take the next read's envelopes under it.
        if is_burst and not any(type(frame) is frames.Carried and frame.seat for frame in carried):
            if self.link.known:
                self.link.wire.widen()
            for portion in portions(carried, DECISION_ENVELOPES):
                self._storing = await self._dispatcher.dispatch_ahead(portion, nursery)
            return
        if self._storing is not None:
            await self._storing.wait()
            self._storing = None
        for portion in portions(carried, DECISION_ENVELOPES):
            await self._dispatcher.dispatch(portion)
        for frame in [frame for frame in arrived if not frames.envelopes_in(frame)]:
            if isinstance(frame, frames.Find):
                await self.card_lookup.answer(frame)
            elif isinstance(frame, frames.Found):
                self.card_lookup.hear(frame)
            elif handle := features_of(self._runtime).frames.get(frame.type):
                await handle(self._runtime, self.link, frame)


class Links:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._instance = runtime.random(8)
        self._running: dict[Link, None] = {}
        self._started = trio.Event()
        self.up: dict[str, LiveLink] = {}
        # The channels, as (holon, peer), that may have something to send and have no link. Mailboxes read it.
        self.unlinked: dict[tuple[str, str], None] = {}

    @property
    def network(self) -> Network:
        assert self._runtime.network is not None
        return self._runtime.network

    def addresses(self) -> tuple[str, ...]:
        """What this node tells others to dial."""
        return self._runtime.part(Presence).addresses()

    def addresses_of(self, view: View, node: str) -> tuple[str, ...]:
        """To pass on. What a node advertises reaches further than what we dial, which may be loopback."""
        hello = self.up[node].link.hello if node in self.up else None
        return (*routes.addresses_of(view, node)[:4], *(hello.addresses if hello else ()))

    def note_unlinked(self, holon: str, peer: str) -> None:
        self.unlinked[holon, peer] = None
        self._runtime.signals.fire(UNLINKED)

    async def run(self) -> None:
        async with trio.open_nursery() as self._nursery:
            self._started.set()
            self._runtime.part(outbox.CourierWaker).report_to(self._wake_courier)
            while True:
                self._start(await self.network.accept(), dialled=False)

    async def reach(self, node: str, addresses: Sequence[str]) -> LiveLink:
        """The link to `node`, dialled if need be. Raises Unreachable, with what each address did."""
        await self._started.wait()
        if node in self.up:
            return self.up[node]
        failures: dict[str, str] = {}
        if node == self._runtime.node:
            await self._start(LoopWire(node), dialled=True).settled.wait()
        else:
            await self._dial_all(node, addresses, failures)
        if node in self.up:
            return self.up[node]
        raise Unreachable(
            "; ".join(f"{a}: {why}" for a, why in failures.items()) or "no address of it is known"
        )

    async def _dial_all(self, node: str, addresses: Sequence[str], failures: dict[str, str]) -> None:
        """Starts the next address when one fails or is slow, and takes the first that answers."""

        async def dial(address: str, failed: trio.Event) -> None:
            try:
                await self._start(await self.network.dial(node, address), dialled=True).settled.wait()
                if node in self.up:
                    nursery.cancel_scope.cancel()
                failures[address] = "it hung up"
            except Unreachable as error:
                failures[address] = str(error)
            failed.set()

        async with trio.open_nursery() as nursery:
            for address in dict.fromkeys(addresses):
                failed = trio.Event()
                nursery.start_soon(dial, address, failed)
                with trio.move_on_after(_STAGGER_S):
                    await failed.wait()

    def _start(self, wire: Wire, *, dialled: bool) -> LiveLink:
        line = LiveLink(self._runtime, Link(self._runtime, wire, dialled=dialled))
        self._running[line.link] = None
        self._make_room(line.link)
        self._nursery.start_soon(self._run, line)
        return line

    def _make_room(self, new: Link) -> None:
        """Closes the oldest of too many links, so that nobody can shut others out by holding links open."""
        twins = [link for link in self._running if link.node == new.node and not link.greeted.is_set()]
        strangers = [link for link in self._running if not link.dialled and not link.known]
        for link in {*twins[: -limits.ADDRESSES], *strangers[:-STRANGER_LINKS]}:
            del self._running[link]
            link.close()

    async def _run(self, line: LiveLink) -> None:
        link = line.link
        addresses: tuple[str, ...] = ()
        with suppress(Damaged):
            addresses = self.addresses()
        extensions = features_of(self._runtime).extensions or None
        hello = frames.Hello(
            instance=self._instance, addresses=addresses, clock=link.clock_ms, extensions=extensions
        )
        try:
            await link.run(hello, line.handle, partial(self._serve, line))
        finally:
            line.settled.set()
            self._running.pop(link, None)
            if self.up.get(link.node) is line:
                del self.up[link.node]
                self._changed(link, "lost")
                # Envelopes that were posted while it was up have not yet told the redialler to want that
                # node.
                with suppress(Damaged):
                    if not all(route.kept for route in routes.routes_at(self._runtime.view, link.node)):
                        self._runtime.signals.fire(routes.CHANGED)

    async def _serve(self, line: LiveLink) -> None:
        link = line.link
        old = self.up.get(link.node)
        if old is not None and self._crossed(old.link, link) and _alike(old.link, link):
            # Of its own two dials only the dialler knows which it keeps, so wait for it to end one.
            with trio.move_on_after(0 if old.link.dialled or link.dialled else _CROSSING_MS / 1000):
                while self.up.get(link.node) is old:
                    await self._runtime.signals.wait((CHANGED, link.node))
        if (old := self.up.get(link.node)) is not None:
            if self._keeps_old(old.link, link):
                link.close()
                return
            old.link.close()
        self.up[link.node] = line
        line.settled.set()
        self._changed(link, "up")
        if link.known and link.node != self._runtime.node:
            with suppress(HolonError):
                await self._runtime.writer.decide(
                    lambda t: routes.remember_addresses(t, link.node, link.addresses)
                )
        async with trio.open_nursery() as nursery:
            if link.relay is not None:
                nursery.start_soon(self._go_direct, link)
            await line.courier.run()

    async def _go_direct(self, link: Link) -> None:
        """Retries hole punching with backoff. Not for a stranger, which could have us dial anywhere."""
        while not link.known:
            await self._runtime.signals.wait(routes.CHANGED)
        wait_s = _FIRST_PUNCH_WAIT_S
        while True:
            if (wire := await self.network.go_direct(link.wire)) is not None:
                await self._start(wire, dialled=True).settled.wait()
            # The end that was called sets the pace. The dialler only sleeps so that it cannot be hurried.
            await trio.sleep(_FIRST_PUNCH_WAIT_S / 2 if link.dialled else wait_s)
            wait_s = min(3 * wait_s, _LONGEST_PUNCH_WAIT_S)

    @staticmethod
    def _crossed(old: Link, new: Link) -> bool:
        assert old.hello is not None and new.hello is not None
        return old.hello.instance == new.hello.instance and old.clock_ms <= _CROSSING_MS

    def _keeps_old(self, old: Link, new: Link) -> bool:
        """Chooses as the other end will. Of two dials that crossed, the one by the lower node id stays."""
        if not self._crossed(old, new):
            return False
        if not _alike(old, new):
            return old.relay is None
        if old.dialled == new.dialled:
            return old.dialled
        return old.dialled == (self._runtime.node < new.node)

    def _changed(self, link: Link, what: str) -> None:
        if link.known and link.node != self._runtime.node:
            where = f"at {link.ip}" if link.relay is None else f"through {link.relay}"
            log.info("Link to %s %s %s", link.node, where, what)
            if what == "up" and link.sighting and abs(link.sighting.skew_ms) > SKEW_MS:
                log.warning("The clock %s is %s away from ours", where, in_words(link.sighting.skew_ms))
        self._runtime.signals.fire(CHANGED)
        self._runtime.signals.fire((CHANGED, link.node))

    def _wake_courier(self, holon: str, peer: str, can_wait: bool) -> None:
        with suppress(Damaged):
            route = routes.route_to(Scope(self._runtime, self._runtime.view, holon), peer)
            if route is not None and route.node in self.up:
                courier = self.up[route.node].courier
                (courier.wake_soon if can_wait else courier.wake)(holon, peer)
            elif route is not None:
                self.note_unlinked(holon, peer)
                if not route.kept:
                    self._runtime.signals.fire(routes.CHANGED)


def _alike(one: Link, other: Link) -> bool:
    return (one.relay is None) == (other.relay is None)


async def run_links(runtime: Runtime) -> None:
    await runtime.part(Links).run()


def send_unnumbered(step: Step, node: str, envelope: Envelope) -> None:
    """Sends after the commit, if the link is up. It is not retried: whoever needs an answer asks again."""

    def send() -> None:
        if line := step.runtime.part(Links).up.get(node):
            line.link.post_unnumbered(envelope)

    step.transaction.after_commit(envelope.hash, send)
