"""Relays and the DHT on the in-memory LAN. `lan.nat[ip]` puts a machine behind a NAT."""

import trio

from holon_node.core.addresses import read_address
from holon_node.core.overlay import Load
from holon_node.core.ports import Unreachable
from holon_protocol.looks import Seen

OPEN_TO_PUNCHES = "keeps ports"
SYMMETRIC = "changes ports"


class Visit:
    def __init__(self, lan, guest, host):
        self._lan = lan
        self.guest = guest
        self.host = host
        self.address = f"/ip4/{host.ip}/tcp/7654"
        self.reserved = False
        self._ended = trio.Event()
        lan.visits.append(self)

    async def _offer(self):
        await trio.sleep(2 * self._lan.delay_s)
        if self._lan.is_cut(self.guest.ip, self.host.ip):
            await trio.sleep(9)
            self.end()
        if self._ended.is_set():
            raise Unreachable("it has stopped answering")
        if self.host.offer is None:
            raise Unreachable("it serves nobody")
        return self.host.offer

    async def probe(self, port):
        offer = await self._offer()
        allowed = offer.admits(self.guest.node)
        self.reserved = self.reserved and allowed
        return Seen(
            address=f"/ip4/{self.guest.ip}/tcp/7654",
            time=offer.time_ms(),
            allowed=allowed,
            relay=offer.relay is not None,
            dht=offer.records is not None,
            addresses=tuple(offer.addresses),
            reached=self.guest.ip not in self._lan.nat if port and allowed else None,
        )

    async def reserve(self):
        offer = await self._offer()
        if not self.reserved and len(self._lan.reserved_at(self.host)) >= offer.relay.reservations:
            raise Unreachable("the relay is at its limit")
        self.reserved = True

    async def ended(self):
        await self._ended.wait()

    def end(self):
        if not self._ended.is_set():
            self._ended.set()
            self._lan.visits.remove(self)
            for wire in [each for each in self._lan.wires if each.visit is self]:
                wire.close()

    async def aclose(self):
        self.end()


class Overlay:
    """Its DHT keeps every record on each serving node that the ways in lead to."""

    def __init__(self, lan, network):
        self._lan = lan
        self._network = network
        self.ways_in = {}
        self.lookups = 0
        self.introductions = 0

    def serve(self, offer):
        self._network.offer = offer
        for visit in self._lan.reserved_at(self._network):
            if offer is None or offer.relay is None or not offer.admits(visit.guest.node):
                visit.end()

    def load(self):
        visits = self._lan.reserved_at(self._network)
        circuits = sum(wire.visit in visits for wire in self._lan.wires) // 2
        return Load(len(visits), circuits, 0, len(self._holders()))

    async def visit(self, node, address):
        return Visit(self._lan, self._network, await self._network.call(node, address))

    def start_from(self, nodes):
        self.ways_in = dict(nodes)

    def _holders(self):
        found, next_up = [], [self._network]
        while next_up:
            network = next_up.pop()
            if network is not None and network not in found:
                found.append(network)
                ways_in = network.opened.ways_in.values() if network.opened else ()
                next_up += [self._lan.listening.get(read_address(each).host) for each in ways_in]
        return [
            each.offer.records
            for each in found
            if each.offer
            and each.offer.records
            and (each is self._network or each.offer.admits(self._network.node))
            and not self._lan.is_cut(each.ip, self._network.ip)
        ]

    async def introduce(self):
        self.introductions += 1
        await trio.sleep(10 * self._lan.delay_s)

    async def put(self, key, value):
        await trio.sleep(10 * self._lan.delay_s)
        return sum(each.put(key, value) for each in self._holders())

    async def get(self, key):
        self.lookups += 1
        await trio.sleep(10 * self._lan.delay_s)
        return [value for each in self._holders() if (value := each.get(key))]
