"""The official SDK's server as a peer: every way in which a task can go."""

from base64 import b64decode, b64encode

import pytest
from pydantic_core import to_json

from holon_node import HolonError
from holon_node.automation.a2a_peers import task_relay
from tests.kit.homes import move
from tests.node.automation.a2a_peers.agent import PICTURE, Agent
from tests.node.automation.a2a_peers.conftest import offer, outcome, said, until

each_kind = pytest.mark.parametrize(
    ("binding", "streaming"),
    [("JSONRPC", True), ("JSONRPC", False), ("HTTP+JSON", True), ("HTTP+JSON", False)],
)


@pytest.fixture
async def agent(holon):
    with Agent() as served:
        await holon.a2a.add(served.origin)
        yield served


async def at_work(holon):
    task = await offer(holon, "wait for rain")
    await until(lambda: said(holon, task, "progress"))
    return task


@each_kind
async def test_each_ending_at_the_agent_is_the_same_ending_here(holon, binding, streaming):
    with Agent(binding=binding, streaming=streaming) as agent:
        await holon.a2a.add(agent.origin)
        endings = {
            "water the beds": ("completed", "Did water", "Enjoy"),
            "reply now": ("completed", "At once", ""),
            "reject it": ("rejected", None, "Not my field"),
            "fail please": ("failed", None, "No water"),
        }
        tasks = {goal: await offer(holon, goal) for goal in (*endings, "crash now")}
        ended = {goal: await holon.task.wait(task.id, timeout=60) for goal, task in tasks.items()}
        assert ended.pop("crash now").state == "failed"
        assert {goal: (each.state, each.result, each.text) for goal, each in ended.items()} == endings
        assert repr((await outcome(holon, "double it", input=21)).result) == "42"

        asking = await offer(holon, "ask me")
        for count, answer in enumerate(("ask again", "north bed"), 1):
            await until(lambda count=count: _has_asked(holon, asking, count))
            await holon.task.input(asking.id, answer)
        assert (await holon.task.wait(asking.id, timeout=60)).result == "Did north"
        assert await said(holon, asking, "asked") == ["Which bed?"] * 2

        waiting = await at_work(holon)
        await holon.task.cancel(waiting.id)
        await until(lambda: agent.cancelled)
        assert (await holon.task.wait(waiting.id)).state == "cancelled"
        assert await said(holon, waiting, "progress") == ["Begun"]
        assert len(agent.received) == len({each["messageId"] for each in agent.received}) == 10
        assert not await holon.history(stream="alerts")


async def _has_asked(holon, task, count):
    return len(await said(holon, task, "asked")) >= count


async def test_its_card_is_its_charter_and_skills_until_it_is_refreshed(holon, agent):
    (peer,) = await holon.peers()
    assert (peer.name, peer.kind, peer.granted, peer.allowed) == ("garden-helper", "outside", ("task",), ())
    assert (peer.charter.purpose, peer.charter.domains) == ("Knows gardens", ("sums",))
    (skill,) = await until(lambda: holon.skill.list("garden-helper"))
    assert (skill.domain, skill.description) == ("sums", "Doubles\n\nExample: double 2")
    agent.card.name, agent.card.skills[0].id = "alder", "weeds"
    assert (await holon.a2a.refresh("garden-helper")).domains == ("weeds",)

    async def has_learned():
        return [each.domain for each in await holon.skill.list("garden-helper")] == ["weeds"]

    await until(has_learned)
    assert [(each.id, each.name) for each in await holon.peers()] == [(peer.id, "garden-helper")]


async def test_files_go_both_ways_and_long_text_becomes_one(holon, agent, other_web):
    sent = await holon.attachment.add("bed.png", base64=b64encode(PICTURE).decode())
    task = await outcome(holon, "files please", files=[sent])
    got = {e.name: b64decode(await holon.attachment.read(e, base64=True)) for e in task.result_files}
    assert got == {"bed.png": PICTURE[::-1], "linked.png": PICTURE}
    agent.link = other_web.serve("/elsewhere.png", b"picture")
    task = await outcome(holon, "files please")
    assert agent.link in task.result and not task.result_files and not other_web.requests
    await holon.a2a.add(agent.origin, also=[other_web.origin])
    assert await holon.attachment.read((await outcome(holon, "files please")).result_files[0]) == "picture"
    assert await holon.attachment.read((await outcome(holon, "long text")).result_files[0]) == "é" * 1_500_000


async def test_the_terms_reach_it_as_far_as_a2a_can_carry_them(holon, agent):
    first = await outcome(holon, "json please", result_schema={"required": ["beds"]})
    assert (first.result, first.result_error) == ({"beds": 2}, None)
    await outcome(holon, "more of it", follows=first.id)
    earlier, later = agent.received
    assert '{"required": ["beds"]}' in earlier["parts"][0]["text"] and earlier["metadata"] == {
        "skillId": "Sums"
    }
    assert (later["contextId"], later["referenceTaskIds"]) == (earlier["contextId"], [earlier["taskId"]])
    staked = await outcome(holon, "water", stake=5, anyway=True)
    assert (staked.state, len(agent.received)) == ("rejected", 2) and "stake" in staked.text


