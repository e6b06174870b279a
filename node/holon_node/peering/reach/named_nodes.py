"""Stays in touch with each node that the owner named, and follows the settings as they change."""

import logging
from dataclasses import dataclass, field

import trio

from holon_node.core.addresses import Address, Circuit, is_loopback, read_address
from holon_node.core.overlay import Overlay, OverlayConnection
from holon_node.core.ports import Unreachable
from holon_node.core.runtime import Runtime
from holon_node.core.signals import cut_short_by
from holon_node.peering.channels import Directory, Links, Presence, Redialler, presence
from holon_node.peering.reach.offered_services import offer_for
from holon_node.peering.reach.settings import SETTINGS, Named, NetworkSettings, settings_of
from holon_protocol.looks import Seen

RENEW_S = 30.0  # often, because it also keeps a NAT's mapping open and shows a dead connection
DIAL_BACK_S = 3600.0
FIRST_WAIT_S = 0.5
LONGEST_WAIT_S = 30.0

NOT_ALLOWED = "it does not allow this node"

_ADDRESS_CHARACTERS = 256

log = logging.getLogger(__name__)


@dataclass
class NamedNodeState:
    """The state of our connection to one named node."""

    named: Named
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    hurried: trio.Event = field(default_factory=trio.Event)
    tries: int = 0  # that have come to a result
    problem: str | None = None
    at: Address | None = None  # where it was reached
    seen: Seen | None = None
    skew_ms: int = 0
    reserved: bool = False
    outside: str | None = None  # where it could dial us
    dialled_back: bool = False

    @property
    def in_dht(self) -> bool:
        return self.named.dht and self.seen is not None and self.seen.dht and self.seen.allowed

    @property
    def circuits(self) -> list[str]:
        """Our addresses through this relay: by the owner's name for it, by its own, and by its IP address."""
        if not self.reserved or self.seen is None:
            return []
        places = (*map(read_address, (self.named.address, *self.seen.addresses[:1])), self.at)
        circuits = (str(Circuit(self.named.node, at)) for at in places if at)
        return [each for each in dict.fromkeys(circuits) if len(each) <= _ADDRESS_CHARACTERS]


