"""The Overlay port on libp2p. It decides which protocols a caller may speak, and how long it may stay."""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import trio
from libp2p.crypto.keys import KeyPair
from libp2p.custom_types import TProtocol
from libp2p.protocol_muxer.multiselect import Multiselect
from libp2p.relay.circuit_v2 import dcutr
from libp2p.relay.circuit_v2 import protocol as circuit

from holon_node.adapters.network import dht, repairs
from holon_node.adapters.network.address_probe import ProbeServer
from holon_node.adapters.network.circuits import Circuits, SharedConnection
from holon_node.adapters.network.dialler import explained, host_of
from holon_node.adapters.network.hole_punch import HolePuncher
from holon_node.adapters.network.interfaces import expand
from holon_node.adapters.network.relay import Relay
from holon_node.adapters.network.streams import EXCHANGE_S, Stream
from holon_node.core.addresses import Address
from holon_node.core.overlay import Load, ServiceOffer
from holon_protocol import looks

QUIET_S = 90.0  # a caller that asks for nothing this long is dropped
PASSING_GUESTS = 128  # connections that hold neither a reservation nor a circuit


@dataclass
class _Guest:
    connection: Any
    stay: trio.CancelScope
    streams: int = 0


class Libp2pOverlay:
    def __init__(
        self,
        swarm: repairs.RepairedSwarm,
        key_pair: KeyPair,
        listening: Sequence[Address],
        protocols: Multiselect,
        nursery: trio.Nursery,
    ) -> None:
        self._swarm = swarm
        self._listening = listening
        self._protocols = protocols
        self._offer: ServiceOffer | None = None
        self._guests: dict[Any, _Guest] = {}  # the longest quiet comes first
        self._probe_server = ProbeServer(swarm)
        self._relay = Relay(swarm, key_pair)
        self._dht = dht.Dht(swarm, key_pair, nursery)
        self.circuits = Circuits(swarm, listening, nursery)
        self.punches = HolePuncher(swarm, key_pair, listening, self.circuits, nursery)
        self._answer(circuit.STOP_PROTOCOL_ID, self.circuits.take)
        self._answer(dcutr.PROTOCOL_ID, self.punches.offer)

    def serve(self, offer: ServiceOffer | None) -> None:
        before, self._offer = self._offer, offer
        relay, records = (offer.relay, offer.records) if offer else (None, None)
        for protocol, handler, offered in (
            (looks.PROTOCOL_ID, self._probe, offer),
            (circuit.PROTOCOL_ID, self._hop, relay),
            (dht.PROTOCOL_ID, self._kademlia, records),
        ):
            if offered is None:
                self._protocols.remove_handler(TProtocol(protocol))
            else:
                self._answer(protocol, partial(self._as_guest, handler))
        if offer and relay:
            self._relay.configure(relay, offer.admits)
        self._dht.serve(records, self._own_addresses)
        stopped = offer is None or (before is not None and before.relay is not None and relay is None)
        for muxed, guest in self._guests.items():
            if stopped or (
                offer and self._relay.holds(guest.connection) and not offer.admits(str(muxed.peer_id))
            ):
                guest.stay.cancel()

    def load(self) -> Load:
        relay = self._relay
        return Load(relay.reservations(), relay.circuits, relay.relayed_bytes, self._dht.nodes)

    async def visit(self, node: str, address: str) -> SharedConnection:
        with explained(EXCHANGE_S):
            return await self.circuits.visit(node, address)

    def start_from(self, nodes: Mapping[str, str]) -> None:
        self._dht.start_from(nodes)

    async def introduce(self) -> None:
        await self._dht.introduce()

    async def put(self, key: str, value: bytes) -> int:
        return await self._dht.put(key, value)

    async def get(self, key: str) -> list[bytes]:
        return await self._dht.get(key)

    def _own_addresses(self) -> list[str]:
        return [*(self._offer.addresses if self._offer else ()), *map(str, expand(self._listening))]

    def _answer(self, protocol: str, handle: Callable[[Stream], Awaitable[None]]) -> None:
        async def serve(whole: Any) -> None:
            stream = Stream(whole)
            try:
                await handle(stream)
            finally:
                await stream.close()

        self._protocols.add_handler(TProtocol(protocol), serve)

    async def _as_guest(
        self, handle: Callable[[Stream, ServiceOffer], Awaitable[None]], stream: Stream
    ) -> None:
        muxed = stream.muxed_conn
        if self._offer is None or host_of(muxed).startswith("/"):  # no relaying through relays
            return
        if (guest := self._guests.pop(muxed, None)) is None:
            if (stay := self._swarm.claim(muxed)) is None:
                return
            guest = _Guest(stream.connection, stay)
            self._make_room()
        self._guests[muxed] = guest
        guest.streams += 1
        guest.stay.deadline = math.inf
        try:
            await handle(stream, self._offer)
        finally:
            guest.streams -= 1
            if not guest.streams:
                guest.stay.deadline = trio.current_time() + QUIET_S

    def _make_room(self) -> None:
        self._guests = {
            muxed: guest for muxed, guest in self._guests.items() if not guest.connection.is_closed
        }
        passing = [
            muxed
            for muxed, guest in self._guests.items()
            if not guest.streams and not self._relay.holds(guest.connection)
        ]
        for muxed in passing[:-PASSING_GUESTS]:
            self._guests.pop(muxed).stay.cancel()

    async def _probe(self, stream: Stream, offer: ServiceOffer) -> None:
        await self._probe_server.answer(stream, offer)

    async def _hop(self, stream: Stream, offer: ServiceOffer) -> None:
        await self._relay.handle(stream)

    async def _kademlia(self, stream: Stream, offer: ServiceOffer) -> None:
        if offer.admits(stream.node):
            await self._dht.handle(stream)
