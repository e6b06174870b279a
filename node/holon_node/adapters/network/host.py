"""A libp2p swarm that speaks TCP, Noise and Yamux, and dials only when told to.

It answers only our link protocol, until something opens the overlay.
"""

import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

import trio
from libp2p.crypto.ed25519 import create_new_key_pair
from libp2p.crypto.keys import KeyPair
from libp2p.crypto.x25519 import create_new_key_pair as create_noise_key_pair
from libp2p.custom_types import TProtocol
from libp2p.network.config import ConnectionConfig, RetryConfig
from libp2p.peer.id import ID
from libp2p.peer.peerstore import PeerStore
from libp2p.protocol_muxer.multiselect import Multiselect
from libp2p.protocol_muxer.multiselect_client import MultiselectClient
from libp2p.protocol_muxer.multiselect_communicator import MultiselectCommunicator
from libp2p.security.noise import transport as noise
from libp2p.stream_muxer.mplex.mplex import MPLEX_PROTOCOL_ID, Mplex
from libp2p.stream_muxer.yamux import yamux
from libp2p.tools.anyio_service import background_trio_service
from libp2p.transport.tcp.tcp import TCP
from libp2p.transport.upgrader import TransportUpgrader
from multiaddr import Multiaddr

from holon_node.adapters.network import repairs, shortcuts
from holon_node.adapters.network.dialler import connect, explained, host_of
from holon_node.adapters.network.interfaces import POLL_INTERFACES_S, expand
from holon_node.adapters.network.mdns import Mdns
from holon_node.adapters.network.wires import StreamWire, hang_up
from holon_node.core.addresses import Address, is_loopback, read_circuit
from holon_node.core.errors import HolonError
from holon_node.core.ports import Unreachable, Wire
from holon_protocol.frames import PROTOCOL_ID
from holon_protocol.identity import Key

if TYPE_CHECKING:
    from holon_node.adapters.network.overlay import Libp2pOverlay

CONNECTIONS = 768  # below the usual limit of 1,024 open files
DIAL_S = 5.0

_PROTOCOL = TProtocol(PROTOCOL_ID)
_NEGOTIATE_S = 10

log = logging.getLogger(__name__)


class Host:
    def __init__(self, key: Key, listening: Sequence[Address], mdns: bool) -> None:
        self._listening = listening
        self._key_pair = create_new_key_pair(key.seed)
        self._overlay: Libp2pOverlay | None = None
        self._swarm = _new_swarm(self._key_pair)
        self._swarm.set_stream_handler(self._handle_stream)
        self._protocols = Multiselect({_PROTOCOL: None})
        self._mdns = Mdns(str(self._swarm.self_id), lambda: expand(listening)) if mdns else None
        self._offer, self._accepted = trio.open_memory_channel[Wire](0)

    def addresses(self) -> list[str]:
        return [str(address) for address in expand(self._listening)]

    def announced(self) -> Mapping[str, Sequence[str]] | None:
        return None if self._mdns is None else self._mdns.announced

    async def announcement(self) -> str:
        if self._mdns is None:
            return await trio.sleep_forever()
        return await self._mdns.news.receive()

    async def accept(self) -> Wire:
        return await self._accepted.receive()

    async def dial(self, node: str, address: str) -> Wire:
        """Not `connect`, which tries one address, takes 250 ms, and after a failure refuses for a minute."""
        circuit = read_circuit(address)
        with explained(DIAL_S if circuit is None else 3 * DIAL_S):
            if circuit is None:
                return await _open_wire(await connect(self._swarm, node, address))
            return await _open_wire(await self.overlay().circuits.dial(node, circuit))

    async def go_direct(self, wire: Wire) -> Wire | None:
        assert isinstance(wire, StreamWire)
        with suppress(Unreachable):
            if (connection := await self.overlay().punches.attempt(wire)) is not None:
                with explained(DIAL_S):
                    return await _open_wire(connection)
        return None

    def overlay(self) -> "Libp2pOverlay":
        if self._overlay is None:
            from holon_node.adapters.network.overlay import Libp2pOverlay

            self._overlay = Libp2pOverlay(
                self._swarm, self._key_pair, self._listening, self._protocols, self._nursery
            )
        return self._overlay

    async def _handle_stream(self, stream: Any) -> None:
        """An exception that left here would end the process."""
        try:
            _, serve = await self._protocols.negotiate(MultiselectCommunicator(stream), _NEGOTIATE_S)
            if serve is not None:
                await serve(stream)
                return
            # A connection carries one wire, opened by whoever dialled.
            if self._swarm.claim(stream.muxed_conn) is not None:
                wire = StreamWire(stream)
                await self._offer.send(wire)
                await wire.closed.wait()
                return
        except Exception as error:
            log.debug("A stream failed: %r", error)
        try:
            await stream.reset()
        except Exception as error:
            log.debug("A stream could not be reset: %r", error)

    async def _hang_up_on_losing_an_address(self) -> None:
        """Its sockets report no error, so a link would be redialled only after a missed heartbeat."""
        now = set(self.addresses())
        while True:
            await trio.sleep(POLL_INTERFACES_S)
            before, now = now, set(self.addresses())
            if before - now:
                for connection in self._swarm.get_connections():
                    muxed: Any = connection.muxed_conn
                    if not is_loopback(host_of(muxed)):
                        await hang_up(muxed)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with background_trio_service(self._swarm), trio.open_nursery() as nursery:
            self._nursery = nursery
            try:
                await self._swarm.event_background_nursery_created.wait()
                # It would dial whatever its peerstore holds, whatever its watermarks say.
                await self._swarm.auto_connector.stop()
                for address in self._listening:
                    if not await self._swarm.listen(Multiaddr(str(address))):
                        raise HolonError(
                            "refused", f"Cannot listen on {address}.", "Choose another with --listen."
                        )
                if self._mdns is not None:
                    nursery.start_soon(self._mdns.run)
                if any(each.ip is not None and each.ip.is_unspecified for each in self._listening):
                    nursery.start_soon(self._hang_up_on_losing_an_address)
                yield
            finally:
                nursery.cancel_scope.cancel()
                # Leaving the service would leave the listeners open.
                with trio.CancelScope(shield=True):
                    for listener in self._swarm.listeners.values():
                        await listener.close()
                    for connection in self._swarm.get_connections():
                        await hang_up(connection.muxed_conn)


async def _open_wire(connection: Any) -> Wire:
    try:
        stream = await connection.new_stream()
        await MultiselectClient().select_one_of([_PROTOCOL], MultiselectCommunicator(stream), _NEGOTIATE_S)
    except BaseException:
        await hang_up(connection.muxed_conn)
        raise
    return StreamWire(stream)


def _new_swarm(key_pair: KeyPair) -> repairs.RepairedSwarm:
    repairs.apply()
    shortcuts.apply()
    # Noise alone: libp2p's default list ends with plaintext.
    security = {
        noise.PROTOCOL_ID: noise.Transport(key_pair, noise_privkey=create_noise_key_pair().private_key)
    }
    muxers: Any = {yamux.PROTOCOL_ID: yamux.Yamux, MPLEX_PROTOCOL_ID: Mplex}
    return repairs.RepairedSwarm(
        ID.from_pubkey(key_pair.public_key),
        PeerStore(),
        TransportUpgrader(security, muxers),
        transports=[TCP()],
        retry_config=RetryConfig(max_retries=0),
        connection_config=ConnectionConfig(max_connections=CONNECTIONS, max_connections_per_peer=CONNECTIONS),
    )
