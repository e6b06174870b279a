"""What wakes a group, in which order, and what it passes over."""

import pytest
import trio

from holon_node.automation.workflows import chain_limits, follower, records
from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call
from holon_node.core.steps import Entry, Scope
from tests.kit.cluster import settle
from tests.kit.groups import alerts, code, emit, group, last_run, states, values, wait

N = code("event.data.n")
SLOW = code("sleep(10)\nevent.data.n")

WATER = """
[groups.water]
on = { type = "soil.read", where = { sensor = "soil", value = { below = 30 } } }
rest = "45m"
writes = ["decisions"]

[[groups.water.tracks]]
name = "open"
code = '''
emit("bed.watered", {"moisture": event.data["value"]}, streams=["decisions"])
'''
"""


async def test_an_event_that_matches_starts_a_run_and_the_group_then_rests(holon):
    await holon.apply(WATER)
    for value in (50, 20, 21):
        await holon.emit("soil.read", {"sensor": "soil", "value": value})
        await settle()
    await settle(45 * 60)
    await holon.emit("soil.read", {"sensor": "soil", "value": 22})
    await settle()
    assert [each.data["moisture"] for each in await holon.history("bed.watered")] == [20, 22]
    assert [(each.group, each.state) for each in await holon.run.list()] == [("water", "completed")] * 2
    assert "resting" in (await holon.history("run.skipped"))[0].data["text"]


async def burst(holon, count, type="go"):
    return [(await holon.emit(type, {"n": n})).seq for n in range(count)]


@pytest.mark.parametrize(
    ("on", "taken"),
    [
        ("a.one", [0]),
        ("a.*", [0, 1]),
        ({"stream": "s"}, [1, 2]),
        ([{"stream": "s"}, {"stream": "t"}, "b"], [1, 2, 3]),  # an event in two streams is one occurrence
        ({"type": "*", "source": "owner", "where": {"n": {"at_least": 1, "not": 2}}}, [1, 3]),
        ({"type": "*", "source": "node"}, []),
        ({"type": "b", "where": {"deep.0.x": True}}, [3]),
        ({"type": "b", "where": {"deep.0.x": 1}}, []),
        ({"type": "*", "where": {"text": {"below": 5}}}, []),
        ({"type": "*", "where": {"text": {"contains": "ry", "starts_with": "d"}, "n": {"one_of": [0]}}}, [0]),
        ({"type": "b", "where": {"deep": {"exists": False}}}, [2]),
    ],
)
async def test_a_subscription_takes_exactly_what_it_names(holon, on, taken):
    await holon.apply(group("g", N, on=on))
    await holon.emit("a.one", {"n": 0, "text": "dry"})
    await holon.emit("a.two", {"n": 1}, streams=["s", "t"])
    await holon.emit("b", {"n": 2}, streams=["s"])
    await holon.emit("b", {"n": 3, "deep": [{"x": True}]})
    await settle()
    assert await values(holon) == taken and len(await states(holon)) == len(taken)


async def test_a_source_is_a_peer_by_its_name(cluster):
    a, b = await cluster.pair()
    await cluster.connect(a, c := await cluster.holon("cedar"))
    await a.apply(group("g", code("event.data.text"), on={"type": "message.received", "source": "birch"}))
    await b.send("alder", "from birch")
    await c.send("alder", "from cedar")
    await settle()
    assert await values(a) == ["from birch"]


async def test_events_wait_in_order_while_a_group_is_busy_paused_or_down(holon):
    await holon.apply(group("g", SLOW, on="go"))
    await burst(holon, 5)
    await settle(15)
    await holon.group.pause("g")
    await settle(100)
    (standing,) = await holon.group.list()
    assert (await values(holon), standing.state, standing.backlog) == ([0, 1], "paused", 3)
    await holon.machine.restart()
    await holon.group.resume("g")
    await settle(15)
    await holon.machine.restart()
    await settle(100)
    assert await values(holon) == [0, 1, 2, 3, 4]


async def test_a_long_backlog_is_taken_whole_and_only_the_latest_runs_are_kept(holon, monkeypatch):
    monkeypatch.setattr("holon_node.automation.workflows.group_cursor._EXAMINED", 7)
    monkeypatch.setattr(records, "ENDED_RUNS", 10)
    await holon.apply(group("g", wait(delay="1s"), on=["go", "other"]))
    await holon.group.pause("g")
    sent = await burst(holon, 80)
    await holon.group.resume("g")
    await settle(10)
    assert [each.cause.event for each in await holon.history("run.started")] == sent
    assert await states(holon) == ["completed"] * 10
    assert len(holon.machine.store.tables["run_values"]) == 10


