"""Messages that wait together share a frame, and are otherwise just what they would be singly."""

import cbor2
import pytest
import trio

from holon_node.core import history
from holon_node.core.holons import find_seat
from holon_node.core.operations import Call
from holon_node.peering.channels import dispatch, links
from holon_node.upkeep.audit.transcript_files import verify_file
from holon_protocol import frames, limits
from holon_protocol.encoding import encode
from holon_protocol.signing import Purpose, sign
from holon_protocol.transcripts import envelope_in
from scripts.specs.vectors.bundles import tree
from tests.kit.cluster import settle
from tests.kit.homes import move
from tests.kit.puppet import Heard, Puppet, framed, of_kind
from tests.node.peering.channels.test_damaged_envelopes import each_damage, queued
from tests.node.peering.channels.test_slow_links import SLOW, rates  # noqa: F401
from tests.node.peering.channels.test_traffic import sent_on
from tests.node.upkeep.retention.time_skips import days_pass


def texts(count, start=0):
    return [f"number {n}" for n in range(start, start + count)]


async def send_all(holon, said, **options):
    return await holon.send_many("birch", [{"text": text} for text in said], **options)


def sizes(cluster):
    """Of each frame with messages that has crossed the LAN since the last call, how many it held."""
    sent = [frames.unpack(raw) for raw in sent_on(cluster.lan)]
    cluster.lan.traffic.clear()
    return [
        frames.envelopes_in(each)
        for each in sent
        if frames.envelopes_in(each) and Heard(each).kind == "message"
    ]


def stored(holon, event_type="message.received"):
    scope = Call(holon.machine.runtime, holon.id).scope()
    events = [cbor2.loads(row[32:]) for _, row in scope.scan(history.EVENTS)]
    return [each for each in events if each["type"] == event_type]


def bundle(puppet, messages):
    """Built from the specification, and not by the node's code."""
    *earlier, last = map(Heard, messages)
    root = sign(puppet.key, Purpose.BUNDLE, encode({"root": tree([each.hash for each in earlier])[0]}))
    items = [
        {"at": each.frame.at, "body": each.frame.body, "time": 0, "expires": each.header.get("expires")}
        for each in earlier
    ]
    frame = {"t": "bundle", "earlier": items, "prev": earlier[0].header.get("prev"), "root": root}
    return framed(encode(frame | last.frame.plain()))


def acknowledged(heard):
    return [(each.fields["n"], each.fields.get("singly", False)) for each in of_kind(heard, "channel.ack")]


async def test_a_batch_goes_in_bundles_and_each_message_is_its_own_event_at_both_ends(cluster):
    a, b = await cluster.pair()
    await send_all(a, texts(400))
    await settle()
    assert sum(sent := sizes(cluster)) == 400 and len(sent) < 10 and max(sent) == limits.BUNDLE_MESSAGES
    ours, theirs = await a.history("message.sent"), await b.history("message.received")
    assert [(each.cause.their_event, each.data["text"]) for each in theirs] == [
        (each.seq, each.data["text"]) for each in ours
    ]
    assert [each.cause.envelope for each in theirs] == [
        Heard(frames.Carried(signed=each["signed"])).hash.hex() for each in stored(a, "message.sent")
    ]
    assert (await a.standing()).undelivered == 0


async def test_sends_that_share_a_commit_share_a_bundle_and_keep_their_own_keys_files_and_causes(cluster):
    a, b = await cluster.pair()
    file, cause = await a.attachment.add("log.txt", b"7 litres"), await a.emit("note")
    for _ in range(2):
        async with trio.open_nursery() as nursery:
            for text in texts(8):
                nursery.start_soon(lambda text=text: a.send("birch", text, key=text, expires="1h"))
            nursery.start_soon(lambda: a.send("birch", "file", files=[file], key="file", cause=cause.seq))
        await settle()
    assert sizes(cluster) == [9]
    assert [each.data["text"] for each in await a.history("message.sent") if each.cause] == ["file"]
    assert sorted(await b.texts()) == ["file", *texts(8)]
    assert await b.attachment.read("log.txt") == "7 litres"


async def test_a_lone_message_goes_at_once_and_by_itself(cluster):
    a, b = await cluster.pair()
    await a.send("birch", "alone")
    await settle(0.005)
    assert await b.texts() == ["alone"] and sizes(cluster) == [1]


async def test_a_task_move_keeps_its_place_and_its_own_header(cluster):
    a, b = await cluster.pair()
    await b.machine.stop()
    await send_all(a, texts(5))
    await a.task.offer("birch", "Water", domain="d")
    await send_all(a, texts(6, 5))
    await b.machine.start()
    await settle(60)
    assert sizes(cluster) == [5, 6]
    types = [each.type for each in await b.history() if each.source == a.id][-12:]
    assert types == ["message.received"] * 5 + ["task.offered"] + ["message.received"] * 6
    assert "signed" in stored(b, "task.offered")[0]


