"""Dialling and listening."""

import socket
from contextlib import ExitStack

import pytest
import trio
import trio.testing
from multiaddr import Multiaddr

from holon_node.adapters.network import host as host_module
from holon_node.adapters.network.interfaces import expand, is_on_lan, reserve_port
from holon_node.core.addresses import Address
from holon_node.core.errors import HolonError
from holon_node.core.ports import Unreachable
from tests.needs import need
from tests.node.adapters.network.hosts import (
    carries,
    free_port,
    hung_up_on,
    link,
    linked,
    node_of,
    port_of,
    running_host,
    serving,
    until,
    unused_address,
)


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.parametrize("ip", ["127.0.0.1", "::1"])
async def test_each_end_knows_the_others_id_and_ip(ip):
    need(ip != "::1" or has_ipv6(), "needs IPv6 on loopback")
    async with linked(ip) as pair:
        assert (pair.near.node, pair.near.remote_ip) == (node_of(pair.host), ip)
        assert (pair.far.node, pair.far.remote_ip) == (node_of(pair.caller), ip)
        await carries(pair.near, pair.far)
        await carries(pair.far, pair.near)


async def test_a_failed_dial_does_not_delay_the_next():
    async with running_host() as caller, running_host() as host:
        with pytest.raises(Unreachable, match="the port is closed"):
            await caller.dial(node_of(host), str(unused_address()))
        await carries(*await link(caller, host))


async def test_a_different_node_at_the_address_is_refused_and_named():
    async with running_host() as caller, running_host() as wanted, running_host() as other:
        with pytest.raises(Unreachable, match="a different node answers"):
            await caller.dial(node_of(wanted), other.addresses()[0])


async def test_another_program_at_the_address_is_named():
    async def greet(stream):
        await stream.send_all(b"SSH-2.0-OpenSSH_9.2\r\n" * 10)
        await hung_up_on(stream)

    async with running_host() as caller, serving(greet) as address:
        with pytest.raises(Unreachable, match="not as a holon node"):
            await caller.dial(node_of(caller), address)


async def test_a_dial_that_gets_no_answer_ends_and_closes_its_socket(monkeypatch):
    monkeypatch.setattr(host_module, "DIAL_S", 0.2)
    closed = trio.Event()

    async def say_nothing(stream):
        await hung_up_on(stream)
        closed.set()

    async with running_host() as caller, serving(say_nothing) as address:
        with pytest.raises(Unreachable, match="no answer"):
            await caller.dial(node_of(caller), address)
        await until(closed.is_set)


async def test_a_dial_that_is_cancelled_at_any_step_leaves_no_connection():
    async with running_host() as caller, running_host() as host, trio.open_nursery() as nursery:

        async def serve():
            while True:
                wire = await host.accept()
                await wire.receive()
                await wire.aclose()

        async def dial(done):
            await (await caller.dial(node_of(host), host.addresses()[0])).aclose()
            done.set()

        nursery.start_soon(serve)
        done, steps = trio.Event(), 0
        while not done.is_set():
            steps += 3
            async with trio.open_nursery() as dialling:
                dialling.start_soon(dial, done)
                for _ in range(steps):
                    await trio.lowlevel.checkpoint()
                dialling.cancel_scope.cancel()
        await until(lambda: not host._swarm._inbound_limiter.borrowed_tokens)
        await until(lambda: not caller._swarm.get_connections() and not host._swarm.get_connections())
        nursery.cancel_scope.cancel()


async def test_a_host_does_not_dial_what_its_peerstore_holds(clock):
    calls = []

    async def note(stream):
        calls.append(stream)

    async with running_host() as host, running_host() as other, serving(note) as address:
        host._swarm.peerstore.add_addrs(other._swarm.self_id, [Multiaddr(address)], 100_000)
        for _ in range(5):
            clock.jump(120)
            await trio.testing.wait_all_tasks_blocked(0.05)
        assert not calls


async def test_a_host_that_has_stopped_frees_its_port_and_ends_its_wires():
    async with running_host() as caller:
        async with running_host() as host:
            near, _ = await link(caller, host)
        assert await near.receive() == b""
        with pytest.raises(Unreachable, match="the port is closed"):
            await caller.dial(node_of(host), host.addresses()[0])


async def test_a_port_that_a_host_uses_is_not_shared():
    async with running_host() as host:
        with pytest.raises(HolonError, match="Cannot listen"):
            free_port(Address.of("127.0.0.1", port_of(host)), [])
        assert free_port(Address.of("127.0.0.1", 0), [port_of(host)]).port != port_of(host)


def test_two_nodes_that_start_together_do_not_take_the_same_port():
    usual = unused_address()
    with ExitStack() as held:
        first, second = (reserve_port(held, Address.of("127.0.0.1", 0), [usual.port]) for _ in range(2))
    assert first == usual != second


def test_the_port_of_the_last_run_is_taken_again():
    earlier = unused_address()
    assert free_port(Address.of("127.0.0.1", 0), [earlier.port]) == earlier


def test_every_interface_is_advertised_by_its_own_address_with_loopback_last():
    advertised = expand([Address.of("0.0.0.0", 7654)])
    assert advertised[-1].ip.is_loopback
    assert not any(each.ip.is_unspecified or each.ip.is_link_local for each in advertised)


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "::1", "::ffff:127.0.0.1", "169.254.77.2", "fe80::1", "pi.local"]
)
def test_loopback_link_local_and_names_are_not_on_the_lan(host):
    assert not is_on_lan(host)
