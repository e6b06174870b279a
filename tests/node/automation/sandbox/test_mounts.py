"""Mounted instances: their state, their watching, and their supervision."""

from itertools import pairwise

import pytest
import trio

from holon_node import HolonError
from holon_plugins import Usage
from tests.kit.cluster import settle
from tests.node.automation.sandbox.guests import TALLY, add, data_of, error, value

FRAGILE = """
calls = 0
@function(effect="once")
def act(how: str) -> list[int]:
    global calls
    calls += 1
    saved["calls"] = saved.get("calls", 0) + 1
    exec(how)
    return [calls, saved["calls"]]
"""


def act(how):
    return f"plugins.fragile.act({how!r})"


async def test_an_exception_leaves_the_instance_and_names_the_plugins_line(holon):
    await add(holon, "fragile", FRAGILE)
    assert "plugins.fragile.act failed at its line 9: ZeroDivisionError" in await error(holon, act("1 / 0"))
    assert await value(holon, act("print('hello')")) == [2, 2]
    assert (await holon.plugin.show("fragile")).output == ("hello",)


@pytest.mark.parametrize(
    ("how", "kind"),
    [
        ("while True: pass", "cpu"),
        ("sleep(3600)", "time"),
        ("bytes(10**9)", "memory"),
        ("import json; json.loads('[' * 10**6)", "stack"),
        ("while True: print('x' * 9999)", "output"),
    ],
)
async def test_a_limit_ends_the_instance_and_the_next_call_gets_a_new_one_with_saved(holon, how, kind):
    await holon.apply('[sandbox]\ncpu = "1s"')
    await add(holon, "fragile", FRAGILE)
    assert (await holon.plugin.call("fragile", "act", {"how": how})).error.kind == kind
    assert await value(holon, act("")) == [1, 2]
    assert [each["kind"] for each in await data_of(holon, "plugin.failed")] == [kind]


async def test_a_caller_that_goes_away_does_not_take_the_instance_with_it(holon):
    await add(holon, "fragile", FRAGILE)
    with trio.move_on_after(1):
        await holon.code(act("sleep(5)"))
    assert await value(holon, act("")) == [2, 2]


async def test_a_node_that_stops_during_a_call_says_so(holon, nursery):
    await add(holon, "fragile", FRAGILE)

    async def crash():
        await settle()
        await holon.machine.crash()

    nursery.start_soon(crash)
    with pytest.raises(HolonError, match="stopped while fragile was working"):
        await holon.plugin.call("fragile", "act", {"how": "sleep(5)"})


