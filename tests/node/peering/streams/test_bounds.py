"""What may leave a publisher, what a peer's event may pass for, and what either side can cost the other."""

import pytest

from holon_node import HolonError
from holon_node.peering.streams import batches, long_polls, publisher
from holon_protocol.encoding import decode
from tests.kit.cluster import settle
from tests.kit.groups import code, group
from tests.kit.puppet import Puppet, of_kind
from tests.node.devices.setups import report
from tests.node.peering.streams.test_subscriptions import following, heard, states, tell
from tests.protocol.test_specs import VECTORS

SENSORS = '[sensors.air]\ntopic = "air"\n[sensors.wind]\ntopic = "wind"\n'


async def received(holon):
    return [(each.data["type"], each.data["data"]) for each in await holon.history("stream.received")]


async def test_only_what_a_viewer_may_see_of_the_nodes_own_events_is_shared(cluster):
    a, b = await cluster.pair("message,stream:config,stream:messages")
    for stream in ("config", "messages"):
        await b.subscribe("alder", stream)
    await a.apply("# private\n")
    await settle()
    await a.send("birch", "private", data={"private": 1})
    await settle()
    assert await received(b) == [("config.changed", {}), ("message.sent", {"peer": b.id, "name": "birch"})]


async def test_secrets_and_tickets_are_blanked_and_data_that_is_too_large_is_left_out(cluster):
    a, b = await following(cluster)
    await a.secret.set("KEY", 'hun"ter2')
    ticket = (await a.invite()).ticket
    data = {'hun"ter2': ['key=hun"ter2&', f"{ticket[:40]}\n{ticket[40:]}"], "n": 1}
    await a.emit("note.made", data, streams=["log"])
    await a.emit("note.made", {"text": "x" * batches.DATA_BYTES}, streams=["log"])
    await settle()
    blanked, large = await b.history("stream.received")
    assert blanked.data["data"] == {"****": ["key=****&", "[a ticket]"], "n": 1}
    assert (large.data["data"], large.data["omitted"]) == ({}, True)


async def test_a_secret_is_blanked_as_a_url_or_a_server_spells_it(cluster):
    a, b = await following(cluster)
    await a.secret.set("LOGIN", "Bearer abcdef123456")
    await a.secret.set("PASSWORD", "p@ss word/1")
    texts = ["token abcdef123456", "?p=p%40ss%20word%2F1", "p=p%40ss+word%2F1"]
    await a.emit("note.made", {"texts": texts}, streams=["log"])
    await settle()
    (blanked,) = await b.history("stream.received")
    assert blanked.data["data"] == {"texts": ["token ****", "?p=****", "p=****"]}


async def test_a_peers_reading_wakes_only_the_groups_that_ask_for_a_peers_event(cluster):
    a, b = await following(cluster, "readings")
    await a.apply(SENSORS)
    where = {"type": "sensor.reading", "data.sensor": "air", "data.value": {"below": 3}}
    wanted = {
        "by_type": {"type": "sensor.*"},
        "by_stream": {"stream": "readings"},
        "frost": {"type": "stream.received", "source": "alder", "where": where},
    }
    groups = (
        group(name, {"name": "wait", "wait_for": {"delay": "1s"}}, on=on) for name, on in wanted.items()
    )
    await b.apply("[sensors.air]\nmanual = true\n" + "".join(groups))
    await settle()
    for value in ("5", "2"):
        await report(cluster, "air", value)
    await settle(5)
    assert [each.group for each in await b.run.list()] == ["frost"]
    assert [each.state for each in await b.sensors.list()] == ["waiting"]


async def test_an_emitted_event_never_passes_for_a_peers_and_types_with_that_first_word_stay_free(cluster):
    a, b = await following(cluster)
    await b.apply(
        group("theirs", {"name": "t", "code": "1"}, on={"type": "stream.received", "source": "alder"})
    )
    await b.emit("stream.received", {"peer": a.id, "type": "forged", "data": {}})
    await settle()
    assert not await b.run.list()
    await a.emit("stream.started", {"viewers": 3}, streams=["log"])
    await settle()
    assert await received(b) == [("forged", {}), ("stream.started", {"viewers": 3})]
    assert len(await b.run.list()) == 1


async def test_what_came_from_a_peer_is_not_passed_on(cluster):
    a, b = await cluster.pair("stream:log,stream:subscriptions")
    await b.subscribe("alder", "log")
    await a.subscribe("birch", "subscriptions")
    await b.subscribe("alder", "subscriptions")
    await tell(a, 1)
    await settle(10)
    assert [kind for kind, _ in await received(a)] == ["stream.subscribed"]
    assert await received(b) == [("count.made", {"n": 1})]


async def test_two_groups_that_echo_each_others_events_are_stopped(cluster):
    a, b = await cluster.pair("stream:log")
    echo = code('emit("count.made", {"n": 0}, streams=["log"])')
    for holon, peer in ((a, "birch"), (b, "alder")):
        await holon.apply(
            "[workflows]\nchain_depth = 6\n" + group("echo", echo, on="stream.received", writes=["log"])
        )
        await holon.subscribe(peer, "log")
    await tell(a, 1)
    await settle(60)
    assert len(await a.run.list()) + len(await b.run.list()) == 6 and await b.history("run.runaway")


