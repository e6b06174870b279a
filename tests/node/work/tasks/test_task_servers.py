"""An ordinary typed function serves a domain."""

import threading
from dataclasses import dataclass
from functools import partial

import pytest
import trio

from holon_node import HolonError, Job
from holon_node.work.tasks import task_servers
from tests.kit.cluster import settle


@dataclass
class Watered:
    litres: float


async def water(bed: int, litres: float = 10) -> Watered:
    if bed == 13:
        raise LookupError("there is no bed 13")
    return Watered(litres)


async def start(cluster, holon, function, **options):
    """Returns the scope whose cancelling is the program's crash."""
    scope = trio.CancelScope()

    async def program(task_status):
        with scope:
            await holon.serve("water", function, task_status=task_status, **options)

    await cluster.nursery.start(program)
    return scope


async def outcome(requester, input=None, **options):
    task = await requester.task.offer("birch", "Water", domain="water", input=input, **options)
    return await requester.task.wait(task.id, timeout=60)


async def test_returning_completes_raising_fails_and_an_unfit_input_is_rejected(cluster):
    a, b = await cluster.pair()
    early = await a.task.offer("birch", "Before it served", domain="water", input={"bed": 1})
    elsewhere = await a.task.offer("birch", "Paint", domain="art")
    await settle()
    await start(cluster, b, water)
    assert (await a.task.wait(early.id)).result == {"litres": 10}
    failed = await outcome(a, {"bed": 13})
    assert (failed.state, failed.text) == ("failed", "LookupError: there is no bed 13")
    rejected = await outcome(a, {"bed": "north", "liters": 3}, anyway=True)
    assert rejected.state == "rejected"
    assert "bed: Input should be a valid integer" in rejected.text and "Did you mean litres?" in rejected.text
    assert await a.state(elsewhere) == "offered"


@pytest.mark.parametrize(
    "result", [object(), float("nan"), "x" * 2**21, "\ud800"], ids=["object", "nan", "huge", "surrogate"]
)
async def test_a_result_that_cannot_be_sent_fails_the_task(cluster, result):
    async def odd():
        return result

    a, b = await cluster.pair()
    await start(cluster, b, odd)
    assert (await outcome(a)).state == "failed"


async def test_a_job_reports_and_asks(cluster):
    async def careful(job: Job) -> str:
        await job.progress(f"starting on {job.task.goal}")
        return await job.ask("Which bed?")

    a, b = await cluster.pair()
    await start(cluster, b, careful)
    task = await a.task.offer("birch", "Water", domain="water")
    await settle()
    await a.task.input(task.id, "North")
    assert (await a.task.wait(task.id)).result == "North"
    assert await a.texts("task.progress") == ["starting on Water"]


async def test_a_cancel_cancels_the_call_and_frees_its_slot(cluster):
    calls = []

    async def slow(name: str):
        calls.append(name)
        try:
            await trio.sleep_forever()
        finally:
            calls.append(f"{name} stopped")

    a, b = await cluster.pair()
    await start(cluster, b, slow, concurrency=1)
    first = await a.task.offer("birch", "1", domain="water", input={"name": "first"})
    await settle()
    second = await a.task.offer("birch", "2", domain="water", input={"name": "second"})
    await settle()
    assert await a.state(second) == "offered"
    await a.task.cancel(first.id)
    await settle()
    assert calls == ["first", "first stopped", "second"]
    assert await a.state(first) == "cancelled"


@pytest.mark.parametrize("node_too", [False, True])
@pytest.mark.parametrize("idempotent", [False, True])
async def test_a_crash_fails_the_task_unless_the_function_is_idempotent(cluster, idempotent, node_too):
    calls = []

    async def slow() -> str:
        calls.append("call")
        await trio.sleep(10)
        return "done"

    a, b = await cluster.pair()
    program = await start(cluster, b, slow, idempotent=idempotent)
    task = await a.task.offer("birch", "Water", domain="water")
    await settle()
    if node_too:
        await b.machine.crash()
    program.cancel()
    if node_too:
        await b.machine.start()
    await settle()
    assert await a.state(task) == ("accepted" if idempotent else "failed")
    await start(cluster, b, slow, idempotent=idempotent)
    await settle(20)
    assert (await a.state(task), len(calls)) == (("completed", 2) if idempotent else ("failed", 1))


async def test_a_task_that_keeps_crashing_its_server_fails_in_the_end(cluster):
    async def never():
        await trio.sleep_forever()

    a, b = await cluster.pair()
    task = await a.task.offer("birch", "Water", domain="water")
    for _ in range(task_servers.ATTEMPTS + 1):
        assert await a.state(task) != "failed"
        program = await start(cluster, b, never, idempotent=True)
        await settle()
        program.cancel()
        await settle()
    assert await a.state(task) == "failed"


