"""A run's way through its graph."""

import pytest

from holon_node.core.errors import HolonError
from tests.kit.cluster import settle
from tests.kit.groups import TALLY, alerts, code, counts, emit, group, last_run, states, tracks, values, wait


async def test_values_pass_from_track_to_track(holon):
    steps = (
        code("{'x': event.data.n + 1}", "a"),
        code("results.a.x * 2", "b"),
        code("[results.a.x, results.b]"),
    )
    await holon.apply(group("g", *steps, on="go"))
    await emit(holon, n=1)
    assert await values(holon) == [[2, 4]]


async def test_branches_run_side_by_side_and_join(holon):
    left, right = code("sleep(10)\n1", "left"), code("sleep(10)\n2", "right", after=[])
    await holon.apply(
        group("g", left, right, code("results.left + results.right", after=["left", "right"]), on="go")
    )
    await emit(holon, seconds=11)
    assert await values(holon) == [3]


@pytest.mark.parametrize(("n", "path"), [(10, "water"), (80, "drain")])
async def test_a_check_picks_the_path(holon, n, path):
    steps = (
        code("{'wet': event.data.n}", "look"),
        code("1", "water", when={"look.wet": {"below": 30}}),
        code("1", "after_water"),
        code("1", "drain", when={"look.wet": {"at_least": 30}}),
        code("sorted(results)", after=["after_water", "drain"]),
    )
    await holon.apply(group("g", *steps, on="go"))
    await emit(holon, n=n)
    assert await values(holon) == [sorted({"look", path} | ({"after_water"} if path == "water" else set()))]


@pytest.mark.parametrize(("n", "state", "rounds"), [(3, "completed", 3), (9, "failed", 4)])
async def test_a_loop_ends_at_its_condition_or_its_bound(holon, n, state, rounds):
    repeat = {"times": 4, "back_to": "pour", "until": {"look": True}}
    steps = (
        code("emit('poured', streams=['s'])\nrun.round", "pour"),
        wait(delay="1s"),
        code("results.pour >= event.data.n", "look", repeat=repeat),
        code("results.pour"),
    )
    await holon.apply(group("g", *steps, on="go", writes="s"))
    await emit(holon, n=n, seconds=20)
    assert (await states(holon), len(await holon.history("poured"))) == ([state], rounds)
    assert state == "completed" or "After 4 rounds" in (await last_run(holon)).note


async def test_retries_back_off_and_repeat_no_call_that_succeeded(holon):
    source = (
        "emit('x', streams=['s'])\nsaved['n'] = saved.get('n', 0) + 1\nassert saved['n'] == 3\nrun.attempt"
    )
    await holon.apply(group("g", code(source, retries=5, retry_after="10s"), on="go", writes="s"))
    await emit(holon, seconds=29)
    assert "attempt 3, after 20s" in (await last_run(holon)).note
    await settle(2)
    assert await values(holon) == [3] and len(await holon.history("x")) == 1


async def test_a_once_call_that_failed_part_way_is_not_retried_without_the_owner(holon):
    await holon.plugin.add("tally.py", source=TALLY)
    await holon.apply(group("g", code("plugins.tally.jam()", retries=3), on="go", may="plugins.tally"))
    await emit(holon, seconds=200)
    run = await last_run(holon)
    assert run.state == "failed" and "may have acted" in run.note and await counts(holon) == {"jams": 1}
    await holon.run.retry(run.id)
    await settle()
    assert await counts(holon) == {"jams": 2}


async def test_a_failure_takes_its_own_path_and_the_run_goes_on(holon):
    steps = (
        code("raise ValueError('no water')", "fetch", on_failure="mend"),
        code("1", "use"),
        code("failure.message", "mend"),
        code("results.mend", after=["use", "mend"]),
    )
    await holon.apply(group("g", *steps, on="go"))
    await emit(holon)
    assert await values(holon) == ["ValueError: no water"] and await alerts(holon) == []
    assert await tracks(holon) == {"fetch": "failed", "use": "skipped", "mend": "done", "work": "done"}


