"""What each holon shows its owner. The oracles hold this against what the owners did and were told."""

from dataclasses import dataclass, field

from holon_node.core.errors import HolonError
from tests.simulation.hosts import Down
from tests.simulation.world import history_of


@dataclass
class View:
    peers: dict
    tasks: dict
    balances: dict
    events: list = field(default_factory=list)

    async def read_history(self, member):
        self.events = await history_of(member.api)

    def of_type(self, *types):
        return [event for event in self.events if event.type in types]


async def look(world):
    """By member, all at one instant. None if one cannot be read just now."""
    try:
        return {member: await _view_of(member.api) for member in world.members}
    except (Down, HolonError):
        return None


async def _view_of(holon):
    page = await holon.task.list()
    assert page.cursor is None
    return View(
        peers={each.id: each for each in await holon.peers(all=True)},
        tasks={each.id: each for each in page.tasks},
        balances={each.id: each for each in await holon.balances()},
    )
