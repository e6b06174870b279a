"""After a restore, both sides of every task end in the same state again."""

import random
from contextlib import suppress
from unittest.mock import patch

import pytest

from holon_node import HolonError
from holon_node.assembly.lifetime import running
from holon_node.core.envelope_kinds import Postpone
from holon_node.core.operations import Call
from holon_node.peering.channels import outbox
from holon_node.work.tasks import recalled_tasks, reconciliation, records
from tests.conftest import SEED
from tests.kit.cluster import Resident, settle
from tests.kit.homes import back_up, move, restore


async def come_back(cluster, holon, file):
    await holon.machine.crash()
    holon = await restore(cluster, holon, file)
    await holon.recover()
    return holon


def standing(holon):
    scope = Call(holon.machine.runtime, holon.id).scope()
    return {each.id: each for _, each in scope.scan(records.TASKS)}


async def test_what_a_worker_forgot_comes_back_with_its_result_verdict_and_balance(cluster, deal, tmp_path):
    a, b = await cluster.pair()
    begun = await deal(b, a, None, end=None, price=2)
    file = await back_up(a, tmp_path / "backup")
    await a.task.complete(begun.id, {"litres": 40})
    forgotten, unfinished = await deal(b, a, price=3), await deal(b, a, None, end=None)
    a = await come_back(cluster, a, file)
    await settle(60)
    assert (await a.task.show(begun.id)).result == {"litres": 40}
    shown = await a.task.show(forgotten.id)
    assert (shown.state, shown.goal, [each.verdict for each in shown.verdicts]) == (
        "completed",
        "A private goal",
        ["good"],
    )
    assert [each.balance for each in await a.balances()] == [5]
    assert len(await a.history("task.accepted")) == 1 and not await a.history("task.completed")
    assert [each.task for each in await a.history("task.reconciled", stream="alerts")] == [unfinished.id]
    await a.task.complete(unfinished.id, "after all")
    await settle()
    assert await b.state(unfinished) == "completed"
    assert (await a.verify()).ok and (await a.receipt.export(forgotten.id)).verdict == "good"


async def test_a_plain_copy_that_missed_a_result_gets_it_without_being_held(cluster, deal):
    a, b = await cluster.pair()
    task = await deal(a, b, None, end=None)
    card = cluster.clone(a)
    await b.task.complete(task.id, "watered")
    await settle()
    await a.machine.crash()
    await card.machine.start()
    await settle(300)
    assert ((await card.task.show(task.id)).result, (await card.standing()).health) == ("watered", "ok")


async def test_work_that_was_done_and_never_delivered_is_not_lost(cluster, tmp_path):
    a, b = await cluster.pair()
    task = await b.task.offer("alder", "Water", domain="water", price=2)
    await settle()
    await b.machine.crash()
    await a.task.accept(task.id)
    await a.task.complete(task.id, "watered")
    unsent = await a.task.offer("birch", "Weed", domain="weeds")
    a = await come_back(cluster, a, await back_up(a, tmp_path / "backup"))
    await b.machine.start()
    await settle(60)
    assert (await b.task.show(task.id)).result == "watered"
    assert await a.state(unsent) == "withdrawn" and unsent.id not in standing(b)


async def test_an_old_offer_is_not_accepted_until_its_requester_has_said_how_it_stands(cluster, tmp_path):
    a, b = await cluster.pair()
    task = await b.task.offer("alder", "Water", domain="water")
    await settle()
    await b.machine.crash()
    a = await come_back(cluster, a, await back_up(a, tmp_path / "backup"))
    with pytest.raises(HolonError, match="may have accepted it already"):
        await a.task.accept(task.id)
    await b.machine.start()
    await settle(60)
    await a.task.accept(task.id)


async def test_a_worker_cannot_use_a_restore_to_accept_what_it_had_rejected(cluster, tmp_path, monkeypatch):
    a, b = await cluster.pair()
    task = await a.task.offer("birch", "Water", domain="water", price=9)
    await settle()
    liar = cluster.clone(b)
    await b.task.reject(task.id)
    await settle()
    file = await back_up(a, tmp_path / "backup")
    cluster.lan.cut_off.add(liar.machine.ip)
    await liar.machine.start()
    await liar.task.accept(task.id)
    await liar.task.complete(task.id, "so pay")
    lie = recalled_tasks.write(Call(liar.machine.runtime, b.id).scope(), standing(liar)[task.id], answer=True)
    monkeypatch.setattr(recalled_tasks, "fingerprint", lambda _: cluster.random.randbytes(16))
    monkeypatch.setattr(recalled_tasks, "write", lambda *_, answer: lie.changed(answer=answer))
    a = await come_back(cluster, a, file)
    await settle(60)
    assert await a.state(task) == "rejected" and not any(each.balance for each in await a.balances())


