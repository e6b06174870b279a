"""`remove`: outputs safe, tasks ended, peers told, nothing left, and nothing claimed that is not known."""

import pytest
import trio

from holon_node import HolonError
from holon_node.core.holons import all_holons
from holon_node.core.operations import Call
from holon_node.dashboard import logins
from holon_node.removal import goodbyes
from holon_node.upkeep.stand_ins import lifecycle as stand_ins
from holon_protocol.charters import Charter
from tests.kit.cluster import settle
from tests.kit.homes import back_up, restore
from tests.kit.ports import OF_NODE
from tests.node.automation.sandbox.guests import add
from tests.node.automation.teams.test_children import SLEEPER
from tests.node.automation.teams.test_teams import form, hire
from tests.node.devices.setups import armed
from tests.node.upkeep.moving.conftest import cheap_passphrases  # noqa: F401


def left_on(machine):
    """Each table and key that still belongs to some holon."""
    tables = {name for name in machine.store.contents() if name not in OF_NODE}
    tables |= machine.store.contents().keys() & {
        "holons",
        "holon_names",
        "tokens",
        "web_logins",
        "removals",
        "timers",
    }
    return {
        *tables,
        *machine.keys._keys,
        *(holon for holon, secrets in machine.keys._secrets.items() if secrets),
    }


async def test_its_tasks_end_its_peers_are_told_and_nothing_of_it_is_left(cluster):
    a, b = await cluster.pair()
    await a.secret.set("KEY", "hunter2")
    await a.token.new("program", ["send"])
    tasks = [await x.task.offer(y.name, "Water", domain="water") for x, y in ((a, b), (a, b), (b, a), (b, a))]
    await settle()
    await b.task.accept(tasks[0].id)
    await a.task.accept(tasks[2].id)
    await a.child.spawn("Sleep", sources=SLEEPER)
    await settle()
    removed = await a.machine.node.remove("Alder")
    assert (removed.told, removed.untold, removed.until, len(removed.children)) == (("birch",), (), None, 1)
    assert [await b.state(each) for each in tasks] == ["cancelled", "withdrawn", "failed", "rejected"]
    assert (await b.peer(a)).state == "disconnected" and (await b.standing()).undelivered == 0
    assert not left_on(a.machine)
    assert (await a.machine.holon("alder")).id != a.id


async def test_a_running_output_goes_off_first(cluster):
    holon, relay = await armed(cluster)
    await holon.outputs.on("valve", "5m")
    removed = await holon.machine.node.remove(holon.name)
    assert (removed.safe, removed.warnings, relay.is_on) == (("valve",), (), False)
    await settle(60)
    assert not left_on(holon.machine)


async def test_an_unconfirmed_off_refuses_it_and_the_holon_works_on_unless_it_is_forced(cluster):
    holon, relay = await armed(cluster)
    await holon.outputs.on("valve", "5m")
    relay.ignores = lambda topic, text: True
    with pytest.raises(HolonError, match=r"was not removed. valve is not confirmed safe.*--force"):
        await holon.machine.node.remove(holon.name)
    relay.ignores = lambda topic, text: False
    await settle(120)
    await holon.outputs.on("valve", "5m")
    assert relay.is_on
    relay.ignores = lambda topic, text: True
    removed = await holon.machine.node.remove(holon.name, force=True)
    assert removed.safe == () and "valve is not confirmed safe" in removed.warnings[0]


async def test_a_peer_that_is_away_is_named_and_is_told_when_it_is_back(cluster):
    a, b = await cluster.pair()
    neighbour, ticket = await a.machine.holon("cedar"), (await a.invite()).ticket
    await a.secret.set("KEY", "hunter2")
    await b.machine.crash()
    await settle(60)
    removed = await a.machine.node.remove("alder")
    assert (removed.told, removed.untold) == ((), ("birch",)) and removed.until is not None
    assert not a.machine.keys.secrets(a.id)
    assert [each.name for each in (await a.machine.node.status()).holons] == ["cedar"]
    assert (await a.machine.node.holon().key.show()).id == neighbour.id
    assert any("yet to tell birch" in each.text for each in (await a.machine.node.doctor()).findings)
    with pytest.raises(HolonError):
        await (await cluster.holon("late")).join(ticket)
    await a.machine.restart()
    await b.machine.start()
    await settle(120)
    assert (await b.peer(a)).state == "disconnected"
    assert [each.name for each in all_holons(a.machine.runtime.view)] == ["cedar"]


