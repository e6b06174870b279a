"""Keeps a link up to each node where a peer sits, at addresses that the owner named or the LAN announced."""

import trio

from holon_node.core.addresses import read_circuit
from holon_node.core.damage import retry_on_damage
from holon_node.core.ports import Unreachable
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.peering.channels import links, outbox, routes
from holon_node.peering.channels.links import Links
from holon_node.peering.channels.presence import Presence

FIRST_WAIT_S = 0.25
LONGEST_WAIT_S = 30.0

# Fired when a node joins `Redialler.failures`.
FAILED = "dial failed"

_STEADY_S = 10.0  # a link that ends sooner than this does not reset the back-off


class Redialler:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._keeping: dict[str, trio.CancelScope] = {}
        self.failures: dict[str, str] = {}  # why the latest dial failed, by node

    def addresses(self, node: str) -> list[str]:
        announced = self._runtime.part(Links).network.announced() or {}
        # A peer may well use our own relays, and asking there contacts nobody new.
        circuits = {
            read.relay: each for each in self._runtime.part(Presence).circuits if (read := read_circuit(each))
        }
        circuits.pop(node, None)
        return [*announced.get(node, ()), *routes.addresses_of(self._runtime.view, node), *circuits.values()]

    def is_out_of_reach(self, node: str) -> bool:
        """Whether the node has no link, and no first dial of it is in progress."""
        dialling = node in self._keeping and node not in self.failures
        return node not in self._runtime.part(Links).up and node != self._runtime.node and not dialling

    def hurry_all(self) -> None:
        for node in self.failures:
            self.hurry(node)

    def hurry(self, node: str) -> None:
        self._runtime.signals.fire((links.CHANGED, node))

    async def run(self) -> None:
        self._keeping.clear()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._hear_announcements)
            while True:
                wanted = self._wanted()
                for node in [node for node in self._keeping if node not in wanted]:
                    self._keeping.pop(node).cancel()
                    self.failures.pop(node, None)
                for node in wanted:
                    if node not in self._keeping:
                        self._keeping[node] = trio.CancelScope()
                        nursery.start_soon(self._keep, node, self._keeping[node])
                await self._runtime.signals.wait(routes.CHANGED)

    def _wanted(self) -> dict[str, None]:
        """The nodes to keep a link to. It stops at the first route to each node that needs one."""
        view = self._runtime.view
        return {node: None for node in routes.nodes(view) if any(map(self._asks, routes.each_at(view, node)))}

    def _asks(self, route: routes.Route) -> bool:
        scope = Scope(self._runtime, self._runtime.view, route.holon)
        # A held clone has its original's node id, and each of its dials would end that one's link.
        return scope.holon.hold is None and (route.kept or outbox.sending(scope, route.peer).undelivered > 0)

    async def _hear_announcements(self) -> None:
        while True:
            self.hurry(await self._runtime.part(Links).network.announcement())

    def _fail(self, node: str, why: str) -> None:
        if node not in self.failures:
            for route in routes.routes_at(self._runtime.view, node):
                self._runtime.part(Links).note_unlinked(route.holon, route.peer)
            self._runtime.signals.fire(FAILED)
        self.failures[node] = why

    async def _keep(self, node: str, scope: trio.CancelScope) -> None:
        with scope:
            await retry_on_damage(self._dial_whenever_lost, node)

    async def _dial_whenever_lost(self, node: str) -> None:
        all_links = self._runtime.part(Links)
        wait_s = FIRST_WAIT_S
        while True:
            tried = self.addresses(node)
            try:
                await all_links.reach(node, tried)
            except Unreachable as error:
                self._fail(node, str(error))
            else:
                self.failures.pop(node, None)
                since = trio.current_time()
                while node in all_links.up:
                    await self._runtime.signals.wait((links.CHANGED, node))
                if trio.current_time() - since > _STEADY_S:
                    wait_s = FIRST_WAIT_S
            if node not in all_links.up and set(self.addresses(node)) <= set(tried):
                # Jitter keeps two nodes from crossing their dials time after time.
                with trio.move_on_after(wait_s * (0.5 + self._runtime.random(1)[0] / 510)):
                    await self._runtime.signals.wait((links.CHANGED, node))
            wait_s = min(2 * wait_s, LONGEST_WAIT_S)


async def run_redial(runtime: Runtime) -> None:
    await runtime.part(Redialler).run()
