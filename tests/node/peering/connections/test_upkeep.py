"""Permissions, roles, names and charters, while a connection lasts."""

import pytest

from holon_node import HolonError
from tests.kit.cluster import settle
from tests.kit.puppet import Puppet


async def test_a_permission_works_in_one_direction_and_the_peer_is_told(cluster):
    a, b = await cluster.pair()
    await a.allow("birch", remove="message")
    await settle()
    assert not (await b.send("alder", "ignored")).permitted
    await a.send("birch", "heard")
    await settle()
    assert (await a.texts(), await b.texts(), await b.texts("message.refused")) == (
        [],
        ["heard"],
        ["ignored"],
    )
    assert b"ignored" not in b"".join(a.machine.store.tables["events"].values())


async def test_removing_task_removes_each_domain_and_a_hole_in_it_is_refused(cluster):
    a, _ = await cluster.pair()
    with pytest.raises(HolonError, match="covers every domain"):
        await a.allow("birch", remove="task:water")
    await a.allow("birch", "Message, task:Water,task:art")
    assert (await a.allow("birch", remove="task")).allowed == ("message",)
    with pytest.raises(HolonError, match="'tasks' is not a permission; choose from message, task"):
        await a.allow("birch", "tasks")


async def test_a_role_charter_stands_beside_the_self_charter_and_is_never_sent(cluster):
    a, b = await cluster.pair("none")
    await a.role("birch", purpose="Our secret hope", domains=["water"])
    peer = await a.role("birch", accountabilities=["Never run dry"])
    assert (peer.role.purpose, peer.role.accountabilities) == ("Our secret hope", ("Never run dry",))
    assert (peer.charter.purpose, peer.allowed) == ("", ())
    await settle()
    assert b"secret hope" not in b"".join(data for *_, data in cluster.lan.traffic)
    assert (await b.peer(a)).role is None
    assert (await a.role("birch", clear=True)).role is None


async def test_a_changed_charter_is_recorded_and_reaches_a_peer_that_was_away(cluster):
    a, b = await cluster.pair()
    await b.machine.crash()
    await a.apply('[charter]\npurpose = "Something new"')
    await b.machine.start()
    await settle()
    assert (await b.peer(a)).charter.purpose == "Something new"
    assert (await a.history("charter.changed"))[0].data["revision"] == 2
    assert (await b.history("connection.card_changed"))[0].data["charter"]["purpose"] == "Something new"


async def test_two_peers_with_one_name_make_the_command_ask_which(cluster):
    a, b = await cluster.pair()
    twin = await cluster.holon("Birch")
    await cluster.connect(a, twin)
    with pytest.raises(HolonError, match="2 holons are called") as caught:
        await a.send("birch", "which?")
    assert b.id in caught.value.fix and twin.id in caught.value.fix
    await a.send(twin.id[-8:], "by the end of its id")
    await a.rename(twin.id, "other birch")
    await a.send("birch", "the first")
    await settle()
    assert (await b.texts(), await twin.texts()) == (["the first"], ["by the end of its id"])


async def test_a_stranger_cannot_take_over_a_peers_name_or_id(cluster):
    a, b = await cluster.pair()
    await (await Puppet(cluster, "birch").dial(a)).request()
    await Puppet(cluster, b.id[-8:]).join(a)
    assert (await a.send("birch", "x")).peer == (await a.send(b.id[-8:], "x")).peer == b.id


async def test_a_stranger_cannot_take_over_a_name_by_ending_its_id_in_it(cluster):
    a = await cluster.holon("alder")
    stranger = await Puppet(cluster).dial(a)
    friend = await cluster.holon(stranger.id[-8:])  # as if the stranger had tried keys until its id ended so
    await cluster.connect(a, friend)
    await stranger.request()
    await settle()
    assert (await a.send(friend.name, "x")).peer == friend.id
