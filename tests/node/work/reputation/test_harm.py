"""Harm is followed back across tasks and holons, each of which decides for itself."""

import pytest

from holon_node import HolonError
from holon_node.work.reputation import harm
from tests.kit.cluster import settle
from tests.kit.puppet import Puppet, of_kind


async def flooded(cluster, deal, config="", link="part_of"):
    """The grower has irrigation water a bed, which gets the amount from a forecaster. It floods."""
    grower, forecaster, bystander = [
        await cluster.holon(name) for name in ("grower", "forecaster", "bystander")
    ]
    irrigation = await cluster.holon("irrigation", config=config)
    for other in (grower, forecaster, bystander):
        await cluster.connect(irrigation, other)
    whole = await deal(grower, irrigation, None, end=None)
    await deal(irrigation, bystander)
    accepted = (await irrigation.task.show(whole.id)).last_event
    thought = await irrigation.emit("needs.forecast", cause=accepted)
    links = {"part_of": {"part_of": whole.id}, "offer": {"cause": thought.seq}, "result": {}}
    part = await deal(irrigation, forecaster, **links[link])
    forecast = (await irrigation.history("task.completed", task=part.id))[0].seq
    await irrigation.task.complete(whole.id, cause=forecast if link == "result" else None)
    done = await grower.task.wait(whole.id)
    await grower.task.rate(whole.id, "good")
    flood = await grower.emit("bed.flooded", cause=done.last_event)
    return grower, irrigation, forecaster, bystander, flood.seq


async def verdicts(holon):
    return [each.verdict for task in (await holon.task.list()).tasks for each in task.verdicts]


@pytest.mark.parametrize("link", ["part_of", "offer", "result"])
async def test_harm_is_traced_over_three_holons(cluster, deal, link):
    grower, irrigation, forecaster, bystander, flood = await flooded(cluster, deal, link=link)
    before = grower.machine.store.contents()
    assert [(each.name, each.rated_bad) for each in (await grower.harm.trace(flood)).upstream] == [
        ("irrigation", True)
    ]
    assert grower.machine.store.contents() == before
    await grower.harm.mark(flood, why="The bed flooded")
    await settle()
    (notice,) = await irrigation.harm.list()
    assert (notice.name, notice.text, notice.state) == ("grower", "The bed flooded", "waiting")
    assert (await irrigation.why(notice.seq))[-2].type == "task.completed"
    assert await verdicts(grower) == ["bad"] and await forecaster.harm.list() == []
    assert [each.name for each in (await irrigation.harm.forward(notice.seq)).upstream] == ["forecaster"]
    await settle()
    assert [(each.name, each.depth) for each in await forecaster.harm.list()] == [("irrigation", 2)]
    assert (await verdicts(forecaster), await verdicts(bystander)) == (["bad"], ["good"])
    assert await bystander.harm.list() == await grower.harm.list() == []
    assert (await irrigation.standing()).requests == 0
    with pytest.raises(HolonError, match="already"):
        await irrigation.harm.forward(notice.seq)


@pytest.mark.parametrize(
    ("policy", "state", "passed"), [("always", "forwarded", 1), ("never", "dismissed", 0)]
)
async def test_policy_can_decide_and_marking_twice_notifies_once(cluster, deal, policy, state, passed):
    grower, irrigation, forecaster, _, flood = await flooded(
        cluster, deal, f'trust.forward_harm = "{policy}"'
    )
    await grower.harm.mark(flood, keep_verdicts=True)
    await grower.harm.mark(flood, keep_verdicts=True)
    await settle()
    assert [each.state for each in await irrigation.harm.list()] == [state]
    assert len(await forecaster.harm.list()) == passed
    assert await verdicts(grower) == ["good"]


async def test_a_trace_of_messages_round_a_ring_stops_at_its_depth(cluster):
    ring = [await cluster.holon(f"ring{n}", config='trust.forward_harm = "always"') for n in range(3)]
    for number, holon in enumerate(ring):
        await cluster.connect(holon, ring[number - 1])
    cause = None
    for number in range(12):
        await ring[number % 3].send(ring[(number + 1) % 3].id, "pass it on", cause=cause)
        await settle()
        cause = (await ring[(number + 1) % 3].history("message.received"))[-1].seq
    await ring[0].harm.mark(cause)
    await settle(10)
    assert sorted([each.depth for holon in ring for each in await holon.harm.list()]) == list(range(1, 9))


async def test_a_long_thread_does_not_hide_what_led_to_its_task(cluster, deal, monkeypatch):
    monkeypatch.setattr("holon_node.work.reputation.cause_trace.EVENTS", 10)
    a, b = await cluster.pair()
    c = await cluster.holon("cedar")
    await cluster.connect(a, c)
    await c.send("alder", "The bed is dry")
    await settle()
    task = await deal(a, b, None, end=None, cause=(await a.history("message.received"))[0].seq)
    for _ in range(30):
        await b.task.progress(task.id, "Still pouring")
    await b.task.complete(task.id)
    traced = await a.harm.trace((await a.task.wait(task.id)).last_event)
    assert traced.complete and [(each.name, each.type) for each in traced.upstream] == [
        ("birch", "task.completed"),
        ("cedar", "message.received"),
    ]


async def test_a_notice_must_name_what_we_sent_to_its_sender_and_cannot_flood(cluster):
    a = await cluster.holon("alder")
    puppet, other = (
        await Puppet(cluster).join(a, "message"),
        await Puppet(cluster, "trent").join(a, "message"),
    )
    seq = (await a.send("mallory", "hello")).seq
    (sent,) = of_kind(await puppet.listen(), "message")

    def notice(by, harm=0, event=seq, envelope=sent.hash):
        return by.numbered(
            "harm.notice", {"event": event}, {"harm": bytes([harm]) * 32, "envelope": envelope, "depth": 1}
        )

    await other.say(notice(other))
    await puppet.say(notice(puppet, event=1), notice(puppet, event=999), notice(puppet, envelope=bytes(32)))
    await settle()
    assert await a.harm.list() == []
    await puppet.say(*(notice(puppet, number) for number in range(20)))
    await settle()
    assert len(await a.harm.list()) == harm.ABOUT_ONE_ENVELOPE


async def test_a_worker_that_names_no_cause_is_still_traced(cluster):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    task = await a.task.offer("mallory", "Water", domain="water")
    (offer,) = of_kind(await puppet.listen(), "task.offer")
    await puppet.say(puppet.numbered("task.accept", {}, {"task": task.id, "offer": offer.hash}))
    await puppet.say(puppet.numbered("task.complete", {}, {"task": task.id, "acceptance": puppet.prev}))
    await a.harm.mark((await a.task.wait(task.id)).last_event)
    assert [each.kind for each in await puppet.listen() if "n" in each.header] == [
        "task.verdict",
        "harm.notice",
    ]


async def test_a_subtask_that_delivered_nothing_is_not_blamed(cluster, deal):
    a, b = await cluster.pair()
    c = await cluster.holon("cedar")
    await cluster.connect(b, c)
    whole = await deal(a, b, None, end=None)
    used = await deal(b, c, None, part_of=whole.id)
    await b.task.cancel((await deal(b, c, None, end=None, part_of=whole.id)).id)
    await deal(b, c, None, end="fail", part_of=whole.id)
    done = await b.task.complete(whole.id)
    assert {each.task for each in (await b.harm.trace(done.last_event)).upstream} == {whole.id, used.id}
