"""What the tests of concerns share."""

from tests.kit.cluster import settle
from tests.kit.groups import group, wait

WATER = group("water", wait(delay="1s"), on="go")
PAUSED = "the group water is paused, and its events pile up."


async def listed(holon):
    """The state of its node, and each concern as a line."""
    report = await holon.machine.node.health()
    return report.state, [f"{each.holon}: {each.text}" for each in report.concerns]


async def recorded(holon):
    return [each.type.removeprefix("concern.") for each in await holon.history(stream="concerns")]


async def observes(whole, *parts):
    for part in parts:
        await whole.join((await part.invite(allow="observe")).ticket)
    await settle(3)