async def act(chance, one, other):
    """Any one move that `one` may make, or a new offer."""
    tasks = [each for each in standing(one).values() if each.state != "rejected"]
    task = chance.choice(tasks).id if tasks and chance.random() < 0.85 else None
    moves = [
        *(one.task.accept, one.task.accept, one.task.complete, one.task.revise),
        *chance.sample([one.task.fail, one.task.reject, one.task.cancel], 1) * (chance.random() < 0.4),
        lambda id: one.task.counter(id, price=chance.randrange(3)),
        lambda id: one.task.rate(id, chance.choice(["good", "good", "bad"])),
    ]
    if task is None:
        with suppress(HolonError):
            await one.task.offer(other.id, "Goal", domain="water", price=chance.randrange(2), anyway=True)
        return
    for make in chance.sample(moves, len(moves)):
        with suppress(HolonError):
            await make(task)
            return


async def live_a_while(cluster, chance, a, b, moves):
    for _ in range(moves):
        await act(chance, *chance.sample([a, b], 2))
        if chance.random() < 0.1:
            cluster.lan.cut_off ^= {b.machine.ip}
        if chance.random() < 0.7:
            await settle(chance.choice([0.003, 3]))


@pytest.mark.parametrize("seed", range(SEED * 100, SEED * 100 + 10))
async def test_whatever_happened_around_the_backup_both_sides_end_the_same(
    cluster, tmp_path, monkeypatch, seed
):
    monkeypatch.setattr(reconciliation, "PAGE_TASKS", 3)
    chance, (a, b) = random.Random(seed), await cluster.pair()
    await live_a_while(cluster, chance, a, b, 25)
    file = await back_up(a, tmp_path / "backup")
    await live_a_while(cluster, chance, a, b, chance.randrange(40))
    a = await come_back(cluster, a, file)
    await live_a_while(cluster, chance, a, b, chance.randrange(25))
    cluster.lan.cut_off.clear()
    await settle(200)
    ours, theirs = standing(a), standing(b)
    for task in ours.keys() | theirs.keys():
        if task in ours and task in theirs:
            assert ours[task].state == theirs[task].state, task
            assert ours[task].course.acceptance == theirs[task].course.acceptance
            assert ours[task].settlement == theirs[task].settlement
        else:  # an offer that never reached its worker
            assert (ours | theirs)[task].state in ("withdrawn", "rejected"), task
    assert sum(each.balance for each in [*await a.balances(), *await b.balances()]) == 0
    assert not a.machine.store.tables["task_inquiries"]
    assert not await a.history("evidence.contradiction") and not await b.history("evidence.contradiction")


async def test_an_offer_between_two_holons_of_one_restored_node_ends_the_same_for_both(cluster, tmp_path):
    a = await cluster.holon("alder")
    b = await a.machine.holon("birch")
    await cluster.connect(a, b)
    await a.machine.stop()
    async with running(a.machine.assemble(None, a.machine.equipment)) as a.machine.runtime:
        task = await a.task.offer("birch", "Water", domain="water")
        file = await back_up(a, tmp_path / "backup")
    a = await restore(cluster, a, file)
    await a.machine.node.recover_all()
    await settle(60)
    assert await a.state(task) == await Resident(a.machine, b.name, b.id).state(task) == "rejected"


async def copy_that_missed_a_result(cluster, deal):
    """It has just found its gap."""
    a, b = await cluster.pair()
    task = await deal(a, b, None, end=None)
    card = cluster.clone(a)
    await b.task.complete(task.id, "watered")
    await settle()
    await a.machine.crash()
    await card.machine.start()
    await settle(5)
    assert await card.history("channel.gap")
    return card, b, task


async def test_a_plain_copy_compares_two_minutes_after_its_peer_is_back_whatever_the_clock_does(
    cluster, deal
):
    card, b, task = await copy_that_missed_a_result(cluster, deal)
    card.machine.clock.offset_ms -= 86_400_000
    await b.machine.crash()
    await settle(130)
    await b.machine.start()
    await settle(130)
    assert await card.state(task) == "completed"


