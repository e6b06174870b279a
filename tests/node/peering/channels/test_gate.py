"""A bad frame is refused and counted, and changes nothing. A stranger costs only so much."""

import pytest

from holon_node.core import approvals
from holon_node.peering.channels import link, links
from holon_protocol import frames, limits
from holon_protocol.encoding import encode
from holon_protocol.identity import Key
from tests.kit.cluster import settle
from tests.kit.puppet import Puppet, framed, hash_of, of_kind


def next_message(puppet, **changes):
    return puppet.sign("message", {"text": "bad"}, **{"n": 2, "prev": puppet.prev, **changes})


def signed_by_another(puppet):
    genuine, puppet.key = puppet.key, Key(bytes(32))
    frame = next_message(puppet)
    puppet.key = genuine
    return frame


def a_card_as_an_envelope(puppet):
    return frames.Carried(signed=puppet.card.signed, body=b"")


BAD = {
    "another's signature": ("forged", signed_by_another),
    "a swapped body": ("forged", lambda p: next_message(p).changed(body=next_message(p).body)),
    "a replay": ("replayed", lambda p: p.first),
    "another recipient": ("misaddressed", lambda p: next_message(p, to=p.id)),
    "an unknown seat": ("stranger", lambda p: next_message(p, seat=bytes(32))),
    "a later version": ("version", lambda p: next_message(p, v=2)),
    "no body": ("malformed", lambda p: next_message(p).changed(body=None)),
    "no body and no number": (
        "malformed",
        lambda p: p.unnumbered("channel.resume", {}, {}, expires=100).changed(body=None),
    ),
    "a body that is not CBOR": ("malformed", lambda p: next_message(p, body=b"\xff")),
    "a tag in the body": ("malformed", lambda p: next_message(p, body=bytes.fromhex("d8234161"))),
    "a deep body": ("over-deep", lambda p: next_message(p, body=b"\x81" * 100_000 + b"\0")),
    "a huge body": ("oversized", lambda p: next_message(p, body=encode(bytes(limits.BODY_BYTES)))),
    "a huge header": ("oversized", lambda p: next_message(p, padding=bytes(limits.HEADER_BYTES))),
    "a card as an envelope": ("malformed", a_card_as_an_envelope),
    "a deep frame": ("over-deep", lambda p: framed(b"\x81" * 100_000 + b"\0")),
    "an empty frame": ("malformed", lambda p: framed(b"")),
    "noise": ("malformed", lambda p: framed(bytes(range(255, 0, -1)))),
    "a frame of a later version": ("unknown", lambda p: framed(encode({"t": "telepathy"}))),
}


@pytest.mark.parametrize("name", BAD)
async def test_a_bad_frame_is_counted_changes_nothing_and_spoils_no_other(cluster, name):
    reason, make = BAD[name]
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    puppet.first = puppet.message("first")
    await puppet.say(puppet.first)
    await puppet.listen()
    before = a.machine.store.contents()
    await puppet.say(make(puppet))
    await puppet.listen()
    assert (await a.machine.node.status()).refused == {reason: 1}
    assert a.machine.store.contents() == before
    await puppet.say(puppet.message("second"))
    await puppet.listen()
    assert await a.texts() == ["first", "second"]


async def test_unknown_fields_are_ignored(cluster):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    frame = puppet.numbered("message", {"text": "hello", "mood": b"\1"}, {"colour": 3}, priority="high")
    await puppet.say(framed(encode({"t": "envelope", "hops": 2, **frame.plain()})))
    await puppet.listen()
    assert await a.texts() == ["hello"]


async def test_a_third_node_cannot_replay_a_peers_envelopes(cluster):
    a = await cluster.holon("alder")
    peer, third = await Puppet(cluster).join(a), await Puppet(cluster, "trent").dial(a)
    await third.say(peer.message("overheard"))
    await third.say(
        peer.unnumbered("channel.resume", {}, {"channel": peer.seat.hash, "n": 9, "hash": bytes(32)})
    )
    assert await third.listen() == []
    assert not await a.history("message.*") and not await a.history("channel.*")


async def test_a_peer_cannot_move_another_peers_cursor(cluster):
    a = await cluster.holon("alder")
    victim, puppet = await Puppet(cluster, "victor").join(a), await Puppet(cluster).join(a)
    await puppet.say(
        puppet.unnumbered("channel.resume", {}, {"channel": victim.seat.hash, "n": 9, "hash": bytes(32)})
    )
    await victim.say(victim.message("still heard"))
    await settle()
    assert await a.texts() == ["still heard"]


