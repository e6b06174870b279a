"""Chains of cause: their caps, their story, and what retention leaves of them."""

import pytest

from holon_node.core.errors import HolonError
from tests.kit.cluster import settle
from tests.kit.groups import alerts, code, emit, group, last_run, states, values, wait
from tests.node.upkeep.retention.time_skips import WEEK, days_pass

ECHO = group("echo", code("sleep(1)\nsend(event.source, 'and you')"), on="message.received", may="send")


async def test_two_holons_that_answer_each_other_stop_at_the_depth_through_a_restart(cluster):
    """An endless loop of automatic replies, as reported at
    https://github.com/Team-Commonly/commonly/issues/508
    """
    a, b = await cluster.pair()
    for holon in (a, b):
        await holon.apply("[workflows]\nchain_depth = 12\n" + ECHO)
    await a.send("birch", "hello")
    await settle(5.5)
    for holon in (a, b):
        await holon.machine.restart()
    await settle(200)
    assert sorted(each.depth for each in await a.run.list() + await b.run.list()) == list(range(1, 13))
    (told,) = await alerts(b)
    assert "12 runs deep (chain_depth)" in told
    await a.send("birch", "a new matter")
    await settle(3)
    assert len(await states(b)) > 6


async def test_a_chain_that_fans_out_is_capped_in_rate_through_a_restart(holon):
    """An endless loop of automatic replies, as reported at
    https://github.com/Team-Commonly/commonly/issues/508
    """
    twice = group("g", code("sleep(1)\nemit('go')\nemit('go')"), on="go", may="emit")
    await holon.apply("[workflows]\nchain_runs_per_hour = 20\n" + twice)
    await emit(holon, seconds=10.5)
    await holon.machine.restart()
    await settle(100)
    assert len(await states(holon)) == 21
    (told,) = await alerts(holon)
    assert "chain_runs_per_hour" in told


async def test_holons_that_hand_a_task_round_stop_and_every_task_ends(cluster):
    a, b = await cluster.pair()
    steps = code("task.offer(offer.peer, 'You do it', domain='water')"), wait(task="work")
    for holon in (a, b):
        await holon.apply(
            "[workflows]\nchain_depth = 6\n" + group("g", *steps, serves="water", may="task.offer")
        )
    await a.task.offer("birch", "Pour", domain="water")
    await settle(10)
    assert sorted(each.state for each in (await a.task.list()).tasks) == ["failed"] * 6 + ["rejected"]


async def test_a_flood_with_no_chain_is_slowed_and_nothing_is_lost(holon):
    await holon.apply(group("g", code("event.data.n"), on="go", runs_per_minute=3))
    for n in range(7):
        await emit(holon, n=n)
    assert (await values(holon), (await holon.group.list())[0].state) == ([0, 1, 2], "limited")
    await settle(130)
    assert await values(holon) == list(range(7)) and len(await alerts(holon)) == 1


async def test_groups_that_watch_everything_do_not_wake_each_other(holon):
    await holon.apply(group("a", code("1"), on="*") + group("b", code("1"), on="*"))
    await emit(holon)
    assert len(await states(holon)) == 2


async def test_a_group_can_pass_a_runaway_on_to_a_person(cluster):
    a, b = await cluster.pair()
    tell = group("tell", code("send('birch', event.data.text)"), on={"stream": "alerts"}, may="send:birch")
    await a.apply(
        "[workflows]\nchain_depth = 3\n" + group("g", code("emit('go')"), on="go", may="emit") + tell
    )
    await emit(a)
    assert len(await b.texts()) == 1 and "chain_depth" in (await b.texts())[0]