class NamedNodes:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.applied = NetworkSettings()
        self.nodes: dict[str, NamedNodeState] = {}
        self.ways_in: dict[str, str] = {}
        self.entries = 0  # how often a bootstrap node has come up, perhaps having lost its records

    @property
    def _overlay(self) -> Overlay:
        return self._runtime.part(Links).network.overlay()

    async def run(self) -> None:
        self.applied, self.nodes = NetworkSettings(), {}
        async with trio.open_nursery() as nursery:
            while True:
                if (settings := settings_of(self._runtime.view)) != self.applied:
                    self._apply(settings, nursery)
                await self._runtime.signals.wait(SETTINGS)

    def _apply(self, settings: NetworkSettings, nursery: trio.Nursery) -> None:
        self.entries += settings.serving.dht and not self.applied.serving.dht
        self.applied = settings
        self._overlay.serve(offer_for(self._runtime, settings))
        for node, standing in list(self.nodes.items()):
            if standing.named not in settings.named:
                self.nodes.pop(node).scope.cancel()
        for named in settings.named:
            if named.node not in self.nodes:
                self.nodes[named.node] = NamedNodeState(named)
                nursery.start_soon(self._keep, self.nodes[named.node])
        self._tell()

    async def _keep(self, standing: NamedNodeState) -> None:
        named, wait_s = standing.named, FIRST_WAIT_S
        with standing.scope:
            while True:
                since = trio.current_time()
                try:
                    visit = await self._overlay.visit(named.node, named.address)
                    try:
                        await self._stay(standing, visit)
                    finally:
                        with trio.CancelScope(shield=True):
                            await visit.aclose()
                except Unreachable as error:
                    standing.seen, standing.reserved, standing.outside = None, False, None
                    self._result(standing, str(error))
                if trio.current_time() - since > RENEW_S:
                    wait_s = FIRST_WAIT_S
                with trio.move_on_after(wait_s * (0.5 + self._runtime.random(1)[0] / 510)):
                    await standing.hurried.wait()
                wait_s = min(2 * wait_s, LONGEST_WAIT_S)

    async def _stay(self, standing: NamedNodeState, visit: OverlayConnection) -> None:
        standing.at, standing.dialled_back = read_address(visit.address), False
        dial_back_at = 0.0
        while True:
            await self._renew(standing, visit)
            if standing.seen and standing.seen.allowed and trio.current_time() >= dial_back_at:
                await self._be_dialled(standing, visit)
                dial_back_at = trio.current_time() + (DIAL_BACK_S if standing.dialled_back else 0)
            if await self._ends_soon(standing, visit):
                raise Unreachable("the connection to it ended")

    async def _ends_soon(self, standing: NamedNodeState, visit: OverlayConnection) -> bool:
        ended = False
        with trio.move_on_after(RENEW_S):
            async with cut_short_by(standing.hurried.wait):
                await visit.ended()
                ended = True
        return ended

    async def _renew(self, standing: NamedNodeState, visit: OverlayConnection) -> None:
        named, was_in_dht = standing.named, standing.in_dht
        seen = await visit.probe(None)
        skew_ms, problem, reserved = seen.time - self._runtime.clock.time_ms(), None, False
        if not seen.allowed:
            problem = NOT_ALLOWED
        elif named.relay and seen.relay:
            try:
                await visit.reserve()
                reserved = True
            except Unreachable as error:
                problem = str(error)
        elif not (named.dht and seen.dht):
            problem = "it does not offer what it was named for"
        standing.seen, standing.skew_ms, standing.reserved = seen, skew_ms, reserved
        self.entries += standing.in_dht and not was_in_dht
        self._result(standing, problem)

    async def _be_dialled(self, standing: NamedNodeState, visit: OverlayConnection) -> None:
        own = (*self.applied.serving.addresses, *self._runtime.part(Links).network.addresses())
        port = next((read.port for each in own if (read := read_address(each))), None)
        seen = await visit.probe(port)
        standing.dialled_back, outside = seen.reached is not None, read_address(seen.address)
        standing.outside = str(Address.of(outside.host, port)) if seen.reached and outside and port else None
        self._tell()

    def _result(self, standing: NamedNodeState, problem: str | None) -> None:
        if problem != standing.problem or not standing.tries:
            log.info("%s: %s", standing.named.address, problem or "it serves this node")
        standing.problem = problem
        standing.tries += 1
        standing.hurried = trio.Event()
        self._tell()

    def _tell(self) -> None:
        """Passes the results down to `channels`, which knows nothing of named nodes."""
        runtime, nodes = self._runtime, self.nodes.values()
        here, directory = runtime.part(Presence), runtime.part(Directory)
        confirmed = (each.outside for each in nodes if each.outside)
        here.outside = tuple(dict.fromkeys((*self.applied.serving.addresses, *confirmed)))
        before, here.circuits = here.circuits, tuple(c for each in nodes for c in each.circuits)
        if not set(here.circuits) <= set(before):
            runtime.part(Redialler).hurry_all()
        entered = [each for each in nodes if each.in_dht]
        # One that is down for now stays a way in, so that what it told us is not forgotten.
        ways_in = {node: at for node, at in self.ways_in.items() if self._is_for_dht(node)}
        ways_in |= {each.named.node: str(each.at) for each in entered}
        if ways_in != self.ways_in:
            self.ways_in = ways_in
            self._overlay.start_from(ways_in)
        directory.joined = bool(ways_in) or self.applied.serving.dht
        own = runtime.part(Links).network.addresses()
        hosts = [read.host for each in ways_in.values() or own if (read := read_address(each))]
        directory.way_in = hosts[0] if hosts and all(map(is_loopback, hosts)) else ""
        directory.named = any(each.named.dht for each in nodes)
        # One that keeps records goes by its own clock, or two that use each other would drift together.
        if self.applied.serving.dht:
            directory.skew_ms = 0
        elif entered or not ways_in:
            directory.skew_ms = entered[0].skew_ms if entered else 0
        runtime.signals.fire(presence.CHANGED)

    def _is_for_dht(self, node: str) -> bool:
        return node in self.nodes and self.nodes[node].named.dht


async def run_named_nodes(runtime: Runtime) -> None:
    await runtime.part(NamedNodes).run()
