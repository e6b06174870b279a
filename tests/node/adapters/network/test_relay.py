"""Circuit relay v2 and DCUtR on real sockets, with a test for each of libp2p's defects there."""

from contextlib import suppress

import pytest
import trio
from libp2p.peer.id import ID
from libp2p.relay.circuit_v2 import dcutr
from libp2p.relay.circuit_v2.pb.circuit_pb2 import HopMessage, StopMessage
from libp2p.relay.circuit_v2.protocol import STOP_PROTOCOL_ID
from libp2p.relay.circuit_v2.utils import write_delimited_msg

from holon_node.adapters.network import hole_punch, overlay, repairs
from holon_node.adapters.network.streams import open_stream
from holon_node.core.ports import Unreachable
from tests.node.adapters.network.hosts import (
    PATIENCE_S,
    carries,
    node_of,
    port_of,
    read,
    until,
    unused_address,
)
from tests.node.adapters.network.overlays import circuit, hosts, reserve, serve, streams_of, visit


async def ends(wire):
    with trio.fail_after(PATIENCE_S):
        while await wire.receive():
            pass


async def test_a_circuit_carries_megabytes_and_each_end_knows_the_other_and_the_relay():
    async with hosts(3) as (relay, a, b):
        serve(relay)
        await reserve(b, relay)
        near, far = await circuit(a, relay, b)
        await carries(near, far, bytes(range(256)) * 8000)
        await carries(far, near)
        assert (near.node, far.node, near.remote_ip) == (node_of(b), node_of(a), "")
        assert near.relay == far.relay == f"{relay.addresses()[0]}/p2p/{node_of(relay)}/p2p-circuit"
        assert relay.overlay().load().reservations == 1  # the caller took none


async def test_the_end_of_one_circuit_leaves_the_others_and_a_redial_works_at_once():
    async with hosts(3) as (relay, a, b):
        serve(relay)
        await reserve(b, relay)
        many = [await circuit(a, relay, b) for _ in range(repairs.STREAMS + 2)]
        for near, far in many[:-1]:
            await near.aclose()
            await ends(far)
            await far.aclose()
        await carries(*many[-1])
        await carries(*await circuit(a, relay, b))
        await until(lambda: relay.overlay().load().circuits == 2)


async def test_the_relay_waits_for_a_reader_that_is_busy(clock):
    async with hosts(3) as (relay, a, b):
        serve(relay)
        await reserve(b, relay)
        near, far = await circuit(a, relay, b)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(near.send, bytes(1_000_000))
            await until(lambda: relay.overlay().load().relayed_bytes > 250_000)
            clock.jump(20)
            await read(far, 1_000_000)


async def test_renewals_and_circuits_leave_nothing_behind():
    async with hosts(3) as (relay, a, b):
        serve(relay)
        made = await reserve(b, relay)
        for _ in range(repairs.STREAMS + 2):
            await made.probe(None)
        await made.reserve()
        near, far = await circuit(a, relay, b)
        await near.aclose()
        await far.aclose()
        await until(lambda: not streams_of(relay, a, b) and not a._swarm.get_connections())
        assert not relay.overlay()._relay._active_relays


async def test_nobody_reserves_in_another_nodes_name():
    async with hosts(3) as (relay, allowed, other):
        serve(relay, admits=lambda node: node == node_of(allowed))
        for guest, named in ((other, allowed), (allowed, other)):
            request = HopMessage(type=HopMessage.RESERVE)
            request.peer.id = ID.from_base58(node_of(named)).to_bytes()
            with suppress(Unreachable):
                await (await visit(guest, relay)).hop(request)
        assert list(map(str, relay.overlay()._relay.resource_manager._reservations)) == [node_of(allowed)]
        with pytest.raises(Unreachable, match="does not allow"):
            await reserve(other, relay)
        with pytest.raises(Unreachable, match="not at the relay"):
            await circuit(allowed, relay, other)


async def test_a_node_that_has_gone_gives_up_its_place_at_once():
    async with hosts(3) as (relay, a, b):
        serve(relay, reservations=1)
        first = await reserve(a, relay)
        with pytest.raises(Unreachable, match="at its limit"):
            await reserve(b, relay)
        await first.aclose()
        await until(lambda: not relay.overlay().load().reservations)
        await reserve(b, relay)


