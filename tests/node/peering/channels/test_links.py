"""One link for each pair of nodes, found again after it is lost, and no dial that nobody asked for."""

from itertools import pairwise

import pytest

from holon_node import HolonError
from holon_node.core.addresses import dialable
from holon_node.peering.channels import link, redial
from tests.kit.cluster import settle
from tests.kit.puppet import Puppet


async def test_dials_that_cross_leave_one_link(cluster):
    a, b = await cluster.pair()
    for each in (a, b):
        await each.machine.crash()
    cluster.lan.dialled.clear()
    for each in (a, b):
        await each.machine.start()
    await settle(60)
    assert len(cluster.lan.dialled) == 2
    assert len(cluster.lan.wires) == 2  # its two ends


async def test_a_silent_peer_goes_offline_and_comes_back(cluster):
    a, b = await cluster.pair()
    await settle(10 * link.SILENCE_S)
    assert len(cluster.lan.dialled) == 1
    cluster.lan.cut_off.add(b.machine.ip)
    await settle(link.SILENCE_S + 1)
    assert not (await a.peer(b)).online
    cluster.lan.cut_off.clear()
    await settle(redial.LONGEST_WAIT_S + 6)
    assert (await a.peer(b)).online


async def test_redials_back_off_but_never_stop(cluster):
    a, b = await cluster.pair()
    await settle(20)
    cluster.lan.dialled.clear()
    await b.machine.crash()
    await settle(3600)
    waits = [later - earlier for (*_, earlier), (*_, later) in pairwise(cluster.lan.dialled)]
    assert waits[0] < 1
    assert all(redial.LONGEST_WAIT_S / 2 <= wait <= redial.LONGEST_WAIT_S + 1 for wait in waits[10:])
    assert len(waits) > 100
    assert any("port is closed" in each.text for each in (await a.machine.node.doctor()).findings)


async def move_both(cluster, a, b):
    for each in (a, b):
        await each.machine.crash()
    for each in (a, b):
        each.machine.ip = cluster.lan.new_ip()
        await each.machine.start()
    await a.send("birch", "found you")
    await settle(5)


async def test_the_lans_announcements_are_enough_to_find_a_peer(cluster):
    """Peers that could not find each other without the internet, as reported at
    https://github.com/holepunchto/hyperswarm/issues/194
    """
    cluster.lan.mdns = True
    a, b = await cluster.pair()
    await move_both(cluster, a, b)
    assert await b.texts() == ["found you"]


async def test_a_node_with_a_new_ip_reconnects_and_is_remembered_there(cluster):
    """A peer lost to a new IP or to blocked multicast, as reported at
    https://github.com/esphome/device-builder/issues/1760
    """
    a, b = await cluster.pair()
    await b.machine.crash()
    b.machine.ip = cluster.lan.new_ip()
    await b.machine.start()
    await settle()
    await a.machine.crash()
    a.machine.ip = cluster.lan.new_ip()
    await a.machine.start()
    await settle()
    assert (await a.peer(b)).online


async def test_with_no_multicast_a_typed_address_works(cluster):
    """A peer lost to a new IP or to blocked multicast, as reported at
    https://github.com/esphome/device-builder/issues/1760
    """
    a, b = await cluster.pair()
    await move_both(cluster, a, b)
    assert await b.texts() == []
    peer = await a.connect("birch", at=f"{b.machine.ip}:7654")
    await settle()
    assert await b.texts() == ["found you"]
    assert peer.allowed == peer.granted == ("message", "task", "introduce")


TRAPS = ["/ip4/127.0.0.1/tcp/22", "/ip4/169.254.169.254/tcp/80", "/ip6/::1/tcp/22", "/dns4/localhost/tcp/22"]


