"""Finding holons through the DHT."""

import pytest

from holon_node.core.errors import HolonError
from holon_node.peering.channels import routes
from holon_node.peering.channels.directory import Directory
from holon_node.peering.reach.offered_services import KeptRecords
from holon_protocol import limits, records
from holon_protocol.identity import key_of
from tests.kit.cluster import settle
from tests.kit.homes import move
from tests.kit.overlay import SYMMETRIC
from tests.kit.puppet import Puppet


async def member(cluster, hub, name, **options):
    holon = await cluster.holon(name, **options)
    await holon.machine.node.network.use(hub.address, relay=False)
    await settle()
    return holon


def record_of(puppet, hub, addresses):
    return records.issue_record(puppet.key, puppet.card, addresses, hub.clock.time_ms())


def shelve(hub, record):
    assert hub.runtime.part(KeptRecords).put(record.keys[0], records.write_value([record]))


async def test_connect_takes_a_bare_id_across_two_nats(cluster):
    hub = await cluster.hub()
    a, b = await cluster.behind_nat("alder", hub), await cluster.behind_nat("birch", hub)
    assert (await a.connect(b.id)).state == "requested"
    await b.approve("alder")
    await settle()
    assert [(peer.name, peer.online) for peer in await a.peers()] == [("birch", True)]


async def test_only_a_holon_that_publishes_is_found_by_domain_or_gives_its_name_away(cluster):
    hub = await cluster.hub()
    await cluster.behind_nat("tank", hub, domains=["water"], publish=True)
    await cluster.behind_nat("cistern", hub, domains=["water"])
    await cluster.behind_nat("heater", hub, domains=["heat"], publish=True)
    a = await cluster.behind_nat("alder", hub)
    assert [each.name for each in await a.find(domain="water")] == ["tank"]
    assert (await a.connect("tank")).state == "requested"
    shelved = [
        each for held in hub.runtime.part(KeptRecords).shelf._by_key.values() for each in held.values()
    ]
    assert {b"tank" in each.signed for each in shelved} == {True, False}
    assert not any(b"cistern" in each.signed for each in shelved)


async def test_a_new_holon_and_a_new_charter_are_listed_at_once(cluster):
    hub = await cluster.hub()
    a, b = await member(cluster, hub, "alder"), await member(cluster, hub, "birch")
    await b.machine.holon("tank", domains=["water"], publish=True)
    await b.apply('[charter]\ndomains = ["water"]\npublish = true')
    await settle()
    assert [each.name for each in await a.find(domain="water")] == ["birch", "tank"]


async def test_a_record_lasts_while_its_node_runs_and_expires_after(cluster):
    hub = await cluster.hub()
    a, b = await member(cluster, hub, "alder"), await member(cluster, hub, "birch")
    await settle(3 * 3600)
    assert await a.machine.runtime.part(Directory).locate(b.id)
    await b.machine.crash()
    await settle(2 * 3600 + 1)
    with pytest.raises(HolonError, match="no current record"):
        await a.connect(b.id)
    with pytest.raises(HolonError, match="not a holon's id"):
        await a.connect(b.id[:-1])


async def test_records_come_back_when_the_bootstrap_node_restarts(cluster):
    hub = await cluster.hub()
    await member(cluster, hub, "alder")
    await settle(5000)
    await hub.restart()
    await settle(3)
    assert (await hub.node.network.show()).serves.records == 1


async def test_a_node_whose_clock_reads_1970_is_found_and_finds(cluster):
    """A wrong clock that cut a peer off, as reported at https://github.com/PEEKYPAUL/Moongate/pull/55"""
    hub, a = await cluster.hub(), await cluster.holon("alder")
    a.machine.clock.set(0)
    await a.machine.node.network.use(hub.address)
    b = await member(cluster, hub, "birch")
    assert await b.machine.runtime.part(Directory).locate(a.id)
    assert await a.machine.runtime.part(Directory).locate(b.id)


async def test_doctor_says_when_two_trusted_clocks_keep_a_record_out(cluster):
    hub, a = await cluster.hub(), await cluster.holon("alder")
    a.machine.clock.synchronised = True
    hub.clock.set(0)
    await a.machine.node.network.use(hub.address)
    await settle()
    (finding,) = [
        each for each in (await a.machine.node.doctor()).findings if "No DHT node took" in each.text
    ]
    assert "The clock of the named node is" in finding.fix


