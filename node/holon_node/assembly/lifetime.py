"""Runs a node, on whatever ports it was given."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import trio

from holon_node.core.damage import retry_on_damage
from holon_node.core.features import features_of
from holon_node.core.runtime import Runtime


@asynccontextmanager
async def running(
    runtime: Runtime, *background_tasks: Callable[[], Awaitable[None]]
) -> AsyncIterator[Runtime]:
    """With no network only the writer runs, so a command on a stopped node sets nothing else off."""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(runtime.writer.run)
        if runtime.network is not None:
            for service in features_of(runtime).services:
                nursery.start_soon(retry_on_damage, service, runtime)
            for task in background_tasks:
                nursery.start_soon(task)
        yield runtime
        await wind_down(runtime)
        nursery.cancel_scope.cancel()


async def wind_down(runtime: Runtime) -> None:
    for closing in features_of(runtime).closings if runtime.network is not None else ():
        await closing(runtime)
    await runtime.writer.commit_later()
