"""Serves as a circuit relay v2: libp2p's own, with an allow-list, limits in all, and its defects repaired."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import trio
from libp2p.crypto.keys import KeyPair
from libp2p.io.exceptions import IOException
from libp2p.peer.id import ID
from libp2p.relay.circuit_v2 import resources
from libp2p.relay.circuit_v2.pb.circuit_pb2 import HopMessage
from libp2p.relay.circuit_v2.protocol import STOP_PROTOCOL_ID, CircuitV2Protocol
from libp2p.relay.circuit_v2.protocol_buffer import StatusCode
from libp2p.relay.circuit_v2.utils import read_delimited_msg

from holon_node.adapters.network import repairs
from holon_node.adapters.network.minimal_host import MinimalHost
from holon_node.adapters.network.streams import EXCHANGE_S, Stream, open_stream
from holon_node.core.overlay import RelayLimits

RESERVATION_S = 300


class Relay(CircuitV2Protocol):
    def __init__(self, swarm: repairs.RepairedSwarm, key_pair: KeyPair) -> None:
        host: Any = MinimalHost(swarm, key_pair, self._open_stop)
        super().__init__(host, allow_hop=True)
        self._admits: Callable[[str], bool] = lambda node: False
        self._most_circuits = 0
        self._reserved: dict[ID, Any] = {}  # the connection that each reservation came on
        self._circuits: dict[Stream, ID] = {}  # whom each caller's stream leads to
        self._stops: dict[trio.lowlevel.Task, Stream] = {}
        self.relayed_bytes = 0

    @property
    def circuits(self) -> int:
        return len(self._circuits)

    def reservations(self) -> int:
        """libp2p would keep the place of a node that has gone until its reservation ran out."""
        manager = self.resource_manager
        for peer, connection in list(self._reserved.items()):
            if connection.is_closed or not manager.has_reservation(peer) or not self._admits(str(peer)):
                del self._reserved[peer]
                manager._reservations.pop(peer, None)
        return len(self._reserved)

    def holds(self, connection: Any) -> bool:
        return self._reserved.get(connection.muxed_conn.peer_id) is connection

    def configure(self, limits: RelayLimits, admits: Callable[[str], bool]) -> None:
        self._admits, self._most_circuits = admits, limits.circuits
        self.limits = self.resource_manager.limits = resources.RelayLimits(
            duration=limits.circuit_s,
            data=limits.circuit_bytes,
            max_circuit_conns=limits.circuits_per_node,
            max_reservations=limits.reservations,
            reservation_ttl=RESERVATION_S,
        )
        for reservation in self.resource_manager._reservations.values():
            reservation.limits = self.limits

    async def handle(self, stream: Stream) -> None:
        """One request for each stream. libp2p's own loop would read a circuit's data as further requests."""
        with trio.fail_after(EXCHANGE_S):
            request = await read_delimited_msg(stream, HopMessage)
        if request.type == HopMessage.RESERVE:
            await self._reserve(stream)
        elif request.type == HopMessage.CONNECT:
            await self._connect(stream, ID(request.peer.id))
        else:
            await self._refuse(stream, StatusCode.UNEXPECTED_MESSAGE)

    async def _reserve(self, stream: Any) -> None:
        peer = stream.muxed_conn.peer_id
        if not self._admits(stream.node):
            await self._refuse(stream, StatusCode.PERMISSION_DENIED)
        elif peer not in self._reserved and self.reservations() >= self.limits.max_reservations:
            await self._refuse(stream, StatusCode.RESOURCE_LIMIT_EXCEEDED)
        else:
            self._reserved[peer] = stream.connection
            # Not the caller's own message: libp2p would reserve for whichever node it names.
            await self._handle_reserve(stream, HopMessage(type=HopMessage.RESERVE))

    async def _connect(self, stream: Any, target: ID) -> None:
        connection = self._reserved.get(target)
        if connection is None or connection.is_closed or not self._admits(str(target)):
            await self._refuse(stream, StatusCode.NO_RESERVATION)
            return
        # libp2p counts a circuit only once it stands, so callers that come together would all get in.
        to_target = sum(each == target for each in self._circuits.values())
        if self.circuits >= self._most_circuits or to_target >= self.limits.max_circuit_conns:
            await self._refuse(stream, StatusCode.RESOURCE_LIMIT_EXCEEDED)
            return
        self._circuits[stream] = target
        request = HopMessage(type=HopMessage.CONNECT)
        request.peer.id = target.to_bytes()
        try:
            with repairs.widened(stream.muxed_conn, 1), repairs.widened(connection.muxed_conn, 1):
                await self._handle_connect(stream, request)
        finally:
            del self._circuits[stream]
            self._active_relays.clear()
            if (stop := self._stops.pop(trio.lowlevel.current_task(), None)) is not None:
                await stop.close()

    async def _open_stop(self, peer: ID) -> Stream:
        stream = await open_stream(self._reserved[peer], STOP_PROTOCOL_ID)
        self._stops[trio.lowlevel.current_task()] = stream
        return stream

    async def _refuse(self, stream: Any, status: StatusCode) -> None:
        await self._send_status(stream, status, "")

    async def _relay_data(
        self,
        src_stream: Any,
        dst_stream: Any,
        peer_id: ID,
        deadline: float | None = None,
        circuit_data_limit: list[int] | None = None,
    ) -> None:
        """The original files circuits by node, so the end of one closes that node's latest other one.

        It also never ends a silent circuit, and at a limit writes a status into the relayed bytes.
        """
        assert deadline is not None and circuit_data_limit is not None
        with trio.move_on_after(max(0, deadline - time.monotonic())), suppress(IOException):
            while data := await src_stream.read():
                circuit_data_limit[0] -= len(data)
                if circuit_data_limit[0] < 0:
                    break
                self.relayed_bytes += len(data)
                await dst_stream.write(data)
        await src_stream.close()
        await dst_stream.close()
