"""A damaged part of the store fails the read that needs it. It must not end the node."""

import logging
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import TypeVarTuple

import trio

from holon_node.core.errors import HolonError
from holon_node.core.ports import Disk

Arguments = TypeVarTuple("Arguments")

FIRST_RETRY_S = 5.0
LONGEST_RETRY_S = 300.0
REPAIRED = "store.repaired"  # the type of an event
LOST_COMMITS = "commits may be lost"  # ends the clause for any damage that cost whole commits
WAY_BACK = "Stop the node and run `holon-node repair`, which keeps the damaged store. Check the disk."

log = logging.getLogger(__name__)


class Damaged(HolonError):
    """What was stored cannot be read. Unlike a full disk, that is unlikely to pass."""


def damaged(problem: str) -> Damaged:
    return Damaged("storage", problem, WAY_BACK)


def lost_commits(disk: Disk | None) -> str | None:
    """The damage that has set the store back, if any. To its peers, such a node looks like an old copy."""
    return next((each for each in disk.damage() if each.endswith(LOST_COMMITS)), None) if disk else None


@lru_cache(maxsize=1024)
def log_once(problem: str) -> None:
    """Logs damage where it is found, so that callers which go on without the row need not log it."""
    log.error("%s", problem)


async def retry_on_damage(work: Callable[[*Arguments], Awaitable[object]], *arguments: *Arguments) -> None:
    """Restarts background work, with backoff, when it meets a damaged row. The row may be gone by then."""
    wait_s = FIRST_RETRY_S
    while True:
        try:
            await work(*arguments)
            return
        except* Damaged:
            pass
        await trio.sleep(wait_s)
        wait_s = min(2 * wait_s, LONGEST_RETRY_S)
