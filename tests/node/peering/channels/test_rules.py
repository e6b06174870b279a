"""Each rule of a channel, against a peer that says exactly what the rule is about."""

import pytest

from holon_node import HolonError
from holon_node.peering.channels import outbox
from tests.kit.cluster import settle
from tests.kit.puppet import Puppet, hash_of, of_kind


@pytest.fixture
async def alder(cluster):
    return await cluster.holon("alder")


@pytest.fixture
async def puppet(cluster, alder):
    return await Puppet(cluster).join(alder)


async def test_a_receiver_takes_only_what_extends_its_last_envelope_and_answers_with_that_header(
    alder, puppet
):
    first = puppet.message("first")
    await puppet.say(first)
    await puppet.listen()
    for misfit in (
        puppet.sign("message", {"text": "a clone's number 1"}, n=1),
        puppet.sign("message", {"text": "a clone's number 2"}, n=2, prev=bytes(32)),
        puppet.sign("message", {"text": "too early"}, n=3, prev=puppet.prev),
    ):
        await puppet.say(misfit)
        (ack,) = of_kind(await puppet.listen(), "channel.ack")
        assert (ack.fields["n"], ack.fields["hash"]) == (1, hash_of(first.signed))
        assert ack.content["last"] == first.signed
    assert await alder.texts() == ["first"]


async def test_a_restored_receiver_records_the_gap_tells_its_owner_and_resumes(cluster):
    a, b = await cluster.pair()
    await a.send("birch", "1")
    await settle()
    backup = b.machine.store.contents()
    await a.send_many("birch", [{"text": "2"}, {"text": "3"}])
    await settle()
    await b.machine.crash()
    await a.send("birch", "4")
    b.machine.store.restore(backup)
    await b.machine.start()
    await settle()
    (gap,) = await b.history("channel.gap")
    assert (gap.data["first"], gap.data["last"]) == (2, 3)
    assert await b.texts() == ["1", "4"]
    assert any("restored" in each.text for each in (await b.machine.node.doctor()).findings)
    assert (await a.standing()).health == "ok"


@pytest.mark.parametrize(
    ("kind", "content", "changes", "reason"),
    [
        ("from.the.future", {}, {}, "unknown-kind"),
        ("message", {"text": "late"}, {"expires": 0}, "expired"),
        ("message", {"text": 7}, {}, "malformed"),
        ("connection.request", {}, {}, "unknown-kind"),
    ],
)
async def test_a_refused_envelope_uses_up_its_number_and_gets_a_numbered_refusal(
    alder, puppet, kind, content, changes, reason
):
    refused = puppet.numbered(kind, content, **changes)
    await puppet.say(refused, puppet.message("next"))
    (refusal,) = of_kind(await puppet.listen(), "channel.refusal")
    assert (refusal.header["n"], refusal.fields["reason"]) == (1, reason)
    assert refusal.content["refused"] == refused.signed
    assert "expires" not in refusal.header
    assert await alder.texts() == ["next"]


async def test_a_refusal_is_committed_with_the_cursor(alder, puppet):
    await puppet.say(puppet.numbered("from.the.future", {}))
    await puppet.listen()
    await alder.machine.restart()
    await puppet.dial(alder)
    await puppet.say(puppet.unnumbered("channel.resume", {}, {"channel": puppet.seat.hash, "n": 0}))
    assert of_kind(await puppet.listen(), "channel.ack")[0].fields["n"] == 1
    assert (await alder.standing()).undelivered == 1


async def test_a_refusal_is_never_itself_refused_or_expired(alder, puppet):
    await alder.send("mallory", "hello")
    (sent,) = of_kind(await puppet.listen(), "message")
    await alder.disconnect("mallory", block=True)
    nonsense = puppet.numbered("channel.refusal", {"refused": b"nonsense"}, {"reason": "no"})
    late = puppet.numbered("channel.refusal", {"refused": sent.frame.signed}, {"reason": "no"}, expires=0)
    await puppet.say(nonsense, late)
    heard = await puppet.listen()
    assert of_kind(heard, "channel.ack")[-1].fields["n"] == 2
    assert not of_kind(heard, "channel.refusal")
    assert await alder.texts("message.refused") == ["hello"]


