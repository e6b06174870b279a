"""Recruiting a holon that the founder has not met."""

import pytest

from holon_node.core.errors import HolonError
from tests.kit.cluster import settle
from tests.node.automation.teams.test_teams import DISTRUST, doublers, form, names, worker

ALLOWED = "[recruiting]\nstrangers = true\n"
OPEN = '[connections]\nstrangers = "accept"\nallow = ["task"]\n'


@pytest.fixture
async def cluster(cluster):
    cluster.lan.mdns = True
    return cluster


def published(policy=OPEN, **options):
    return worker(**options).replace("[charter]", f"{policy}\n[charter]\npublish = true")


async def failure_of(founder, name="crew", **options):
    await founder.team.new(name, recruit=True, **(options or {"sources": doublers(1)}))
    await settle(700)
    team = await founder.team.show(name)
    assert team.state == "failed"
    return team.text


async def test_a_team_recruits_strangers_and_allows_them_nothing(cluster):
    founder = await cluster.holon("founder", config=ALLOWED)
    for name in ("ada", "ben", "cyd"):
        await cluster.holon(name, config=published())
    assert len(names(await form(founder, sources=doublers(2)))) == 2
    task = await founder.task.offer("crew", "Double", domain="lists", input=[1, 2, 3])
    assert (await founder.task.wait(task.id)).result == [2, 4, 6]
    met = [each for each in await founder.peers() if each.name != "crew"]
    assert [each.allowed for each in met] == [(), ()]  # and the third was never asked


async def test_no_stranger_is_asked_beyond_the_owners_policy(cluster):
    founder, ada = await cluster.holon("founder"), await cluster.holon("ada", config=published())
    for policy in ("", f'{ALLOWED}domains = "art"', ALLOWED + DISTRUST):
        await founder.apply(policy)
        assert "no other peer names sums" in await failure_of(founder)
    await founder.apply("")
    for code in (
        f"apply({ALLOWED!r})",
        f"team.new('side', sources={{'holon.toml': {ALLOWED!r}}})",
    ):
        outcome = await founder.code(code)
        assert "Only the owner" in outcome.error.message
    assert await ada.history("connection.established") == []

    await founder.apply(f'{ALLOWED}domains = "Sums"')
    assert names(await form(founder, "first", sources=doublers(1))) == ["ada"]
    await founder.team.dissolve("first")
    await founder.disconnect("ada")
    assert "no other stranger" in await failure_of(founder)
    assert await ada.peers() == []


async def test_a_strangers_own_policy_decides_and_no_request_is_left_open(cluster):
    founder = await cluster.holon("founder", config=ALLOWED)
    await cluster.holon("shut", config=published('[connections]\nstrangers = "decline"'))
    await cluster.holon("talker", config=published('[connections]\nstrangers = "accept"'))
    await cluster.holon("loner", config=published().replace('join = "accept"', 'join = "decline"'))
    slow = await cluster.holon("slow", config=published(""))
    text = await failure_of(founder)
    for reason in (
        "shut: it declined to connect",
        "talker: its owner has yet to run",
        "loner: this holon joins no teams",
        "slow: it did not answer",
    ):
        assert reason in text
    assert len(await slow.history("connection.requested")) == 1
    assert (await founder.history("connection.closed"))[-1].data["name"] == "slow"

    await founder.team.new("crew", recruit=True, sources=doublers(1))
    await settle(120)
    await founder.machine.restart()
    (request,) = await slow.requests()
    assert "task:membership and task:sums" in request.note
    await slow.approve("founder", allow=["task"])
    assert names(await founder.team.wait("crew")) == ["slow"]


async def test_a_peer_comes_before_a_stranger_and_a_stranger_fills_a_later_place(cluster):
    founder, ada = await cluster.holon("founder", config=ALLOWED), await cluster.holon("ada", config=worker())
    await cluster.connect(founder, ada, "task")
    ben = await cluster.holon("ben", config=published())
    assert names(await form(founder, sources=doublers(1))) == ["ada"]
    assert await ben.peers() == []
    with pytest.raises(HolonError):
        await founder.team.add("crew", "ben", role="sums")
    await founder.team.add("crew", role="sums")
    await settle(60)
    assert names(await founder.team.show("crew")) == ["ada", "ben"]