async def test_addresses_that_a_peer_advertises_are_dialled_only_at_its_own_ip(cluster):
    """Dialling a local address on a stranger's word, as reported at
    https://github.com/fetchai/uAgents/issues/854
    """
    a = await cluster.holon("alder")
    puppet = Puppet(cluster)
    own, bystander = puppet.network.addresses()[0], f"/ip4/{cluster.lan.new_ip()}/tcp/80"
    await puppet.join(a, addresses=(*TRAPS, bystander, own))
    cluster.lan.unplug(puppet.network.ip)
    await settle(120)
    assert {address for ip, address, _ in cluster.lan.dialled if ip == a.machine.ip} == {own}


async def test_an_introduction_cannot_point_at_loopback_or_link_local(cluster):
    """Dialling a local address on a stranger's word, as reported at
    https://github.com/fetchai/uAgents/issues/854
    """
    a = await cluster.holon("alder", config='[connections]\nintroduced = "accept"')
    puppet, other = await Puppet(cluster).join(a), Puppet(cluster, "trent")
    await puppet.say(
        puppet.numbered("connection.introduction", {"card": other.card.signed, "addresses": TRAPS})
    )
    await puppet.listen(20)
    assert (await a.peer(other)).state == "requested"
    assert not [address for ip, address, _ in cluster.lan.dialled if ip == a.machine.ip]


@pytest.mark.parametrize(
    "address",
    [
        *TRAPS,
        "/ip4/127.9.9.9/tcp/1",
        "/ip4/0.0.0.0/tcp/1",
        "/ip4/224.0.0.251/tcp/1",
        "/ip4/255.255.255.255/tcp/1",
        "/ip6/::ffff:127.0.0.1/tcp/1",
        "/ip6/::ffff:169.254.0.1/tcp/1",
        "/ip6/fe80::1/tcp/1",
        "/ip4/2130706433/tcp/1",
        "/ip4/192.0.2.1/udp/1",
    ],
)
def test_no_spelling_of_a_special_address_is_dialable(address):
    assert dialable([address, "/ip4/192.0.2.1/tcp/1"], told_by="192.0.2.9") == ("/ip4/192.0.2.1/tcp/1",)


async def test_a_node_dials_nobody_whom_it_has_no_business_with(cluster):
    cluster.lan.mdns = True
    a, _ = await cluster.pair()
    await cluster.holon("cedar")
    await a.disconnect("birch")
    await settle()
    cluster.lan.drop_wires(a.machine.ip)
    cluster.lan.dialled.clear()
    await settle(600)
    assert cluster.lan.dialled == []


async def test_a_different_node_at_a_peers_address_is_named(cluster):
    a, b = await cluster.pair()
    impostor = await cluster.machine()
    await b.machine.crash()
    await settle()
    with pytest.raises(HolonError, match="a different node answers"):
        await a.connect("birch", at=f"{impostor.ip}:7654")


async def test_a_node_that_answers_two_dials_at_once_keeps_the_link_that_the_dialler_keeps(cluster):
    a, b = await cluster.pair()
    await a.machine.crash()
    await b.machine.restart()
    await settle(120)
    cluster.lan.delay_s = 0.2  # slow enough for the second address to be tried before the first is greeted
    cluster.lan.mdns = True
    b.machine.network.advertised = [f"/ip4/{b.machine.ip}/tcp/1"]
    await a.machine.start()
    cluster.lan.dialled.clear()
    await settle(60)
    assert len([ip for ip, *_ in cluster.lan.dialled if ip == a.machine.ip]) == 2
    assert (await a.peer(b)).online and len(cluster.lan.wires) == 2


async def test_what_was_posted_to_a_former_peer_on_a_link_that_then_breaks_is_dialled_for(cluster):
    a, b = await cluster.pair()
    task = await a.task.offer("birch", "Water", domain="water")
    await a.disconnect("birch")
    await settle()
    a.machine.store.full = True
    await b.task.reject(task.id)
    await settle()
    a.machine.store.full = False
    cluster.lan.drop_wires(a.machine.ip)
    await settle(10)
    assert await a.state(task) == "rejected"
