"""Real libp2p hosts on loopback, and callers that do not behave."""

import os
import struct
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

import trio
from libp2p.peer.id import ID
from libp2p.stream_muxer.yamux import yamux
from multiaddr import Multiaddr

from holon_node.adapters.network.host import Host
from holon_node.adapters.network.interfaces import reserve_port
from holon_node.core.addresses import Address
from holon_node.core.ports import Wire
from holon_protocol.identity import Key

PATIENCE_S = 60


def free_port(address, preferred):
    with ExitStack() as held:
        return reserve_port(held, address, preferred)


def unused_address(ip="127.0.0.1"):
    return free_port(Address.of(ip, 0), [])


@asynccontextmanager
async def running_host(address=None):
    host = Host(Key(os.urandom(32)), [address or unused_address()], mdns=False)
    async with host.running():
        yield host


def node_of(host):
    return str(host._swarm.self_id)


def port_of(host):
    return host._listening[0].port


async def link(caller, host, address=None):
    """The caller's wire, and the host's."""
    wire = await caller.dial(node_of(host), address or host.addresses()[0])
    with trio.fail_after(PATIENCE_S):
        return wire, await host.accept()


@dataclass
class Pair:
    caller: Host
    host: Host
    near: Wire
    far: Wire


@asynccontextmanager
async def linked(ip="127.0.0.1"):
    async with running_host() as caller, running_host(unused_address(ip)) as host:
        yield Pair(caller, host, *await link(caller, host))


async def read(wire, count):
    data = b""
    with trio.fail_after(PATIENCE_S):
        while len(data) < count:
            more = await wire.receive()
            assert more, f"the wire ended after {len(data)} of {count} bytes"
            data += more
    return data


async def carries(near, far, data=b"hello"):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(near.send, data)
        assert await read(far, len(data)) == data


async def still_serves(host):
    async with running_host() as caller:
        await carries(*await link(caller, host))


async def until(look):
    with trio.fail_after(PATIENCE_S):
        while not look():
            await trio.sleep(0.005)


async def bare_connection(caller, host):
    """Noise and Yamux, with no stream yet."""
    connection = await caller._swarm.dial_addr(Multiaddr(host.addresses()[0]), ID.from_base58(node_of(host)))
    return connection.muxed_conn


def data_frame(stream_id, payload=b"", *, flags=0, length=None):
    length = len(payload) if length is None else length
    return struct.pack(yamux.YAMUX_HEADER_FORMAT, 0, yamux.TYPE_DATA, flags, stream_id, length) + payload


async def hung_up_on(stream):
    """Waits for that, and returns what was said first."""
    said = b""
    with trio.fail_after(PATIENCE_S), suppress(trio.BrokenResourceError):
        async for data in stream:
            said += data
    return said


class Relay:
    """A path to a host, which can be narrow and can be blocked."""

    def __init__(self, host, piece_bytes):
        self._host = host
        self._piece_bytes = piece_bytes
        self.blocked = False

    async def serve(self, near):
        far = await trio.open_tcp_stream("127.0.0.1", port_of(self._host))
        async with far, trio.open_nursery() as nursery:
            nursery.start_soon(self._pass_on, near, far)
            nursery.start_soon(self._pass_on, far, near)

    async def _pass_on(self, source, sink):
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            while data := await source.receive_some(self._piece_bytes):
                if self.blocked:
                    await trio.sleep_forever()
                await sink.send_all(data)
                await trio.sleep(0.001)  # so that the reader takes each piece by itself


@asynccontextmanager
async def serving(handle):
    """Gives the address of a plain TCP server."""
    async with trio.open_nursery() as nursery:
        (listener,) = await trio.open_tcp_listeners(0, host="127.0.0.1")
        await nursery.start(trio.serve_listeners, handle, [listener])
        yield str(Address.of(*listener.socket.getsockname()))
        nursery.cancel_scope.cancel()
