"""Trust decides who gets work."""

import pytest

from holon_node import HolonError
from tests.kit.cluster import settle


async def test_a_holon_that_keeps_failing_ends_up_with_no_work(cluster, deal):
    a = await cluster.holon("alder")
    b, c = [await cluster.holon(name, domains=["water", "art"]) for name in ("birch", "cedar")]
    for worker in (b, c):
        await cluster.connect(a, worker)
    await deal(a, b)
    assert (await a.choose("water")).id == b.id
    await deal(a, b, "bad", end="fail")
    await deal(a, b, "bad", end="fail")
    assert (await a.choose("water")).id == c.id
    with pytest.raises(HolonError, match=r"'birch' in water keeps failing.*--anyway"):
        await a.task.offer("birch", "Again", domain="water")
    await a.task.offer("birch", "Something else", domain="art")
    await a.task.offer("birch", "A last chance", domain="water", anyway=True)
    await deal(a, c, "bad")
    with pytest.raises(HolonError, match="None of the peers"):
        await a.choose("water")


async def test_a_written_threshold_binds_both_ways_in_its_domain(cluster, deal):
    a, b = await cluster.pair()
    await a.apply("[trust]\ntasks = 0\n[trust.domains]\nWater = 0.6")
    with pytest.raises(HolonError, match=r"scores 0\.50, and 0\.6 is needed"):
        await a.task.offer("birch", "Water", domain="water")
    refused = await b.task.wait((await b.task.offer("alder", "Water", domain="water")).id)
    assert (refused.state, refused.text) == (
        "rejected",
        "this holon does not trust the sender enough for that",
    )
    await deal(a, b, domain="art")
    await deal(a, b, anyway=True)
    await deal(b, a)


async def test_a_stranger_gets_one_task_at_a_time_until_it_has_earned_more(cluster, deal):
    a = await cluster.holon("alder", config='connections.strangers = "accept"')
    b = await cluster.holon("birch")
    await b.connect(a.id, at=(await a.machine.node.status()).addresses[0], allow="task")

    async def room():
        tasks = []
        with pytest.raises(HolonError, match="has so far earned"):
            while True:
                tasks.append(await a.task.offer("birch", "Water", domain="water"))
        for task in tasks:
            await a.task.cancel(task.id)
        await settle()
        return len(tasks)

    assert await room() == 1
    for _ in range(3):
        await deal(a, b)
    assert 1 < await room() < 10
    await a.vouch("birch")
    for _ in range(20):
        await a.task.offer("birch", "Water", domain="water")


async def test_a_ticket_outranks_a_bad_name_and_an_introduction_does_not(cluster, deal):
    a, b = await cluster.pair()
    c = await cluster.holon("cedar", config='connections.introduced = "accept"')
    await cluster.connect(a, c, "introduce,evidence")
    await c.vouch("alder")
    await deal(a, b, "bad")
    await a.introduce("birch", "cedar")
    await settle()
    assert await c.peer(b) is None
    await cluster.connect(c, b)
    assert (await c.peer(b)).online
