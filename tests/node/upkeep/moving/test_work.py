"""Runs, plugins and served tasks go on after a move, and are never repeated on a guess after a restore."""

from unittest.mock import patch

import pytest
import trio

from holon_node import HolonError
from holon_node.core.holons import all_holons
from tests.kit.cluster import Resident, settle
from tests.kit.groups import TALLY, code, counts, emit, group, states, values, wait
from tests.kit.homes import back_up, move, restore
from tests.kit.models import reply
from tests.node.automation.agents.holons import answer_of, failure_of, thinker
from tests.node.automation.sandbox.guests import add, data_of, value
from tests.node.automation.teams.test_children import ended
from tests.node.devices.setups import armed, as_code

MAY = ["plugins.tally"]
CLOCK = """
@function(effect="idempotent")
def arm() -> None:
    timers.set("soon", "1h")
    timers.set("later", "9h")
@on_timer
def due(name):
    emit("due", {"name": name})
@on_start
def begin():
    emit("begun")
"""


async def counting(cluster, config):
    a = await cluster.holon("alder")
    await a.plugin.add("tally.py", source=TALLY)
    await a.apply(config)
    return a


async def test_a_run_in_mid_call_finishes_the_call_here_and_the_rest_there(cluster):
    work = code("plugins.tally.add('first', 5)\nplugins.tally.add('second')")
    a = await counting(cluster, group("g", work, wait(delay="1h"), code("7", "end"), on="go", may=MAY))
    first = a.machine
    await emit(a)
    await emit(a)
    a = await move(await move(a, await cluster.machine()), first)
    await settle(3700)
    assert (await counts(a), await values(a)) == ({"first": 2, "second": 2}, [7, 7])


async def test_work_that_does_not_end_calls_the_move_off_and_is_not_harmed(cluster):
    a, b = await cluster.pair()
    await a.apply(group("g", code("sleep(50)\n7", timeout="5m"), on="go"))
    await emit(a)

    async def water():
        await trio.sleep(45)
        return "wet"

    await cluster.nursery.start(a.serve, "water", water)
    task = await b.task.offer("alder", "Water", domain="water")
    await settle()
    new = await cluster.machine()
    with pytest.raises(HolonError, match=r"a program is working on task.*alder stays here"):
        await move(a, new)
    await settle(120)
    assert (await b.state(task), await values(a)) == ("completed", [7])


async def test_a_schedule_and_a_plugins_timers_fire_once_on_the_new_node(cluster):
    a = await cluster.holon("alder")
    await a.apply(group("hourly", code("1"), schedule={"every": "1h"}))
    await add(a, "clock", CLOCK, grant=["emit"])
    await value(a, "plugins.clock.arm()")
    a = await move(a, await cluster.machine())
    await settle(3 * 3600 + 60)
    assert await values(a) == [1, 1, 1] and await data_of(a, "due") == [{"name": "soon"}]
    assert len(await a.history("begun")) == 2


async def test_after_recover_no_run_event_schedule_or_timer_is_repeated_on_a_guess(cluster, tmp_path):
    config = group("waits", wait(delay="1h"), code("plugins.tally.add('waits')"), on="go", may=MAY)
    config += group("busy", code("sleep(20)\nplugins.tally.add('busy')"), on="go", may=MAY)
    config += group("every", code("plugins.tally.add('every')"), schedule={"every": "90m"}, may=MAY)
    config += group("cron", code("plugins.tally.add('cron')"), schedule={"cron": "0 9 * * *"}, may=MAY)
    a = await counting(cluster, config)
    await add(a, "clock", CLOCK, grant=["emit"])
    await value(a, "plugins.clock.arm()")
    await emit(a)
    await emit(a)
    file = await back_up(a, tmp_path / "backup")
    await settle(2 * 3600)
    assert await counts(a) == {"waits": 2, "busy": 2, "every": 1, "cron": 1}
    await a.machine.crash()
    a = await restore(cluster, a, file)
    await settle(600)
    assert len(await a.history("begun")) == 1
    await a.recover()
    await settle(3600)
    assert (await counts(a), await data_of(a, "due")) == ({}, [])
    assert await states(a) == ["interrupted"] * 3
    assert [each["group"] for each in await data_of(a, "run.skipped")] == ["busy"]
    assert [each["timers"] for each in await data_of(a, "plugin.timers_skipped")] == [["soon"]]

    await a.run.retry((await a.run.list(group="busy"))[0].id)
    await emit(a, seconds=7 * 3600)
    assert await counts(a) == {"waits": 1, "busy": 2, "every": 5}
    assert await data_of(a, "due") == [{"name": "later"}]