async def test_one_event_proves_its_message_and_shows_nothing_of_the_others(cluster, tmp_path):
    a, b = await cluster.pair()
    await b.apply('retention.age = "7d"')
    await send_all(a, texts(11))
    await settle()
    events, view = stored(b), b.machine.runtime.view
    assert ["bundled" in each for each in events] == [True] * 10 + [False]
    for text, event in zip(texts(11), events, strict=True):
        assert text.encode() in envelope_in(event, lambda seat: find_seat(view, seat)).body
        assert cbor2.dumps(event).count(b"number ") == 2  # in its data, and in its body
    await b.transcript(str(file := tmp_path / "transcript"))
    assert (await b.verify()).ok and verify_file(file).ok
    await days_pass(8, a, b)
    assert len(stored(b)) == 1 and (await b.verify()).ok  # the last event is never pruned


async def test_a_message_that_expired_in_the_outbox_is_refused_alone(cluster):
    a, b = await cluster.pair()
    await b.machine.stop()
    await send_all(a, texts(5), expires="1h")
    await a.send("birch", "stale", expires="1s")
    await send_all(a, texts(5, 5))
    await settle(5)
    await b.machine.start()
    await settle(60)
    assert sizes(cluster) == [5, 1, 5]
    assert await b.texts() == texts(10) and await a.texts("message.expired") == ["stale"]


async def test_one_that_expires_on_the_way_costs_the_others_a_round_trip_and_not_a_timeout(cluster):
    a, b = await cluster.pair()
    cluster.lan.delay_s = 0.05
    async with trio.open_nursery() as nursery:
        nursery.start_soon(send_all, a, texts(5))
        nursery.start_soon(lambda: a.send("birch", "stale", expires=0.02))
    await settle(0.5)
    assert sizes(cluster) == [6, 1, 1, 1, 1, 1, 1]
    assert await b.texts() == texts(5) and await a.texts("message.expired") == ["stale"]
    await send_all(a, texts(5, 5))
    await settle()
    assert sizes(cluster) == [5]


async def test_each_message_that_is_not_allowed_gets_its_own_refusal(cluster):
    a, b = await cluster.pair()
    await b.allow("alder", "none")
    await send_all(a, texts(300))
    await settle()
    assert await a.texts("message.refused") == texts(300)
    assert len(await b.history("message.dropped")) == 300 and not await b.texts()


@pytest.mark.parametrize("old", ["sender", "receiver"])
async def test_a_node_without_bundles_sends_and_gets_none(cluster, old):
    a, b = await cluster.pair()
    (machine := (a if old == "sender" else b).machine).lacks = {frames.BUNDLES}
    await machine.restart()
    await send_all(a, texts(20))
    await settle(60)
    assert sizes(cluster) == [1] * 20 and await b.texts() == texts(20)


@pytest.mark.parametrize("meanwhile", ["nothing", "a new key", "the sender moves", "the receiver moves"])
async def test_a_peer_that_turns_out_old_gets_singly_what_it_was_sent_in_bundles(cluster, meanwhile):
    a, b = await cluster.pair()
    await send_all(a, texts(10))
    await settle()
    b.machine.store.full = True
    await send_all(a, texts(10, 10))
    await settle()
    assert sizes(cluster) == [10, 10]
    await b.machine.crash()
    b.machine.store.full, b.machine.lacks = False, {frames.BUNDLES}
    if meanwhile == "a new key":
        await a.key.change()
    elif meanwhile == "the sender moves":
        a = await move(a, await cluster.machine())
    elif meanwhile == "the receiver moves":
        await a.machine.stop()
        b.machine.lacks, (old := await cluster.machine()).lacks = set(), {frames.BUNDLES}
        await old.restart()
        await b.machine.start()
        b = await move(b, old)
        await a.machine.start()
    await send_all(a, texts(10, 20))
    if meanwhile != "the receiver moves":
        await b.machine.start()
    await settle(120)
    assert set(sizes(cluster)) == {1} and await b.texts() == texts(30)
    assert not await b.history("channel.gap") and (await b.verify()).ok


async def test_an_earlier_seats_messages_go_singly_and_the_new_seats_in_bundles(cluster):
    a, b = await queued(cluster, texts(5))
    await a.key.change()
    await send_all(a, texts(5, 5))
    await b.machine.start()
    await settle(120)
    assert sizes(cluster) == [1, 1, 1, 1, 1, 5] and await b.texts() == texts(10)
    assert (await (await move(b, await cluster.machine())).verify()).ok


