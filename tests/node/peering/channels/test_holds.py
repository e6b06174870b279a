"""A restored or cloned holon is held on proof, and on nothing less."""

import pytest

from holon_node import HolonError
from tests.kit.cluster import settle
from tests.kit.puppet import Puppet, of_kind


async def restored(cluster):
    """Alder comes back from a backup that lacks a message, and has two others waiting."""
    a, b = await cluster.pair()
    backup = a.machine.store.contents()
    await a.send("birch", "forgotten")
    await settle()
    await a.machine.crash()
    await b.machine.crash()
    a.machine.store.restore(backup)
    await a.machine.start()
    waiting = [(await a.send("birch", text)).seq for text in ("another number 1", "number 2")]
    await b.machine.start()
    await settle()
    return a, b, waiting


async def test_a_held_holon_sends_and_acknowledges_nothing_and_says_how_to_recover(cluster):
    a, b, _ = await restored(cluster)
    await b.send("alder", "anyone there?")
    await settle(120)
    assert (await a.standing()).health == "held"
    assert await b.texts() == ["forgotten"]
    assert (await b.standing()).undelivered == 1
    with pytest.raises(HolonError, match=r"is held.*holon-node recover"):
        await a.send("birch", "more")
    assert not (await a.machine.node.doctor()).ok
    assert any("acknowledges nothing" in each.text for each in (await b.machine.node.doctor()).findings)


async def test_recover_resends_nothing_lists_it_and_talks_again(cluster):
    a, b, waiting = await restored(cluster)
    await b.send("alder", "anyone there?")
    recovery = await a.recover()
    assert [(each.peer, list(each.events)) for each in recovery.abandoned] == [(b.id, waiting)]
    await a.send("birch", "back")
    await settle(90)
    assert await b.texts() == ["forgotten", "back"]
    assert await a.texts() == ["anyone there?"]
    assert (await a.verify()).ok and (await b.verify()).ok
    with pytest.raises(HolonError, match="not held"):
        await a.recover()


async def test_a_clone_is_held_by_a_higher_seat_of_its_own_and_recovers_above_it(cluster):
    a, _, _ = await restored(cluster)
    await a.recover()
    await settle()
    before_second, clone = a.machine.store.contents(), cluster.clone(a)
    await a.send("birch", "epoch 2")
    await settle()
    await a.machine.crash()
    a.machine.store.restore(before_second)
    await a.machine.start()
    await settle()
    await a.recover()
    await settle()
    await a.machine.crash()
    await clone.machine.start()
    await settle()
    assert "later seat (epoch 3)" in (await clone.history("holon.held"))[-1].data["text"]
    assert (await clone.recover()).epoch == 4


async def test_no_peer_can_hold_a_holon_by_replaying_or_inventing(cluster):
    a = await cluster.holon("alder")
    puppet, other = await Puppet(cluster).join(a), await Puppet(cluster, "trent").join(a)
    await a.send_many("mallory", [{"text": "1"}, {"text": "2"}])
    await a.send_many("trent", [{"text": str(number)} for number in range(5)])
    first, second = of_kind(await puppet.listen(), "message")
    for_other = of_kind(await other.listen(), "message")[-1]
    channel = first.header["seat"]

    def ack(heard, last=None, **changes):
        fields = {"channel": channel, "n": heard.header["n"], "hash": heard.hash, **changes}
        return puppet.unnumbered("channel.ack", {"last": last or heard.frame.signed}, fields)

    own = puppet.sign("message", {}, n=9, prev=bytes(32))
    await puppet.say(ack(second), ack(first), ack(second), ack(for_other), ack(second, n=3), ack(first, n=2))
    await puppet.say(ack(second, last=own.signed, n=9), ack(second, hash=bytes(32)))
    for seat in (puppet.seat.signed, a.machine.store.tables["seats"][channel]):
        await puppet.say(puppet.unnumbered("channel.superseded", {"seat": seat}))
    await puppet.listen()
    standing = await a.standing()
    assert (standing.health, standing.undelivered) == ("ok", 5)


async def test_a_superseded_seat_that_says_the_same_of_us_is_not_answered(cluster):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    old_wire, notice = puppet.wire, puppet.unnumbered("channel.superseded", {"seat": puppet.seat.signed})
    stale_resume = puppet.unnumbered("channel.resume", {}, {"channel": puppet.seat.hash, "n": 0})
    puppet.move(epoch=2)
    await (await puppet.dial(a)).request()
    await puppet.listen()
    puppet.wire = old_wire
    await puppet.say(notice, stale_resume)
    assert len(of_kind(await puppet.listen(), "channel.superseded")) == 1


async def test_a_copy_is_held_although_its_peer_knows_what_it_forgot_only_from_a_gap(cluster):
    a, b = await cluster.pair()
    copies = {each: each.machine.store.contents() for each in (b, a)}
    await a.send("birch", "forgotten by both")
    for each, contents in copies.items():
        await settle(60)
        await each.machine.crash()
        each.machine.store.restore(contents)
        await each.machine.start()
    await settle(60)
    assert (await a.standing()).health == "held"
    await a.recover()
    await a.send("birch", "back")
    await settle(60)
    assert await b.texts() == ["back"]


async def test_no_peer_can_hold_a_holon_with_its_own_resumes(cluster):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    await a.send("mallory", "1")
    (sent,) = of_kind(await puppet.listen(), "message")
    position = {"channel": sent.header["seat"], "n": 1, "hash": sent.hash}
    await puppet.say(puppet.unnumbered("channel.ack", {}, position))
    await a.send("mallory", "2")
    resume = of_kind(await puppet.listen(5), "channel.resume")[-1]
    assert resume.fields == position
    for claimed in (position, position | {"n": 7}, position | {"hash": bytes(32)}):
        its_own = puppet.unnumbered("channel.resume", {}, claimed)
        for shown in (resume.frame, sent.frame, its_own):
            await puppet.say(puppet.unnumbered("channel.ack", {"resume": shown.signed}, claimed))
    await puppet.listen()
    assert (await a.standing()).health == "ok"