async def test_peers_whose_addresses_both_change_meet_again(cluster):
    """A peer lost to a new IP or to blocked multicast, as reported at
    https://github.com/esphome/device-builder/issues/1760
    """
    hub = await cluster.hub()
    a, b = await member(cluster, hub, "alder"), await member(cluster, hub, "birch")
    await cluster.connect(a, b)
    for holon in (a, b):
        await holon.machine.crash()
        holon.machine.ip = cluster.lan.new_ip()
    for holon in (a, b):
        await holon.machine.start()
    await a.send("birch", "hello")
    await settle(10)
    assert await b.texts() == ["hello"]


async def test_a_peer_is_followed_to_its_new_seat_and_never_back_to_an_old_one(cluster):
    hub = await cluster.hub()
    a = await member(cluster, hub, "alder")
    puppet = await Puppet(cluster).join(a)
    old = record_of(puppet, hub, ["/ip4/192.0.2.250/tcp/7654"])
    cluster.lan.unplug(puppet.network.ip)
    puppet.move(epoch=2)
    shelve(hub, record_of(puppet, hub, ["/ip4/127.0.0.1/tcp/1", *puppet.network.addresses()]))
    await settle(10)
    assert routes.routes_at(a.machine.runtime.view, puppet.network.node)
    assert puppet.network.addresses()[0] in {address for _, address, _ in cluster.lan.dialled}

    cluster.lan.unplug(puppet.network.ip)
    await hub.restart()
    shelve(hub, old)
    await settle(900)
    with pytest.raises(HolonError, match="Could not reach"):
        await a.connect(puppet.id)
    assert not {"/ip4/127.0.0.1/tcp/1", *old.addresses} & {address for _, address, _ in cluster.lan.dialled}


async def test_an_absent_peer_is_looked_up_ever_more_rarely(cluster):
    hub = await cluster.hub()
    a, b = await member(cluster, hub, "alder"), await member(cluster, hub, "birch")
    await cluster.connect(a, b)
    await b.machine.crash()
    await settle(3600)
    assert 10 < a.machine.network.opened.lookups < 25


async def test_an_old_copy_is_held_by_its_successors_record_before_it_meets_anyone(cluster):
    """Two running copies of one identity, as reported at
    https://github.com/syncthing/syncthing/issues/3997
    """
    hub = await cluster.hub()
    a = await cluster.holon("alder")
    successor = Puppet(cluster)
    successor.identity = a.machine.keys.load(key_of(a.id))
    successor.move(epoch=2)
    shelve(hub, record_of(successor, hub, []))
    await a.machine.node.network.use(hub.address)
    await settle()
    assert (await a.standing()).health == "held"

    await a.recover()
    await settle()
    assert (await a.machine.runtime.part(Directory).locate(a.id)).seat.epoch == 3


async def test_connect_works_the_moment_that_a_node_starts(cluster):
    hub = await cluster.hub()
    a, b = await member(cluster, hub, "alder"), await member(cluster, hub, "birch")
    await a.machine.restart()
    await settle(0.001)
    assert (await a.connect(b.id)).state == "requested"


async def test_a_named_node_with_absurd_answers_breaks_nothing(cluster):
    hub = await cluster.hub(at=["x" * 200 + ":7654"])
    hub.clock.set(limits.TIME_MS - 60_000)
    a, b = await cluster.behind_nat("alder", hub), await cluster.holon("birch")
    await cluster.connect(a, b)
    assert (await a.peer(b)).online


async def test_a_peer_that_slept_through_a_move_finds_the_new_seat_though_the_old_node_is_gone(cluster):
    hub = await cluster.hub()
    a, b = await member(cluster, hub, "alder"), await member(cluster, hub, "birch")
    await cluster.connect(a, b)
    await b.machine.crash()
    old, new = a.machine, await cluster.machine()
    await new.node.network.use(hub.address, relay=False)
    a = await move(a, new)
    await old.crash()
    cluster.lan.nat[b.machine.ip] = SYMMETRIC  # so that it has to do the finding
    await b.machine.start()
    await b.send("alder", "found you")
    await settle(10)
    assert await a.texts() == ["found you"]


async def test_a_node_that_keeps_records_makes_itself_known_though_it_has_no_holon(cluster):
    first, second = await cluster.hub(), await cluster.hub()
    await settle()
    before = second.network.opened.introductions
    await second.node.network.use(first.address)
    await settle(2000)
    assert second.network.opened.introductions == before + 2