async def test_the_owner_can_have_a_backlog_skipped(holon):
    await holon.apply(group("g", N, on="go"))
    await holon.group.pause("g")
    await burst(holon, 3)
    await holon.group.resume("g", skip=True)
    await emit(holon, n=9)
    assert await values(holon) == [9] and (await holon.group.list())[0].skipped == 3


async def test_newest_only_skips_visibly_what_a_later_event_outdates(holon):
    await holon.apply(group("g", SLOW, on="go", newest_only=True))
    await emit(holon, n=-1)
    sent = await burst(holon, 4)
    await settle(60)
    assert await values(holon) == [-1, 3]
    (reaction,) = (await holon.story(sent[1])).groups
    assert (reaction.outcome, reaction.reason) == ("skipped", "a newer event came (newest_only)")
    assert len(await holon.history("run.skipped")) == 1


@pytest.mark.parametrize(("keys", "taken"), [({}, [1, 3]), ({"newest_only": False}, [0, 1, 2, 3])])
async def test_of_readings_a_group_takes_the_newest_of_each_sensor(holon, keys, taken):
    await holon.apply(group("g", N, on="sensor.reading", **keys))
    await holon.group.pause("g")
    for n, sensor in enumerate(("soil", "air", "soil", "soil")):
        await record(holon, Entry("sensor.reading", {"sensor": sensor, "n": n}, ()))
    await holon.group.resume("g")
    await settle()
    assert await values(holon) == taken


async def test_max_age_skips_what_waited_too_long(holon):
    await holon.apply(group("g", SLOW, on="go", max_age="15s"))
    await burst(holon, 4)
    await settle(60)
    assert await values(holon) == [0, 1]
    assert "older than 15s" in (await holon.history("run.skipped"))[0].data["text"]


async def test_a_rest_outlasts_a_restart_and_a_jump_of_the_clock(holon):
    await holon.apply(group("g", N, on="go", rest="1h"))
    await emit(holon, n=1)
    await holon.machine.restart()
    holon.machine.clock.offset_ms += 86_400_000
    await emit(holon, n=2, seconds=3600)
    await emit(holon, n=3)
    assert await values(holon) == [1, 3]


async def test_concurrency_bounds_the_runs_that_work_and_a_waiting_run_takes_no_slot(holon):
    await holon.apply(group("g", SLOW, wait(delay="1h"), code("sleep(10)", "then"), on="go", concurrency=2))
    await burst(holon, 5)
    await settle(5)
    assert await states(holon) == ["running"] * 2
    await settle(10)
    assert await states(holon) == ["waiting"] * 2 + ["running"] * 2
    await settle(60)
    assert await states(holon) == ["waiting"] * 5
    holon.machine.clock.slept_ms += 3_600_000
    most = 0
    for _ in range(80):
        await settle()
        most = max(most, (await states(holon)).count("running"))
    assert most == 2 and await states(holon) == ["completed"] * 5


async def test_a_group_reads_and_writes_only_its_own_streams(holon):
    source = """
def denied(act):
    try:
        act()
    except Denied:
        return True
hidden = "private"
[[e.type for e in events().events], denied(lambda: events(stream=hidden)),
 denied(lambda: emit("x", streams=[hidden])), denied(lambda: emit("x", streams=["out", hidden])),
 bool(emit("x", streams=["out"])), event.data.n]"""
    await holon.apply(group("g", code(source), on="go", reads=["in"], writes=["out"]))
    await holon.emit("open", streams=["in"])
    await holon.emit("closed", streams=["private"])
    await holon.emit("go", {"n": 7}, streams=["private"])
    await settle()
    assert await values(holon) == [[["open"], True, True, True, True, 7]]
    assert (await holon.history("x"))[0].source == "group:g"


async def test_each_group_has_its_own_saved(holon):
    count = code("saved['n'] = saved.get('n', 0) + 1\nsaved['n']")
    await holon.apply(group("a", count, on="go") + group("b", count, on="go"))
    await burst(holon, 2)
    await settle()
    assert await values(holon, "a") == await values(holon, "b") == [1, 2]


