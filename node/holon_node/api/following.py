"""Follows a holon's events or one task's, and waits out a restart of the node."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import TypeVar

import anyio

from holon_node.api.binding import Async, Handle, call_by_name, parts_of
from holon_node.api.results import Event, Page, Task
from holon_node.api.transports import AWAY
from holon_node.core.errors import HolonError
from holon_protocol.tasks import OPEN

T = TypeVar("T")

_FIRST_PAUSE_S = 0.05
_LONGEST_PAUSE_S = 2.0

log = logging.getLogger(__name__)


async def outlasting(attempt: Callable[[], Awaitable[T]], reconnect: bool) -> T:
    """With `reconnect`, tries again for as long as the node is away. The attempt must be safe to repeat."""
    pause_s = _FIRST_PAUSE_S
    while True:
        began = anyio.current_time()
        try:
            return await attempt()
        except HolonError as error:
            if not reconnect or error.code not in AWAY:
                raise
        if anyio.current_time() - began > _LONGEST_PAUSE_S:
            pause_s = _FIRST_PAUSE_S
        if pause_s == _FIRST_PAUSE_S:
            log.warning("The connection to the node has ended. Trying again until it answers.")
        await anyio.sleep(pause_s)
        pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)


async def pinned(handle: Handle[Async], reconnect: bool) -> Handle[Async]:
    """For a long call on "the only holon", which must go on when the node gets a second."""
    transport, acting = parts_of(handle)
    if acting is None:
        with_id = partial(call_by_name, handle, "token.self")
        try:
            acting = (await outlasting(with_id, reconnect)).holon_id
        except HolonError as error:
            if error.code != "unknown":  # a node from before tokens cannot say
                raise
    return Handle(transport, acting)


async def follow(
    handle: Handle[Async],
    *,
    type: str | None = None,
    stream: str | None = None,
    task: str | None = None,
    after: int = 0,
    reconnect: bool = False,
) -> AsyncIterator[Event]:
    """The matching history after `after`, and then each new event, for ever.

    With `reconnect` it waits for a node that has stopped, and goes on with no event lost or repeated.
    """
    handle = await pinned(handle, reconnect)
    events = partial(call_by_name, handle, "events", type=type, stream=stream, task=task, wait="1h")
    while True:
        page: Page = await outlasting(partial(events, after=after), reconnect)
        for event in page.events:
            yield event
        after = page.cursor


async def follow_task(
    handle: Handle[Async], id: str, *, after: int = 0, reconnect: bool = False
) -> AsyncIterator[Event]:
    """A task's events after `after`, such as its progress and questions, until the task has ended.

    With `reconnect` it waits for a node that has stopped, and goes on with no event lost or repeated.
    """
    handle = await pinned(handle, reconnect)
    while True:
        task: Task = await outlasting(
            partial(call_by_name, handle, "task.wait", id=id, after=after), reconnect
        )
        id = task.id
        while after < task.last_event:
            page: Page = await outlasting(
                partial(call_by_name, handle, "events", task=id, after=after), reconnect
            )
            for event in page.events:
                yield event
            after = page.cursor
        if task.state not in OPEN:
            return
