"""Wakes the tasks that wait for a topic to change."""

from collections.abc import Hashable

import trio


class Signals:
    def __init__(self) -> None:
        self._waiting: dict[Hashable, dict[trio.Event, None]] = {}

    async def wait(self, *topics: Hashable) -> None:
        """Look, then wait, with no await between the two, and no change is missed."""
        event = trio.Event()
        for topic in topics:
            self._waiting.setdefault(topic, {})[event] = None
        try:
            await event.wait()
        finally:
            for topic in topics:
                del self._waiting[topic][event]
                if not self._waiting[topic]:
                    del self._waiting[topic]

    def fire(self, topic: Hashable) -> None:
        for event in self._waiting.get(topic, ()):
            event.set()