@pytest.mark.parametrize("poison", ["1 / 0", "sleep(1e6)", "'x' * 10**9", "2 ** 70"])
async def test_one_poisonous_event_does_not_block_its_group(holon, poison):
    await holon.apply(group("g", code(f"({poison}) if event.data.n in (1, 2) else event.data.n"), on="go"))
    await burst(holon, 4)
    await settle(100)
    assert await states(holon) == ["completed", "failed", "failed", "completed"]
    (told,) = await alerts(holon)
    assert "of g failed in work" in told


async def test_an_event_that_trips_the_node_itself_is_skipped(holon, monkeypatch, caplog):
    chain_of = chain_limits.chain_of
    monkeypatch.setattr(
        chain_limits, "chain_of", lambda scope, e: chain_of(scope, e) if e.data["n"] else 1 / 0
    )
    await holon.apply(group("g", N, on="go"))
    await burst(holon, 2)
    await settle()
    assert await values(holon) == [1]
    assert "ZeroDivisionError" in (await holon.history("run.skipped"))[0].data["text"]
    caplog.clear()


async def test_a_full_disk_holds_a_run_up_and_loses_nothing(holon):
    await holon.apply(group("g", code("sleep(2)\nemit('x', streams=['s'])\n1"), on="go", writes="s"))
    await emit(holon)
    holon.machine.store.full = True
    await settle(12)
    holon.machine.store.full = False
    await settle(12)
    assert await states(holon) == ["completed"] and len(await holon.history("x")) == 1


async def test_idle_groups_and_waiting_runs_cost_no_commit(holon):
    idle = "".join(group(f"g{n}", N, on={"type": "other", "where": {"n": n}}) for n in range(20))
    await holon.apply(idle + group("g", wait(event="never"), on="go"))
    await emit(holon, seconds=200)
    before = holon.machine.runtime.writer.commits
    await emit(holon, "other", n=-1, seconds=1800)
    assert holon.machine.runtime.writer.commits == before + 1


async def test_would_wake_tells_without_recording(holon):
    def would(value):
        runtime = holon.machine.runtime
        entry = Entry("soil.read", {"sensor": "soil", "value": value}, ())
        return follower.would_wake(Scope(runtime, runtime.view, holon.id), entry)

    assert not would(20)
    await holon.apply(WATER)
    assert would(20)
    await settle()
    assert would(20) and not would(50)
    await emit(holon, "soil.read", sensor="soil", value=20)
    assert not would(20)


async def test_a_run_ends_under_the_definition_that_it_began_with(holon):
    def version(word):
        return group(
            "g", wait(delay="1m"), code(f"emit('x', streams=[{word!r}])\n{word!r}"), on="go", writes=word
        )

    await holon.apply(version("old"))
    await emit(holon)
    await holon.apply(version("new"))
    await emit(holon)
    await holon.machine.restart()
    await holon.apply("")
    assert (await last_run(holon)).outdated
    await emit(holon, seconds=70)
    assert await values(holon) == ["old", "new"] and await holon.group.list() == []


async def test_a_new_or_changed_group_begins_where_it_was_applied(holon):
    await emit(holon, n=0)
    await holon.apply(group("g", code("'old'"), on=["go", "gone"]))
    await holon.group.pause("g")
    for n, type in enumerate(("go", "gone", "fresh"), start=1):
        await emit(holon, type, n=n)
    await holon.apply(group("g", N, on=["go", "fresh"]))
    await emit(holon, "fresh", n=4)
    await holon.group.resume("g")
    await settle()
    assert await values(holon) == [1, 4]
    assert "subscription was changed" in (await holon.history("run.skipped"))[0].data["text"]


async def test_applying_again_and_again_skips_and_repeats_nothing(holon):
    await holon.apply(group("g", N, on="go"))

    async def change():
        for n in range(10):
            await holon.apply(group("g", N, on=["go", f"other{n}"]))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(change)
        nursery.start_soon(burst, holon, 12)
    await settle()
    assert await values(holon) == list(range(12))


async def test_a_wrong_name_gets_the_near_one(holon):
    await holon.apply(WATER)
    with pytest.raises(HolonError, match="Did you mean water"):
        await holon.group.pause("watr")
    with pytest.raises(HolonError, match="has no run 1"):
        await holon.run.show(1)


async def record(holon, entry):
    await Call(holon.machine.runtime, holon.id).decide(lambda step: history.record(step, entry))
