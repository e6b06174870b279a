"""A delay keeps its length, however briefly the clock was wrong."""

from tests.kit.cluster import settle
from tests.kit.groups import emit, group, states, wait

DAY_MS = 86_400_000


async def test_a_delay_that_began_while_the_clock_was_briefly_ahead_ends_on_time(holon):
    clock = holon.machine.clock
    await holon.apply(group("g", wait(delay="1m"), on="go"))
    await settle()
    clock.set(clock.time_ms() + DAY_MS)
    await emit(holon)
    clock.set(clock.time_ms() - DAY_MS)  # before the node has looked at its clock
    await settle(55)
    assert await states(holon) == ["waiting"]
    await settle(6)
    assert await states(holon) == ["completed"]