@pytest.mark.parametrize(
    ("is_peer", "limit"), [(True, limits.FRAME_BYTES), (False, limits.STRANGER_FRAME_BYTES)]
)
async def test_an_oversized_frame_ends_the_link_on_its_length_alone(cluster, is_peer, limit):
    a = await cluster.holon("alder")
    puppet = Puppet(cluster)
    await (puppet.join(a) if is_peer else puppet.dial(a))
    await puppet.say((limit + 1).to_bytes(4))
    await puppet.listen()
    assert puppet.hung_up
    assert (await a.machine.node.status()).refused == {"oversized": 1}


@pytest.mark.parametrize(
    "flood",
    [framed(b"\xff") * (link.BAD_FRAMES + 1), frames.pack(frames.Ping(clock=1)) * (link.STRANGER_FRAMES + 1)],
    ids=["garbage", "pings"],
)
async def test_a_flood_ends_a_strangers_link(cluster, flood):
    puppet = await Puppet(cluster).dial(await cluster.holon("alder"))
    await puppet.say(flood)
    await settle()
    assert not cluster.lan.wires


async def test_a_peers_link_outlasts_every_bad_frame_but_the_last(cluster):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    await puppet.say(framed(b"\xff") * (link.BAD_FRAMES - 1), puppet.message("still heard"))
    await puppet.listen()
    assert not puppet.hung_up and await a.texts() == ["still heard"]
    await puppet.say(framed(b"\xff"))
    await puppet.listen()
    assert puppet.hung_up


async def test_the_envelopes_of_one_write_are_handled_in_order(cluster):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    first, second, third = map(puppet.message, ("first", "second", "early"))
    # Handled ahead of the second, this would leave a gap in its place.
    position = {"channel": puppet.seat.hash, "n": 2, "hash": hash_of(second.signed)}
    await puppet.say(first, third, second, puppet.unnumbered("channel.resume", {}, position))
    acks = of_kind(await puppet.listen(), "channel.ack")
    assert [each.fields["n"] for each in acks if each.fields.get("resumed")] == [2]
    assert await a.texts() == ["first", "second"] and not await a.history("channel.gap")


async def test_a_stranger_cannot_sit_on_a_link(cluster):
    puppet = await Puppet(cluster).dial(await cluster.holon("alder"))
    await puppet.listen(link.STRANGER_S + 2 * link.PING_S)
    assert puppet.hung_up


async def test_a_crowd_of_strangers_costs_bounded_disk_and_links_and_shuts_nobody_out(cluster):
    a, b = await cluster.pair()
    sizes, outcomes = [], []
    for number in range(approvals.WAITING + 20):
        stranger = await Puppet(cluster, f"stranger{number}").dial(a)
        await stranger.request(note="x" * 500)
        outcomes.append(of_kind(await stranger.listen(0.05), "connection.answer")[0].fields.get("reason"))
        sizes.append(a.machine.store.size())
    assert outcomes == [None] * approvals.WAITING + ["busy"] * 20
    assert len(set(sizes[approvals.WAITING - 1 :])) == 1
    assert len((await a.machine.node.status()).links) == links.STRANGER_LINKS + 1
    await cluster.connect(a, await cluster.holon("cedar"))
    await b.send("alder", "still here")
    await settle()
    assert await a.texts() == ["still here"]


async def test_one_stranger_that_keeps_asking_afresh_adds_nothing(cluster):
    a = await cluster.holon("alder")
    stranger = await Puppet(cluster).dial(a)
    await stranger.request(round=1000)
    await stranger.listen()
    size = a.machine.store.size()
    for round in range(1001, 1100):
        await stranger.request(round=round)
    await stranger.listen()
    assert a.machine.store.size() == size


async def test_a_blocked_peer_cannot_fill_the_disk_with_gaps_or_seats(cluster):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    await a.disconnect("mallory", block=True)
    sizes = []
    for number in range(2, 40):
        await puppet.dial(a)
        resume = {"channel": puppet.seat.hash, "n": number, "hash": bytes(32)}
        await puppet.say(puppet.unnumbered("channel.resume", {}, resume))
        await puppet.listen(0.1)
        sizes.append(a.machine.store.size())
        puppet.move(epoch=number)
    assert sizes[0] < sizes[5] and len(set(sizes[20:])) == 1
