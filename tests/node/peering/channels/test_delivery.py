"""Exactly once and in order, whatever happens to the link, the nodes and their disks."""

import pytest
import trio

from holon_node import HolonError
from holon_node.peering.channels import outbox
from tests.kit.cluster import settle

NUMBERS = [str(number) for number in range(300)]


async def test_messages_wait_on_disk_for_a_peer_that_is_down(cluster):
    a, b = await cluster.pair()
    await b.machine.crash()
    for text in NUMBERS[:3]:
        await a.send("birch", text)
    await a.machine.restart()
    assert (await a.standing()).undelivered == 3
    await b.machine.start()
    await settle()
    assert await b.texts() == NUMBERS[:3]
    assert (await a.standing()).undelivered == 0
    assert not a.machine.store.tables["outbox"]


@pytest.mark.parametrize("seed", range(5))
async def test_crashes_at_any_moment_lose_and_double_nothing(cluster, seed):
    a, b = await cluster.pair()
    cluster.random.seed(seed)
    for start in range(0, len(NUMBERS), 10):
        await a.send_many("birch", [{"text": text} for text in NUMBERS[start : start + 10]])
        await trio.sleep(cluster.random.uniform(0, 0.03))
        await cluster.random.choice([a, b]).machine.restart()
    await settle(60)
    assert await b.texts() == NUMBERS
    assert (await a.verify()).ok and (await b.verify()).ok


async def test_every_update_arrives_in_order_though_the_link_drops_between_them(cluster):
    """Updates lost while a link was down, as reported at https://github.com/a2aproject/A2A/issues/1986"""
    a, b = await cluster.pair()
    task = await a.task.offer("birch", "Count", domain="sums")
    await settle()
    await b.task.accept(task.id)
    for text in NUMBERS[:20]:
        await b.task.progress(task.id, text)
        await trio.sleep(cluster.random.uniform(0, 0.004))
        cluster.lan.drop_wires(b.machine.ip)
        await settle(cluster.random.choice([0, 40]))
    await settle(60)
    assert await a.texts("task.progress") == NUMBERS[:20]


async def test_two_holons_on_one_node_exchange_signed_envelopes_too(cluster):
    machine = await cluster.machine()
    a, b = await machine.holon("alder"), await machine.holon("birch")
    await cluster.connect(a, b)
    await a.send("birch", "next door")
    await settle()
    assert await b.texts() == ["next door"]
    assert (await b.verify()).holons[0].signatures == 3  # the head, the answer and the message
    assert not cluster.lan.dialled


async def test_a_backlog_larger_than_the_window_all_arrives(cluster):
    a, b = await cluster.pair()
    await b.machine.crash()
    texts = [f"{number} " + "x" * 2**20 for number in range(5)] + NUMBERS * 8
    for start in range(0, len(texts), 1000):
        await a.send_many("birch", [{"text": text} for text in texts[start : start + 1000]])
    await b.machine.start()
    await settle()
    assert await b.texts() == texts


async def test_a_full_disk_at_the_receiver_acknowledges_nothing_and_then_catches_up(cluster):
    a, b = await cluster.pair()
    b.machine.store.full = True
    await a.send("birch", "one")
    await settle(30)
    assert (await a.standing()).undelivered == 1
    assert (await b.standing()).health == "cannot-store"
    b.machine.store.full = False
    await a.send("birch", "two")
    await settle(90)
    assert await b.texts() == ["one", "two"]
    assert (await b.standing()).health == "ok"


async def test_a_full_disk_at_the_sender_is_an_error_and_sends_nothing(cluster):
    a, b = await cluster.pair()
    a.machine.store.full = True
    with pytest.raises(HolonError, match="disk is full"):
        await a.send("birch", "lost")
    a.machine.store.full = False
    await a.send("birch", "kept")
    await settle()
    assert await b.texts() == await a.texts("message.sent") == ["kept"]


async def test_a_full_outbox_refuses_the_whole_batch_and_drains_again(cluster, monkeypatch):
    monkeypatch.setattr(outbox, "ENVELOPES", 5)
    a, b = await cluster.pair()
    await b.machine.crash()
    await a.send_many("birch", [{"text": text} for text in NUMBERS[:4]])
    with pytest.raises(HolonError, match="which is the limit"):
        await a.send_many("birch", [{"text": "fits"}, {"text": "does not"}])
    await b.machine.start()
    await settle()
    await a.send("birch", "4")
    await settle()
    assert await b.texts() == NUMBERS[:5]


async def test_a_burst_is_a_few_commits(cluster):
    a, b = await cluster.pair()
    before = [each.machine.runtime.writer.commits for each in (a, b)]
    async with trio.open_nursery() as nursery:
        for text in NUMBERS:
            nursery.start_soon(a.send, "birch", text)
    await settle()
    assert sorted(await b.texts()) == sorted(NUMBERS)
    assert all(
        each.machine.runtime.writer.commits - was < 15 for each, was in zip((a, b), before, strict=True)
    )


async def test_a_bug_in_a_handler_loses_nothing_and_both_doctors_say_so(cluster, monkeypatch, caplog):
    a, b = await cluster.pair()
    with monkeypatch.context() as patched:
        patched.setattr("holon_node.peering.connections.peers.require", None)
        await a.send("birch", "kept")
        await settle(30)
    assert any("acknowledges nothing" in each.text for each in (await a.machine.node.doctor()).findings)
    assert not (await b.machine.node.doctor()).ok
    caplog.clear()
    await settle(90)
    assert await b.texts() == ["kept"]
