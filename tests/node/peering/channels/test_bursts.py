"""While one read of a burst is flushed, the next is verified. Nothing else about it may show."""

import pytest
import trio

from holon_node.peering.channels import gate
from holon_node.peering.channels.links import BURST_ENVELOPES
from tests.kit.puppet import Puppet, of_kind


def burst(puppet):
    return [puppet.message(str(puppet.n + 1)) for _ in range(BURST_ENVELOPES)]


def numbers(count):
    return [str(n) for n in range(1, count + 1)]


def acknowledged(heard):
    return max((each.fields["n"] for each in of_kind(heard, "channel.ack")), default=0)


@pytest.fixture
def checked(monkeypatch):
    """The envelopes whose signatures have been checked."""
    seen, check = [], gate._check_signature
    monkeypatch.setattr(gate, "_check_signature", lambda timed: seen.append(timed) or check(timed))
    return seen


def stall(store):
    """Commits wait until the event is set."""
    going, commit = trio.Event(), store.commit

    async def stalled(changes):
        await going.wait()
        await commit(changes)

    store.commit = stalled
    return going


async def test_a_stalled_disk_lets_one_more_read_be_verified_and_none_be_acknowledged(cluster, checked):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    checked.clear()
    going = stall(a.machine.store)
    for _ in range(4):
        await puppet.say(*burst(puppet))
    assert acknowledged(await puppet.listen()) == 0
    assert len(checked) == 2 * BURST_ENVELOPES
    going.set()
    assert acknowledged(await puppet.listen()) == puppet.n
    assert await a.texts() == numbers(puppet.n)


async def test_a_small_read_waits_for_the_burst_before_it(cluster, checked):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    checked.clear()
    going = stall(a.machine.store)
    await puppet.say(*burst(puppet))
    await puppet.say(puppet.message(str(puppet.n + 1)))
    await puppet.listen()
    assert len(checked) == BURST_ENVELOPES
    going.set()
    await puppet.listen()
    assert await a.texts() == numbers(puppet.n)


async def test_the_reads_that_wait_behind_a_slow_commit_share_the_next(cluster):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    going, commits = stall(a.machine.store), a.machine.runtime.writer.commits
    for _ in range(10):
        await puppet.say(puppet.message(str(puppet.n + 1)))
        await puppet.listen(0.1)
    going.set()
    await puppet.listen()
    assert await a.texts() == numbers(10) and a.machine.runtime.writer.commits == commits + 2


async def test_a_burst_behind_one_that_was_not_stored_is_not_taken(cluster):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    store, first, second = a.machine.store, burst(puppet), burst(puppet)
    commit = store.commit

    async def fail_once(changes):
        store.commit, store.full = commit, True
        try:
            await commit(changes)
        finally:
            store.full = False

    store.commit = fail_once
    await puppet.say(*first)
    await puppet.say(*second)
    assert acknowledged(await puppet.listen()) == 0
    assert await a.texts() == []
    await puppet.say(*first)
    await puppet.say(*second)
    await puppet.listen()
    assert await a.texts() == numbers(puppet.n)


async def test_a_forgery_in_a_burst_stops_the_channel_exactly_there(cluster):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    said = burst(puppet)
    said[40] = said[40].changed(signed=said[40].signed[:-64] + said[39].signed[-64:])
    await puppet.say(*said)
    assert acknowledged(await puppet.listen()) == 40
    assert await a.texts() == numbers(40)
    assert (await a.machine.node.status()).refused["forged"] == 1


async def test_only_a_peers_burst_widens_its_wire(cluster):
    a = await cluster.holon("alder")
    peer, stranger = await Puppet(cluster).join(a), await Puppet(cluster, "trent").dial(a)
    await peer.say(peer.message("1"))
    await stranger.say(*burst(stranger))
    await peer.listen()
    assert not peer.wire.other.is_wide and not stranger.wire.other.is_wide
    await peer.say(*burst(peer))
    await peer.listen()
    assert peer.wire.other.is_wide
