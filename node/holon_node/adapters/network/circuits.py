"""Uses relays: reserves a place, takes the callers that come through it, and dials through one.

libp2p's CircuitV2Transport would also discover relays, and reserve at each one that it dials through.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import trio
from libp2p.network.connection.raw_connection import RawConnection
from libp2p.peer.id import ID
from libp2p.protocol_muxer.exceptions import MultiselectClientError
from libp2p.relay.circuit_v2.pb.circuit_pb2 import HopMessage, StopMessage
from libp2p.relay.circuit_v2.protocol import PROTOCOL_ID as HOP
from libp2p.relay.circuit_v2.protocol_buffer import StatusCode, to_proto_status
from libp2p.relay.circuit_v2.utils import read_delimited_msg, write_delimited_msg

from holon_node.adapters.network import address_probe, repairs
from holon_node.adapters.network.dialler import DialLocks, connect, explained, host_of, source_for
from holon_node.adapters.network.streams import EXCHANGE_S, Stream, open_stream
from holon_node.adapters.network.wires import hang_up
from holon_node.core.addresses import Address, Circuit
from holon_node.core.ports import Unreachable
from holon_protocol import looks
from holon_protocol.looks import Seen

CIRCUITS = 256  # through one relay
SILENCE_S = 9.0

_REFUSALS = {
    StatusCode.PERMISSION_DENIED: "the relay does not allow this node",
    StatusCode.RESOURCE_LIMIT_EXCEEDED: "the relay is at its limit",
    StatusCode.NO_RESERVATION: "that node is not at the relay (it is off, or has lost its reservation)",
}


class SharedConnection:
    """One reference-counted connection to a relay or DHT node."""

    def __init__(
        self, node: str, connection: Any, leave: Callable[["SharedConnection"], Awaitable[None]]
    ) -> None:
        self._leave = leave
        self.node = node
        self.connection = connection
        self._at = Address.of(*connection.muxed_conn.get_remote_address())
        self.address = str(self._at)
        self.circuit = str(Circuit(node, self._at))
        self.reserved = False
        self.users = 0

    async def probe(self, port: int | None) -> Seen:
        with explained(3 * EXCHANGE_S):
            stream = await self._open(looks.PROTOCOL_ID, "it serves nobody (`network serve` is not on there)")
            return await address_probe.ask(stream, port)

    async def reserve(self) -> None:
        self.reserved = True  # a caller may come through before the answer does
        with explained(2 * EXCHANGE_S):
            await (await self.hop(HopMessage(type=HopMessage.RESERVE))).close()

    async def hop(self, request: HopMessage) -> Stream:
        stream = await self._open(HOP, "that node is not a relay")
        try:
            await write_delimited_msg(stream, request)
            status: Any = (await read_delimited_msg(stream, HopMessage)).status
            if status != StatusCode.OK:
                raise Unreachable(_REFUSALS.get(status, "the relay could not reach that node"))
        except BaseException:
            await stream.close()
            raise
        return stream

    async def _open(self, protocol: str, if_unspoken: str) -> Stream:
        """A connection that has gone silent is dropped, or all who share it would go on waiting."""
        with trio.move_on_after(SILENCE_S):
            try:
                return await open_stream(self.connection, protocol)
            except MultiselectClientError:
                ended = self.connection.muxed_conn.event_shutting_down.is_set()
                raise Unreachable("the connection to it ended" if ended else if_unspoken) from None
        await hang_up(self.connection.muxed_conn)
        raise Unreachable("it has stopped answering")

    async def ended(self) -> None:
        await self.connection.event_closed.wait()

    async def aclose(self) -> None:
        self.reserved = False
        await self._leave(self)


class Circuits:
    def __init__(
        self, swarm: repairs.RepairedSwarm, listening: Sequence[Address], nursery: trio.Nursery
    ) -> None:
        self._swarm = swarm
        self._listening = listening
        self._nursery = nursery
        self._visits: dict[str, SharedConnection] = {}
        self._dial_locks = DialLocks()

    def at(self, relay: str) -> SharedConnection | None:
        visit = self._visits.get(relay)
        return None if visit is None or visit.connection.muxed_conn.event_shutting_down.is_set() else visit

    async def visit(self, node: str, address: str) -> SharedConnection:
        """Opens or shares a connection to a node. It stays open until each caller has called `leave`."""
        async with self._dial_locks.at(node, address):
            if (visit := self.at(node)) is None:
                connection = await connect(self._swarm, node, address, source_for(self._listening, address))
                if (visit := self.at(node)) is None:
                    visit = self._visits[node] = SharedConnection(node, connection, self.leave)
                    self._nursery.start_soon(self._watch, visit)
                else:  # another of its addresses was quicker
                    self._nursery.start_soon(hang_up, connection.muxed_conn)
            visit.users += 1
            return visit

    async def leave(self, visit: SharedConnection) -> None:
        visit.users -= 1
        if not visit.users:
            if self._visits.get(visit.node) is visit:
                del self._visits[visit.node]
            await hang_up(visit.connection.muxed_conn)

    async def _watch(self, visit: SharedConnection) -> None:
        with repairs.widened(visit.connection.muxed_conn, CIRCUITS):
            await visit.ended()
        if self._visits.get(visit.node) is visit:
            del self._visits[visit.node]

    async def dial(self, node: str, circuit: Circuit) -> Any:
        visit = await self.visit(circuit.relay, str(circuit.at))
        request = HopMessage(type=HopMessage.CONNECT)
        try:
            request.peer.id = ID.from_base58(node).to_bytes()
            stream: Any = (await visit.hop(request)).as_circuit(visit.circuit)
        except BaseException:
            await self.leave(visit)
            raise
        self._nursery.start_soon(self._leave_after, visit, stream)
        try:
            return await self._swarm.upgrade_outbound_raw_conn(
                RawConnection(stream, True), ID.from_base58(node)
            )
        except BaseException:
            await stream.close()
            raise

    async def _leave_after(self, visit: SharedConnection, stream: Stream) -> None:
        await stream.closed.wait()
        await self.leave(visit)

    async def take(self, stream: Stream) -> None:
        """Accepts a relayed caller, only from a relay where we reserved. libp2p would trust any sender."""
        visit = self.at(stream.node)
        if visit is None or not visit.reserved or host_of(stream.muxed_conn).startswith("/"):
            return
        with trio.fail_after(EXCHANGE_S):
            request = await read_delimited_msg(stream, StopMessage)
        if request.type == StopMessage.CONNECT:
            answer = StopMessage(type=StopMessage.STATUS, status=to_proto_status(StatusCode.OK))
            await write_delimited_msg(stream, answer)
            await self._swarm.take(stream.as_circuit(visit.circuit))
