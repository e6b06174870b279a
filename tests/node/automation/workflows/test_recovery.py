"""Crashes: no `once` call happens twice, and no event is skipped."""

import random
from itertools import count

import pytest
import trio

from holon_node.core.errors import HolonError
from tests.conftest import SEED
from tests.kit.cluster import settle
from tests.kit.groups import TALLY, alerts, code, counts, emit, group, last_run, states, tracks, values, wait

POUR = code(
    "emit('before', streams=['s'])\nn = plugins.tally.add(seconds=10)\nemit('after', streams=['s'])\nn"
)
ACCESS = {"on": "go", "may": "plugins.tally", "writes": "s"}


async def cut_short(holon, *more, **keys):
    await holon.plugin.add("tally.py", source=TALLY)
    await holon.apply(group("g", POUR, *more, **ACCESS, **keys))
    await emit(holon)
    await holon.machine.restart()
    await settle(30)
    return await last_run(holon)


async def killed_at(holon, point):
    """Runs until the node dies at that commit: just before it at an even point, just after at an odd one."""
    store, reached, commits = holon.machine.store, trio.Event(), count()
    commit = store.commit

    async def dying(changes):
        is_last = next(commits) == point // 2
        if not is_last or point % 2:
            await commit(changes)
        if is_last:
            reached.set()
            await trio.sleep_forever()

    store.commit = dying
    await holon.machine.start()
    with trio.move_on_after(20):
        await reached.wait()
    await holon.machine.crash()
    del store.commit
    return reached.is_set()


@pytest.mark.slow
async def test_killed_at_every_point_of_a_run_no_call_happens_twice_and_no_event_is_skipped(cluster):
    machine = await cluster.machine()
    holon, peer = await machine.holon("alder"), await machine.holon("birch")
    await cluster.connect(holon, peer)
    await holon.plugin.add("tally.py", source=TALLY)
    first = """
n = event.data.n
saved["runs"] = saved.get("runs", 0) + 1
emit("began", {"n": n, "runs": saved["runs"]}, streams=["s"])
plugins.tally.add(f"a{n}")
send("birch", str(n))"""
    last = code("plugins.tally.add(f'b{event.data.n}')\nevent.data.n", "last")
    await holon.apply(
        group("g", code(first), wait(delay="1s"), last, on="go", may=["plugins", "send"], writes="s")
    )
    await holon.group.pause("g")
    for n in (1, 2):
        await emit(holon, n=n)
    await holon.group.resume("g")
    contents, doubts = machine.store.contents(), set()
    await machine.crash()
    for point in count():
        machine.store.restore(contents)
        if not await killed_at(holon, point):
            break
        await machine.start()
        await settle(5)
        for run in await holon.run.list(state="interrupted"):
            calls = [call for track in (await holon.run.show(run.id)).tracks for call in track.calls]
            (doubt,) = [call for call in calls if call.state == "begun"]
            happened = any(name in doubt.arguments for name in await counts(holon))
            doubts.add(happened)
            await holon.run.resolve(run.id, happened=happened)
        await settle(5)
        assert await counts(holon) == {"a1": 1, "a2": 1, "b1": 1, "b2": 1}, point
        began = [each.data for each in await holon.history("began")]
        assert began == [{"n": 1, "runs": 1}, {"n": 2, "runs": 2}], point
        assert sorted(await peer.texts()) == ["1", "2"] and sorted(await values(holon)) == [1, 2], point
        await machine.crash()
    assert point > 40 and doubts == {True, False}


async def test_a_crash_during_a_once_call_leaves_the_run_interrupted_and_the_owner_told(holon):
    """A run left as running after a crash, as reported at https://github.com/holon-run/holon/issues/3051"""
    run = await cut_short(holon)
    assert run.state == "interrupted" and "plugins.tally.add, which may or may not have happened" in run.note
    assert [(each.name, each.state) for each in run.tracks[0].calls] == [
        ("emit", "done"),
        ("plugins.tally.add", "begun"),
    ]
    await holon.machine.restart()
    await settle(30)
    assert len(await alerts(holon)) == 1 and await counts(holon) == {"total": 1}
    assert any("interrupted runs" in each.text for each in (await holon.machine.node.doctor()).findings)
    with pytest.raises(HolonError, match="runs resolve"):
        await holon.run.retry(run.id)
    await emit(holon, seconds=30)
    assert await states(holon) == ["interrupted", "completed"]


@pytest.mark.parametrize(("happened", "value", "total"), [(True, 77, 1), (False, 2, 2)])
async def test_the_owner_resolves_the_call_and_the_run_goes_on_from_it(holon, happened, value, total):
    run = await cut_short(holon)
    await holon.run.resolve(run.id, happened=happened, result=77)
    await settle(30)
    assert (await values(holon), await counts(holon)) == ([value], {"total": total})
    assert [each.type for each in await holon.history(stream="s")] == ["before", "after"]
    with pytest.raises(HolonError, match="no call in doubt"):
        await holon.run.resolve(run.id, happened=True)


@pytest.mark.parametrize(
    ("ruling", "state"),
    [
        (
            "{'happened': 'tally.add' in failure.calls[-1].name and 'total' in plugins.tally.counts()}",
            "completed",
        ),
        ("'fail'", "failed"),
        ("None", "interrupted"),
        ("1 / 0", "interrupted"),
    ],
)
async def test_a_recovery_track_decides_or_leaves_it_to_a_person(holon, ruling, state):
    run = await cut_short(holon, code(ruling, "recover"), recovery="recover")
    assert (run.state, await counts(holon)) == (state, {"total": 1})