async def test_a_story_goes_from_the_first_cause_to_the_last_consequence(cluster):
    a, b = await cluster.pair()
    await b.apply(group("g", code("40"), serves="water"))
    steps = code("task.offer('birch', 'Pour', domain='water')", "ask"), wait(task="ask"), code("emit('wet')")
    await a.apply(
        group("look", code("emit('dry')"), on="go", may="emit")
        + group("g", *steps, on="dry", may=["emit", "task"])
    )
    first = await emit(a)
    await emit(a, "unrelated")
    later = [each for each in await a.history() if each.seq > first and each.type != "unrelated"]
    story = await a.story(first)
    assert list(story.consequences) == later and later[-1].type == "run.completed"
    assert [(each.group, each.outcome) for each in story.groups] == [("look", "ran"), ("g", "ignored")]
    causes = [each.type for each in (await a.story((await a.history("wet"))[0].seq)).causes]
    assert causes[0] == "go" and {"dry", "task.offered", "task.completed"} <= set(causes)


async def test_a_story_says_why_an_event_woke_nothing(holon):
    early = await emit(holon, n=1)
    await holon.apply(
        group("a_type", code("1"), on="other")
        + group("b_field", code("1"), on={"type": "go", "where": {"n": {"below": 30}}})
        + group("c_stream", code("1"), on={"type": "go", "stream": "s"})
        + group("d_paused", code("1"), on="go")
        + group("e_resting", code("1"), on="go", rest="1h")
        + group("f_busy", code("sleep(20)"), on="go")
    )
    await holon.group.pause("d_paused")
    await emit(holon, n=50)
    assert [(each.outcome, each.reason) for each in (await holon.story(await emit(holon, n=45))).groups] == [
        ("ignored", "it takes only the type other"),
        ("ignored", "n is 45, and the condition is below 30"),
        ("ignored", "it takes only the stream s"),
        ("waiting", "the group is paused"),
        ("skipped", "the group was resting for 1h (rest)"),
        ("waiting", "the group is busy, or the holon is held"),
    ]
    assert "dates from event" in (await holon.story(early)).groups[0].reason


@pytest.mark.parametrize("restarting", [False, True])
async def test_pruning_spares_what_groups_and_runs_need_and_nothing_more(holon, restarting):
    """A store that grew without bound, as reported at https://github.com/holon-run/holon/issues/3078"""
    waiting = group("waiting", wait(event="later"), code("event.data.n"), on="start")
    await holon.apply(
        WEEK + group("paused", code("event.data.n"), on="go") + waiting + group("bad", code("1 / 0"), on="x")
    )
    await holon.group.pause("paused")
    for n, type in enumerate(("start", "noise", "go", "x", "noise", "go", "noise", "last")):
        await emit(holon, type, n=n)
    if restarting:
        await holon.machine.restart()
    await days_pass(8, holon)
    assert await holon.history("noise") == await holon.history("x") == []
    with pytest.raises(HolonError, match="no longer kept"):
        await holon.run.retry((await last_run(holon, "bad")).id)
    await holon.group.resume("paused")
    await emit(holon, "later")
    assert (await values(holon, "paused"), await values(holon, "waiting")) == ([2, 5], [0])
    assert (await holon.story((await holon.history("run.completed"))[-1].seq)).causes
    await days_pass(8, holon)
    await days_pass(1, holon)
    assert await holon.history("go") == await holon.history("start") == [] and (await holon.verify()).ok


async def test_months_of_runs_leave_the_store_bounded(holon, monkeypatch):
    """A store that grew without bound, as reported at https://github.com/holon-run/holon/issues/3078"""
    monkeypatch.setattr("holon_node.automation.workflows.records.ENDED_RUNS", 5)
    monkeypatch.setattr("holon_node.automation.workflows.group_cursor.STRETCHES_KEPT", 5)
    monkeypatch.setattr("holon_node.automation.workflows.chain_limits.CHAINS", 5)
    first = group("a", code("saved['n'] = 1\nemit('next')"), on="go", may="emit", rest="1m")
    await holon.apply(
        WEEK + first + group("b", code("saved['n'] = 1\nemit('x')\n1 / 0"), on="next", may="emit")
    )
    rows = []
    for _ in range(16):
        await emit(holon)
        await emit(holon)
        await days_pass(8, holon)
        rows.append(sum(map(len, holon.machine.store.tables.values())))
    assert rows[-1] <= rows[7]
