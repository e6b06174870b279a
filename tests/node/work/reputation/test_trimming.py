"""A store is loaded and trimmed in slices, and whatever happens between two of them is respected."""

import pytest
import trio

from holon_node.core.operations import Call
from holon_node.core.steps import Entry
from holon_node.work.reputation import evidence_store, receipt_intake, trimming
from holon_trust.receipts import write_receipt
from tests.kit.cluster import settle
from tests.kit.forgery import Agreement, Signer
from tests.kit.puppet import Puppet

WITNESS = Signer.numbered(2)
SUBJECTS = [Signer.numbered(10 + number) for number in range(6)]


async def add(holon, *verdict):
    for each in SUBJECTS:
        await holon.receipt.add(write_receipt(Agreement(WITNESS, each).receipt(*verdict).encoded))


@pytest.mark.parametrize("slices", [1, 3, 4])
async def test_a_verdict_that_is_revised_while_the_index_loads_counts_as_revised(
    cluster, monkeypatch, slices
):
    monkeypatch.setattr(evidence_store, "_PAGE", 2)
    a = await cluster.holon("alder")
    await a.vouch(WITNESS.id)
    await add(a, "bad")
    call = Call(a.machine.runtime, a.id)
    await call.decide(lambda step: evidence_store.forget_index(step, Entry("", {}, ())))
    loading = evidence_store._begun(call.scope()).loading
    for _ in range(slices):
        next(loading)
    await add(a, "good", 2)
    assert all([(await a.trust(each.id)).score > 0.5 for each in SUBJECTS])


async def test_what_needs_the_evidence_waits_for_the_load_after_a_start_and_the_rest_does_not(
    cluster, monkeypatch
):
    monkeypatch.setattr(evidence_store, "_PAGE", 2)
    a, b = await cluster.pair()
    await a.vouch(WITNESS.id)
    await add(a, "bad")
    load, slow_disk = evidence_store.loaded_index, trio.Event()

    async def load_later(scope):
        await slow_disk.wait()
        return await load(scope)

    monkeypatch.setattr(evidence_store, "loaded_index", load_later)
    await a.machine.restart()
    task = await b.task.offer("alder", "Water", domain="water")
    with trio.move_on_after(3) as asking:
        await a.trust(SUBJECTS[0].id)
    assert asking.cancelled_caught and not (await a.task.list()).tasks
    slow_disk.set()
    await settle()
    assert not list(evidence_store._begun(Call(a.machine.runtime, a.id).scope()).loading)
    assert (await a.trust(SUBJECTS[0].id)).score < 0.5 and await a.state(task) == "offered"


async def test_a_flood_waits_for_a_trim_that_a_crash_has_not_lost(cluster, monkeypatch):
    monkeypatch.setattr(receipt_intake, "HEARSAY", 4)
    monkeypatch.setattr(trimming, "OVERFLOW", 1)
    a = await cluster.holon("alder")
    puppet, rows = await Puppet(cluster).join(a, "evidence"), a.machine.store.tables
    with monkeypatch.context() as stuck:
        stuck.setattr(trimming, "in_slices", lambda _: settle(3600))
        await add(a, "bad")
        relayed = {"receipt": Agreement(WITNESS, Signer.numbered(3)).receipt().encoded, "hops": 1}
        await puppet.say(puppet.numbered("evidence.receipts", {"receipts": [relayed]}))
        await puppet.listen()
        assert len(rows["testimonies"]) == 6 and (await a.machine.node.status()).refused == {"postponed": 1}
        await a.machine.crash()
    await a.machine.start()
    await settle()
    assert len(a.machine.store.tables["testimonies"]) == 3
