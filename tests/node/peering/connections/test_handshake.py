"""Meeting by charter: `find` and `introduce`."""

import pytest

from holon_node import HolonError
from holon_node.peering.connections import known_cards
from tests.kit.cluster import settle
from tests.kit.puppet import Puppet, of_kind

OPEN = 'connections.introduced = "accept"'


async def triangle(cluster, a_config="", b_config="", allow="message,introduce"):
    a, b = await cluster.holon("alder", config=a_config), await cluster.holon("birch", config=b_config)
    host = await cluster.holon("host")
    await cluster.connect(a, host, allow)
    await cluster.connect(b, host, allow)
    return a, b, host


async def test_an_introduction_waits_for_both_owners(cluster):
    a, b, host = await triangle(cluster, b_config='charter.purpose = "Hold water"')
    await host.introduce("alder", "birch", note="You two should talk")
    await settle()
    (request,) = await a.requests()
    assert (request.kind, request.id, request.introducer) == ("introduction", b.id, "host")
    assert request.charter.purpose == "Hold water"
    await a.approve("birch")
    await settle()
    assert [(each.kind, each.introducer) for each in await b.requests()] == [("connection", "host")]
    await b.approve("alder")
    await settle()
    assert (await a.peer(b)).online and (await b.peer(a)).online


async def test_policies_take_up_an_introduction_even_if_the_request_overtakes_it(cluster):
    a, b, host = await triangle(cluster, OPEN, OPEN)
    await b.machine.crash()
    await host.introduce("alder", "birch")
    await settle()
    await host.machine.crash()
    await b.machine.start()
    await settle(60)
    assert (await b.peer(a)).state == "pending"
    await host.machine.start()
    await settle(5)
    assert (await a.peer(b)).online and await b.requests() == []


async def test_an_introduction_can_be_declined(cluster):
    a, b, host = await triangle(cluster)
    await host.introduce("alder", "birch")
    await settle()
    await a.decline("birch")
    assert await a.requests() == [] and (await a.peer(b)).state == "disconnected"


async def test_introducing_needs_the_permission_of_both(cluster):
    a, _, host = await triangle(cluster, allow="message")
    with pytest.raises(HolonError, match="allow PEER --add introduce"):
        await host.introduce("alder", "birch")
    puppet = await Puppet(cluster).join(a, allow="message")
    await puppet.say(puppet.numbered("connection.introduction", {"card": Puppet(cluster).card.signed}))
    assert of_kind(await puppet.listen(), "channel.refusal")[0].fields["reason"] == "not-allowed"
    assert await a.requests() == []


async def test_an_introducer_cannot_alter_a_card(cluster):
    a = await cluster.holon("alder", config=OPEN)
    puppet = await Puppet(cluster).join(a)
    altered = Puppet(cluster, "trent").card.signed.replace(b"trent", b"owner")
    await puppet.say(puppet.numbered("connection.introduction", {"card": altered}))
    await puppet.listen()
    assert len(await a.peers(all=True)) == 1 and await a.requests() == []


async def test_find_lists_only_published_cards_of_the_domain_and_connect_takes_the_name(cluster):
    cluster.lan.mdns = True
    seeker = await cluster.holon("seeker", domains=["water"], publish=True)
    await seeker.machine.holon("neighbour", domains=["water"], publish=True)
    tank = await cluster.holon("tank", domains=["water"], publish=True)
    await tank.machine.holon("well", domains=["water"])
    await cluster.holon("painter", domains=["art"], publish=True)
    assert [each.name for each in await seeker.find(domain="Water")] == ["neighbour", "tank"]
    assert [each.name for each in await seeker.find()] == ["neighbour", "painter", "tank"]
    assert b"well" not in b"".join(data for *_, data in cluster.lan.traffic)
    await seeker.connect("tank")
    assert [each.name for each in await tank.requests()] == ["seeker"]
    with pytest.raises(HolonError, match="No holon called 'well'"):
        await seeker.connect("well")


async def test_find_asks_a_peers_node_and_a_named_one_without_mdns(cluster):
    a, b = await cluster.pair()
    await b.machine.holon("tank", domains=["water"], publish=True)
    far = await cluster.holon("well", domains=["water"], publish=True)
    assert [each.name for each in await a.find(domain="water")] == ["tank"]
    at = (await far.machine.node.status()).addresses[0]
    assert [each.name for each in await a.find(domain="water", at=at)] == ["tank", "well"]


async def test_found_cards_cannot_push_out_an_introduction(cluster, monkeypatch):
    monkeypatch.setattr(known_cards, "KEPT", 3)
    a, _, host = await triangle(cluster)
    await host.introduce("alder", "birch")
    for number in range(6):
        await host.machine.holon(f"spam{number}", publish=True)
    await settle()
    await a.find()
    assert len(a.machine.store.tables["acquaintances"]) == 3
    assert [each.name for each in await a.requests()] == ["birch"]