@pytest.mark.parametrize("by", ["a week", "now"])
async def test_a_peer_that_never_comes_back_does_not_keep_it_for_ever(cluster, by):
    a, b = await cluster.pair()
    await b.machine.crash()
    await a.machine.node.remove("alder")
    if by == "now":
        removed = await a.machine.node.remove(a.id, now=True)
        assert (removed.name, removed.untold, removed.until) == ("alder", ("birch",), None)
    else:
        a.machine.clock.offset_ms += goodbyes.PATIENCE_MS
        await settle(10)
    assert not left_on(a.machine)


@pytest.mark.parametrize("commits", range(6))
async def test_a_crash_at_any_commit_leaves_it_whole_or_finishes_the_removal(cluster, commits):
    a, b = await cluster.pair()
    await a.secret.set("KEY", "hunter2")
    last = a.machine.runtime.writer.commits + commits
    async with trio.open_nursery() as nursery:
        nursery.start_soon(a.machine.node.remove, "alder")
        with trio.move_on_after(5):
            while a.machine.runtime.writer.commits < last:
                await trio.sleep(0.0005)
        nursery.cancel_scope.cancel()
    await a.machine.restart()
    await settle(60)
    if commits == 0:
        await a.send("birch", "still here")
        assert a.machine.keys.secrets(a.id)
    else:
        assert not left_on(a.machine) and (await b.peer(a)).state == "disconnected"


async def test_removing_a_held_copy_leaves_the_real_one_its_peers(cluster, tmp_path):
    a, b = await cluster.pair()
    copy = await restore(cluster, a, await back_up(a, tmp_path / "backup"), new_node=True)
    removed = await copy.machine.node.remove("alder")
    await settle(60)
    assert (removed.told, removed.untold) == ((), ("birch",)) and "held" in removed.warnings[0]
    assert not left_on(copy.machine) and (await b.peer(a)).state == "connected"


async def test_a_backup_made_before_its_peers_were_told_does_not_bring_it_back(cluster, tmp_path):
    a, b = await cluster.pair()
    cedar = await a.machine.holon("cedar")
    await b.machine.crash()
    await a.machine.node.remove("alder")
    cedar = await restore(cluster, cedar, await back_up(cedar, tmp_path / "backup"))
    assert not (await cedar.machine.node.recover_all()).left
    await settle(10)
    assert [each.name for each in all_holons(cedar.machine.runtime.view)] == ["cedar"]


async def test_removing_a_child_leaves_its_parent_with_an_ended_task(cluster):
    parent = await cluster.holon("alder")
    child = await parent.child.spawn("Sleep", sources=SLEEPER)
    await settle()
    assert (await parent.machine.node.remove(child.id)).told == ("alder",)
    await settle(60)
    assert (await parent.child.status(child.id)).state == "failed"
    assert [each.name for each in all_holons(parent.machine.runtime.view)] == ["alder"]


@pytest.mark.parametrize("name", ["crew", "founder"])
async def test_a_team_is_dissolved_when_it_or_its_founder_is_removed(cluster, name):
    founder = await cluster.holon("founder")
    member = await hire(cluster, founder, "ada")
    team = await form(founder, roles={"sums": {}})
    removed = await founder.machine.node.remove(name)
    await settle(60)
    assert (
        "ada" in removed.told and removed.until is None and (await member.peer(team)).state == "disconnected"
    )
    if name == "crew":
        assert (await founder.team.show("crew")).state == "dissolved"
    else:
        assert not left_on(founder.machine)


async def test_its_plugins_and_logins_end_at_once_though_a_peer_has_yet_to_be_told(cluster):
    a, b = await cluster.holon("anna", human=True), await cluster.holon("birch")
    await cluster.connect(a, b)
    await add(a, "eye", "@every(seconds=10)\ndef look(): emit('seen')", grant=["emit"])
    await Call(a.machine.runtime).decide(lambda step: logins.issue(step, "own", 3_600_000))
    await b.machine.crash()
    await settle(60)
    assert await a.history("seen")
    await a.machine.node.remove("anna")
    await settle()
    before = await a.history()
    await settle(60)
    await a.machine.restart()
    await settle(60)
    assert await a.history() == before and not a.machine.store.tables["web_logins"]


async def test_an_outside_peer_goes_with_its_host_and_is_not_said_to_be_told(cluster):
    a = await cluster.holon("alder")
    await Call(a.machine.runtime).decide(lambda step: stand_ins.create(step, "key", "agent", Charter()))
    await settle()
    removed = await a.machine.node.remove("alder")
    assert (removed.told, removed.untold) == ((), ()) and not left_on(a.machine)


async def test_a_wrong_name_removes_nothing(cluster):
    a = await cluster.holon("alder")
    with pytest.raises(HolonError, match=r"no holon called 'aldre'\. It has alder"):
        await a.machine.node.remove("aldre")
