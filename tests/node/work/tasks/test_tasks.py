"""The task table, between two real nodes."""

from datetime import timedelta

import pytest
import trio

from holon_node import HolonError
from holon_node.work.tasks import incoming, records
from tests.kit.cluster import settle
from tests.kit.puppet import Puppet, hash_of, of_kind

LITRES = {"type": "object", "properties": {"litres": {"type": "number"}}, "required": ["litres"]}


async def offered(cluster, **terms):
    a, b = await cluster.pair()
    task = await a.task.offer("birch", "Water bed 1", domain="water", **terms)
    await settle()
    return a, b, task


async def accepted(cluster, **terms):
    a, b, task = await offered(cluster, **terms)
    await b.task.accept(task.id)
    await settle()
    return a, b, task


async def states(a, b, task):
    await settle(5)
    return await a.state(task), await b.state(task)


async def test_a_whole_negotiation_reads_the_same_on_both_sides(cluster):
    a, b, task = await offered(cluster, deadline="10m", input={"litres": 60}, price=3, stake=1)
    countered = await b.task.counter(task.id, deadline="1h", input={"litres": 40}, price=5)
    await settle()
    revised = await a.task.revise(task.id, stake=2)
    assert (revised.deadline, revised.input) == (countered.counter.deadline, {"litres": 40})
    assert (revised.price, revised.stake, revised.counter) == (5, 2, None)
    for holon, move, said in [
        (b, "accept", ""),
        (b, "ask", "Which end?"),
        (a, "input", "North"),
        (b, "progress", "Half"),
        (b, "complete", {"litres": 40}),
        (a, "rate", "good"),
        (b, "rate", "bad"),
    ]:
        await settle()
        await getattr(holon.task, move)(task.id, said)
    await settle()
    ours, theirs = [await each.task.show(task.id) for each in (a, b)]
    own = {"side", "peer", "name", "last_event"}
    assert ours.model_dump(exclude=own) == theirs.model_dump(exclude=own)
    assert (ours.state, ours.result) == ("completed", {"litres": 40})
    assert [(each.by, each.verdict) for each in ours.verdicts] == [("requester", "good"), ("worker", "bad")]
    thread = ["offered", "countered", "offered", "accepted", "asked", "input", "progress", "completed"]
    thread += ["rated", "rated"]
    for each in (a, b):
        assert [event.type for event in await each.history(task=task.id)] == [
            f"task.{word}" for word in thread
        ]
    assert len(await a.why(ours.last_event)) == len(thread)


@pytest.mark.parametrize(
    ("side", "move", "fix"),
    [
        ("requester", "accept", "cancel"),
        ("requester", "revise", "cancel"),
        ("worker", "complete", "accept, reject, counter"),
    ],
)
async def test_a_move_outside_the_table_is_refused_with_those_that_are_in_it(cluster, side, move, fix):
    a, b, task = await offered(cluster)
    with pytest.raises(HolonError, match=f"is offered, so its {side} cannot {move} now. It can: {fix}."):
        await getattr((a if side == "requester" else b).task, move)(task.id)


async def test_a_request_retried_after_a_lost_reply_is_one_task(cluster):
    """A retry that created a second task, as reported at https://github.com/a2aproject/A2A/issues/1987"""
    a, b = await cluster.pair()
    with trio.move_on_after(0.0005) as lost:  # its commit is under way
        await a.task.offer("birch", "Water", domain="water", key="monday")
    assert lost.cancelled_caught
    await trio.sleep(0.0035)  # stored there, and the acknowledgement is on the wire
    cluster.lan.drop_wires(a.machine.ip)
    await a.machine.restart()
    assert len((await a.task.list()).tasks) == 1
    again = await a.task.offer("birch", "Water", domain="water", key="monday")
    await settle(5)
    assert [[task.id for task in (await each.task.list()).tasks] for each in (a, b)] == [[again.id]] * 2
    assert len(await b.history("task.offered")) == 1


async def test_an_unanswered_offer_expires_across_restarts_and_holds_nothing_up(cluster):
    """A silent peer that held up other work, as reported at
    https://github.com/holochain/holochain/issues/4159
    """
    a, b, ignored = await offered(cluster)
    other = await a.task.offer("birch", "Something else", domain="water")
    await settle()
    await b.task.accept(other.id)
    await b.task.complete(other.id, "done")
    assert (await a.task.wait(other.id)).result == "done"
    await a.machine.restart()
    await b.machine.restart()
    assert await states(a, b, ignored) == ("offered", "offered")
    for each in (a, b):
        each.machine.clock.offset_ms += 24 * 3_600_000
    await settle(30)
    assert await states(a, b, ignored) == ("expired", "expired")
    assert not (await a.task.show(ignored.id)).provisional
    assert not a.machine.store.tables["timers"] and not b.machine.store.tables["timers"]