async def test_an_interrupted_run_begins_a_rest_and_does_not_prolong_it(holon):
    await cut_short(holon, rest="10m")
    await emit(holon, seconds=600)
    assert await counts(holon) == {"total": 1}
    await emit(holon, seconds=30)
    assert await states(holon) == ["interrupted", "completed"]


async def test_a_track_with_no_call_in_doubt_just_goes_on_but_not_for_ever(holon):
    await holon.apply(group("g", code("emit('x', streams=['s'])\nsleep(10)"), on="go", writes="s"))
    await emit(holon)
    await holon.machine.restart()
    await settle(15)
    assert await states(holon) == ["completed"] and len(await holon.history("x")) == 1
    await emit(holon)
    for _ in range(5):
        await holon.machine.restart()
        await settle()
    assert "stopped 5 times" in (await last_run(holon)).note


async def test_a_track_that_takes_another_way_the_second_time_is_not_guessed_at(holon):
    source = """
try:
    emit('x', {'n': len(events(type='y').events)})
except BaseException:
    emit('x')
sleep(10)"""
    await holon.apply(group("g", code(source), on="go", may=["emit", "events"]))
    await emit(holon)
    await emit(holon, "y")
    await holon.machine.restart()
    await settle(15)
    run = await last_run(holon)
    assert run.state == "interrupted" and len(await holon.history("x")) == 1
    assert "When it was run again, it called emit with a change in data." in run.note
    await holon.run.retry(run.id, afresh=True)
    await settle(15)
    assert await states(holon) == ["completed"] and len(await holon.history("x")) == 2


async def test_a_track_that_changed_too_much_of_saved_to_recall_is_not_run_again(holon, monkeypatch):
    monkeypatch.setattr("holon_node.automation.workflows.journal.SAVED_BYTES", 500)
    await holon.apply(
        group("g", code("for _ in range(9):\n    saved['n'] = saved.get('n', 0) + 1\nsleep(9)"), on="go")
    )
    await emit(holon)
    await holon.machine.restart()
    await settle()
    assert await states(holon) == ["interrupted"]


async def test_a_time_limit_that_falls_in_a_once_call_is_not_retried(holon):
    await holon.plugin.add("tally.py", source=TALLY)
    await holon.apply(group("g", POUR | {"timeout": "3s", "retries": 3}, **ACCESS))
    await emit(holon, seconds=100)
    assert (await tracks(holon), await counts(holon)) == ({"work": "interrupted"}, {"total": 1})


async def test_a_run_that_was_cancelled_in_a_once_call_is_in_doubt_when_retried(holon):
    await holon.plugin.add("tally.py", source=TALLY)
    await holon.apply(group("g", POUR, **ACCESS))
    await emit(holon)
    run = await holon.run.cancel((await last_run(holon)).id)
    assert (await holon.run.retry(run.id)).state == "interrupted"


async def test_under_random_crashes_pauses_and_changes_each_event_has_its_effects_once(holon):
    chance = random.Random(SEED)

    def version():
        steps = (
            code("emit('left', event.data)\nsleep(0.02)\nemit('ping', event.data)", "left"),
            code("sleep(0.01)\nemit('right', event.data)", "right", after=[]),
            wait(
                event={"type": "ping", "where": {"n": {"same_as": "event.data.n"}}},
                keys={"after": ["left", "right"]},
            ),
            code("emit('joined', results.wait.data)"),
        )
        return group(
            "g", *steps, on=["go", f"x{chance.random()}"], may="emit", concurrency=chance.randint(1, 3)
        )

    await holon.apply(version())
    for n in range(25):
        await emit(holon, n=n, seconds=chance.random() / 15)
        upsets = (holon.machine.restart, lambda: holon.group.pause("g"), lambda: holon.apply(version()))
        await chance.choice(upsets)()
        if chance.random() < 0.7:
            await holon.group.resume("g")
    await holon.group.resume("g")
    await settle(10)
    for run in await holon.run.list(state="interrupted"):
        assert "stopped 5 times" in run.note
        await holon.run.retry(run.id)
    await settle(10)
    for type in ("left", "right", "joined"):
        assert sorted(each.data["n"] for each in await holon.history(type)) == list(range(25)), type
    woken_by = [each.cause.event for each in await holon.history("run.started")]
    assert woken_by == [each.seq for each in await holon.history("go")]


async def test_doctor_drops_an_alert_once_its_run_has_gone_on(holon):
    async def warnings():
        await settle(15)
        found = (await holon.machine.node.doctor()).findings
        return [f"{each.text} {each.fix}" for each in found if each.text.startswith("alder:")]

    asking = wait("ask", approval="owner", question="Go on?", keys={"repeat": {"times": 2}})
    run = await cut_short(holon, asking)
    assert any("is interrupted" in each for each in await warnings())
    await holon.run.resolve(run.id, happened=True)
    for approved in (True, False):
        question, count = await warnings()
        assert "Go on?" in question and "`holon-node approvals`" in count
        await holon.approval.answer(str(run.id), approved)
    assert await warnings() == []
    await holon.apply(group("g", code("1 / 0"), on="go"))
    await emit(holon)
    notice, alert = await warnings()
    assert "the latest run of the group g failed" in notice and "ZeroDivisionError" in alert
    await holon.apply(group("g", code("1"), on="go"))
    retried = await holon.run.retry((await last_run(holon)).id, latest=True)
    assert not retried.tracks[0].output and await warnings() == []
    assert (await holon.story(retried.id)).groups[0].reason == "it is about its own run"