async def test_a_question_that_the_peer_loses_in_a_restore_of_its_own_is_asked_again(cluster, deal, tmp_path):
    cluster.lan.mdns = True  # both get new addresses
    a, b = await cluster.pair()
    early = await back_up(a, tmp_path / "early")
    task = await deal(b, a)
    late = await back_up(b, tmp_path / "late")
    a = await come_back(cluster, a, early)
    with patch.object(
        reconciliation, "_page", side_effect=Postpone
    ):  # it gets no further than the first answer
        await settle(5)
        await b.machine.crash()
    b = await restore(cluster, b, late)
    await b.recover()
    await settle(100)
    assert await a.state(task) == "completed"


async def test_an_answer_to_an_earlier_copy_does_not_end_the_inquiry(cluster, deal, tmp_path):
    a, b = await cluster.pair()
    early = await back_up(a, tmp_path / "early")
    task = await deal(b, a)
    late = await back_up(a, tmp_path / "late")
    discard = outbox.discard_through

    def keep_answers(step, *args):
        if step.id != b.id:
            discard(step, *args)

    with patch.object(outbox, "discard_through", keep_answers):  # as if no acknowledgement was stored
        a = await come_back(cluster, a, late)
        await settle(5)
        await a.machine.crash()
    await b.machine.restart()
    a = await restore(cluster, a, early)
    await a.recover()
    await settle(300)
    assert await a.state(task) == "completed"


@pytest.mark.parametrize("is_moving", [False, True])
async def test_a_plain_copy_that_takes_a_new_seat_before_it_meets_its_peer_is_still_found(cluster, is_moving):
    cluster.lan.mdns = True
    a, b = await cluster.pair()
    card = cluster.clone(a)
    task = await a.task.offer("birch", "Water", domain="water")
    await settle()
    await a.machine.crash()
    await b.machine.crash()
    await card.machine.start()
    if is_moving:
        card = await move(card, await cluster.machine())
    else:
        await card.key.change()
    await b.machine.start()
    await settle(60)
    assert (await card.standing()).health == "held"
    await card.recover()
    await settle(60)
    assert await card.state(task) == await b.state(task) == "offered"


async def test_a_former_peer_is_not_dialled_after_a_restore_but_is_asked_when_they_meet_again(
    cluster, deal, tmp_path
):
    a, b = await cluster.pair()
    task = await deal(a, b, None)
    await a.disconnect("birch")
    await settle()
    file = await back_up(a, tmp_path / "backup")
    await b.task.rate(task.id, "bad")
    await settle()
    await b.key.change()  # so no gap shows
    a = await come_back(cluster, a, file)
    await settle(60)
    assert (await a.standing()).undelivered == 0
    await cluster.connect(a, b)
    await settle(130)
    assert [each.verdict for each in (await a.task.show(task.id)).verdicts] == ["bad"]


async def test_two_restored_sides_that_adopt_each_others_offer_end_alike(cluster, tmp_path):
    cluster.lan.mdns = True
    a, b = await cluster.pair()
    task = await a.task.offer("birch", "Water", domain="water", expires="10s")
    await settle()
    files = {b: await back_up(b, tmp_path / "b")}
    await b.task.counter(task.id, price=1)
    await settle()
    await b.machine.crash()
    await a.task.revise(task.id, expires="1h", anyway=True)
    files[a] = await back_up(a, tmp_path / "a")
    await a.machine.crash()
    await settle(60)
    b, a = [await restore(cluster, each, file) for each, file in files.items()]
    await settle()
    for each in (a, b):
        await each.recover()
    await settle(60)
    assert await a.state(task) == await b.state(task) == "rejected"


async def test_an_offer_that_was_refused_from_a_former_peer_is_not_adopted_as_open(cluster, tmp_path):
    cluster.lan.mdns = True
    a, b = await cluster.pair()
    b = await come_back(cluster, b, await back_up(b, tmp_path / "backup"))
    b.machine.store.full = True  # so the first answer to its inquiry waits, and the offer behind that
    await settle(10)
    task = await a.task.offer("birch", "Water", domain="water", expires="10s")
    await a.machine.crash()
    b.machine.store.full = False
    await b.disconnect("alder")
    await settle(60)
    await a.machine.start()
    await settle(60)
    assert await a.state(task) == await b.state(task) == "expired"


async def test_an_offer_to_a_peer_that_the_backup_never_met_comes_back_when_they_meet_again(
    cluster, tmp_path
):
    a, b = await cluster.holon("alder"), await cluster.holon("birch")
    file = await back_up(a, tmp_path / "backup")
    await cluster.connect(a, b)
    task = await a.task.offer("birch", "Water", domain="water")
    await settle()
    await b.task.counter(task.id, price=3)
    await settle()
    a = await come_back(cluster, a, file)
    await cluster.connect(a, b)
    await settle(300)
    assert await a.state(task) == await b.state(task) == "countered"
