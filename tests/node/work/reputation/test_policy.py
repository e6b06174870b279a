"""Trust decides who gets work."""

import re
from contextlib import suppress

import pytest
import trio

from holon_node import HolonError
from holon_trust.receipts import write_receipt
from tests.kit.cluster import settle
from tests.kit.forgery import Agreement, Signer, signer_of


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


async def days_pass(days, *holons):
    for machine in {each.machine for each in holons}:
        machine.clock.set(machine.clock.time_ms() + round(days * 86_400_000))
    await settle()


async def offers_that_pass(holon, peer, count=5, domain="water"):
    """All are made at once."""
    passed = []

    async def offer():
        with suppress(HolonError):
            passed.append(await holon.task.offer(peer.id, "Water", domain=domain))

    async with trio.open_nursery() as nursery:
        for _ in range(count):
            nursery.start_soon(offer)
    await settle()
    return passed


async def finish(worker, task):
    await worker.task.accept(task.id)
    await worker.task.complete(task.id)
    await settle()


@pytest.fixture
async def failed_twice(cluster, deal):
    a, b = await cluster.holon("alder"), await cluster.holon("birch", domains=["water"])
    await cluster.connect(a, b)
    for _ in range(2):
        await deal(a, b, "bad")
    return a, b


async def test_a_pause_earns_one_retrial_whatever_restarts_or_runs_at_once(failed_twice):
    a, b = failed_twice
    paused = await a.trust("birch", domain="water")
    assert (paused.status, paused.open_tasks) == ("paused", 0) and not await offers_that_pass(a, b)
    await days_pass(paused.retrial.timestamp() / 86_400 - a.machine.clock.time_ms() / 86_400_000, a, b)
    assert (await a.choose("water")).id == b.id
    (retrial,) = await offers_that_pass(a, b)
    await a.machine.restart()
    assert not await offers_that_pass(a, b)
    await finish(b, retrial)
    await a.machine.restart()
    assert not await offers_that_pass(a, b)  # nobody has rated it
    with pytest.raises(HolonError, match=f"{retrial.id}, needs a good verdict"):
        await a.choose("water")
    await days_pass(2, a, b)
    (retrial,) = await offers_that_pass(a, b)
    await finish(b, retrial)
    await a.task.rate(retrial.id, "bad")
    await days_pass(5, a, b)
    assert not await offers_that_pass(a, b)  # this pause is longer than the first


async def test_good_retrials_restore_a_peer_and_one_that_it_rejects_is_not_spent(failed_twice, deal):
    a, b = failed_twice
    await days_pass(7, a, b)
    (retrial,) = await offers_that_pass(a, b)
    await b.task.reject(retrial.id)
    await settle()
    for _ in range(12):
        await deal(a, b)
    assert (await a.trust("birch", domain="water")).status == "accepted"
    assert len(await offers_that_pass(a, b)) == 5


async def test_of_the_offers_by_a_peer_on_retrial_one_can_be_accepted(failed_twice):
    a, b = failed_twice
    await days_pass(7, a, b)
    first, second = await offers_that_pass(b, a, 2)
    await a.task.accept(first.id)
    with pytest.raises(HolonError, match="is still open"):
        await a.task.accept(second.id)


async def test_complaints_narrow_a_long_good_peer_even_one_let_in_by_hand(cluster, deal):
    a, b = await cluster.pair()
    for _ in range(10):
        await deal(a, b)
    await days_pass(1, a, b)
    for number in range(3):
        witness = Signer.numbered(10 + number)
        await a.receipt.add(write_receipt(Agreement(signer_of(a), witness).receipt("good").encoded))
        receipt = Agreement(witness, signer_of(b)).receipt(time_ms=a.machine.clock.time_ms())
        await a.receipt.add(write_receipt(receipt.encoded))
    trust = await a.trust("birch", domain="water")
    assert trust.status == "narrowed" and len(await offers_that_pass(a, b)) == trust.open_tasks == 1
    assert len(await offers_that_pass(a, b, domain="art")) == 5


@pytest.mark.parametrize(
    ("config", "status"), [("", "avoided"), ("trust.tasks = 0.4", "paused"), ("trust.tasks = 0", "accepted")]
)
async def test_one_good_and_one_bad_verdict_in_two_domains_get_one_account(cluster, deal, config, status):
    a = await cluster.holon("alder", config=config)
    b = await cluster.holon("birch", domains=["water"], publish=True)
    await cluster.connect(a, b)
    await deal(a, b, "good", domain="art")
    await deal(a, b, "bad")
    assert (await a.trust("birch")).domains == ("water", "art")
    water, art = [await a.trust("birch", domain=each) for each in ("water", "art")]
    assert (
        (water.status, art.status) == (status, "accepted") and "bad" in water.reason and "good" in art.reason
    )
    assert water.eligible == (await a.find(domain="water"))[0].eligible == (status == "accepted")
    if water.eligible:
        assert (await a.choose("water")).id == b.id
    else:
        with pytest.raises(HolonError, match=re.escape(f"{water.reason} {water.remedy}")):
            await a.choose("water")
    assert bool(await offers_that_pass(a, b)) == (water.open_tasks != 0) == (status != "paused")
    assert await offers_that_pass(a, b, domain="art")
