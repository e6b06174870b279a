"""Real hosts on loopback that serve, and that use them."""

from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from holon_node.core.overlay import RelayLimits, ServiceOffer
from tests.node.adapters.network.hosts import link, node_of, running_host

LIMITS = RelayLimits(reservations=8, circuits=64, circuits_per_node=64, circuit_s=3600, circuit_bytes=2**30)


class Records(dict):
    """Takes any value but b"forged"."""

    def put(self, key, value):
        if value != b"forged":
            self[key] = value
        return value != b"forged"


def serve(host, *, admits=lambda node: True, records=None, **limits):
    host.overlay().serve(ServiceOffer(admits, lambda: 0, (), replace(LIMITS, **limits), records))


@asynccontextmanager
async def hosts(count):
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(running_host()) for _ in range(count)]


async def visit(guest, host):
    return await guest.overlay().visit(node_of(host), host.addresses()[0])


async def reserve(guest, relay):
    made = await visit(guest, relay)
    await made.reserve()
    return made


async def circuit(caller, relay, callee):
    return await link(caller, callee, f"{relay.addresses()[0]}/p2p/{node_of(relay)}/p2p-circuit")


def enter(guest, way_in):
    guest.overlay().start_from({node_of(way_in): way_in.addresses()[0]})
    return guest.overlay()


def streams_of(*many):
    return sum(
        len(each.muxed_conn.streams) + len(each.muxed_conn.stream_events) + len(each.streams)
        for host in many
        for each in host._swarm.get_connections()
    )
