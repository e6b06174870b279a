"""Wakes the tasks that wait for a topic to change."""

from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from typing import Any

import trio
from trio.lowlevel import Abort, Task, current_task, reschedule, wait_task_rescheduled


class Signals:
    def __init__(self) -> None:
        self._waiting: dict[Hashable, dict[Task, tuple[Hashable, ...]]] = {}

    async def wait(self, *topics: Hashable) -> None:
        """Check your condition and then call this, with no await in between, and no change is missed."""
        task = current_task()
        for topic in topics:
            self._waiting.setdefault(topic, {})[task] = topics
        await wait_task_rescheduled(lambda _: self._leave(task, topics))

    def fire(self, topic: Hashable) -> None:
        if topic in self._waiting:
            for task, topics in self._waiting.pop(topic).items():
                if len(topics) > 1:
                    self._leave(task, topics)
                reschedule(task)

    def _leave(self, task: Task, topics: tuple[Hashable, ...]) -> Abort:
        for topic in topics:
            if (tasks := self._waiting.get(topic)) is not None:
                tasks.pop(task, None)
                if not tasks:
                    del self._waiting[topic]
        return Abort.SUCCEEDED


@asynccontextmanager
async def cut_short_by(wait: Callable[..., Awaitable[object]], *arguments: Any) -> AsyncIterator[None]:
    """Cancels the block if `wait` returns before the block has ended."""

    async def interrupt() -> None:
        await wait(*arguments)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(interrupt)
        yield
        nursery.cancel_scope.cancel()