@pytest.mark.parametrize("limit", ["circuits", "circuits_per_node"])
async def test_callers_that_come_together_stay_within_the_limit(limit):
    async with hosts(3) as (relay, a, b):
        serve(relay, **{limit: 2})
        await reserve(b, relay)
        made = []

        async def call():
            with suppress(Unreachable):
                made.append(await circuit(a, relay, b))

        async with trio.open_nursery() as nursery:
            for _ in range(5):
                nursery.start_soon(call)
        assert len(made) == 2


async def test_a_circuit_ends_at_its_size_and_a_silent_one_at_its_time(clock):
    async with hosts(3) as (relay, a, b):
        serve(relay, circuit_bytes=100_000, circuit_s=300)
        await reserve(b, relay)
        near, far = await circuit(a, relay, b)
        with suppress(Unreachable):
            await near.send(bytes(200_000))
        await ends(far)
        assert relay.overlay().load().relayed_bytes <= 100_000
        near, far = await circuit(a, relay, b)
        clock.jump(301)
        await ends(near)


async def test_a_quiet_guest_is_dropped_and_so_is_one_that_is_no_longer_allowed(clock):
    async with hosts(3) as (relay, a, b):
        serve(relay)
        quiet, denied = await reserve(a, relay), await reserve(b, relay)
        serve(relay, admits=lambda node: node == node_of(a))
        with trio.fail_after(PATIENCE_S):
            await denied.ended()
        await until(lambda: not any(each.streams for each in relay.overlay()._guests.values()))
        assert not quiet.connection.is_closed
        clock.jump(overlay.QUIET_S + 1)
        with trio.fail_after(PATIENCE_S):
            await quiet.ended()


async def test_a_node_that_serves_nobody_is_no_relay_and_takes_no_circuit_from_a_stranger():
    async with hosts(2) as (a, b):
        b.overlay()
        made = await visit(a, b)
        with pytest.raises(Unreachable, match="serves nobody"):
            await made.probe(None)
        with pytest.raises(Unreachable, match="not a relay"):
            await made.reserve()
        stream = await open_stream(made.connection, STOP_PROTOCOL_ID)
        await write_delimited_msg(stream, StopMessage(type=StopMessage.CONNECT))
        assert await stream.read() == b""


async def test_a_look_shows_the_listening_port_and_whether_it_can_be_dialled():
    async with hosts(2) as (relay, a):
        serve(relay)
        made = await visit(a, relay)
        seen = await made.probe(port_of(a))
        assert (seen.address, seen.reached) == (a.addresses()[0], True)
        assert (await made.probe(unused_address().port)).reached is False
        serve(relay, admits=lambda node: False)
        assert (await made.probe(port_of(a))).reached is None


async def test_two_ends_with_no_nat_between_them_go_direct(monkeypatch):
    monkeypatch.setattr(hole_punch, "PUNCH_S", 0.5)
    async with hosts(3) as (relay, a, b), trio.open_nursery() as nursery:
        serve(relay)
        await reserve(b, relay)
        near, far = await circuit(a, relay, b)
        direct = []

        async def keep_trying(host, wire):
            while (made := await host.go_direct(wire)) is None:
                pass
            direct.append(made)

        nursery.start_soon(keep_trying, a, near)
        nursery.start_soon(keep_trying, b, far)
        await until(lambda: direct)
        assert (direct[0].relay, direct[0].remote_ip) == (None, "127.0.0.1")
        nursery.cancel_scope.cancel()


async def test_an_end_that_has_not_asked_to_go_direct_gives_no_address():
    async with hosts(3) as (relay, a, b):
        serve(relay)
        await reserve(b, relay)
        await circuit(a, relay, b)
        (relayed,) = b._swarm.get_connections(a._swarm.self_id)
        stream = await open_stream(relayed, dcutr.PROTOCOL_ID)
        await write_delimited_msg(stream, dcutr.HolePunch(type=dcutr.HolePunch.CONNECT))
        assert await stream.read() == b""
