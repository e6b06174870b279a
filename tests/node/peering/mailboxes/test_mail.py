"""Holons that take turns at being online."""

import random
from contextlib import asynccontextmanager

import pytest

from holon_node.core.errors import HolonError
from holon_node.core.steps import Scope
from holon_node.peering.mailboxes import records
from holon_protocol import frames
from holon_protocol.parcels import Parcel, seal_parcel
from holon_protocol.tickets import read_ticket
from tests.conftest import SEED
from tests.kit.cluster import settle
from tests.kit.homes import move
from tests.kit.puppet import Puppet


async def client(cluster, keeper, name):
    holon = await cluster.holon(name)
    await cluster.connect(keeper, holon, "mailbox")
    assert (await holon.mailbox.use(keeper.id)).own.state == "open"
    return holon


async def apart(cluster, config=None):
    """Two peers with a keeper each. Both are off."""
    keepers = await cluster.holon("post"), await cluster.holon("depot")
    if config:
        await keepers[1].apply(config)
    a, b = await client(cluster, keepers[0], "alder"), await client(cluster, keepers[1], "birch")
    await cluster.connect(a, b)
    await a.machine.crash()
    await b.machine.crash()
    return a, b, keepers[1]


@asynccontextmanager
async def online(holon, seconds=5):
    await holon.machine.start()
    await settle(seconds)
    yield
    await settle(seconds)
    await holon.machine.crash()


async def look_in(*holons):
    for holon in holons:
        async with online(holon):
            pass


def held_by(keeper):
    return keeper.machine.store.tables["parcel_contents"]


async def test_two_holons_that_are_never_online_together_meet_and_complete_a_task(cluster):
    post, depot = await cluster.holon("post"), await cluster.holon("depot")
    a = await client(cluster, post, "alder")
    ticket = (await a.invite(allow="task")).ticket
    await a.machine.crash()
    b = await client(cluster, depot, "birch")
    assert (await b.join(ticket)).by_mail
    await settle(5)
    assert [each.state for each in (await b.mailbox.show()).outgoing] == ["left"]
    await b.machine.crash()

    await look_in(a, a)
    async with online(b):
        task = await b.task.offer("alder", "Water bed 1", domain="water")
    await settle(3600)
    async with online(a):
        await a.task.accept(task.id)
        await a.task.complete(task.id, "40 litres")
    async with online(b):
        assert (await b.task.show(task.id)).result == "40 litres"
        await b.task.rate(task.id, "good")
    await look_in(a, b, a, b)
    for holon in (a, b):
        async with online(holon):
            assert await holon.state(task) == "completed"
            assert (await holon.standing()).undelivered == 0
            assert (await holon.mailbox.show()).outgoing == ()
    assert not held_by(post) and not held_by(depot)
    assert {a.machine.ip, b.machine.ip} not in [{one, other} for one, other, *_ in cluster.lan.traffic]


async def test_a_request_that_waits_for_approval_is_answered_by_mail(cluster):
    post = await cluster.holon("post")
    a = await client(cluster, post, "alder")
    await a.apply("[charter]\npublish = true")
    b = await client(cluster, post, "birch")
    await b.find(at=(await a.machine.node.status()).addresses[0])
    await a.machine.crash()
    await b.connect("alder")
    await settle(5)
    await b.machine.crash()
    await look_in(a)
    async with online(a):
        await a.approve("birch")
    async with online(b):
        assert (await b.peer(a)).state == "connected"


async def test_peers_that_each_name_the_same_keeper_while_apart_still_get_through(cluster):
    post, (a, b) = await cluster.holon("post"), await cluster.pair()
    for holon in (a, b):
        await cluster.connect(post, holon, "mailbox")
    for holon in (a, b):
        await holon.machine.crash()
    for holon, other in ((a, "birch"), (b, "alder")):
        async with online(holon):
            await holon.mailbox.use("post")
            await holon.send(other, "hello")
    await look_in(a)
    for holon in (b, a):
        async with online(holon):
            assert await holon.texts() == ["hello"]


