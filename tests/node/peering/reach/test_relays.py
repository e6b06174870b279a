"""Holons behind NATs, and the relay that their owners name."""

import pytest

from holon_node.core.errors import HolonError
from holon_protocol.tickets import read_ticket
from tests.kit.cluster import settle
from tests.kit.overlay import OPEN_TO_PUNCHES, SYMMETRIC


async def relays_of(holon):
    return [link.relay for link in (await holon.machine.node.status()).links]


async def said(machine):
    return " ".join(
        f"{each.level}: {each.text} {each.fix}" for each in (await machine.node.doctor()).findings
    )


async def through(cluster, hub, nat=SYMMETRIC):
    a, b = await cluster.behind_nat("alder", hub, nat), await cluster.behind_nat("birch", hub, nat)
    await cluster.connect(a, b)
    return a, b


async def test_a_node_that_names_nobody_never_opens_the_overlay(cluster):
    a, b = await cluster.pair()
    await a.find(domain="water")
    assert "Not known to be reachable beyond its own network" in await said(a.machine)
    assert (await a.machine.node.network.show()).uses == ()
    await b.machine.crash()
    await a.send("birch", "hello")
    await settle(600)
    assert a.machine.network.opened is None


async def test_a_ticket_carries_the_relay_so_the_guest_need_name_none(cluster):
    hub = await cluster.hub()
    a, b = await cluster.behind_nat("alder", hub), await cluster.behind_nat("birch")
    assert read_ticket((await a.invite()).ticket).addresses[-1] == f"{hub.address}/p2p-circuit"
    await cluster.connect(a, b)
    await a.send("birch", "hello")
    await settle()
    assert await b.texts() == ["hello"]
    assert await relays_of(b) == [f"{hub.address}/p2p-circuit"]


async def test_many_interfaces_do_not_crowd_the_relay_out_of_a_ticket(cluster):
    hub = await cluster.hub()
    a = await cluster.behind_nat("alder", hub)
    a.machine.network.advertised = [f"/ip4/10.0.{n}.1/tcp/7654" for n in range(12)]
    addresses = (await a.invite(at="example.org:7654")).addresses
    assert (addresses[0], addresses[-1]) == ("/dns/example.org/tcp/7654", f"{hub.address}/p2p-circuit")


async def test_a_link_goes_direct_under_a_stream_of_messages_and_none_is_lost_or_doubled(cluster):
    hub = await cluster.hub()
    a, b = await through(cluster, hub)
    for n in range(300):
        if n == 50:
            assert await relays_of(a) != [None]
            cluster.lan.nat = dict.fromkeys(cluster.lan.nat, OPEN_TO_PUNCHES)
        await a.send("birch", str(n))
        await settle(0.02)
    await settle()
    assert await relays_of(a) == await relays_of(b) == [None]
    assert await b.texts() == [str(n) for n in range(300)]
    assert (await hub.node.network.show()).serves.circuits == 0


async def test_punches_that_fail_grow_rare(cluster):
    await through(cluster, await cluster.hub())
    await settle(1800)
    assert 3 < len(cluster.lan.punches) < 9


async def test_a_stranger_that_comes_through_the_relay_is_never_dialled(cluster):
    hub = await cluster.hub()
    a = await cluster.behind_nat("alder", hub, OPEN_TO_PUNCHES, publish=True)
    b = await cluster.holon("birch")
    found = await b.find(at=(await a.machine.node.status()).addresses[-1])
    await settle(60)
    assert [each.name for each in found] == ["alder"]
    assert cluster.lan.punches == []


async def test_after_the_relay_restarts_both_reserve_again_and_catch_up(cluster):
    hub = await cluster.hub()
    a, b = await through(cluster, hub)
    await hub.crash()
    await a.send("birch", "while it was down")
    await settle(100)
    assert await b.texts() == []
    assert "No route to this node from other networks" in await said(a.machine)
    await hub.start()
    await settle(35)
    assert await b.texts() == ["while it was down"]
    assert (await hub.node.network.show()).serves.reservations == 2


async def test_a_relay_that_went_silent_is_given_up_and_taken_again(cluster):
    hub = await cluster.hub()
    a = await cluster.behind_nat("alder", hub)
    cluster.lan.cut_off.add(hub.ip)
    await settle(45)
    assert len((await a.invite()).addresses) == 1
    cluster.lan.cut_off.clear()
    await settle(40)
    assert len((await a.invite()).addresses) == 2