@pytest.mark.parametrize(
    ("track", "keys"),
    [
        (code("sleep(20)", "slow", timeout="5s"), {}),
        (wait("slow", event="never", keys={"timeout": "5s"}), {}),
        (code("sleep(20)", "slow"), {"timeout": "5s"}),
        (wait("slow", delay="1h"), {"timeout": "5s"}),
    ],
)
async def test_a_time_limit_fails_the_run_by_way_of_its_groups_failure_track(holon, track, keys):
    await holon.apply(
        group("g", track, code("1"), code("failure.kind", "tell"), on="go", on_failure="tell", **keys)
    )
    await emit(holon, seconds=6)
    run = await last_run(holon)
    assert (run.state, run.tracks[1].state, run.tracks[2].value) == ("failed", "pending", "timeout")


async def test_retry_goes_on_from_the_failed_track_and_can_take_the_mended_code(holon):
    def version(source):
        return group("g", code("emit('x', streams=['s']).seq", "first"), code(source), on="go", writes="s")

    await holon.apply(version("print('looking')\nresults.frist"))
    await emit(holon)
    run = await last_run(holon)
    assert "looking" in run.tracks[1].output and "line 2" in run.tracks[1].output
    await holon.apply(version("results.first"))
    await holon.run.retry(run.id)
    await settle()
    assert await states(holon) == ["failed"]
    await holon.run.retry(run.id, latest=True)
    await settle()
    assert await values(holon) == [each.seq for each in await holon.history("x")]
    with pytest.raises(HolonError, match="is completed"):
        await holon.run.retry(run.id)


async def test_cancel_stops_the_code_and_frees_the_slot(holon):
    await holon.apply(
        group("g", code("sleep(10)\nemit('x', event.data, streams=['s'])"), on="go", writes="s")
    )
    await emit(holon, n=1)
    await emit(holon, n=2)
    await holon.run.cancel((await last_run(holon)).id)
    await settle(30)
    assert await states(holon) == ["cancelled", "completed"]
    assert [each.data["n"] for each in await holon.history("x")] == [2]


async def test_each_run_waits_for_its_own_event_even_one_that_came_first(holon):
    answer = wait(event={"type": "answer", "where": {"n": {"same_as": "event.data.n"}}})
    await holon.apply(group("g", code("sleep(5)", "ask"), answer, code("results.wait.data.text"), on="go"))
    await emit(holon, "answer", n=1, text="too early")
    await emit(holon, n=1)
    await emit(holon, n=2)
    await emit(holon, "answer", n=1, text="one", seconds=20)
    assert await states(holon) == ["completed", "waiting"]
    await emit(holon, "answer", n=2, text="two")
    assert await values(holon) == ["one", "two"]


async def test_a_wait_in_a_loop_takes_each_event_once(holon):
    note = code("emit('heard', results.wait.data, streams=['s'])", repeat={"times": 3, "back_to": "wait"})
    await holon.apply(group("g", wait(event="ping"), note, on="go", writes="s"))
    await emit(holon)
    for n in range(5):
        await holon.emit("ping", {"n": n})
    await settle()
    assert [each.data["n"] for each in await holon.history("heard")] == [0, 1, 2]


async def test_the_deepest_event_can_end_a_wait(holon):
    deep = {}
    for _ in range(31):
        deep = {"a": deep}
    await holon.apply(group("g", wait(event="deep"), on="go"))
    await emit(holon)
    await emit(holon, "deep", **deep)
    assert await states(holon) == ["completed"] and (await holon.verify()).ok