async def test_the_keeper_sees_neither_text_nor_header_nor_sender(cluster):
    a, b, keeper = await apart(cluster)
    cluster.lan.traffic.clear()
    async with online(a):
        await a.send("birch", "the key is under the mat")
    seen = b"".join(
        [
            *held_by(keeper).values(),
            *(data for _, to, _, data in cluster.lan.traffic if to == keeper.machine.ip),
        ]
    )
    assert held_by(keeper)
    assert not any(secret in seen for secret in (b"under the mat", b"message", b"alder", a.id.encode()))
    async with online(b):
        assert await b.texts() == ["the key is under the mat"]


async def test_exactly_once_and_in_order_whatever_the_keeper_does_and_whoever_crashes(cluster):
    a, b, keeper = await apart(cluster)
    chance, sent, earlier = random.Random(SEED), [], []
    for _ in range(40):
        holon = chance.choice((a, b))
        await holon.machine.start()
        for _ in range(chance.randrange(4) if holon is a else 0):
            sent.append(f"{len(sent)} " + "x" * chance.choice((1, 20_000, 70_000)))
            await a.send("birch", sent[-1])
        await settle(chance.choice((0.012, 0.02, 0.03, 0.3, 3)))
        await holon.machine.crash()
        earlier.append(keeper.machine.store.contents())
        parcels = held_by(keeper)
        match chance.randrange(5):
            case 0:  # an old disk: some parcels are lost, and some come again
                await keeper.machine.crash()
                tables = {
                    name: rows
                    for name, rows in keeper.machine.store.contents().items()
                    if "parcel" not in name
                }
                old = {name: rows for name, rows in chance.choice(earlier).items() if "parcel" in name}
                keeper.machine.store.restore(tables | old)
                await keeper.machine.start()
            case 1:
                parcels.update(
                    zip(list(parcels), chance.sample(list(parcels.values()), len(parcels)), strict=True)
                )
            case 2:
                parcels.update({key: sealed[:-1] for key, sealed in list(parcels.items())[:1]})
    await look_in(a, b)
    async with online(b):
        assert await b.texts() == sent
        assert await b.history("channel.gap") == []
    async with online(a):
        assert ((await a.standing()).health, (await a.standing()).undelivered) == ("ok", 0)


async def test_what_came_by_link_is_not_taken_again_from_the_mailbox(cluster):
    a, b, keeper = await apart(cluster)
    await a.machine.start()
    await a.send("birch", "once")
    await settle(5)
    await keeper.machine.crash()
    await b.machine.start()
    await settle(5)
    await keeper.machine.start()
    await settle(35)
    assert await b.texts() == ["once"]
    assert not held_by(keeper)


async def test_a_sender_that_stays_up_makes_good_a_lost_parcel_and_restarts_do_not_pile_up_copies(cluster):
    a, _, keeper = await apart(cluster)
    async with online(a):
        await a.send("birch", "hello")
    await look_in(a, a)
    assert len(held_by(keeper)) == 1
    async with online(a):
        for table in ("parcels", "parcel_contents"):
            keeper.machine.store.tables[table].clear()
        await settle(130)
        assert len(held_by(keeper)) == 1


async def test_the_largest_message_goes_through(cluster):
    a, b, _ = await apart(cluster)
    text = "x" * (2 * 1024 * 1024 - 100)
    async with online(a):
        await a.send("birch", text)
    async with online(b):
        assert await b.texts() == [text]


@pytest.mark.parametrize("synchronised", [True, False])
async def test_a_command_that_lay_too_long_expires_and_its_sender_learns_so(cluster, synchronised):
    """A command carried out hours late, as reported at https://github.com/technyon/nuki_hub/issues/233"""
    a, b, _ = await apart(cluster)
    a.machine.clock.synchronised = b.machine.clock.synchronised = synchronised
    async with online(a):
        await a.send("birch", "open the valve", expires="10m")
        await a.send("birch", "good morning", expires="2h")
    await settle(3600)
    async with online(b):
        assert await b.texts() == ["good morning"]
    async with online(a):
        assert len(await a.history("message.expired")) == 1