async def test_a_task_accepted_by_hand_is_left_alone(cluster):
    a, b = await cluster.pair()
    task = await a.task.offer("birch", "Water", domain="water", input={"bed": 1})
    await settle()
    await b.task.accept(task.id)
    (await start(cluster, b, water)).cancel()
    await b.machine.restart()
    await settle()
    assert await a.state(task) == "accepted"


async def test_a_domain_has_one_server(cluster):
    b = await cluster.holon("birch")
    await start(cluster, b, water)
    with pytest.raises(HolonError, match="already serves"):
        await b.serve("water", water)


async def test_a_peer_cannot_override_what_a_partial_has_bound(cluster):
    a, b = await cluster.pair()
    await start(cluster, b, partial(water, litres=1))
    assert (await outcome(a, {"bed": 1, "litres": 900}, anyway=True)).state == "rejected"
    assert (await outcome(a, {"bed": 1})).result == {"litres": 1}


async def test_a_result_outlasts_a_full_disk(cluster):
    async def fills():
        b.machine.store.full = True
        return "kept"

    a, b = await cluster.pair()
    await start(cluster, b, fills)
    task = await a.task.offer("birch", "Water", domain="water")
    await settle(20)
    b.machine.store.full = False
    assert (await a.task.wait(task.id)).result == "kept"


async def test_a_plain_function_runs_off_the_event_loop(cluster):
    def plain(bed: int) -> bool:
        return threading.current_thread() is threading.main_thread()

    a, b = await cluster.pair()
    await start(cluster, b, plain)
    clock = trio.lowlevel.current_clock()
    clock.autojump_threshold, clock.rate = float("inf"), 1  # mock time would jump while the thread works
    assert (await outcome(a, {"bed": 1})).result is False


@pytest.mark.parametrize("since", ["blocked", "revoked", "overdue"])
async def test_an_offer_that_has_waited_is_checked_again(cluster, since):
    a, b = await cluster.pair()
    task = await a.task.offer("birch", "Water", domain="water", input={"bed": 1}, deadline="10m")
    await settle(3600 if since == "overdue" else 1)
    if since != "overdue":
        await (b.disconnect("alder", block=True) if since == "blocked" else b.allow("alder", "message"))
        with pytest.raises(HolonError, match="may no longer offer"):
            await b.task.accept(task.id)
    await start(cluster, b, water)
    assert (await a.task.wait(task.id, timeout=60)).state == "rejected"


@dataclass
class Bed:
    name: str

    def __post_init__(self):
        self.number = {"north": 1}[self.name]


async def test_an_input_that_breaks_a_validator_is_rejected_and_serving_goes_on(cluster):
    async def look(bed: Bed) -> int:
        return bed.number

    a, b = await cluster.pair()
    await start(cluster, b, look)
    assert (await outcome(a, {"bed": {"name": "south"}})).state == "rejected"
    assert (await outcome(a, {"bed": {"name": "north"}})).result == 1


async def test_a_callable_object_serves_too(cluster):
    class Pump:
        async def __call__(self, bed: int) -> int:
            return bed

    a, b = await cluster.pair()
    await start(cluster, b, Pump())
    clock = trio.lowlevel.current_clock()
    clock.autojump_threshold, clock.rate = float("inf"), 1
    assert (await outcome(a, {"bed": 4})).result == 4


async def test_altering_an_input_or_a_result_afterwards_alters_no_task(cluster):
    requester, worker = await cluster.pair()
    beds, litres = {"beds": [1]}, {"litres": [40]}
    offered = await requester.task.offer(worker.name, "Water", domain="water", input=beds)
    await settle()
    await worker.task.accept(offered.id)
    completed = await worker.task.complete(offered.id, litres)
    for shared in (beds["beds"], litres["litres"], offered.input["beds"], completed.result["litres"]):
        shared.clear()
    await settle()
    for holon in (requester, worker):
        task = await holon.task.show(offered.id)
        assert (task.input, task.result) == ({"beds": [1]}, {"litres": [40]})


async def test_an_offer_that_waited_while_the_clock_went_back_is_rejected_and_not_left_open(cluster):
    a, b = await cluster.pair()
    task = await a.task.offer("birch", "Water", domain="water", input={"bed": 1})
    await settle()
    b.machine.clock.set(b.machine.clock.time_ms() - 3600_000)
    await start(cluster, b, water)
    await settle(5)
    ended = await a.task.show(task.id)
    assert ended.state == "rejected" and "clock has gone back" in ended.text
