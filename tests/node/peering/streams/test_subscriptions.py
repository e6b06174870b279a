"""A peer's events come once and in order, whatever happens to either holon, and a gap is said."""

import pytest
import trio

from holon_node import HolonError
from tests.kit.cluster import settle
from tests.kit.homes import back_up, move, restore
from tests.node.upkeep.moving.conftest import cheap_passphrases  # noqa: F401
from tests.node.upkeep.retention.time_skips import WEEK, days_pass, flipped, key_of, rows


async def following(cluster, stream="log"):
    """The publisher, and its subscriber."""
    a, b = await cluster.pair(f"message,stream:{stream}")
    assert (await b.subscribe("alder", stream)).state == "current"
    return a, b


async def tell(holon, *numbers, stream="log"):
    for number in numbers:
        await holon.emit("count.made", {"n": number}, streams=[stream])


async def heard(holon):
    return [event.data["data"]["n"] for event in await holon.history("stream.received")]


async def gaps(holon):
    return [event.data["reason"] for event in await holon.history("stream.gap", stream="alerts")]


async def states(holon):
    return [each.state for each in await holon.subscriptions()]


async def test_an_event_becomes_the_subscribers_own_with_the_senders_as_its_cause(cluster):
    a, b = await cluster.pair("stream:Log")
    await tell(a, 0, stream="Log")
    await b.subscribe("alder", "Log")
    sent = await a.emit("bed.watered", {"litres": 2.5, "text": "grüß\x1b"}, streams=["other", "Log"])
    await tell(a, 1, stream="log")
    await settle(0.1)
    (event,) = await b.history("stream.received")
    assert event.data.pop("age_s") < 0.1
    about = {"peer": a.id, "name": "alder", "stream": "Log", "type": "bed.watered"}
    assert event.data == about | {"data": {"litres": 2.5, "text": "grüß\x1b"}}
    assert (event.source, event.streams) == (a.id, ("subscriptions",))
    assert (event.cause.holon, event.cause.their_event) == (a.id, sent.seq)
    assert (await b.verify()).ok


async def test_two_holons_on_one_node_share_a_stream(cluster):
    a = await cluster.holon("alder")
    b = await a.machine.holon("birch")
    await cluster.connect(a, b, "stream:log")
    await b.subscribe("alder", "log")
    await tell(a, 1)
    await settle()
    assert await heard(b) == [1]


