"""What a seed's run asks of each part, in this order."""

from abc import ABC, abstractmethod


class Part(ABC):
    def __init__(self, world, owners, faults):
        self._world, self._chance, self._owners, self._faults = world, world.chance, owners, faults

    @abstractmethod
    async def set_up(self):
        """The first two members are connected by now."""

    def begin_storm(self):  # noqa: B027
        pass

    @abstractmethod
    async def work(self):
        """One step of the storm."""

    async def end_storm(self):  # noqa: B027
        """The faults have stopped, and every node is up."""

    async def unrest(self):
        """Yields what has yet to settle, and does what an owner would do about that."""
        for each in ():
            yield each

    @abstractmethod
    def check(self, views):
        """An async generator of each broken invariant, with how it was broken."""

    def _count(self, what, number=1):
        self._world.trace.counts[what] += number