async def test_a_secret_goes_where_the_card_says_and_nowhere_into_the_history(holon):
    with Agent(key="hunter2") as agent:
        with pytest.raises(HolonError, match=r"needs a login.*--secret"):
            await holon.a2a.add(agent.origin)
        await holon.secret.set("KEY", "wrong")
        await holon.a2a.add(agent.origin, secret="KEY")
        refused = await outcome(holon, "water")
        assert refused.state == "rejected" and "did not accept the secret KEY" in refused.text
        await holon.secret.set("KEY", "hunter2\n")
        assert (await outcome(holon, "water")).state == "completed"
        assert b"hunter2" not in to_json(repr(holon.machine.store.contents()))


@pytest.mark.parametrize("streaming", [True, False])
async def test_a_task_goes_on_after_a_crash_and_is_not_started_again(holon, streaming):
    with Agent(streaming=streaming) as agent:
        await holon.a2a.add(agent.origin)
        working, asking = await at_work(holon), await offer(holon, "ask me")
        await until(lambda: said(holon, asking, "asked"))
        unanswered = await offer(holon, "ponder long")
        await until(lambda: len(agent.received) == 3)
        await holon.machine.restart()
        await holon.task.input(asking.id, "south")
        agent.go_on.set()
        ended = [await holon.task.wait(each.id, timeout=60) for each in (working, asking, unanswered)]
        assert [each.result for each in ended] == ["Did wait", "Did south", "Did ponder"]
        assert (await said(holon, working, "progress"), len(agent.received)) == (["Begun"], 4)
        assert len(await said(holon, asking, "asked")) == 1


async def test_a_task_that_may_have_started_fails_rather_than_start_twice(holon, agent, monkeypatch):
    monkeypatch.setattr(task_relay, "SEARCH_WAITS_S", (0, 0.01))
    task = await offer(holon, "hide for now")
    await until(lambda: agent.received)
    await holon.machine.restart()
    ended = await holon.task.wait(task.id, timeout=60)
    assert (ended.state, len(agent.received)) == ("failed", 1) and "not sent again" in ended.text


async def test_an_offer_waits_for_an_agent_that_is_down_and_the_owner_sees_why(holon, agent):
    async def problem():
        return (await holon.a2a.list())[0].problem

    agent.status = 503
    task = await offer(holon, "water")
    assert "HTTP 503" in await until(problem) and not (await holon.peers())[0].online
    assert "HTTP 503" in str((await holon.machine.node.doctor()).findings)
    assert await holon.state(task) == "offered"
    agent.status = None
    assert (await holon.task.wait(task.id, timeout=60)).state == "completed"
    assert (await holon.peers())[0].online and len(agent.received) == 1


async def test_a_task_fails_when_contact_stays_lost_and_the_unconfirmed_stop_is_an_alert(holon, monkeypatch):
    monkeypatch.setattr(task_relay, "PATIENCE_S", 0.2)
    with Agent(streaming=False) as agent:
        await holon.a2a.add(agent.origin)
        task = await at_work(holon)
        agent.status = 502
        assert "no contact" in (await holon.task.wait(task.id, timeout=60)).text
        (alert,) = await until(lambda: holon.history(stream="alerts"))
        assert (alert.type, alert.data["task"]) == ("a2a.cancel_unconfirmed", task.id)


async def test_removal_stops_its_work_and_it_returns_with_its_reputation(holon, agent):
    await holon.task.rate((await outcome(holon, "water")).id, "good")
    task, score = await at_work(holon), (await holon.trust("garden-helper", domain="sums")).score
    await holon.a2a.remove("garden-helper")
    await until(lambda: agent.cancelled)
    assert (await holon.task.wait(task.id)).state == "failed"
    assert not await holon.peers() and not await holon.a2a.list()
    await holon.a2a.add(f"{agent.origin}/a2a")
    assert (await holon.trust("garden-helper", domain="sums")).score == pytest.approx(score, abs=0.01)
    assert score > 0.5


async def test_it_is_still_a_peer_after_its_holon_has_moved(real_time, holon, agent):
    holon = await move(holon, await real_time.machine())
    assert [each.name for each in await holon.peers()] == ["garden-helper"]
    assert (await outcome(holon, "water")).result == "Did water"


TEAM = """
[charter]
domains = ["lists"]
[team.roles.sums]
[groups.work]
serves = "lists"
may = ["task.offer"]
[[groups.work.tracks]]
name = "parts"
delegate = { role = "sums", goal = "double {item}", each = "event.data.input" }
"""


async def test_a_team_recruits_it_and_delegates_to_it(holon, agent):
    await holon.team.new("crew", recruit=True, sources={"holon.toml": TEAM})
    assert [each.name for each in (await holon.team.wait("crew")).members] == ["garden-helper"]
    task = await holon.task.offer("crew", "Do", domain="lists", input=[1, 2, 3])
    assert [each["result"] for each in (await holon.task.wait(task.id, timeout=60)).result] == [2, 4, 6]