async def test_every_timer_and_wait_is_rebuilt_after_a_restart(cluster):
    """Timers lost in a restart, as reported at https://github.com/holon-run/holon/issues/2881"""
    a, b = await cluster.pair()
    now = "2027-01-15 08"  # the kit's clock
    offer = code("task.offer('birch', 'Weed', domain='garden')", "offer")
    await a.apply(
        group("delay", wait(delay="10m"), on="go")
        + group("at", wait(at=f"{now}:10"), on="go")
        + group("cron", wait(cron="10 * * * *"), on="go")
        + group("event", wait(event="late"), on="go")
        + group("task", offer, wait(task="offer"), on="go", may="task.offer")
        + group("owner", wait(approval="owner", question="Go?"), on="go")
        + group("peer", wait(approval="birch", question="Go?"), on="go")
        + group("retry", code("assert run.attempt > 1", retries=1, retry_after="10m"), on="go")
        + group("limit", wait(event="never", keys={"timeout": "10m"}), on="go")
        + group("every", code("1"), schedule={"every": "10m"})
    )
    await emit(a, seconds=300)
    await a.machine.crash()
    a.machine.clock.boot = b"second"
    (task,) = [each for each in (await b.task.list()).tasks if each.goal == "Weed"]
    await b.task.accept(task.id)
    await b.task.complete(task.id, "done")
    await a.machine.start()
    await settle(240)
    assert sorted(await states(a)) == ["completed"] + ["waiting"] * 8
    for holon in (a, b):
        await holon.approval.answer((await holon.approval.list())[0].id, True)
    await emit(a, "late", seconds=70)
    ended = {each.group: each.state for each in await a.run.list()}
    assert ended.pop("limit") == "failed" and list(ended.values()) == ["completed"] * 9
    assert not [each for each in a.machine.store.tables["timers"].values() if b"crun" in each]


async def test_the_owner_approves_or_declines(holon):
    ask = wait("ask", approval="owner", question="Pour {event.data.n} litres?")
    await holon.apply(group("g", ask, code("results.ask"), on="go"))
    await emit(holon, n=40)
    await emit(holon, n=900)
    small, large = await holon.approval.list()
    assert (small.question, small.asker) == ("Pour 40 litres?", "group:g") and len(await alerts(holon)) == 2
    await holon.approval.answer(small.id, True, "fine")
    await holon.approval.answer(large.id, False, "too much")
    await settle()
    assert await values(holon) == [{"by": "owner", "text": "fine"}]
    assert (await last_run(holon)).note == "The owner declined: too much"
    with pytest.raises(HolonError, match="No waiting questions"):
        await holon.approval.answer(small.id, False)


@pytest.mark.parametrize(
    ("answer", "note"),
    [("yes", ""), ("no", "anna declined: not today"), ("text", "anna declined"), (None, "anna")],
)
async def test_a_person_on_another_node_approves_and_nothing_else_counts_as_yes(cluster, answer, note):
    pump, anna = await cluster.holon("pump"), await cluster.holon("anna", human=True)
    await cluster.connect(pump, anna, "task:approval")
    await pump.apply(group("g", wait(approval="anna", question="Drain?", keys={"timeout": "1m"}), on="go"))
    await emit(pump)
    (question,) = await anna.approval.list()
    assert (question.asker, question.question, await pump.approval.list()) == ("pump", "Drain?", [])
    if answer == "text":
        await anna.task.accept(question.id)
        await anna.task.complete(question.id, "not today")
    elif answer:
        await anna.approval.answer(question.id[-8:], answer == "yes", "not today")
    await settle(90)
    run = await last_run(pump)
    assert run.state == ("completed" if answer == "yes" else "failed") and note in run.note
    assert await anna.approval.list() == []


async def test_a_person_who_may_not_be_asked_is_named_with_the_fix(cluster):
    a, _ = await cluster.pair("message")
    await a.apply(group("g", wait(approval="birch", question="Go?"), on="go"))
    await emit(a)
    assert "holon-node allow alder --add task:approval" in (await last_run(a)).note


@pytest.mark.parametrize("lead", [(), (code("1", "lead"),)])
@pytest.mark.parametrize(("n", "done"), [(1, ["a"]), (2, ["b", "c"]), (3, ["c"])])
async def test_tracks_that_each_test_the_event_are_chosen_independently(holon, lead, n, done):
    tests = {"a": 1, "b": 2, "c": {"above": 1}}
    await holon.apply(
        group(
            "g",
            *lead,
            *(code("1", name, when={"event.data.n": test}) for name, test in tests.items()),
            on="go",
        )
    )
    await emit(holon, n=n)
    assert [
        name for name, state in (await tracks(holon)).items() if state == "done" and name != "lead"
    ] == done
