"""Both ends of `look`, the probe by which a node learns its outside address and whether it is reachable."""

from contextlib import suppress
from typing import Any

import trio
from libp2p.utils.varint import encode_varint_prefixed, read_varint_prefixed_bytes_limited

from holon_node.adapters.network.dialler import connect, explained
from holon_node.adapters.network.repairs import RepairedSwarm
from holon_node.adapters.network.streams import EXCHANGE_S, Stream
from holon_node.adapters.network.wires import hang_up
from holon_node.core.addresses import Address
from holon_node.core.overlay import ServiceOffer
from holon_node.core.ports import Unreachable
from holon_protocol.encoding import decode, encode
from holon_protocol.looks import MESSAGE_BYTES, Look, Seen
from holon_protocol.values import Value

DIAL_BACK_S = 4.0
DIAL_BACKS = 32  # at once


async def ask(stream: Stream, port: int | None) -> Seen:
    try:
        await _write(stream, Look(port=port))
        return Seen.parse(await _read(stream))
    finally:
        await stream.close()


class ProbeServer:
    def __init__(self, swarm: RepairedSwarm) -> None:
        self._swarm = swarm
        self._dialling: set[str] = set()

    async def answer(self, stream: Stream, offer: ServiceOffer) -> None:
        with trio.fail_after(EXCHANGE_S):
            look = Look.parse(await _read(stream))
        ip, port = stream.get_remote_address() or ("", 0)
        allowed = offer.admits(stream.node)
        reached = await self._dial_back(stream.node, ip, look.port) if allowed and look.port else None
        seen = Seen(
            address=str(Address.of(ip, port)),
            time=offer.time_ms(),
            allowed=allowed,
            relay=offer.relay is not None,
            dht=offer.records is not None,
            addresses=tuple(offer.addresses),
            reached=reached,
        )
        await _write(stream, seen)

    async def _dial_back(self, node: str, ip: str, port: int) -> bool | None:
        """Dials only the IP address that asked, so that nobody can aim this at a third party."""
        if node in self._dialling or len(self._dialling) >= DIAL_BACKS:
            return None
        self._dialling.add(node)
        try:
            with suppress(Unreachable), explained(DIAL_BACK_S):
                await hang_up((await connect(self._swarm, node, str(Address.of(ip, port)))).muxed_conn)
                return True
            return False
        finally:
            self._dialling.remove(node)


async def _write(stream: Stream, message: Value) -> None:
    await stream.write(encode_varint_prefixed(encode(message.plain())))


async def _read(stream: Any) -> Any:
    return decode(await read_varint_prefixed_bytes_limited(stream, MESSAGE_BYTES))
