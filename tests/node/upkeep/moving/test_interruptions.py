"""An interrupted move leaves exactly one live copy, or none and a clear way to finish."""

from contextlib import suppress
from itertools import count

import pytest
import trio

from holon_node import HolonError
from holon_node.core.operations import Call
from holon_node.upkeep.moving import cargo_streams
from tests.kit.cluster import Resident, settle
from tests.kit.homes import back_up, move, restore
from tests.node.upkeep.moving.test_moves import holons_rows, names


def stall(machine, when, *, stored):
    """Freezes the machine in the first commit for which `when` holds. Returns the event of that."""
    commit, stalled = machine.store.commit, trio.Event()

    async def stalling(changes):
        if stalled.is_set() or not when(changes):
            await commit(changes)
            return
        if stored:
            await commit(changes)
        stalled.set()
        await trio.sleep_forever()

    machine.store.commit = stalling
    return stalled


async def start_moving(cluster, holon, new):
    """Returns what stands for the command's process, which dies with the old node."""
    ticket, command = (await new.node.move.here()).ticket, trio.CancelScope()

    async def run():
        with command, suppress(HolonError):
            await holon.move(ticket)

    cluster.nursery.start_soon(run)
    return command


async def live_copies(holon, *machines):
    return [
        Resident(each, holon.name, holon.id) for each in machines if (holon.name, "ok") in await names(each)
    ]


async def crash_in_commit(cluster, side, number, stored):
    """Returns where the holon ended up, or None if the move was over before that commit."""
    a, b = await cluster.pair()
    old, new = a.machine, await cluster.machine()
    victim, commits = old if side == "old" else new, count(1)
    outgoing, incoming = [f"out {n}" for n in range(30)], [f"in {n}" for n in range(30)]

    async def stream():
        for text in incoming:
            await b.send("alder", text)
            await trio.sleep(0.003)

    async with trio.open_nursery() as streams:
        streams.start_soon(stream)
        await trio.sleep(0.01)
        await a.send_many("birch", [{"text": each} for each in outgoing[:20]])
        command = await start_moving(cluster, a, new)
        stalled = stall(victim, lambda _: next(commits) == number, stored=stored)
        with trio.move_on_after(5):
            await stalled.wait()
    if crashed := stalled.is_set():
        if victim is old:
            command.cancel()
        await victim.crash()
        await settle(40 * (number % 2))  # for longer than the command waits, or not
        await victim.start()
    stalled.set()
    for _ in range(10):
        assert len(await live_copies(a, old, new)) <= 1
        await settle(7)
    [a] = await live_copies(a, old, new)
    await a.send_many("birch", [{"text": each} for each in outgoing[20:]])
    await settle(70)
    assert (await a.texts(), await b.texts()) == (incoming, outgoing)
    assert (await a.verify()).ok
    other = new if a.machine is old else old
    assert not holons_rows(other) and not await names(other)
    assert not old.store.tables["departures"]
    for each in (old, new, b.machine):
        await each.crash()
    return crashed and ("stayed" if a.machine is old else "moved")


@pytest.mark.slow
@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("side", ["old", "new"])
async def test_under_a_stream_and_a_crash_in_any_commit_no_message_is_lost_or_doubled(
    cluster, monkeypatch, side, stored
):
    monkeypatch.setattr(cargo_streams, "CHUNK_BYTES", 8192)
    endings = []
    while ending := await crash_in_commit(cluster, side, len(endings) + 1, stored):
        endings.append(ending)
    assert len(endings) >= 5 and set(endings) == {"stayed", "moved"}


async def test_a_link_that_keeps_breaking_costs_only_time(cluster, monkeypatch):
    monkeypatch.setattr(cargo_streams, "CHUNK_BYTES", 512)
    a, new = await cluster.holon("alder"), await cluster.machine()
    commit, commits = new.store.commit, count()

    async def breaking(changes):
        await commit(changes)
        if next(commits) >= 2:
            cluster.lan.drop_wires(new.ip)

    new.store.commit = breaking
    assert (await (await move(a, new)).verify()).ok


async def handed_to_a_dead_node(cluster):
    a, b = await cluster.pair()
    new = await cluster.machine()
    stalled = stall(new, lambda changes: "holons" in changes, stored=False)
    await start_moving(cluster, a, new)
    await stalled.wait()
    await new.crash()
    await b.send("alder", "meanwhile")
    await settle(300)
    return a, b, new


async def test_with_the_new_node_lost_doctor_says_how_to_finish_and_recover_does(cluster):
    a, _, new = await handed_to_a_dead_node(cluster)
    assert await names(a.machine) == [("alder", "moving")]
    [problem] = [each for each in (await a.machine.node.doctor()).findings if each.level == "problem"]
    assert "out of reach" in problem.text and "holon-node recover" in problem.fix
    with pytest.raises(HolonError, match="handed to another node"):
        await a.emit("note")
    assert (await a.recover()).epoch == 3
    await new.start()
    await settle(120)
    assert await a.texts() == ["meanwhile"]
    assert not await names(new) and not holons_rows(new)


async def test_a_copy_that_its_new_owner_dropped_lives_on_at_the_old_node(cluster):
    a, _, new = await handed_to_a_dead_node(cluster)
    await a.machine.crash()
    await new.start()
    assert (await new.node.move.cancel()).dropped == ("alder",)
    await a.machine.start()
    await settle(120)
    assert await a.texts() == ["meanwhile"]


async def test_a_backup_made_during_a_move_restores_as_held_and_hands_nothing_over(cluster, tmp_path):
    a, _, new = await handed_to_a_dead_node(cluster)
    file = await back_up(a, tmp_path / "backup")
    await a.machine.crash()
    a = await restore(cluster, a, file)
    await new.start()
    await settle(120)
    assert (await names(a.machine), await names(new)) == ([("alder", "held")], [])
    await a.recover()
    await settle(120)
    assert await a.texts() == ["meanwhile"]


async def test_a_seat_that_comes_again_during_a_slow_commit_is_taken_once(cluster):
    a, b = await cluster.pair()
    new = await cluster.machine()
    commit = new.store.commit

    async def slow(changes):
        if "holons" in changes:
            new.store.commit = commit
            cluster.lan.drop_wires(new.ip)
            await trio.sleep(12)
        await commit(changes)

    new.store.commit = slow
    a = await move(a, new)
    await a.send("birch", "once")
    await settle(30)
    assert await names(new) == [("alder", "ok")] and len(await a.history("holon.seated")) == 1
    assert await b.texts() == ["once"]


async def test_a_copy_that_had_arrived_after_all_is_held_by_the_node_that_gave_it_up(cluster):
    """It has no peer that could tell it."""
    a, new = await cluster.holon("alder"), await cluster.machine()
    stalled = stall(new, lambda changes: "holons" in changes, stored=True)
    await start_moving(cluster, a, new)
    await stalled.wait()
    await new.crash()
    await settle(60)
    await a.recover()
    await new.start()
    await settle(60)
    assert (await names(a.machine), await names(new)) == ([("alder", "ok")], [("alder", "held")])


async def test_after_a_move_is_called_off_what_waited_goes_out_on_the_link_that_lasted(cluster):
    a, b = await cluster.pair()
    new, b.machine.store.full = await cluster.machine(), True
    await a.send("birch", "before the move")
    stalled = stall(new, lambda _: Call(a.machine.runtime, a.id).scope().holon.hold, stored=False)
    await start_moving(cluster, a, new)
    await stalled.wait()
    await settle(5)
    b.machine.store.full = False
    await new.crash()
    await settle(120)
    assert (await a.standing()).health == "ok" and await b.texts() == ["before the move"]