async def test_an_offer_that_expires_on_the_way_is_expired_on_both_sides_and_never_read(cluster):
    a, b = await cluster.pair()
    await b.machine.crash()
    task = await a.task.offer("birch", "Secret", domain="water", expires="1m")
    assert (await a.task.wait(task.id)).provisional
    await b.machine.start()
    assert await states(a, b, task) == ("expired", "expired")
    assert (await b.task.show(task.id)).goal == ""


async def test_an_acceptance_made_in_time_overrules_the_requesters_own_expiry(cluster):
    a, b, task = await offered(cluster, expires="1m")
    cluster.lan.cut_off.add(b.machine.ip)
    await b.task.accept(task.id)
    await settle(90)
    assert await a.state(task) == "expired"
    cluster.lan.cut_off.clear()
    await settle(60)
    assert await states(a, b, task) == ("accepted", "accepted")


async def test_an_offer_is_not_accepted_on_a_clock_that_went_back(cluster):
    _, b, task = await offered(cluster)
    b.machine.clock.set(0)
    with pytest.raises(HolonError, match="clock has gone back"):
        await b.task.accept(task.id)


@pytest.mark.parametrize("allow", ["message", "task:art"])
async def test_a_refused_offer_is_rejected_on_both_sides_with_the_reason(cluster, allow):
    a, b = await cluster.pair(allow)
    task = await a.task.offer("birch", "Water", domain="water")
    assert await states(a, b, task) == ("rejected", "rejected")
    assert "permission task:water" in (await a.task.show(task.id)).text


async def test_a_cancel_ends_as_withdrawn_or_cancelled_unless_the_result_came_first(cluster):
    a, b = await cluster.pair()
    tasks = [await a.task.offer("birch", goal, domain="water") for goal in ("early", "midway", "late")]
    await settle()
    for task in tasks[1:]:
        await b.task.accept(task.id)
    await settle()
    cluster.lan.cut_off.add(b.machine.ip)
    await b.task.complete(tasks[2].id, "done")
    assert all([(await a.task.cancel(task.id)).cancelling for task in tasks])
    cluster.lan.cut_off.clear()
    assert [await states(a, b, task) for task in tasks] == [
        (each, each) for each in ("withdrawn", "cancelled", "completed")
    ]


async def test_an_overdue_task_can_be_rated_and_its_late_result_is_still_recorded(cluster):
    a, b, task = await accepted(cluster, deadline="1m")
    with pytest.raises(HolonError, match="cannot rate"):
        await a.task.rate(task.id, "bad")
    await a.machine.crash()
    await settle(120)
    await a.machine.start()
    await settle()
    assert len(await a.history("task.overdue")) == 1
    await a.task.rate(task.id, "bad", why="Nothing came")
    await b.task.complete(task.id, "at last")
    done = await a.task.wait(task.id)
    assert (done.state, done.overdue, done.result) == ("completed", True, "at last")
    await a.task.rate(task.id, "good")
    await settle()
    assert [(each.verdict, each.revision) for each in (await b.task.show(task.id)).verdicts] == [("good", 2)]


async def test_a_countered_deadline_crosses_two_wrong_clocks(cluster):
    a, b = await cluster.pair()
    b.machine.clock.set(0)
    task = await a.task.offer("birch", "Water", domain="water", deadline="10m")
    await settle()
    await b.task.counter(task.id, deadline="70m")
    await settle()
    assert abs((await a.task.revise(task.id)).deadline - task.deadline - timedelta(hours=1)) < timedelta(
        seconds=3
    )


@pytest.mark.parametrize(
    ("result", "error"),
    [({"litres": 4}, None), ({"litres": "some"}, '$.litres: "some" is not of type "number"')],
)
async def test_the_requester_checks_the_result_against_its_schema(cluster, result, error):
    a, b, task = await accepted(cluster, result_schema=LITRES)
    await b.task.complete(task.id, result)
    done = await a.task.wait(task.id)
    assert (done.state, done.result, done.result_error) == ("completed", result, error)


@pytest.mark.parametrize(
    ("schema", "error"),
    [
        ({"type": "litre"}, "not valid at"),
        ({"$ref": "#/$defs/missing"}, "does not exist"),
        ({"$ref": "#/required", "required": ["a"]}, "not valid at"),
        ("{}", "must be an object"),
        ({"$ref": "http://127.0.0.1:9/s"}, "would not be fetched"),
    ],
)
async def test_a_bad_schema_is_refused_before_anything_is_offered(cluster, schema, error):
    a, _ = await cluster.pair()
    with pytest.raises(HolonError, match=error):
        await a.task.offer("birch", "Water", domain="water", result_schema=schema)


