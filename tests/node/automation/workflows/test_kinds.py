"""A feature above can add a kind of track, and say which grants its functions need."""

import pytest

from holon_node.automation.sandbox.code_runner import run_code
from holon_node.automation.workflows import waits
from holon_node.automation.workflows.feature import workflows
from holon_node.automation.workflows.track_kinds import Done, Suspended, TrackKind
from holon_node.core.errors import HolonError
from holon_node.core.features import Features
from holon_node.upkeep.holons.config_parser import parse
from tests.kit import cluster as kit
from tests.kit.cluster import settle
from tests.kit.groups import code, emit, group, states, values


async def delegate(turn):
    if turn.woken is not None:
        return Done(turn.woken.value["result"] if isinstance(turn.woken, Done) else turn.woken.kind)
    if (task := turn.memo) is None:
        task = (await run_code(turn.caller, "task.offer('birch', 'Pour', domain='water').id")).value
        await turn.keep(task)
    await run_code(turn.caller, "send('birch', 'please')\nsleep(5)")
    return Suspended(task, waits.for_task(task), timeout_ms=120_000)


@pytest.mark.parametrize("value", [40, "timeout"])
async def test_a_track_that_works_can_give_up_its_slot_and_go_on_after_a_restart(cluster, monkeypatch, value):
    others = [each for each in kit.FEATURES if "groups" not in [section.name for section in each.sections]]
    monkeypatch.setattr(
        kit, "FEATURES", [*others, workflows(TrackKind(key="delegate", setting=bool, work=delegate))]
    )
    a, b = await cluster.pair()
    await a.apply(group("g", {"name": "a", "delegate": True}, on="go", may=["task", "send"]))
    await emit(a)
    await emit(a)
    for _ in range(2):
        await a.machine.restart()
        await settle(30)
    assert await states(a) == ["waiting"] * 2 and await b.texts() == ["please"] * 2
    for task in (await b.task.list()).tasks if value == 40 else ():
        await b.task.accept(task.id)
        await b.task.complete(task.id, 40)
    await settle(120)
    assert await values(a) == [value] * 2 and not a.machine.store.tables["run_memos"]


def test_a_feature_says_which_grants_its_functions_need():
    sections = Features([workflows(needs=[lambda name: ["timers"] * name.startswith("bell.")])]).sections
    assert parse(group("g", code("bell.ring()"), on="go", may="timers"), "holon.toml", sections)
    with pytest.raises(HolonError, match='Add "timers"'):
        parse(group("g", code("bell.ring()"), on="go"), "holon.toml", sections)
