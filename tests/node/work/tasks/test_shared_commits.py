"""What is ready together shares a commit, and a crash at any of those commits breaks no promise."""

import json
import threading
from functools import partial

import pytest
import trio

from holon_node import HolonError, Job
from holon_node.api.binding import call_by_name
from holon_node.core.operations import Call
from holon_node.work.tasks import task_servers
from tests.kit.cluster import settle
from tests.node.work.tasks.test_task_servers import outcome, start, water


def commits(*holons):
    return [each.machine.runtime.writer.commits for each in holons]


async def counted(work, *holons):
    before = commits(*holons)
    await work()
    return [now - was for now, was in zip(commits(*holons), before, strict=True)]


def slow_down(holon, flush_s):
    store = holon.machine.store

    async def commit(changes):
        await trio.sleep(flush_s)
        store.apply(changes)

    store.commit = commit


async def serving(cluster, function=water, **options):
    a, b = await cluster.pair()
    program = await start(cluster, b, function, **options)
    await settle()
    return a, b, program


@pytest.mark.parametrize("flush_s", [0.001, 0.007, 0.01, 0.03])
async def test_a_task_takes_two_commits_at_each_node_and_its_acknowledgements_none(cluster, flush_s):
    a, b, _ = await serving(cluster)
    for holon in (a, b):
        slow_down(holon, flush_s)

    async def tasks():
        for bed in range(12):
            assert (await outcome(a, {"bed": bed})).state == "completed"

    assert await counted(tasks, a, b) == [24, 24]
    await settle()
    assert [(await each.standing()).undelivered for each in (a, b)] == [0, 0]


@pytest.mark.parametrize("flush_s", [0.001, 0.01, 0.03])
async def test_a_reply_takes_two_commits_at_each_node_and_its_acknowledgements_none(cluster, flush_s):
    a, b = await cluster.pair()
    for holon in (a, b):
        slow_down(holon, flush_s)

    async def answer():
        async for _ in b.follow(type="message.received"):
            await b.send("alder", "Yes")

    async def questions():
        for _ in range(20):
            sent = await a.send("birch", "Ready?")
            assert (await a.events(type="message.received", after=sent.seq, wait="1m")).events

    cluster.nursery.start_soon(answer)
    assert await counted(questions, a, b) == [40, 40]


async def test_the_requester_soon_hears_of_an_acceptance_that_no_result_follows(cluster):
    a, _, _ = await serving(cluster, trio.sleep_forever)
    task = await a.task.offer("birch", "Water", domain="water")
    assert (await a.task.wait(task.id, until="accepted", timeout="150ms")).state == "accepted"


def cut_power(holon, commit, is_stored):
    """That commit from now never returns. The event is set once it has got as far as it will."""
    store, reached, seen = holon.machine.store, trio.Event(), []
    usual = store.commit

    async def failing(changes):
        seen.append(changes)
        if len(seen) != commit:
            await usual(changes)
            return
        if is_stored:
            store.apply(changes)
        reached.set()
        await trio.sleep_forever()

    store.commit = failing
    return reached


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("commit", [1, 2, 3])  # the third is that of a last acknowledgement
@pytest.mark.parametrize("who", ["requester", "worker", "idempotent worker"])
async def test_a_crash_at_any_commit_runs_a_function_as_often_as_promised(cluster, who, commit, is_stored):
    calls, idempotent = [], who == "idempotent worker"

    async def pour(job: Job) -> str:
        calls.append((await b.task.show(job.task.id)).state)  # as it is on disk
        return "poured"

    async def offer():
        return await a.task.offer("birch", "Water", domain="water", key="once")

    async def offer_until_the_crash():
        with offering:
            await offer()

    a, b, program = await serving(cluster, pour, idempotent=idempotent)
    victim, offering = a if who == "requester" else b, trio.CancelScope()
    reached = cut_power(victim, commit, is_stored)
    cluster.nursery.start_soon(offer_until_the_crash)
    with trio.fail_after(10):
        await reached.wait()
    await settle(0.5)
    if commit == 1:  # nothing has acted on it
        assert not calls and not (await (b if victim is a else a).history("task.accepted"))
    offering.cancel()
    await victim.machine.crash()
    program.cancel()
    await victim.machine.start()
    await settle()
    await start(cluster, b, pour, idempotent=idempotent)
    task = await offer()
    await settle(120)

    # The claim was on disk, and the result was not.
    was_cut_short = victim is b and (commit, is_stored) in ((1, True), (2, False))
    state = "failed" if was_cut_short and not idempotent else "completed"
    runs = (commit == 2) + idempotent if was_cut_short else 1
    assert (await a.state(task), await b.state(task), calls) == (state, state, ["accepted"] * runs)
    assert [(await each.standing()).undelivered for each in (a, b)] == [0, 0]