async def test_events_come_once_and_in_order_through_cuts_and_crashes_at_any_moment(cluster):
    a, b = await following(cluster)
    for turn in range(36):
        await tell(a, *range(3 * turn, 3 * turn + 3))
        await trio.sleep(turn // 3 * 0.0005)  # the answer is on its way, being stored, or stored
        if turn % 3 == 2:
            cluster.lan.drop_wires(a.machine.ip)
        else:
            await (a, b)[turn % 3].machine.restart()
        await settle(3)
    assert await heard(b) == list(range(108)) and not await gaps(b)


async def test_a_long_backlog_of_small_and_large_events_comes_whole(cluster):
    a, b = await following(cluster)
    await b.machine.crash()
    await tell(a, *range(300))
    for number in range(300, 306):
        await a.emit("count.made", {"n": number, "list": ["x" * 8] * 6000}, streams=["log"])
    await b.machine.start()
    await settle(5)
    assert await heard(b) == list(range(306)) and await states(b) == ["current"]


async def test_it_can_start_in_the_past_or_while_the_peer_is_away(cluster):
    a, b = await cluster.pair("stream:log")
    await tell(a, 1)
    await settle(100)
    await tell(a, 2)
    for options, expected in (({"last": "1m"}, [2]), ({"from_start": True}, [2, 1, 2])):
        await b.subscribe("alder", "log", **options)
        await b.subscribe("alder", "log", **options)
        assert await heard(b) == expected
        await b.unsubscribe("alder", "log")
    cluster.lan.cut_off.add(a.machine.ip)
    await settle(60)
    assert (await b.subscribe("alder", "log")).state == "unreachable"
    await settle()
    await tell(a, 3)
    await settle(60)
    cluster.lan.cut_off.clear()
    await settle(60)
    assert await heard(b) == [2, 1, 2, 3]


async def test_both_holons_can_move_and_change_keys(cluster):
    a, b = await following(cluster)
    await tell(a, 1)
    a = await move(a, await cluster.machine())
    await tell(a, 2)
    b = await move(b, await cluster.machine())
    await tell(a, 3)
    await a.key.change()
    await b.key.change()
    await tell(a, 4)
    await settle(90)
    assert await heard(b) == [1, 2, 3, 4] and not await gaps(b)


@pytest.mark.parametrize(("after", "clock_ms"), [(1, 0), (40, 0), (40, -86_400_000)])
async def test_a_restored_publisher_is_a_gap_and_none_of_its_new_events_is_lost(
    cluster, tmp_path, after, clock_ms
):
    a, b = await following(cluster)
    await tell(a, 1)
    file = await back_up(a, tmp_path / "backup")
    await tell(a, *range(2, 12))
    await settle()
    await a.machine.crash()
    await b.machine.crash()
    await settle()
    a = await restore(cluster, a, file)
    a.machine.clock.offset_ms += clock_ms
    await a.recover()
    await tell(a, *range(100, 100 + after))
    await b.machine.start()
    await settle(90)
    assert await heard(b) == [*range(1, 12), *range(100, 100 + after)] and await gaps(b) == ["restored"]


async def test_a_publisher_whose_card_was_put_back_from_an_image_is_a_gap(cluster):
    a, b = await following(cluster)
    await tell(a, 1)
    image = cluster.clone(a)
    await tell(a, 2, 3)
    await settle()
    await a.machine.crash()
    await b.machine.crash()
    await settle()
    image.machine.ip = a.machine.ip
    await image.machine.start()
    await tell(image, 4, 5, 6)
    await b.machine.start()
    await settle(60)
    assert await heard(b) == [1, 2, 3, 4, 5, 6] and await gaps(b) == ["restored"]


async def test_a_restored_subscriber_reads_again_what_it_lost_and_marks_it(cluster, tmp_path):
    a, b = await following(cluster)
    await tell(a, 1)
    await settle()
    file = await back_up(b, tmp_path / "backup")
    await tell(a, 2)
    await settle()
    await b.machine.crash()
    b = await restore(cluster, b, file)
    await settle(10)
    assert await heard(b) == [1] and await states(b) == ["held"]
    await b.recover()
    await settle(60)
    await tell(a, 3)
    await settle()
    assert await heard(b) == [1, 2, 3]
    assert [each.data.get("maybe_seen") for each in await b.history("stream.received")] == [None, True, None]


@pytest.mark.parametrize(("stream", "expected"), [("log", ["pruned"]), ("other", [])])
async def test_pruning_is_a_gap_only_if_it_took_events_of_that_stream(cluster, stream, expected):
    a, b = await following(cluster)
    await a.apply(WEEK)
    await tell(a, 1)
    await settle()
    await b.machine.crash()
    await tell(a, 2, stream=stream)
    await a.emit("the.last")
    await days_pass(8, a)
    assert not await a.history("count.made")
    await tell(a, 3)
    await b.machine.start()
    await settle(60)
    assert await heard(b) == [1, 3] and await gaps(b) == expected


async def test_a_damaged_event_is_a_gap_and_does_not_stop_the_rest(cluster):
    a, b = await following(cluster)
    await b.machine.crash()
    await tell(a, 1, 2, 3)
    key = key_of(a, (await a.history("count.made"))[1].seq)
    rows(a, "events")[key] = flipped(rows(a, "events")[key], 32)
    await b.machine.start()
    await settle(5)
    assert await heard(b) == [1, 3] and await gaps(b) == ["damaged"]


async def test_a_subscriber_with_a_full_disk_loses_nothing(cluster):
    a, b = await following(cluster)
    b.machine.store.full = True
    await tell(a, 1, 2)
    await settle(20)
    assert await states(b) == ["cannot-store"]
    b.machine.store.full = False
    await settle(10)
    assert await heard(b) == [1, 2] and await states(b) == ["current"]


async def test_revoking_or_unsubscribing_stops_it_at_once(cluster):
    a, b = await following(cluster)
    await a.allow("birch", remove=["stream:log"])
    await tell(a, 1)
    await settle(0.1)
    (standing,) = await b.subscriptions()
    assert (standing.state, await heard(b)) == ("refused", []) and "--add stream:log" in standing.fix
    await settle(300)
    assert [each.text for each in (await b.machine.node.health()).concerns] == [standing.problem]
    await a.allow("birch", add=["stream:log"])
    await settle()
    assert await heard(b) == [1] and not (await b.machine.node.health()).concerns
    await b.unsubscribe("alder", "log")
    await tell(a, 2)
    await settle(120)
    assert await heard(b) == [1] and not await b.subscriptions()


async def test_holon_toml_can_name_a_peer_before_it_is_connected(cluster):
    a = await cluster.holon("alder")
    b = await cluster.holon("birch", config='[streams]\nsubscribe = { Alder = "log" }')
    assert await states(b) == ["unknown-peer"]
    await cluster.connect(a, b, "stream:log")
    await tell(a, 1)
    await settle(10)
    assert await heard(b) == [1]
    with pytest.raises(HolonError, match=r"holon.toml says to follow log.*holon-node edit"):
        await b.unsubscribe("alder", "log")
    await b.apply("")
    await tell(a, 2)
    await settle()
    assert await heard(b) == [1] and not await b.subscriptions()


async def test_a_mistake_is_refused_with_the_next_step_and_stores_nothing(cluster):
    a, b = await cluster.pair("observe,stream:log")
    for call, error in [
        (lambda: b.subscribe("alder", "config"), r"does not share its stream config.*--add stream:config"),
        (lambda: b.subscribe("alder", "LOG"), "does not share its stream LOG"),
        (lambda: b.subscribe("alder", "a b"), "1 to 64 letters"),
        (lambda: b.subscribe("nobody", "log"), "no peer called"),
        (lambda: b.unsubscribe("alder", "log"), "does not follow log"),
        (lambda: a.allow("birch", ["stream"]), "like stream:readings"),
        (lambda: a.allow("birch", ["stream:*"]), "like stream:readings"),
    ]:
        with pytest.raises(HolonError, match=error):
            await call()
    assert not await b.history("stream.*")


async def test_a_holon_is_not_fine_while_it_cannot_hear_a_stream_that_it_follows(cluster):
    a, b = await following(cluster)
    await a.machine.crash()
    await settle(2)
    report = await b.machine.node.health()
    assert report.state == "unknown" and "stream log" in report.concerns[-1].text
    await a.machine.start()
    await settle(60)
    assert (await b.machine.node.health()).state == "fine"
