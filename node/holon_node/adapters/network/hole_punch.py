"""Turns a relayed connection into a direct one. libp2p's DCUtR exchanges the addresses, and we dial."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import trio
from libp2p.crypto.keys import KeyPair
from libp2p.peer.id import ID
from libp2p.relay.circuit_v2.dcutr import PROTOCOL_ID, DCUtRProtocol
from libp2p.transport.tcp.tcp import TCP
from multiaddr import Multiaddr

from holon_node.adapters.network.circuits import Circuits
from holon_node.adapters.network.dialler import connect, source_for
from holon_node.adapters.network.interfaces import expand
from holon_node.adapters.network.minimal_host import MinimalHost
from holon_node.adapters.network.repairs import RepairedSwarm
from holon_node.adapters.network.streams import EXCHANGE_S, Stream, open_stream
from holon_node.adapters.network.wires import StreamWire, hang_up
from holon_node.core.addresses import Address, dialable, read_address, read_circuit
from holon_node.core.ports import Unreachable
from holon_protocol import limits

PUNCH_S = 4.0


class HolePuncher:
    def __init__(
        self,
        swarm: RepairedSwarm,
        key_pair: KeyPair,
        listening: Sequence[Address],
        circuits: Circuits,
        nursery: trio.Nursery,
    ) -> None:
        self._swarm = swarm
        self._key_pair = key_pair
        self._listening = listening
        self._circuits = circuits
        self._nursery = nursery
        self._willing: dict[Any, trio.MemorySendChannel[Stream]] = {}

    async def offer(self, stream: Stream) -> None:
        """Takes a DCUtR stream only while `attempt` waits for one, so nobody can make us dial by asking."""
        if (waiting := self._willing.pop(stream.muxed_conn, None)) is not None:
            waiting.send_nowait(stream)
            await stream.closed.wait()

    async def attempt(self, wire: StreamWire) -> Any:
        """Returns the direct connection if we dialled it, and otherwise None."""
        circuit = read_circuit(wire.relay or "")
        assert circuit is not None
        stream = await self._be_asked(wire) if wire.connection.is_initiator else None
        try:
            theirs = await self._exchange(wire, stream, await self._own_addresses(circuit.relay))
        finally:
            if stream is not None:
                await stream.close()
        addresses = [each for each in dialable(theirs, told_by=circuit.at.host) if read_address(each)]
        if stream is not None:
            return await self._first(wire.node, addresses, punch=True) or await self._first(
                wire.node, addresses
            )
        if addresses:
            await self._be_called(addresses[0])  # the outside one
        # Still relayed. A punch that lands on a listener hangs, as both ends wait for the other to begin.
        return await self._first(wire.node, addresses)

    async def _be_asked(self, wire: StreamWire) -> Stream:
        self._willing[wire.connection], asked = trio.open_memory_channel[Stream](1)
        try:
            return await asked.receive()
        finally:
            self._willing.pop(wire.connection, None)

    async def _own_addresses(self, relay: str) -> list[str]:
        """libp2p learns the outside one from identify, which we do not speak."""
        outside = []
        if (visit := self._circuits.at(relay)) is not None:
            with suppress(Unreachable):
                outside = [(await visit.probe(None)).address]
        own = [each for each in outside if read_address(each)] + [
            str(each) for each in expand(self._listening)
        ]
        return list(dict.fromkeys(own))[: limits.ADDRESSES]

    async def _exchange(self, wire: StreamWire, stream: Any, own: Sequence[str]) -> list[str]:
        """Returns the other end's addresses, at the moment when both should dial."""

        async def open_dcutr(peer: ID) -> Stream:
            (connection,) = (c for c in self._swarm.get_connections(peer) if c.muxed_conn is wire.connection)
            return await open_stream(connection, PROTOCOL_ID)

        exchange = _AddressExchange(MinimalHost(self._swarm, self._key_pair, open_dcutr), own)
        with trio.move_on_after(2 * EXCHANGE_S):
            if stream is None:
                await exchange.initiate_hole_punch(wire.connection.peer_id)
            else:
                await exchange._handle_dcutr_stream(stream)
        return exchange.theirs

    async def _first(self, node: str, addresses: Sequence[str], *, punch: bool = False) -> Any:
        made: list[Any] = []

        async def dial(address: str) -> None:
            with suppress(Exception):
                source = source_for(self._listening, address) if punch else None
                made.append(await connect(self._swarm, node, address, source))
                nursery.cancel_scope.cancel()

        with trio.move_on_after(PUNCH_S):
            async with trio.open_nursery() as nursery:
                for address in addresses:
                    nursery.start_soon(dial, address)
        for spare in made[1:]:
            await hang_up(spare.muxed_conn)
        return made[0] if made else None

    async def _be_called(self, address: str) -> None:
        """Dials, which opens our NAT, but lets the other end lead the handshake and open the wire."""
        with trio.move_on_after(PUNCH_S):
            if (source := source_for(self._listening, address)) is not None:
                with suppress(Exception):
                    raw: Any = await TCP().dial_with_source(Multiaddr(address), source)
                    self._nursery.start_soon(self._swarm.take, raw.stream)
            await trio.sleep_forever()


class _AddressExchange(DCUtRProtocol):
    """One exchange of CONNECT, CONNECT and SYNC.

    Left to itself, the class polls every connection each 2 s, and dials whatever addresses it is sent.
    """

    def __init__(self, host: Any, own: Sequence[str]) -> None:
        super().__init__(host)
        self._own = own
        self.theirs: list[str] = []

    async def _have_direct_connection(self, peer_id: ID) -> bool:
        return False  # it would count one that carries no link, such as the DHT's

    async def _get_observed_addrs(self) -> list[bytes]:
        return [Multiaddr(each).to_bytes() for each in self._own]

    async def _perform_hole_punch(
        self, peer_id: ID, addrs: list[Multiaddr], as_responder: bool = False
    ) -> bool:
        self.theirs = [str(each) for each in addrs]
        return True