async def test_an_offer_that_a_full_disk_refused_is_done_once_when_it_comes_again(cluster):
    calls = []

    async def pour():
        calls.append("poured")

    a, b, _ = await serving(cluster, pour, concurrency=1)
    b.machine.store.full = True
    task = await a.task.offer("birch", "Water", domain="water")
    await settle(10)
    assert not calls
    b.machine.store.full = False
    assert ((await a.task.wait(task.id)).state, calls) == ("completed", ["poured"])


@pytest.mark.parametrize("replaces_one", [False, True])
async def test_a_server_that_starts_while_an_offer_is_being_stored_hears_of_it(cluster, replaces_one):
    a, b = await cluster.pair()
    earlier = await start(cluster, b, water, idempotent=True) if replaces_one else trio.CancelScope()
    await settle()
    slow_down(b, 1)
    task = await a.task.offer("birch", "Water", domain="water", input={"bed": 1})
    await settle(0.25)
    earlier.cancel()
    await settle(0.25)
    await start(cluster, b, water, idempotent=True)
    assert (await a.task.wait(task.id, timeout=60)).state == "completed"


@pytest.mark.parametrize("then", ["at once", "later", "after a restart"])
async def test_a_task_whose_server_ended_before_it_was_told_is_done_once_by_the_next(cluster, then):
    calls = []

    async def pour():
        calls.append("poured")
        await trio.sleep_forever()

    a, b, program = await serving(cluster, pour)
    slow_down(b, 1)
    task = await a.task.offer("birch", "Water", domain="water")
    await settle(0.25)
    program.cancel()
    await settle(0.25 if then == "at once" else 10)
    if then == "after a restart":
        await b.machine.restart()
        await settle(10)
    program = await start(cluster, b, pour)
    await settle(20)
    assert (await b.state(task), calls) == ("accepted", ["poured"])
    program.cancel()
    await settle(0.25)
    await start(cluster, b, pour)
    await settle(20)
    assert (await b.state(task), calls) == ("failed", ["poured"])


async def test_an_orderly_stop_stores_an_acknowledgement_that_was_waiting(cluster):
    a, b = await cluster.pair()
    await a.send("birch", "Hello")
    await settle(0.09)
    assert (await a.standing()).undelivered == 1
    await a.machine.stop()
    await b.machine.stop()
    await a.machine.start()
    assert (await a.standing()).undelivered == 0


async def test_no_more_are_accepted_than_there_are_slots(cluster):
    started, go = [], trio.Event()

    async def pour(bed: int):
        started.append(bed)
        await go.wait()

    a, b, _ = await serving(cluster, pour, concurrency=2)
    slow_down(b, 0.05)  # so that several offers share a commit
    tasks = [await a.task.offer("birch", "Water", domain="water", input={"bed": bed}) for bed in range(5)]
    await settle()
    assert [await b.state(each) for each in tasks] == ["accepted"] * 2 + ["offered"] * 3
    assert sorted(started) == [0, 1]
    go.set()
    await settle()
    assert sorted(started) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("ending", ["fails", "rejected", "cancelled", "withdrawn"])