async def test_one_envelope_refused_many_times_is_recorded_once(alder, puppet):
    await alder.send("mallory", "hello")
    (sent,) = of_kind(await puppet.listen(), "message")
    for _ in range(5):
        await puppet.say(puppet.numbered("channel.refusal", {"refused": sent.frame.signed}, {"reason": "no"}))
    await puppet.listen()
    assert len(await alder.history("message.refused")) == 1


async def test_a_stranger_gets_no_channel_and_its_repeated_request_counts_once(cluster, alder):
    stranger = await Puppet(cluster).dial(alder)
    await stranger.request()
    await stranger.listen()
    after_one = alder.machine.store.contents()
    for _ in range(3):
        await stranger.request()
    await stranger.say(stranger.message("let me in").changed(seat=stranger.seat.signed))
    await stranger.say(stranger.unnumbered("channel.resume", {}, {"channel": stranger.seat.hash, "n": 0}))
    heard = await stranger.listen()
    assert [(each.kind, each.fields["outcome"], "n" in each.header) for each in heard] == [
        ("connection.answer", "pending", False)
    ] * 3
    assert alder.machine.store.contents() == after_one
    assert "cursors" not in after_one


@pytest.mark.parametrize("block", [False, True])
async def test_cursors_survive_disconnect_and_block(alder, puppet, block):
    old = puppet.message("open the valve")
    await puppet.say(old)
    await puppet.listen()
    await alder.disconnect("mallory", block=block)
    if block:
        await alder.unblock("mallory")
    await puppet.request(round=2)
    await puppet.listen()
    await alder.approve("mallory")
    await puppet.say(old, puppet.message("new"))
    await puppet.listen()
    assert await alder.texts() == ["open the valve", "new"]


async def test_an_unnumbered_envelope_passes_a_backlog_and_a_full_disk(alder, puppet):
    alder.machine.store.full = True
    await puppet.say(*(puppet.message(str(number)) for number in range(50)))
    assert not of_kind(await puppet.listen(), "channel.ack")
    await puppet.request(allowed=["message", "task", "introduce"])
    assert of_kind(await puppet.listen(), "connection.answer")[0].fields["outcome"] == "accepted"


async def test_a_moved_holon_hands_over_its_undelivered_envelopes_unchanged(alder, puppet):
    delivered, undelivered = puppet.message("before"), puppet.message("in the outbox")
    await puppet.say(delivered)
    await puppet.listen()
    old_seat, old_wire, stale = puppet.seat, puppet.wire, puppet.message("from the old machine")
    puppet.move(epoch=2)
    await puppet.dial(alder)
    await puppet.say(puppet.unnumbered("channel.resume", {}, {"channel": old_seat.hash, "n": 0}))
    assert of_kind(await puppet.listen(), "channel.ack")[0].fields["n"] == 1
    await puppet.say(undelivered, puppet.message("from the new seat"))
    await puppet.listen()
    puppet.wire = old_wire
    await puppet.say(stale)
    await settle()
    assert await alder.texts() == ["before", "in the outbox", "from the new seat"]


async def test_order_does_not_depend_on_the_times_in_headers(alder, puppet):
    await puppet.say(*(puppet.message(str(time), time=time) for time in (5_000_000_000_000, 0, 17)))
    await puppet.listen()
    assert await alder.texts() == ["5000000000000", "0", "17"]


async def test_a_peer_that_never_acknowledges_refusals_cannot_fill_the_disk(alder, puppet, monkeypatch):
    monkeypatch.setattr(outbox, "ENVELOPES", 5)
    await alder.disconnect("mallory", block=True)
    await puppet.say(*(puppet.message("spam") for _ in range(100)))
    await puppet.listen()
    assert (await alder.standing()).undelivered == 10
    assert not await alder.history("message.*")
    with pytest.raises(HolonError, match="not connected"):
        await alder.send("mallory", "hello")
