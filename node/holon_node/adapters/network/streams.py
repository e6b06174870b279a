"""Streams for everything but links: short exchanges, and the two ends of a circuit."""

import itertools
import math
from contextlib import suppress
from typing import Any

import trio
from libp2p.custom_types import TProtocol
from libp2p.io.exceptions import ConnectionClosedError
from libp2p.protocol_muxer.multiselect_client import MultiselectClient
from libp2p.protocol_muxer.multiselect_communicator import MultiselectCommunicator

from holon_node.adapters.network import repairs
from holon_node.adapters.network.wires import write_all
from holon_node.core.ports import Unreachable

EXCHANGE_S = 10

_READ_BYTES = 64 * 1024
_circuits = itertools.count()


class Stream:
    """What libp2p's protocols need of a stream. Unlike its own, one that is closed holds on to nothing."""

    metric_send_channel = None

    def __init__(self, stream: Any) -> None:
        self._whole = stream
        self._stream = stream.muxed_stream
        self.connection = stream.swarm_conn
        self.muxed_conn = stream.muxed_conn
        self.node = str(stream.muxed_conn.peer_id)
        self.closed = trio.Event()
        self.allowance_bytes = math.inf  # beyond which it reads as ended
        self._remote: tuple[str, int] | None = stream.get_remote_address()

    def as_circuit(self, through: str) -> "Stream":
        """The connection that is built on it then gives `through` as its host, where others give an IP."""
        self._remote = through, next(_circuits)
        return self

    def get_remote_address(self) -> tuple[str, int] | None:
        return self._remote

    def is_open(self) -> bool:
        return not self.closed.is_set()

    async def read(self, n: int | None = None) -> bytes:
        try:
            data: bytes = await self._stream.read(n or _READ_BYTES)
        except Exception:
            return b""
        finally:
            if self.closed.is_set():
                repairs.forget(self._whole)  # a reader that was woken puts its event back
        self.allowance_bytes -= len(data)
        return data if self.allowance_bytes >= 0 else b""

    async def write(self, data: bytes) -> None:
        try:
            await write_all(self._stream, data, self.closed)
        except Unreachable as error:
            raise ConnectionClosedError(str(error)) from None

    async def close(self) -> None:
        if not self.closed.is_set():
            self.closed.set()
            with trio.CancelScope(shield=True), suppress(Exception):
                await self._stream.close()
            repairs.forget(self._whole)

    # A reset would make the other end drop what it has not read yet, such as the reason for a refusal.
    reset = close


async def open_stream(connection: Any, protocol: str) -> Stream:
    # Cancelled half-way, Yamux would keep a stream that nobody can close.
    with trio.CancelScope(shield=True):
        stream = Stream(await connection.new_stream())
    try:
        channel: Any = stream
        await MultiselectClient().select_one_of(
            [TProtocol(protocol)], MultiselectCommunicator(channel), EXCHANGE_S
        )
    except BaseException:
        await stream.close()
        raise
    return stream