async def test_a_slot_comes_back_however_its_task_ends(cluster, ending):
    async def pour(how: str):
        if how == "fails":
            raise ValueError
        await trio.sleep(5 if how in ("cancelled", "withdrawn") else 0)

    a, b, _ = await serving(cluster, pour, concurrency=1)
    offer = partial(a.task.offer, "birch", "Water", domain="water", anyway=True)
    if ending == "withdrawn":
        b.machine.store.full = True  # so that the offer comes again together with its cancel
        task = await offer(input={"how": ending})
        await a.task.cancel(task.id)
        await settle()
        b.machine.store.full = False
    else:
        task = await offer(input={"how": 7 if ending == "rejected" else ending})
        await settle()
        if ending == "cancelled":
            await a.task.cancel(task.id)
    assert (await a.task.wait(task.id)).state == {"fails": "failed"}.get(ending, ending)
    await settle()
    assert await counted(partial(outcome, a, {"how": "well"}), b) == [2]


async def test_a_thread_that_outlasts_its_task_keeps_the_next_offer_waiting(cluster):
    entered, free = threading.Event(), threading.Event()

    def stuck():
        entered.set()
        free.wait(10)

    a, b, _ = await serving(cluster, stuck, concurrency=1)
    first = await a.task.offer("birch", "Water", domain="water")
    await settle()
    assert entered.wait(10)
    await b.task.fail(first.id, "It hangs")
    second = await a.task.offer("birch", "Water", domain="water")
    await settle()
    state = await b.state(second)
    free.set()
    assert state == "offered"


@pytest.mark.parametrize("why", ["nothing", "token", "stake", "input", "no skill", "revision"])
async def test_the_node_claims_only_what_a_local_server_is_sure_to_start(cluster, why):
    a, b = await cluster.pair()
    heard = []

    async def hear(task):
        heard.append(task)

    call = Call(b.machine.runtime, b.id, "token:far" if why == "token" else "owner")
    terms = {"domain": "water", "slots": 4, "sure_inputs": json.dumps({"required": ["bed"]})}
    cluster.nursery.start_soon(task_servers.SERVE.run, call, terms, hear)
    await settle()
    if why != "no skill":
        await call_by_name(b, "skill.serve", domain="water", derived=True)
    input = {} if why in ("input", "revision") else {"bed": 1}
    task = await a.task.offer("birch", "Water", domain="water", input=input, stake=int(why == "stake"))
    await settle()
    if why == "revision":
        await b.task.counter(task.id, input={"bed": 1})
        await settle()
        await a.task.revise(task.id)
        await settle()
    is_claimed = why == "nothing"
    assert (heard[-1].state, "start" in heard[-1].can) == (
        "accepted" if is_claimed else "offered",
        is_claimed,
    )


async def test_a_judge_sees_every_offer(cluster):
    async def judge(task):
        return "not today"

    a, _, _ = await serving(cluster, judge=judge)
    assert (await outcome(a, {"bed": 1})).text == "not today"


async def test_a_server_that_stops_reading_loses_its_feed(cluster, monkeypatch):
    monkeypatch.setattr(task_servers, "UNREAD_TASKS", 2)
    a, b = await cluster.pair()

    async def offer():
        for _ in range(6):
            await a.task.offer("birch", "Water", domain="water")

    async def hear(task):
        await trio.sleep(10)

    cluster.nursery.start_soon(offer)
    with pytest.raises(HolonError, match="fallen more than 2 tasks behind"):
        await b.machine.feed("task.serve", b.id, {"domain": "water"}, hear)


@pytest.mark.parametrize("schema", ["{", "[]", '{"type": 7}', "[" * 4000])
async def test_sure_inputs_that_are_no_schema_are_refused(cluster, schema):
    b = await cluster.holon("birch")
    with pytest.raises(HolonError, match="must be a JSON Schema"):
        await b.machine.feed("task.serve", b.id, {"domain": "water", "sure_inputs": schema}, None)