async def test_peers_that_met_on_a_lan_find_each_other_at_a_relay_that_both_name_later(cluster):
    hub, (a, b) = await cluster.hub(dht=False), await cluster.pair()
    for holon in (a, b):
        cluster.lan.nat[holon.machine.ip] = SYMMETRIC
        await holon.machine.node.network.use(hub.address)
        await holon.machine.restart()
    await a.send("birch", "hello")
    await settle(20)
    assert await b.texts() == ["hello"]


async def test_only_the_allow_list_is_served_and_doctor_gives_the_command(cluster):
    hub = await cluster.hub(allow=[])
    a = await cluster.behind_nat("alder", hub)
    assert f"network serve --allow {a.machine.id}" in await said(a.machine)
    await hub.node.network.serve(allow=[a.machine.id])
    (used,) = (await a.machine.node.network.use(hub.address)).uses
    assert (used.state, used.reserved, used.in_dht) == ("ok", True, True)
    await hub.node.network.serve(deny=[a.machine.id])
    await settle(5)
    assert len((await a.invite()).addresses) == 1


async def test_a_peers_node_is_served_until_it_is_disconnected(cluster):
    hub = await cluster.hub(allow=[])
    keeper, a = await hub.holon("hub"), await cluster.behind_nat("alder")
    await cluster.connect(keeper, a)
    assert (await a.machine.node.network.use(hub.address)).uses[0].reserved
    await keeper.disconnect("alder")
    await settle(35)
    assert not (await a.machine.node.network.show()).uses[0].reserved


async def test_a_full_relay_says_so_at_both_ends(cluster):
    hub = await cluster.hub(reservations=1)
    await cluster.behind_nat("alder", hub)
    b = await cluster.behind_nat("birch", hub)
    assert "the relay is at its limit" in await said(b.machine)
    assert "--reservations N" in await said(hub)


async def test_doctor_names_the_route(cluster):
    hub = await cluster.hub()
    hidden, open_ = await cluster.behind_nat("alder", hub), await cluster.holon("birch")
    await open_.machine.node.network.use(hub.address, relay=False)
    await settle()
    at = hub.address.partition("/p2p/")[0]
    assert f"ok: Reachable from other networks through the relay at {at}. A NAT" in await said(hidden.machine)
    assert f"ok: Reachable directly: {at} dialled this node" in await said(open_.machine)


async def test_settings_outlast_a_restart_and_leaving_ends_all_contact(cluster):
    hub = await cluster.hub(circuit_size="10 MB")
    a = await cluster.behind_nat("alder", hub)
    await hub.node.network.serve(circuits=7)
    for machine in (hub, a.machine):
        await machine.restart()
    await settle(5)
    served = (await hub.node.network.show()).serves
    assert (served.reservations, served.max_circuits, served.circuit_size) == (1, 7, "10 MB")
    await a.machine.node.network.leave(hub.id[-8:])
    await settle()
    cluster.lan.dialled.clear()
    await settle(7200)
    assert (cluster.lan.dialled, cluster.lan.visits, a.machine.network.opened.ways_in) == ([], [], {})


async def test_bad_settings_are_refused_with_nothing_changed(cluster):
    hub, a = await cluster.hub(), await cluster.holon("alder")
    network, before = a.machine.node.network, a.machine.store.contents()
    for attempt, problem in (
        (lambda: network.use("192.0.2.1:7654"), "lacks its node's id"),
        (lambda: network.use(hub.address[:-3]), "not a node's id"),
        (lambda: network.use(f"/ip4/0.0.0.0/tcp/1/p2p/{hub.id}"), "Nobody can dial"),
        (lambda: network.use(f"/ip4/192.0.2.9/tcp/1/p2p/{a.machine.id}"), "own address"),
        (lambda: network.use(hub.address, relay=False, dht=False), "nothing to use it for"),
        (lambda: network.leave(hub.address), "does not use"),
        (lambda: network.serve(allow=[a.id]), "a holon's id"),
        (lambda: network.serve(deny=[hub.id]), "not on the allow-list"),
        (lambda: network.serve(circuit_size="lots"), "not a size"),
        (lambda: network.serve(circuit_time="1s"), "from 10 seconds"),
        (lambda: network.serve(reservations=0), "reservations"),
    ):
        with pytest.raises(HolonError, match=problem):
            await attempt()
    assert a.machine.store.contents() == before
