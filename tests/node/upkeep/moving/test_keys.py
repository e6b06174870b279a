"""Changing the signing key, keeping the identity key offline, and cutting off a stolen device."""

import pytest
import trio

from holon_node import HolonError
from holon_protocol.identity import key_of
from tests.kit.cluster import settle
from tests.kit.homes import PASSPHRASE, back_up, move, restore
from tests.kit.puppet import Puppet

SHARING = "message,task,evidence"


async def take_offline(holon):
    given = {"identity": (await holon.key.export(PASSPHRASE)).identity, "passphrase": PASSPHRASE}
    assert not (await holon.key.remove(**given)).identity_here
    return given


async def test_a_new_signing_key_loses_nothing_and_old_receipts_still_verify(cluster, deal):
    a, b = await cluster.pair()
    task, unfinished = await deal(a, b), await deal(a, b, None, end=None)
    old = await a.key.show()
    for number in range(6):
        await a.send("birch", str(number))
        await b.send("alder", str(number))
        await (a, b)[number % 2].key.change()
    await settle(10)
    await b.task.complete(unfinished.id)
    await settle()
    await a.task.rate(unfinished.id, "good")
    assert await a.texts() == await b.texts() == list("012345")
    assert (await a.key.show()).epoch == 4 and a.machine.keys.find(key_of(old.signing_key)) is None
    receipts = [(await a.receipt.export(each.id)).receipt for each in (task, unfinished)]
    assert len((await b.receipt.verify(receipts)).receipts) == 2
    assert (await a.verify()).ok and (await b.verify()).ok


async def test_an_earlier_seat_cannot_speak_once_the_present_one_has(cluster):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    late = puppet.sign("message", {"text": "with the old key"}, n=1)
    puppet.move(epoch=2)
    await (await puppet.dial(a)).request()
    await puppet.say(puppet.sign("message", {"text": "with the new key"}, n=1), late)
    await puppet.listen()
    assert await a.texts() == ["with the new key"]


async def test_with_the_identity_key_offline_a_new_seat_needs_its_file_and_the_key_never_lands(cluster):
    a, b = await cluster.pair()
    given, new = await take_offline(a), await cluster.machine()
    assert (await a.machine.node.doctor()).ok
    for attempt in (a.key.change, lambda **options: move(a, new, **options)):
        for options, words in [
            ({}, "--identity FILE"),
            (given | {"passphrase": "wrong"}, "not the passphrase"),
            (given | {"identity": given["identity"][:-9]}, "cut short"),
            (given | {"identity": "Dear diary"}, "not an identity key"),
            (given | {"identity": (await b.key.export(PASSPHRASE)).identity}, "another holon"),
        ]:
            with pytest.raises(HolonError, match=words):
                await attempt(**options)
    as_saved_on_windows = "\ufeff" + given["identity"].replace("\n", " \r\n")
    assert (await a.key.change(identity=as_saved_on_windows, passphrase=PASSPHRASE)).epoch == 2
    a = await move(a, new, **given)
    await a.send("birch", "moved")
    await settle()
    assert await b.texts() == ["moved"] and new.keys.find(key_of(a.id)) is None
    assert (await a.key.add(**given)).identity_here


async def test_the_key_is_not_deleted_without_a_copy_that_opens(cluster):
    a = await cluster.holon("alder")
    with pytest.raises(HolonError, match="not the passphrase"):
        await a.key.remove((await a.key.export(PASSPHRASE)).identity, "mistyped")
    assert (await a.key.show()).identity_here


async def test_a_stolen_device_is_cut_off_and_its_new_opinions_gain_no_weight(cluster, deal, tmp_path):
    """Cedar is alder's peer. Dogwood knows of alder only through cedar."""
    a, b = await cluster.pair()
    c, d, accomplice = [await cluster.holon(name) for name in ("cedar", "dogwood", "mallory")]
    await cluster.connect(a, c, SHARING)
    await cluster.connect(c, d, SHARING)
    await deal(c, a)
    await deal(d, c)
    honest = await deal(a, b)
    given = await take_offline(a)
    file = await back_up(a, tmp_path / "backup")
    await a.key.change(**given)  # so the thief has a later seat than the backup
    await settle(5)
    before = [(await each.trust(b.id)).score for each in (c, d)]
    assert min(before) > 0.5

    thief = a
    await thief.machine.crash()
    a = await restore(cluster, a, file, new_node=True)
    a.machine.clock.set(0)
    assert not (await a.recover(stolen=True, **given)).warnings
    a.machine.clock.offset_ms = b.machine.clock.offset_ms
    await settle(60)
    cluster.lan.cut_off |= {b.machine.ip, c.machine.ip}
    await thief.machine.start()
    await cluster.connect(thief, accomplice)
    praise, blame = await deal(thief, accomplice), await deal(accomplice, thief, "bad")
    await thief.task.rate(honest.id, "bad")
    await thief.send("cedar", "it is me")
    for each in (a, c, d):
        for task in (praise, honest):
            assert not (await each.receipt.add((await thief.receipt.export(task.id)).receipt)).new
    assert (await d.receipt.add((await accomplice.receipt.export(blame.id)).receipt)).new
    with pytest.raises(HolonError, match="--identity FILE"):
        await thief.recover(stolen=True)

    cluster.lan.cut_off.clear()
    await a.key.change(**given)
    await a.send("cedar", "no, me")
    await settle(120)
    assert await c.texts() == ["no, me"] and (await thief.standing()).health == "held"
    assert [(await each.trust(b.id)).score for each in (c, d)] == pytest.approx(before, abs=0.001)
    assert [(await each.trust(accomplice.id)).score for each in (c, d)] == [0.5, 0.5]
    assert (await a.key.show()).stolen_through == 1000


async def test_a_thief_cannot_pass_for_its_victim_with_a_stranger_that_has_the_evidence(cluster, deal):
    a, b = await cluster.pair(SHARING)
    c = await cluster.holon("cedar")
    await cluster.connect(b, c, SHARING)
    await deal(b, a)
    thief = cluster.clone(a)
    await a.recover(stolen=True)
    await settle(10)
    cluster.lan.cut_off |= {a.machine.ip, b.machine.ip}
    await thief.machine.start()
    await cluster.connect(c, thief)
    await settle(10)
    assert (await thief.standing()).health == "held"


async def test_cutting_off_says_what_it_cannot_protect(cluster):
    a = await cluster.holon("alder")
    await a.secret.set("KEY", "hunter2")
    assert len((await a.recover(stolen=True)).warnings) == 3


async def test_a_restored_peer_finds_its_gap_although_the_sender_has_a_new_key(cluster):
    a, b = await cluster.pair()
    await settle()
    before = b.machine.store.contents()
    await a.send("birch", "forgotten")
    await a.key.change()
    while (await a.peer(b)).undelivered > 1:  # until only the new seat's card is left
        await trio.sleep(0.001)
    await b.machine.crash()
    copy = cluster.clone(b, before)
    await copy.machine.start()
    await settle(60)
    assert await copy.texts() == [] and await copy.history("channel.gap")