async def test_an_old_copy_without_bundles_is_held_by_what_the_peer_took_in_one(cluster):
    a, _ = await cluster.pair()
    copy = cluster.clone(a)
    await send_all(a, texts(10))
    await settle()
    await a.machine.crash()
    copy.machine.lacks = {frames.BUNDLES}
    await copy.machine.start()
    await settle(60)
    assert sizes(cluster) == [10] and (await copy.standing()).health == "held"


@each_damage
async def test_a_damaged_message_among_those_of_a_bundle_is_restored(cluster, spoil):
    a, b = await queued(cluster, said := [*texts(5), "a needle", *texts(5, 5)])
    spoil(a.machine.store, "outbox")
    await b.machine.start()
    await settle(120)
    assert await b.texts() == said and len(await a.history("channel.damaged")) == 1


async def test_bundles_stay_small_on_a_slow_link_so_that_the_first_messages_do_not_wait(cluster, rates):  # noqa: F811
    a, b = await cluster.pair()
    rates[a.machine.ip] = SLOW
    await send_all(a, [text.ljust(400) for text in texts(100)])
    await settle(2)
    assert 4 <= len(await b.texts()) < 100
    await settle(60)
    assert len(await b.texts()) == sum(sizes(cluster)) == 100


async def test_a_bundle_that_overlaps_the_cursor_is_taken_from_there_and_only_once(cluster):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    said = [puppet.message(text) for text in texts(12)]
    await puppet.say(bundle(puppet, said[7:]), *said[:2])
    assert acknowledged(await puppet.listen()) == [(2, False)]
    await puppet.say(bundle(puppet, said[:6]), bundle(puppet, said[:6]), bundle(puppet, said[2:7]))
    assert acknowledged(await puppet.listen()) == [(7, False)]
    assert await a.texts() == texts(7)


async def test_a_bundle_from_another_copy_is_not_taken_where_it_parts_from_the_cursor(cluster):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    await puppet.say(puppet.message("first"))
    puppet.n, puppet.prev = 0, None
    await puppet.say(bundle(puppet, [puppet.message(text) for text in texts(4)]))
    await puppet.listen()
    assert await a.texts() == ["first"]


@pytest.mark.parametrize("place", [0, 2, 4])
async def test_none_of_a_bundle_is_taken_or_refused_if_one_message_is_malformed(cluster, place):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    said = [puppet.message(7 if n == place else "fine") for n in range(5)]
    await puppet.say(bundle(puppet, said))
    heard = await puppet.listen()
    assert acknowledged(heard) == [(0, True)] and not of_kind(heard, "channel.refusal")
    assert not await a.history("message.*")


async def test_a_forged_bundle_and_a_strangers_leave_no_trace(cluster):
    a = await cluster.holon("alder")
    puppet, stranger = await Puppet(cluster).join(a), await Puppet(cluster, "trent").dial(a)
    honest = bundle(puppet, [puppet.message(text) for text in texts(4)])
    await puppet.say(honest.replace(b"number 1", b"number 9"))
    await stranger.say(honest, bundle(stranger, [stranger.message(text) for text in texts(4)]))
    assert not acknowledged(await puppet.listen()) and not await a.texts()
    assert (await a.machine.node.status()).refused == {"forged": 1, "misaddressed": 1, "stranger": 1}


async def test_large_data_in_a_bundle_arrives_whole(cluster):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    data = [[0] * 20_000, {"a": 1}, list(range(3000))]
    await puppet.say(bundle(puppet, [puppet.numbered("message", {"data": each}) for each in data]))
    await puppet.listen()
    assert [each.data["data"] for each in await a.history("message.received")] == data
    assert (await a.verify()).ok


@pytest.mark.parametrize(
    ("text", "bundle_sizes", "expected"),
    [
        ("", [60] * 5, [120, 120, 60]),
        ("x" * 8192, [7] * 11, [35, 35, 7]),
        ("x" * 8192, [1] * 70, [32, 32, 6]),
    ],
    ids=["many messages", "large bundles", "large single messages"],
)
async def test_no_decision_takes_much_more_than_its_share_of_one_read(
    cluster, monkeypatch, text, bundle_sizes, expected
):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    monkeypatch.setattr(links, "DECISION_ENVELOPES", 100)
    decided, decide = [], dispatch.EnvelopeDispatcher._decide_all

    def counting(dispatcher, batch, transaction):
        decided.append(sum(1 + len(each.earlier) for each in batch))
        decide(dispatcher, batch, transaction)

    monkeypatch.setattr(dispatch.EnvelopeDispatcher, "_decide_all", counting)
    said = [[puppet.message(text) for _ in range(size)] for size in bundle_sizes]
    await puppet.say(*(bundle(puppet, each) if len(each) > 1 else each[0] for each in said))
    assert acknowledged(await puppet.listen())[-1] == (sum(expected), False)
    assert decided == expected
