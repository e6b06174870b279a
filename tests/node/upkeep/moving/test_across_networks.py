"""New seats, together with mailboxes, relays and files on their way."""

import pytest
import trio

from holon_node.core.features import features_of
from holon_node.peering.mailboxes import recipient_side
from holon_protocol import frames
from holon_protocol.attachments import CHUNK_BYTES
from holon_protocol.identity import Key, key_of
from holon_protocol.parcels import Parcel, seal_parcel
from holon_protocol.seats import take_seat
from tests.kit.cluster import settle
from tests.kit.homes import back_up, move, restore
from tests.kit.puppet import Puppet
from tests.node.peering.attachments.test_attachments import chunks_on, get, noise, only_file, put
from tests.node.peering.mailboxes.test_mail import apart, client, look_in, online


@pytest.mark.parametrize("how", ["key change", "move", "recover"])
async def test_two_that_are_never_online_together_can_both_take_a_new_seat(cluster, how, tmp_path):
    """Neither can open what the other has sealed to its old key, so only the keepers can tell them."""

    async def reseat(holon, peer):
        await holon.machine.start()
        if how != "recover":
            await holon.send(peer, "before")
        await settle(5)
        old = holon.machine
        if how == "key change":
            await holon.key.change()
            await old.crash()
        elif how == "move":
            holon = await move(holon, await cluster.machine())
            await old.crash()
            await holon.machine.crash()
        else:
            file = await back_up(holon, tmp_path / holon.name)
            await old.crash()
            holon = await restore(cluster, holon, file)
            await holon.recover()
            await holon.machine.crash()
        return holon

    a, b, _ = await apart(cluster)
    a, b = await reseat(a, "birch"), await reseat(b, "alder")
    for holon, peer in ((a, "birch"), (b, "alder")):
        async with online(holon):
            await holon.send(peer, "after")
    await look_in(a, b, a, b, a, b)
    for holon in (a, b):
        async with online(holon):
            assert await holon.texts() == ["before", "after"][how == "recover" :]
            assert (await holon.standing()).undelivered == 0


async def test_a_large_envelope_that_moved_along_does_not_keep_the_new_seat_a_secret(cluster):
    a, b, keeper = await apart(cluster)
    cluster.lan.cut_off.add(keeper.machine.ip)
    await a.machine.start()
    await a.send("birch", "x" * 100_000)
    old, a = a.machine, await move(a, await cluster.machine())
    await old.crash()
    await a.machine.crash()
    cluster.lan.cut_off.clear()
    await look_in(a, b, a)
    async with online(b):
        assert await b.texts() == ["x" * 100_000]


async def test_a_keeper_that_never_runs_out_of_parcels_is_slowed_down(cluster, monkeypatch):
    monkeypatch.setattr(recipient_side, "AT_ONCE", 10)
    post, asked = await cluster.holon("post"), []

    async def invent(runtime, link, frame):
        asked.append(frame)
        outcome = "ok" if len(asked) < 500 else "empty"
        link.post(frames.MailAnswer(query=frame.query, outcome=outcome, id=len(asked), piece=bytes(100)))

    monkeypatch.setitem(features_of(post.machine.runtime).frames, frames.MailCollect.type, invent)
    await client(cluster, post, "birch")
    await settle(4)
    assert 10 < len(asked) < 40


async def test_whoever_finds_an_old_signing_key_cannot_write_by_mail(cluster):
    """A link would need the node's key as well, but anybody can leave a parcel."""
    post = await cluster.holon("post")
    b = await client(cluster, post, "birch")
    puppet = await Puppet(cluster).join(b)
    parcel = Parcel(b.id, puppet.card, 0, False, (puppet.message("forged"),))
    sealed = seal_parcel(parcel, puppet.key, key_of((await b.key.show()).signing_key), bytes(32))
    puppet.key = Key(bytes(32))
    puppet.seat = take_seat(puppet.identity, 2, puppet.key.public, puppet.seat.node)
    await puppet.say(puppet.unnumbered("channel.resume", {}, {"channel": puppet.seat.hash, "n": 0}))
    finder = await Puppet(cluster, "finder").dial(post)
    await finder.say(frames.MailDeposit(query=1, box=b.id, tag=bytes(8), piece=sealed))
    await settle(130)
    assert not await b.texts() and (await b.machine.node.status()).refused["superseded"] == 1


async def half_fetched(cluster, a, b):
    cluster.lan.delay_s = 0.05
    content = noise(9 * CHUNK_BYTES)
    file = await put(a, content)
    await a.send("birch", "Here", files=[file["hash"]])
    with trio.fail_after(5):
        while not chunks_on(b):
            await settle(0.01)
    assert (await only_file(b)).state == "coming"
    return file, content


@pytest.mark.parametrize("mover", [0, 1], ids=["sender", "receiver"])
async def test_a_holon_moves_through_a_relay_with_a_file_half_fetched(cluster, mover):
    hub = await cluster.hub()
    both = [await cluster.behind_nat(name, hub) for name in ("alder", "birch")]
    old, new = both[mover].machine, (await cluster.behind_nat("neighbour", hub)).machine
    await cluster.connect(*both)
    file, content = await half_fetched(cluster, *both)
    await both[1 - mover].machine.crash()
    both[mover] = await move(both[mover], new)
    await old.crash()
    await both[1 - mover].machine.start()
    await settle(60)
    assert (await only_file(both[1])).state != "coming"
    assert await get(both[1], file) == content and await both[1].texts() == ["Here"]


@pytest.mark.parametrize("restored", [0, 1], ids=["sender", "receiver"])
async def test_a_file_that_was_half_fetched_goes_on_after_recover(cluster, tmp_path, restored):
    both = list(await cluster.pair())
    file, content = await half_fetched(cluster, *both)
    await both[1 - restored].machine.crash()
    backup = await back_up(both[restored], tmp_path / "backup")
    await both[restored].machine.crash()
    both[restored] = await restore(cluster, both[restored], backup)
    await both[restored].recover()
    await both[1 - restored].machine.start()
    await settle(60)
    assert (await only_file(both[1])).state != "coming"
    assert await get(both[1], file) == content


async def test_one_parcel_is_enough_for_envelopes_of_a_seat_that_the_recipient_never_saw(cluster):
    a, b, keeper = await apart(cluster)
    cluster.lan.cut_off.add(keeper.machine.ip)
    async with online(a):
        await a.key.change()
        await a.send("birch", "under the second seat")
        await a.key.change()
    cluster.lan.cut_off.clear()
    await look_in(a)
    async with online(b):
        assert await b.texts() == ["under the second seat"]