async def test_restarts_back_off_and_do_not_fill_the_history(holon):
    body = FRAGILE + "@on_start\ndef begin():\n    emit('began')\n    1 / 0"
    await add(holon, "fragile", body, grant=["emit"])
    await settle(1200)
    times = [each.time.timestamp() for each in await holon.history("began")]
    gaps = [round(later - earlier, 1) for earlier, later in pairwise(times)]
    assert gaps == [0, 0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
    assert [each["in_a_row"] for each in await data_of(holon, "plugin.failed")] == [1, 2, 4, 8]
    assert "keeps failing" in await error(holon, act(""))
    assert (await holon.plugin.show("fragile")).state == "restarting"
    await add(holon, "fragile", FRAGILE)
    assert await value(holon, act("")) == [1, 1]


async def test_a_grant_starts_a_plugin_that_was_waiting_for_it(holon):
    await add(holon, "bell", "@on_start\ndef begin(): emit('began')")
    await settle(1000)
    await holon.grant("bell", ["emit"])
    await settle()
    assert await data_of(holon, "began") == [{}]


async def test_a_watcher_keeps_its_state_through_a_failed_poll_and_resumes_after_a_restart(holon):
    body = """
    polls = 0
    @every(seconds=60)
    def poll():
        global polls
        polls += 1
        emit("polled", {"n": polls})
        assert polls != 2, "the source is down"
    """
    await add(holon, "eye", body, grant=["emit"])
    await settle(150)
    await holon.machine.restart()
    await settle()
    assert [each["n"] for each in await data_of(holon, "polled")] == [1, 2, 3, 1]
    assert "the source is down" in (await data_of(holon, "plugin.failed"))[0]["text"]


async def test_doctor_drops_a_failure_for_want_of_a_grant_once_that_is_given(holon):
    await add(holon, "eye", "@every(seconds=60)\ndef poll(): emit('polled')")
    await settle()
    assert "ago: The plugin eye failed" in str(await holon.machine.node.doctor())
    await holon.grant("eye", ["emit"])
    await settle(61)
    assert "eye failed" not in str(await holon.machine.node.doctor())


async def test_a_watchers_events_are_held_to_their_rate(holon):
    body = "@every(seconds=1)\ndef flood():\n    while True: emit('tick')"
    await add(holon, "flood", body, grant=["emit"])
    await settle(20)
    assert 1000 <= len(await holon.history("tick")) <= 1000 + 10 * 20
    assert "too fast" in (await holon.plugin.show("flood")).problem
    assert len(await holon.history("plugin.failed")) >= 1


async def test_a_busy_watcher_is_held_to_its_share_of_a_core(holon, monkeypatch):
    monkeypatch.setattr("holon_node.automation.sandbox.handler_triggers.Usage", lambda: Usage(cpu_s=10))
    await add(holon, "busy", "@every(seconds=0.1)\ndef work(): emit('worked')", grant=["emit"])
    await settle(480)
    assert len(await holon.history("worked")) == 10


async def test_a_timer_fires_once_even_if_the_node_was_down(holon):
    body = """
    @function(effect="idempotent")
    def arm() -> None:
        for name in ("moved", "moved", "cancelled", "again"): timers.set(name, "1h")
        timers.cancel("cancelled")
    @on_timer
    def due(name):
        emit("due", {"name": name})
        if name == "again" and "again" not in saved:
            saved["again"] = True
            timers.set("again", 60)
    """
    await add(holon, "clock", body, grant=["emit"])
    await value(holon, "plugins.clock.arm()")
    await holon.machine.crash()
    await settle(7200)
    await holon.machine.start()
    await settle(7200)
    await holon.machine.restart()
    await settle(7200)
    assert sorted(each["name"] for each in await data_of(holon, "due")) == ["again", "again", "moved"]


async def test_code_that_sleeps_or_spins_is_stopped_and_the_rest_starts_and_runs(cluster):
    """User code that blocked everything else, as reported at
    https://github.com/kizniche/Mycodo/issues/1074
    """
    alder, birch = await cluster.pair()
    await alder.apply('[sandbox]\ncpu = "1s"')
    await add(alder, "a_sleeper", "import time\n@on_start\ndef begin():\n    while True: time.sleep(7)")
    await add(
        alder,
        "a_spinner",
        "@on_start\ndef begin():\n    while 'spun' not in saved: saved['spun'] = 1; exec('while 1: 0')",
    )
    await alder.plugin.add("tally.py", source=TALLY)
    await alder.machine.restart()
    await birch.send("alder", "Are you there?")
    await settle(10)
    assert await alder.texts() == ["Are you there?"]
    assert await value(alder, "plugins.tally.add(1)") == 1
    await settle(30)
    failed = {(each["name"], each["kind"]) for each in await data_of(alder, "plugin.failed")}
    assert failed == {("a_sleeper", "time"), ("a_spinner", "cpu")}


async def test_a_fault_of_the_machine_under_a_watcher_does_not_take_the_node_down(holon, monkeypatch, caplog):
    def no_thread(*arguments, **options):
        raise RuntimeError("can't start new thread")

    await add(holon, "eye", "@every(seconds=60)\ndef look(): emit('seen')", grant=["emit"])
    await settle()
    with monkeypatch.context() as patch:
        patch.setattr(trio.lowlevel, "start_thread_soon", no_thread)
        await settle(70)
    assert "can't start new thread" in caplog.text
    caplog.clear()
    await settle(10)
    assert len(await holon.history("seen")) == 2
