import pytest

from holon_node import HolonError
from tests.kit.cluster import settle

TANK = 'charter.domains = ["water"]\n[partners]\nirrigation.allow = ["task:water"]\npeople.allow = ["stop"]'
BED = 'charter.domains = ["irrigation"]\n[partners.water]\nexpects = ["task:water"]\nneeded = true'


async def allowed(holon):
    return {each.name: each.allowed for each in await holon.peers()}


async def problems(holon):
    return [each.text for each in (await holon.machine.node.doctor()).findings if each.level == "problem"]


async def test_one_ticket_connects_each_machines_parts_with_what_they_declare(cluster):
    tank = await cluster.holon("tank", config=TANK)
    near, other = (
        await tank.machine.holon("near", config=BED),
        await tank.machine.holon("other", domains=["irrigation"]),
    )
    far, anna = await cluster.holon("far", config=BED), await cluster.holon("anna", human=True)
    assert await problems(far) == ["far: it needs a partner in water."]
    assert await problems(near) == ["near: it is not connected with tank, its partner in water."]
    await tank.machine.node.parts.connect()
    ticket = (await tank.machine.node.parts.invite()).ticket
    (planned,) = await anna.machine.node.parts.plan([ticket])
    assert (planned.partner, planned.allowed, planned.connected) == ("tank", ("message",), False)
    for machine in (far.machine, anna.machine, far.machine):
        assert [each.connected for each in await machine.node.parts.connect([ticket])] == [True]
    await settle()
    assert await allowed(tank) == {"near": ("task:water",), "far": ("task:water",), "anna": ("stop",)}
    assert await allowed(far) == {"tank": ()} and await allowed(anna) == {"tank": ("message",)}
    assert not await other.peers() and not await problems(far) and not await problems(near)

    await tank.allow("near", ["message"])
    await settle()
    assert await problems(near) == ["near: tank does not allow near task:water."]
    await tank.machine.node.parts.connect()
    assert (await allowed(tank))["near"] == ("message", "task:water")


async def test_a_machines_ticket_ends_with_its_count_and_its_time(cluster):
    tank = await cluster.holon("tank", config=TANK)
    await tank.machine.holon("shed", config="partners.people = {}")
    first, second = await cluster.holon("first", config=BED), await cluster.holon("second", human=True)
    ticket = (await tank.machine.node.parts.invite(machines=1)).ticket
    await first.machine.node.parts.connect([ticket])
    assert [
        "already been used" in each.problem for each in await second.machine.node.parts.connect([ticket])
    ] == [True] * 2
    ticket = (await tank.machine.node.parts.invite(expires="1m")).ticket
    await settle(61)
    assert "has expired" in (await second.machine.node.parts.connect([ticket]))[0].problem
    with pytest.raises(HolonError, match="typo"):
        await second.machine.node.parts.connect([ticket[:-9]])
    assert set(await allowed(tank)) == {"first"}
