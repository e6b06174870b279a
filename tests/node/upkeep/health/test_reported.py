"""Code opens and closes concerns of its own."""

import pytest

from holon_node import HolonError
from tests.kit.groups import code, emit, group
from tests.node.upkeep.health.setups import listed

LEAK = 'concerns.open("leak", "it leaks.") if event.data.get("wet", True) else concerns.close("leak")'
WATCH = group("watch", code(LEAK), on="go", may=["concerns"])


async def test_a_reported_concern_outlasts_a_restart_and_ends_when_code_closes_it(cluster):
    pump = await cluster.holon("pump", config=WATCH)
    await emit(pump)
    await pump.machine.restart()
    assert await listed(pump) == ("attention", ["pump: it leaks."])
    assert (await pump.code('[concerns.close("leak"), concerns.close("leak")]')).value == [True, False]
    assert await listed(pump) == ("fine", [])


async def test_a_concern_ends_with_the_group_that_reported_it_and_not_with_an_edit(cluster):
    pump = await cluster.holon("pump", config=WATCH)
    await emit(pump)
    await pump.apply(WATCH.replace("it leaks", "it drips"))
    assert await listed(pump) == ("attention", ["pump: it leaks."])
    await pump.apply("")
    assert await listed(pump) == ("fine", [])


async def test_reported_concerns_are_bounded(cluster):
    pump = await cluster.holon("pump")
    for number in (*range(32), 0):
        await pump.concerns.open(str(number), "it leaks.")
    with pytest.raises(HolonError, match="32 concerns"):
        await pump.concerns.open("more", "it leaks.")