async def test_a_keeper_cannot_make_a_stale_command_look_fresh(cluster):
    a, b, keeper = await apart(cluster)
    async with online(a):
        await a.send("birch", "open the valve", expires="10m")
    await settle(3600)
    keeper.machine.clock.slept_ms -= 3600_000
    async with online(b, 130):
        assert await b.texts() == []


async def test_with_a_wrong_clock_only_what_can_expire_does(cluster):
    a, b, _ = await apart(cluster)
    async with online(a):
        await a.send("birch", "open the valve", expires="1d")
        await a.send("birch", "hello")
    b.machine.clock.set(0)
    async with online(b, 130):
        assert await b.texts() == ["hello"]
        assert any("clocks disagree" in each.text for each in (await b.machine.node.doctor()).findings)


async def test_mail_waits_for_the_clock_that_ntp_is_about_to_set(cluster):
    """Schedules upset by a clock that is not yet set, as reported at
    https://github.com/OpenSprinkler/OpenSprinkler-Firmware/issues/396
    """
    a, b, _ = await apart(cluster)
    async with online(a):
        await a.send("birch", "open the valve", expires="1d")
    b.machine.clock.set(0)
    async with online(b, 20):
        b.machine.clock.set(a.machine.clock.time_ms())
        await settle(5)
        assert await b.texts() == ["open the valve"]


async def test_a_reboot_that_leaves_an_offer_undated_does_not_spoil_the_copy_in_the_mailbox(cluster):
    a, b, _ = await apart(cluster)
    async with online(a):
        await a.send("birch", "open the valve", expires="1d")
    a.machine.clock.boot = b"second"
    await look_in(a)
    async with online(b):
        assert await b.texts() == ["open the valve"]


async def test_a_full_mailbox_loses_nothing_and_says_so(cluster):
    a, b, keeper = await apart(cluster, '[mailbox]\nquota = "256 KiB"')
    texts = [f"{n} " + "x" * 40_000 for n in range(5)]
    async with online(a):
        for text in texts:
            await a.send("birch", text)
        await settle(5)
        (outgoing,) = (await a.mailbox.show()).outgoing
        assert (outgoing.left, outgoing.problem) == (3, "the mailbox is full")
        assert any("the mailbox is full" in each.text for each in (await a.machine.node.doctor()).findings)
    assert (await keeper.mailbox.show()).kept[0].size_bytes <= 128 * 1024
    await look_in(b, a)
    async with online(b):
        assert await b.texts() == texts


async def test_strangers_get_a_few_parcels_and_cannot_displace_a_peers_or_touch_the_box(cluster):
    a, b, keeper = await apart(cluster)
    async with online(a):
        await a.send("birch", "hello")
    stranger = await Puppet(cluster).dial(keeper)
    for query in range(2 * records.STRANGERS_PARCELS):
        await stranger.say(frames.MailDeposit(query=query, box=b.id, tag=bytes(8), piece=b"junk"))
    await stranger.listen()
    await stranger.say(frames.MailCollect(query=1, box=b.id, done=1000))
    await stranger.say(frames.MailOpen(query=2, box=b.id, keeper=keeper.id, close=True))
    await stranger.say(frames.MailDeposit(query=3, box=b.id, tag=bytes(8), piece=b"junk", more=True))
    await stranger.say(frames.MailDeposit(query=4, box=a.id, tag=bytes(8), piece=b"junk"))
    assert [each.outcome for each in await stranger.listen()] == [
        "not-allowed",
        "not-allowed",
        "full",
        "no-box",
    ]
    assert len(held_by(keeper)) == records.STRANGERS_PARCELS + 1
    async with online(b):
        assert await b.texts() == ["hello"]


async def test_a_recipient_with_a_full_disk_leaves_its_mail_where_it_is(cluster):
    """Misbehaviour on a full disk, as reported at https://github.com/kizniche/Mycodo/issues/814"""
    a, b, keeper = await apart(cluster)
    async with online(a):
        await a.send("birch", "hello")
    b.machine.store.full = True
    async with online(b):
        assert held_by(keeper)
        b.machine.store.full = False
        await settle(15)
        assert await b.texts() == ["hello"]


