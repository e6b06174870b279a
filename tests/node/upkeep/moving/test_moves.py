"""A holon goes to another node with all that it has, and its peers follow."""

import pytest
import trio

from holon_node import HolonError
from holon_node.core import residence
from holon_node.core.home import Home
from holon_node.core.operations import Call
from holon_node.peering.channels import outbox, routes
from holon_node.upkeep.moving import destination_side
from holon_protocol.values import Value
from tests.kit.cluster import Cluster, Resident, settle
from tests.kit.homes import move
from tests.kit.ports import OF_NODE
from tests.node.peering.mailboxes.test_mail import apart, look_in, online


def holons_rows(machine):
    return {name: rows for name, rows in machine.store.contents().items() if name not in OF_NODE}


async def names(machine):
    return [(each.name, each.health) for each in (await machine.node.status()).holons]


async def test_it_takes_its_id_history_peers_tasks_secrets_and_timers_along(cluster, deal):
    a, b = await cluster.pair()
    await deal(b, a, price=3)
    await a.secret.set("KEY", "hunter2")
    working = await deal(b, a, None, end=None, deadline="1h")
    before, old = await a.history(), a.machine
    new = await cluster.machine()
    await new.holon("neighbour")
    a = await move(a, new)
    assert (await a.history())[: len(before)] == before
    assert (await a.verify()).ok and (await new.node.doctor()).ok
    assert new.keys.secrets(a.id) == {"KEY": "hunter2"}
    assert [each.balance for each in await a.balances()] == [3]
    await old.crash()
    await settle(3600)
    assert len(await a.history("task.overdue")) == 1
    await a.task.complete(working.id, "done")
    await b.send("alder", "found you")
    await settle()
    assert (await b.state(working), await a.texts()) == ("completed", ["found you"])
    assert (await b.verify()).ok


async def test_nothing_of_it_stays_behind_and_nothing_of_its_neighbours_goes(cluster, deal):
    a, b = await cluster.pair()
    await deal(a, b, None, end=None, deadline="1h")
    await a.secret.set("KEY", "hunter2")
    old, keys = a.machine, set(a.machine.keys._keys)
    stays, friend = await old.holon("stays"), await cluster.holon("friend")
    await cluster.connect(stays, friend)
    new = await cluster.machine()
    await move(a, new)
    assert {key[:4] for rows in holons_rows(old).values() for key in rows} == {(2).to_bytes(4)}
    traces = {
        name
        for name, rows in old.store.contents().items()
        if any(a.id.encode() in k + v for k, v in rows.items())
    }
    assert traces == {"seats", "forwards"}
    assert not keys & set(old.keys._keys) and not old.keys.secrets(a.id)
    arrived = repr(new.store.contents())
    assert stays.id not in arrived and friend.id not in arrived
    with pytest.raises(HolonError, match="no holon called"):
        await a.send("birch", "from the old node")


async def test_what_was_undelivered_goes_first_unchanged_through_several_new_seats(cluster):
    a, b = await cluster.pair()
    await b.allow("alder", ["message"])
    await settle()
    await b.machine.crash()
    await a.send("birch", "first seat")
    refused = await a.task.offer("birch", "not allowed", domain="water")
    a = await move(a, await cluster.machine())
    await a.send("birch", "second seat")
    await a.key.change()
    await a.send("birch", "third seat")
    a = await move(a, await cluster.machine())
    await a.send("birch", "fourth seat")
    await b.machine.start()
    await settle(60)
    assert await b.texts() == ["first seat", "second seat", "third seat", "fourth seat"]
    assert await a.state(refused) == "rejected"
    assert (await a.standing()).undelivered == 0
    assert (await a.verify()).ok and (await b.verify()).ok


async def test_a_peer_that_cannot_be_dialled_is_told_by_the_old_node(cluster):
    a, b = await cluster.pair()
    await b.machine.crash()
    old, a = a.machine, await move(a, await cluster.machine())
    await old.restart()
    b.machine.ip = cluster.lan.new_ip()
    await b.machine.start()
    await b.send("alder", "from a new address")
    await settle(60)
    assert await a.texts() == ["from a new address"]


async def test_it_can_leave_a_peer_on_its_node_join_another_and_come_back(cluster):
    a, b = await cluster.pair()
    first, c = a.machine, await a.machine.holon("cedar")
    await cluster.connect(a, c)
    for turn, machine in enumerate([b.machine, first, b.machine, first]):
        a = await move(a, machine)
        for other in (b, c):
            await other.send("alder", f"{other.name} {turn}")
            await a.send(other.name, str(turn))
            await settle(5)
    assert await a.texts() == [f"{name} {turn}" for turn in range(4) for name in ("birch", "cedar")]
    assert await b.texts() == await c.texts() == ["0", "1", "2", "3"]


async def test_a_request_that_waited_for_the_owner_can_be_approved_on_the_new_node(cluster):
    a, b = await cluster.holon("alder", publish=True), await cluster.holon("birch")
    await b.connect(a.id, at=(await a.machine.node.status()).addresses[0])
    a = await move(a, await cluster.machine())
    await a.approve("birch")
    await settle(70)
    await b.send("alder", "hello")
    await settle(5)
    assert await a.texts() == ["hello"]


