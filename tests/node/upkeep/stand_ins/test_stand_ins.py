"""A stand-in is a peer to its host, and stays out of its owner's way."""

import pytest

from holon_node import HolonError
from holon_node.core.operations import Call
from holon_node.core.steps import Step
from holon_node.peering.connections import peers
from holon_node.upkeep.stand_ins import lifecycle as stand_ins
from holon_node.work.tasks import requester_operations
from holon_protocol.charters import Charter
from tests.kit.cluster import Resident, settle
from tests.kit.homes import back_up, move, restore
from tests.node.upkeep.moving.conftest import cheap_passphrases, deal

__all__ = ["cheap_passphrases", "deal"]


def as_host(host):
    return Call(host.machine.runtime, host.id)


async def stand_in(host, key="key", name="guest"):
    charter = Charter(domains=("sums",))
    made = await as_host(host).decide(
        lambda step: stand_ins.create(step, key, name, charter, may=["task"], takes=["task"])
    )
    await settle()
    return Resident(host.machine, name, made.id)


async def remove(host, key="key"):
    await as_host(host).decide(lambda step: stand_ins.remove(step, key, "it was removed"))
    await settle()


async def work(host, guest, files=()):
    task = await host.task.offer("guest", "Add", domain="sums", files=files)
    await settle()
    await guest.task.accept(task.id)
    await guest.task.complete(task.id, 3)
    await settle()
    return task


@pytest.fixture
async def host(cluster):
    return await cluster.holon("alder")


async def test_it_is_a_peer_but_not_one_of_the_owners_holons(cluster, host):
    guest = await stand_in(host)
    node = host.machine.node
    assert [(each.name, each.kind, each.online) for each in await host.peers()] == [
        ("guest", "outside", True)
    ]
    assert [each.name for each in (await node.status()).holons] == ["alder"]
    assert "guest" not in str((await node.doctor()).findings)
    assert Call(host.machine.runtime).holon_id == host.id
    assert await host.state(await work(host, guest)) == "completed"
    other = await host.machine.holon("guest")
    with pytest.raises(HolonError, match="--as: alder, guest\\."):
        Call(host.machine.runtime).scope()
    with pytest.raises(HolonError, match="declines"):
        await other.connect(guest.id)
    await cluster.connect(host, await cluster.holon("birch"))
    with pytest.raises(HolonError, match="outside peer"):
        await host.introduce("birch", "guest")


async def test_no_card_can_make_a_holon_count_as_outside(cluster, host):
    guest, birch = await stand_in(host), await cluster.holon("birch")
    await cluster.connect(birch, guest)
    assert peers.is_outside(as_host(host).scope(), guest.id)
    assert (await birch.peer(guest)).kind == "outside"
    assert not peers.is_outside(as_host(birch).scope(), guest.id)


async def test_removal_ends_its_tasks_and_it_returns_with_its_reputation(host):
    guest = await stand_in(host)
    done, offered = await work(host, guest), await host.task.offer("guest", "More", domain="sums")
    asked = await guest.task.offer("alder", "Help", domain="any")
    await settle()
    await remove(host)
    assert (await host.state(offered), await host.state(asked)) == ("rejected", "withdrawn")
    assert not await host.peers() and stand_ins.find(as_host(host).scope(), "key") is None
    await host.task.rate(done.id, "bad")
    await settle()
    assert (await host.standing()).undelivered == 0
    assert (await stand_in(host)).id == guest.id
    assert (await host.trust("guest", domain="sums")).score < 0.5
    assert await host.state(await work(host, guest)) == "completed"


async def test_their_number_is_bounded_and_removed_ones_make_room(host, monkeypatch):
    monkeypatch.setattr(stand_ins, "FOR_ONE_HOST", 2)
    first = await stand_in(host, "first")
    await stand_in(host, "second")
    with pytest.raises(HolonError, match="2 outside peers"):
        await stand_in(host, "third")
    await remove(host, "first")
    await stand_in(host, "third")
    with pytest.raises(HolonError, match="no holon called"):
        await first.peers()
    assert peers.is_outside(as_host(host).scope(), first.id)


async def test_it_is_backed_up_and_recovered_with_its_host(cluster, host, tmp_path):
    guest = await stand_in(host)
    await work(host, guest)
    file = await back_up(host, tmp_path / "backup")
    await host.machine.crash()
    host = await restore(cluster, host, file)
    recoveries = await host.machine.node.recover_all()
    assert [each.name for each in recoveries.recovered] == ["alder"] and not recoveries.left
    await settle(60)
    assert await host.state(await work(host, Resident(host.machine, "guest", guest.id))) == "completed"


async def test_a_move_waits_for_its_tasks_and_leaves_nothing_of_it(cluster, host):
    guest, old, new = await stand_in(host), host.machine, await cluster.machine()
    task = await host.task.offer("guest", "Add", domain="sums")
    with pytest.raises(HolonError, match=f"task {task.id} is open with the outside peer guest"):
        await move(host, new)
    await guest.task.reject(task.id)
    await settle()
    host = await move(host, new)
    await settle(60)
    assert not await host.peers() and (await host.standing()).undelivered == 0
    assert peers.is_outside(as_host(host).scope(), guest.id)
    assert not old.store.contents().get("holons") and (await new.node.doctor()).ok


async def test_its_copy_of_a_file_goes_a_day_after_the_task(host):
    guest = await stand_in(host)
    await work(host, guest, [await host.attachment.add("done.txt", "one")])
    await host.task.offer(
        "guest", "Wait", domain="sums", files=[await host.attachment.add("open.txt", "two")], expires="9d"
    )
    await settle()
    for _ in range(2):
        host.machine.clock.slept_ms += 86_401_000
        await settle(30)
    states = {each.name: each.state for each in (await guest.attachment.list()).files}
    assert states == {"done.txt": "missing", "open.txt": "here"}
    assert await host.attachment.read("done.txt") == "one"


async def test_a_verdict_on_it_counts_at_home_and_never_travels(cluster, host, deal):
    guest, birch, cedar = await stand_in(host), await cluster.holon("birch"), await cluster.holon("cedar")
    await cluster.connect(host, birch, "task,evidence")
    await cluster.connect(host, cedar, "task")
    task = await deal(host, guest)
    await deal(host, cedar)
    await settle(3600)
    assert (await host.trust("guest", domain="water")).score > 0.5
    heard = repr(birch.machine.store.contents())
    assert cedar.id in heard and guest.id not in heard
    with pytest.raises(HolonError, match="outside"):
        await host.receipt.export(task.id)


async def test_it_can_offer_a_task_in_the_decision_that_creates_it(host):
    def create_and_offer(step):
        made = stand_ins.create(step, "key", "guest", Charter(), may=["task"], takes=["task"])
        its_own = Step(step.runtime, step.transaction, made.id, step.source)
        return requester_operations.offer.within(its_own, {"peer": host.id, "goal": "Add", "domain": "sums"})

    task = await as_host(host).decide(create_and_offer)
    await settle()
    assert await host.state(task) == "offered"