async def test_a_peer_cannot_make_a_node_that_uses_no_mailbox_contact_its_keeper(cluster):
    post = await cluster.holon("post")
    a, b = await cluster.holon("alder"), await client(cluster, post, "birch")
    await cluster.connect(a, b)
    await b.machine.crash()
    await a.send("birch", "hello")
    await settle(600)
    assert {address for ip, address, _ in cluster.lan.dialled if ip == a.machine.ip} <= {
        f"/ip4/{b.machine.ip}/tcp/7654"
    }
    assert "not allowed to contact" in (await a.mailbox.show()).outgoing[0].problem


async def test_a_box_needs_permission_and_goes_with_it(cluster):
    a, b, keeper = await apart(cluster)
    async with online(a):
        await a.send("birch", "hello")
        with pytest.raises(HolonError, match="does not keep mail"):
            await a.mailbox.use("birch")
    await keeper.allow("birch", "none")
    assert not held_by(keeper) and (await keeper.mailbox.show()).kept == ()
    async with online(b):
        assert "does not allow" in (await b.mailbox.show()).own.problem


async def test_old_parcels_are_dropped_and_off_closes_the_box(cluster):
    a, b, keeper = await apart(cluster, '[mailbox]\nkeep = "30m"')
    async with online(a):
        await a.send("birch", "hello")
    await settle(3700)
    assert not held_by(keeper)
    async with online(b):
        await b.apply('[charter]\npurpose = "A new charter keeps the mailbox"')
        assert read_ticket((await b.invite()).ticket).mailbox.node == keeper.machine.id
        assert (await b.mailbox.off()).own is None
    assert (await keeper.mailbox.show()).kept == ()


async def test_an_old_copy_is_held_by_mail_and_talks_again_after_recover(cluster):
    """Trouble after restoring an old backup, as reported at https://github.com/staltz/manyverse/issues/111"""
    a, b, _ = await apart(cluster)
    backup = a.machine.store.contents()
    async with online(a):
        await a.send("birch", "from the original")
    await look_in(b)
    a.machine.store.restore(backup)
    async with online(a):
        assert (await a.standing()).health == "held"
        await a.recover()
        await a.send("birch", "from the new seat")
    async with online(b):
        assert await b.texts() == ["from the original", "from the new seat"]
        await b.send("alder", "welcome back")
    async with online(a):
        assert await a.texts() == ["welcome back"]


async def test_a_parcel_cannot_carry_a_third_holons_envelopes_or_an_order_to_stop(cluster):
    _, b, keeper = await apart(cluster)
    await b.machine.start()
    puppet, other = await Puppet(cluster).join(b), await Puppet(cluster, "other").join(b)
    await puppet.dial(keeper)
    puppet.to = b.id
    envelopes = (
        other.numbered("message", {"text": "forwarded"}),
        puppet.unnumbered("devices.stop", {}, {"question": bytes(16)}),
    )
    sealed = seal_parcel(
        Parcel(b.id, puppet.card, 0, False, envelopes),
        puppet.key,
        Scope(b.machine.runtime, b.machine.runtime.view, b.id).holon.seat.key,
        bytes(32),
    )
    await puppet.say(frames.MailDeposit(query=1, box=b.id, tag=bytes(8), piece=sealed))
    await settle(130)
    refused = (await b.machine.node.status()).refused
    assert (refused["misaddressed"], refused["replayed"], await b.texts()) == (1, 1, [])


async def test_mail_outlasts_a_move_of_its_keeper(cluster):
    a, b, keeper = await apart(cluster)
    async with online(a):
        await a.send("birch", "hello")
    old = keeper.machine
    async with online(b):
        keeper = await move(keeper, await cluster.machine())
    await old.crash()
    async with online(a, 10):
        await a.send("birch", "again")
    async with online(b):
        assert await b.texts() == ["hello", "again"]