async def test_after_recover_no_program_takes_up_a_task_that_its_earlier_self_had(cluster, tmp_path):
    a, b = await cluster.pair()
    calls = []

    async def water():
        calls.append("water")
        await trio.sleep(30)

    with trio.CancelScope() as serving:
        async with trio.open_nursery() as nursery:
            await nursery.start(
                lambda task_status: a.serve("water", water, idempotent=True, task_status=task_status)
            )
            done = await b.task.offer("alder", "Water", domain="water")
            waiting = await b.task.offer("alder", "Weed", domain="weeds")
            await settle()
            file = await back_up(a, tmp_path / "backup")
            await settle(60)
            serving.cancel()
    await a.machine.crash()
    a = await restore(cluster, a, file)
    await a.recover()
    for domain in ("water", "weeds"):
        await cluster.nursery.start(
            lambda task_status, d=domain: a.serve(d, water, idempotent=True, task_status=task_status)
        )
    await settle(120)
    assert calls == ["water"]
    assert [await side.state(task) for task in (done, waiting) for side in (a, b)] == ["completed"] * 2 + [
        "rejected"
    ] * 2


async def test_an_output_is_made_safe_before_a_move_and_arrives_disarmed_with_its_usage(cluster):
    a, relay = await armed(cluster)
    await a.outputs.on("valve", "5m")
    await settle(60)
    a = await move(a, await cluster.machine())
    status = await a.outputs.status("valve")
    assert (relay.is_on, status.armed, round(status.used_s)) == (False, False, 60)


async def test_after_recover_an_output_stays_disarmed_until_arm_which_warns(cluster, tmp_path):
    a, relay = await armed(cluster)
    file = await back_up(a, tmp_path / "backup")
    await a.machine.crash()
    a = await restore(cluster, a, file)
    with pytest.raises(HolonError, match="held"):
        await a.arm()
    await a.recover()
    await settle(5)
    with pytest.raises(HolonError, match="not armed"):
        await as_code(a, "outputs.on", name="valve", seconds=10)
    assert not relay.is_on and "unknown" in repr(await a.arm())
    await as_code(a, "outputs.on", name="valve", seconds=10)
    assert relay.is_on


async def test_a_private_child_does_not_move_and_its_parent_can_once_it_has_ended(cluster):
    parent, new = await cluster.holon("alder"), await cluster.machine()
    child = await parent.child.spawn("Sleep", code="sleep(5)")
    [made] = [each for each in all_holons(parent.machine.runtime.view) if each.parent]
    with pytest.raises(HolonError, match="private child"):
        await move(Resident(parent.machine, made.name, made.id), new)
    await ended(parent, child)
    assert (await (await move(parent, new)).verify()).ok


async def test_after_recover_the_days_budget_is_not_spent_a_second_time(cluster, tmp_path):
    a = await cluster.holon("alder", config=thinker(more="[budget]\nday = { turns = 1 }"))
    a.machine.models.script(reply("done"), forever=True)
    file = await back_up(a, tmp_path / "backup")
    await answer_of(a)
    await a.machine.crash()
    a = await restore(cluster, a, file)
    script = a.machine.models.script(reply("done"), forever=True)
    await a.recover()
    assert "before `recover`" in (await failure_of(a))[1] and not script.requests
    assert (await a.spending()).today.turns == 0
    await a.apply(thinker(more='[budget]\nday = { turns = 2, tokens = 6000000, money = 6, time = "5h" }'))
    await answer_of(a)
    assert (await failure_of(a))[0] == "budget"
    a.machine.clock.offset_ms += 86_400_000
    for _ in range(2):
        await answer_of(a)


@pytest.mark.parametrize("new_node", [False, True])
async def test_a_restored_node_makes_safe_a_gpio_line_that_it_had_armed_and_no_other(
    cluster, tmp_path, new_node
):
    a = await cluster.holon("bed", config="[outputs.valve]\ngpio = 4\n[outputs.spare]\ngpio = 5")
    await a.arm(["valve"])
    file = await back_up(a, tmp_path / "backup")
    await a.outputs.on("valve", "1m")
    await a.machine.crash()
    with patch("tests.kit.cluster.Hardware", return_value=a.machine.hardware):
        a = await restore(cluster, a, file, new_node=new_node)
    await settle()
    assert a.machine.hardware.levels == {4: new_node}  # another node has other wires
