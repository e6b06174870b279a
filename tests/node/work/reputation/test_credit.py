"""Price and stake move a balance that both sides compute alike, within a limit."""

import pytest

from holon_node import HolonError
from tests.kit.cluster import settle


async def accounts(a, b):
    await settle()
    (ours,), (theirs,) = await a.balances(b.id), await b.balances(a.id)
    assert (ours.balance, ours.disputed, ours.disputes) == (-theirs.balance, theirs.disputed, theirs.disputes)
    return ours, theirs


@pytest.mark.parametrize(
    ("end", "requester_says", "worker_says", "owed_to_worker", "disputed"),
    [
        ("complete", None, None, 7, 0),
        ("complete", "good", "good", 7, 0),
        ("complete", "bad", None, 0, 7),
        ("complete", "good", "bad", 7, 7),
        ("fail", None, None, -3, 0),
        ("fail", "bad", None, -3, 0),
        ("fail", "bad", "bad", -3, 7),
        (None, "bad", None, 0, 7),
    ],
)
async def test_each_ending_settles_alike_on_both_sides(
    cluster, deal, end, requester_says, worker_says, owed_to_worker, disputed
):
    a, b = await cluster.pair()
    task = await deal(a, b, requester_says, end=end, price=7, stake=3, deadline="1.5s")
    if worker_says:
        await b.task.rate(task.id, worker_says)
    _, at_worker = await accounts(a, b)
    assert (at_worker.balance, at_worker.disputed, at_worker.at_risk) == (owed_to_worker, disputed, 0)
    assert at_worker.disputes == (task.id,) * bool(disputed)
    assert (await a.task.show(task.id)).disputed == (await b.task.show(task.id)).disputed == bool(disputed)


async def test_a_revised_verdict_ends_a_dispute_and_a_cancel_moves_nothing(cluster, deal):
    a, b = await cluster.pair()
    task = await deal(a, b, "bad", price=7)
    await a.task.rate(task.id, "good")
    cancelled = await deal(a, b, None, end=None, price=5, stake=5)
    ours, theirs = await accounts(a, b)
    assert (ours.at_risk, theirs.at_risk) == (5, 5)
    await a.task.cancel(cancelled.id)
    await b.machine.restart()
    ours, theirs = await accounts(a, b)
    assert (theirs.balance, theirs.disputed, ours.at_risk, theirs.at_risk) == (7, 0, 0, 0)


async def outcome(requester, worker, **terms):
    task = await requester.task.offer(worker.id, "Water", domain="water", **terms)
    await settle()
    return await requester.task.show(task.id)


async def test_work_beyond_the_limit_is_refused_until_the_debt_is_worked_off(cluster, deal):
    a, b = await cluster.pair()
    await deal(a, b, None, price=80)
    refused = await outcome(a, b, price=30)
    assert (refused.state, refused.text) == (
        "rejected",
        "a price of 30 is beyond the 20 of credit that is left for the sender",
    )
    assert (await outcome(a, b)).state == "offered"
    await deal(b, a, None, price=50)
    assert (await outcome(a, b, price=30)).state == "offered"


async def test_offers_that_fit_one_by_one_cannot_all_be_accepted(cluster):
    a, b = await cluster.pair()
    first, second = [await outcome(a, b, price=60) for _ in range(2)]
    await b.task.accept(first.id)
    with pytest.raises(HolonError, match="beyond the 40 of credit"):
        await b.task.accept(second.id)
    await b.task.accept(second.id, anyway=True)


async def test_a_served_function_rejects_what_no_longer_fits(cluster):
    async def work():
        await settle(100)

    a, b = await cluster.pair()
    tasks = [await outcome(a, b, price=60) for _ in range(2)]
    await cluster.nursery.start(b.serve, "water", work)
    await settle()
    assert sorted([await a.state(task) for task in tasks]) == ["accepted", "rejected"]


async def test_a_bad_verdict_is_no_free_way_not_to_pay(cluster, deal):
    a, b = await cluster.pair()
    await deal(a, b, "bad", price=100)
    assert (await outcome(a, b, price=1)).state == "rejected"


async def test_a_stake_that_the_worker_could_not_cover_is_not_offered(cluster):
    a, b = await cluster.pair()
    task = await outcome(a, b, stake=90)
    with pytest.raises(HolonError, match="A stake of 11 is beyond the 10"):
        await outcome(a, b, stake=11)
    await b.task.counter(task.id, stake=100)
    await settle()
    await a.task.revise(task.id)


async def test_the_limit_follows_own_experience_and_never_hearsay(cluster, deal):
    a, b = await cluster.pair()
    c = await cluster.holon("cedar")
    await cluster.connect(a, c, "evidence")
    await c.vouch("alder")
    limits = []
    for verdict in ("good", "good", "bad", "bad"):
        await deal(a, b, verdict)
        limits.append((await a.trust("birch")).credit.limit)
        if verdict == "good":
            heard = await c.trust(b.id)
            assert heard.score > 0.5 and heard.credit.limit == 100
    assert 100 < limits[0] < limits[1] > limits[2] > limits[3] == 0


async def test_one_bad_verdict_lowers_the_limit_and_that_fades(cluster, deal):
    a, b = await cluster.pair()
    await deal(a, b, "bad")
    assert 0 < (await a.trust("birch")).credit.limit < 50
    a.machine.clock.offset_ms += 3 * 365 * 86_400_000
    assert (await a.trust("birch")).credit.limit == 100