@pytest.mark.parametrize(
    ("schema", "fits"),
    [({"$ref": "#"}, True), ({"pattern": "^([a-z]+ ?)*$"}, False)],
    ids=["endless", "backtracking"],
)
async def test_no_schema_holds_up_the_node(cluster, schema, fits):
    a, b, task = await accepted(cluster, result_schema=schema)
    await b.task.complete(task.id, "watered all the beds in the garden " * 100 + ".")
    assert ((await a.task.wait(task.id, timeout=5)).result_error is None) == fits


async def test_a_follow_up_links_to_the_earlier_task(cluster):
    a, b, task = await accepted(cluster)
    await b.task.fail(task.id, "The pump broke")
    await settle()
    again = await a.task.offer("birch", "Try again", domain="water", follows=task.id[-6:])
    await settle()
    assert (await b.task.show(again.id)).follows == task.id
    assert [event.type for event in await a.why(again.last_event)][-2:] == ["task.failed", "task.offered"]


async def test_an_open_task_can_end_after_a_block(cluster):
    a, b, task = await accepted(cluster)
    await a.disconnect("birch", block=True)
    await settle()
    cluster.lan.drop_wires(a.machine.ip)
    await b.task.complete(task.id, "done anyway")
    assert await states(a, b, task) == ("completed", "completed")


async def test_a_third_holon_can_neither_move_nor_take_over_a_task(cluster):
    a, b, task = await offered(cluster)
    for target in (a, b):
        puppet = await Puppet(cluster).join(target)
        await puppet.say(
            puppet.numbered("task.cancel", {}, {"task": task.id}),
            puppet.numbered("task.reject", {}, {"task": task.id}),
            puppet.numbered("task.offer", {"goal": "Mine"}, {"task": task.id, "domain": "water"}),
        )
        assert [each.fields["reason"] for each in of_kind(await puppet.listen(), "channel.refusal")] == [
            "id-taken"
        ]
    assert await states(a, b, task) == ("offered", "offered")
    assert (await b.task.show(task.id)).goal == "Water bed 1"


async def test_a_worker_cannot_cancel_its_way_out_or_skip_the_agreement(cluster):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    task = await a.task.offer("mallory", "Water", domain="water", stake=5)
    (offer,) = of_kind(await puppet.listen(), "task.offer")
    await puppet.say(
        puppet.numbered("task.complete", {}, {"task": task.id}),
        puppet.numbered("task.accept", {}, {"task": task.id, "offer": bytes(32)}),
    )
    await puppet.listen()
    assert await a.state(task) == "offered"
    acceptance = puppet.numbered("task.accept", {}, {"task": task.id, "offer": offer.hash})
    outcome = {"task": task.id, "acceptance": hash_of(acceptance.signed), "cancel": bytes(32)}
    await puppet.say(acceptance, puppet.numbered("task.cancelled", {}, outcome))
    await puppet.listen()
    assert await a.state(task) == "failed"


async def test_open_tasks_and_talk_are_bounded(cluster, monkeypatch):
    monkeypatch.setattr(incoming, "OPEN_FOR_ONE_PEER", 1)
    monkeypatch.setattr(records, "TALK_BYTES", 66 * records.REMARK_BYTES)
    a, b, task = await accepted(cluster)
    assert await states(a, b, await a.task.offer("birch", "More", domain="water")) == ("rejected", "rejected")
    await b.task.progress(task.id, "1")
    await b.task.progress(task.id, "2")
    with pytest.raises(HolonError, match="the limit for one task"):
        await b.task.progress(task.id, "3")
    await b.task.complete(task.id)
    await b.task.rate(task.id, "good")
    await settle()
    assert await states(a, b, await a.task.offer("birch", "More", domain="water")) == ("offered", "offered")


async def test_waiting_times_out_with_the_state(cluster):
    a, _, task = await offered(cluster)
    with pytest.raises(HolonError, match="still offered"):
        await a.task.wait(task.id, timeout="1m")


async def test_a_malformed_second_offer_is_rejected_here_as_its_sender_is_told(cluster):
    b = await cluster.holon("birch")
    puppet = await Puppet(cluster).join(b)
    terms = {"task": "0123456789abcdef", "domain": "water"}
    await puppet.say(puppet.numbered("task.offer", {"goal": "Water"}, terms))
    await puppet.listen()
    await b.task.counter(terms["task"], price=1)
    await puppet.say(puppet.numbered("task.offer", {"goal": 7}, terms))
    assert of_kind(await puppet.listen(), "channel.refusal")
    assert (await b.task.show(terms["task"])).state == "rejected"