async def test_readings_that_are_behind_collapse_to_the_newest_of_each_sensor(cluster, monkeypatch):
    a, b = await following(cluster, "readings")
    await a.apply(SENSORS)
    await settle()
    await b.machine.crash()
    for value in range(700):
        cluster.broker.publish("wind" if value in (0, 300) else "air", str(value), False)
        await settle(0.1 if value % 50 == 0 else 0)
    await settle(600)
    await b.machine.start()
    await settle(5)
    assert len(await a.history("sensor.reading")) == 700
    assert [(data["sensor"], data["value"]) for _, data in await received(b)] == [("wind", 300), ("air", 699)]
    assert all(each.data["age_s"] >= 600 for each in await b.history("stream.received"))
    monkeypatch.setattr(publisher, "_PAUSE_S", 70)  # so the search outlasts every question
    await b.unsubscribe("alder", "readings")
    await b.subscribe("alder", "readings", last="1h")
    await settle(150)
    assert [data["value"] for _, data in await received(b)] == [300, 699] * 2


async def test_quick_readings_cost_a_bounded_number_of_commits_and_the_newest_arrives(cluster, monkeypatch):
    monkeypatch.setattr(publisher, "EARLY_COMMITS", 5)
    a, b = await following(cluster, "readings")
    await a.apply(SENSORS)
    await settle()
    before = [each.machine.runtime.writer.commits for each in (a, b)]
    for value in range(300):
        await report(cluster, "air", str(value))
        await settle(0.9)
    await settle(publisher.EARLY_COMMIT_S)
    for holon, commits in zip((a, b), before, strict=True):
        assert holon.machine.runtime.writer.commits - commits <= 5 + 360 / publisher.EARLY_COMMIT_S + 3
    assert (await received(b))[-1][1]["value"] == 299


async def test_a_publisher_writes_nothing_for_a_subscriber_and_an_idle_subscriber_nothing_either(cluster):
    a, b = await following(cluster)
    await settle(600)
    before = [each.machine.runtime.writer.commits for each in (a, b)]
    await tell(a, 1)
    await settle(200)
    await tell(a, 2, stream="other")
    await settle(200)
    assert [each.machine.runtime.writer.commits for each in (a, b)] == [before[0] + 2, before[1] + 1]


async def test_a_flood_is_slowed_to_the_days_limit_and_nothing_is_lost(cluster):
    a, b = await following(cluster)
    await b.apply('[streams]\nmax_per_day = "100KB"')
    for number in range(30):
        await a.emit("count.made", {"n": number, "text": "x" * 20_000}, streams=["log"])
    await settle(600)
    assert 0 < len(await heard(b)) <= 9 and await states(b) == ["throttled"]
    await b.apply('[streams]\nmax_per_day = "1MB"')
    await settle(61)
    assert await heard(b) == list(range(30)) and await states(b) == ["current"]


async def test_a_subscriber_that_only_asks_holds_one_question_for_each_stream_that_it_may_read(cluster):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a, "stream:log")
    before = a.machine.store.contents()
    for number in range(60):
        ask = {"stream": "log" if number % 2 else f"s{number}", "back": number % 8, "wait": 10**9}
        await puppet.say(puppet.unnumbered("stream.ask", ask, {"question": number.to_bytes(16)}))
    refusals = of_kind(await puppet.listen(), "stream.tell")
    assert [each.content for each in refusals] == [{"refused": "not-allowed"}] * 30
    held = a.machine.runtime.part(long_polls.LongPolls).held
    assert len(held) == 1
    (answer,) = of_kind(await puppet.listen(61), "stream.tell")
    assert answer.fields == {"question": (59).to_bytes(16)} and not held
    assert a.machine.store.contents() == before
    await puppet.say(puppet.unnumbered("stream.ask", {"stream": "log", "cursor": b"?"}, answer.fields))
    assert of_kind(await puppet.listen(), "stream.tell")[0].content["gap"] == "unknown-cursor"


async def test_a_node_that_does_not_announce_streams_is_never_asked(cluster):
    a = await cluster.holon("alder", config='[streams]\nsubscribe = { mallory = ["log"] }')
    puppet = await Puppet(cluster).join(a, "stream:log")
    with pytest.raises(HolonError, match=r"does not share streams.*upgrade"):
        await a.subscribe("mallory", "other")
    assert not of_kind(await puppet.listen(70), "stream.ask") and await states(a) == ["unsupported"]


@pytest.mark.parametrize("case", VECTORS["streams"], ids=lambda case: case["name"])
async def test_a_subscriber_takes_what_the_vectors_say(cluster, case):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster, extensions=("streams",)).join(a)
    await a.apply('[streams]\nsubscribe = { mallory = ["log"] }')
    asks = []

    async def listen():
        for _ in range(12):  # until the ask that follows a refusal, and no longer than an ask stays open
            asks.extend(fresh := of_kind(await puppet.listen(0.5), "stream.ask"))
            if fresh or (await states(a)) != ["refused"]:
                return

    await listen()
    for answer in case["answers"]:
        fields = asks[answer["to"] - 1].fields if answer["to"] else {"question": bytes(16)}
        await puppet.say(puppet.unnumbered("stream.tell", decode(bytes.fromhex(answer["hex"])), fields))
        await listen()
    asks += of_kind(await puppet.listen(1), "stream.ask")
    assert [each.cause.their_event for each in await a.history("stream.received")] == case["seqs"]
    assert [each.data["reason"] for each in await a.history("stream.gap")] == case["gaps"]
    assert asks[-1].content["cursor"].hex() == case["cursor"]