async def test_a_ticket_is_good_once_for_an_hour_and_a_refusal_leaves_the_holon_untouched(cluster):
    a, b = await cluster.pair()
    new, crowded = await cluster.machine(), await cluster.holon("Alder")
    expired = (await new.node.move.here()).ticket
    await settle(3601)
    cancelled = (await new.node.move.here()).ticket
    assert (await new.node.move.cancel()).tickets == 2
    used, before = (await new.node.move.here()).ticket, await a.history()
    await b.move(" \n".join([used[:40], used[40:].upper()]))
    gone = await cluster.machine()
    unreachable = (await gone.node.move.here()).ticket
    await gone.crash()
    for ticket, words in [
        (expired, "expired"),
        (cancelled, "expired"),
        (used, "has been used"),
        (used[:-3], "typo"),
        (unreachable, "port is closed"),
        ((await crowded.invite()).ticket, "one for `holon-node join`"),
        ((await a.machine.node.move.here()).ticket, "This node made"),
        ((await crowded.machine.node.move.here()).ticket, "already has a holon called"),
    ]:
        with pytest.raises(HolonError, match=words):
            await a.move(ticket)
    assert {each.type for each in (await a.history())[len(before) :]} <= {"connection.card_changed"}


async def test_a_full_disk_on_the_new_node_calls_the_move_off_and_the_ticket_works_again(
    cluster, monkeypatch
):
    a, b = await cluster.pair()
    new = await cluster.machine()
    ticket, unload = (await new.node.move.here()).ticket, destination_side._unload

    async def fill_up(*arguments):
        new.store.full = True
        await unload(*arguments)

    with monkeypatch.context() as patch, pytest.raises(HolonError, match=r"disk is full.*alder stays here"):
        patch.setattr(destination_side, "_unload", fill_up)
        await a.move(ticket)
    await a.send("birch", "still here")
    new.store.full = False
    await settle(120)
    assert await b.texts() == ["still here"]
    assert not holons_rows(new) and not new.keys._keys
    await a.move(ticket)
    assert await names(new) == [("alder", "ok")]


async def test_a_removed_holon_frees_its_name_and_leaves_no_row_key_or_timer(cluster, deal):
    a, b = await cluster.pair()
    await deal(a, b, None, end=None, deadline="1h")
    with pytest.raises(HolonError, match="has left this node"):
        with trio.fail_after(10):
            cluster.nursery.start_soon(Call(a.machine.runtime, a.id).decide, residence.remove)
            await a.events(after=10**6, wait="1h")
    await b.send("alder", "anyone?")
    await settle(7200)
    assert not holons_rows(a.machine) and not a.machine.keys._keys and not a.machine.store.tables["timers"]
    assert (await a.machine.holon("alder")).id != a.id


async def test_its_folder_goes_along(nursery, tmp_path):
    cluster = Cluster(nursery)
    a, new = await cluster.holon("alder"), await cluster.machine()
    here, there = Home(tmp_path / "old"), Home(tmp_path / "new")
    a.machine.runtime.home, new.runtime.home = here, there
    files = {"empty": b"", "deep/er/big": cluster.random.randbytes(700_000)}
    for name, data in files.items():
        (path := here.folder_of(a.id) / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    await a.move((await new.node.move.here()).ticket)
    await residence.purged(a.machine.runtime, a.id)
    assert {name: (there.folder_of(a.id) / name).read_bytes() for name in files} == files
    assert not here.folder_of(a.id).exists()
    assert (await Resident(new, a.name, a.id).verify()).ok


async def test_a_holon_that_moves_between_two_visits_to_the_mailbox_loses_no_mail(cluster):
    a, b, _ = await apart(cluster)
    async with online(b):
        await b.send("alder", "to the old seat")
    cluster.lan.cut_off.add(a.machine.ip)
    await a.machine.start()
    await a.send("birch", "from the old seat")
    cluster.lan.cut_off.clear()
    old, a = a.machine, await move(a, await cluster.machine())
    await a.send("birch", "from the new seat")
    await settle(30)
    await old.crash()
    await a.machine.crash()
    await look_in(b, a, b, a, b, a)
    assert await b.texts() == ["from the old seat", "from the new seat"]
    assert await a.texts() == ["to the old seat"]


@pytest.mark.parametrize("block", [False, True])
async def test_a_former_peer_can_still_end_a_task_with_it(cluster, deal, block):
    a, b = await cluster.pair()
    task = await deal(a, b, None, end=None)
    await a.disconnect("birch", block=block)
    await settle()
    a = await move(a, await cluster.machine())
    await b.task.complete(task.id, "watered")
    await settle(60)
    assert await a.state(task) == "completed"


async def test_a_blocked_holon_with_no_open_task_is_not_told_where_it_went(cluster):
    a, b = await cluster.pair()
    await a.disconnect("birch", block=True)
    await settle()
    await move(a, await cluster.machine())
    assert not a.machine.store.tables["forwards"]
    assert routes.route_to(Call(b.machine.runtime, b.id).scope(), a.id).node == a.machine.id


async def test_a_command_that_was_waiting_as_it_left_is_refused(cluster):
    a, b = await cluster.pair()
    call = Call(a.machine.runtime, a.id)
    assert call.holon_id == a.id
    await move(a, await cluster.machine())
    with pytest.raises(HolonError, match="handed to another node"):
        await call.decide(lambda step: outbox.post(step, b.id, "message", Value()))


async def test_its_open_request_is_repeated_on_a_link_that_the_new_node_has_already(cluster):
    a, b = await cluster.pair()
    neighbour = await cluster.holon("cedar")
    await cluster.connect(neighbour, b)
    await a.disconnect("birch")
    await settle()
    b.machine.store.full = True
    with pytest.raises(HolonError):
        await a.connect("birch")
    await settle()
    a = await move(a, neighbour.machine)
    b.machine.store.full = False
    await settle(8)
    assert (await b.peer(a)).state == "pending"
