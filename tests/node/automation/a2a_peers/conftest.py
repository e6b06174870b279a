import logging

import pytest
import trio

from tests.kit.cluster import Cluster
from tests.node.automation.sandbox.conftest import other_web, web

__all__ = ["other_web", "web"]


@pytest.fixture
async def real_time(nursery, caplog):
    yield Cluster(nursery)
    ours = [each for each in caplog.get_records("call") if each.name.startswith("holon")]
    assert not [
        each.getMessage() for each in ours if each.levelno >= logging.ERROR or "the job" in each.getMessage()
    ]


@pytest.fixture
async def holon(real_time):
    return await real_time.holon("alder")


async def until(look):
    """The first true value of `look()`, which may be async."""
    with trio.fail_after(60):
        while not (found := await value if hasattr(value := look(), "__await__") else value):
            await trio.sleep(0.02)
    return found


async def offer(holon, goal, peer="garden-helper", **terms):
    return await holon.task.offer(peer, goal, domain="sums", **terms)


async def outcome(holon, goal, **terms):
    return await holon.task.wait((await offer(holon, goal, **terms)).id, timeout=60)


async def said(holon, task, what):
    return [each.data.get("text") for each in await holon.history(f"task.{what}", task=task.id)]
