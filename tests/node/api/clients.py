"""What the tests of the clients share."""

import inspect
import itertools
from contextlib import asynccontextmanager
from functools import partial

import pytest
from anyio import to_thread

import holon_node
from holon_node import HolonError
from holon_node.api.binding import Handle

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
LOOPBACK = {"listen": "/ip4/127.0.0.1/tcp/0", "mdns": False}
NUMBERS = itertools.count()


class Awaited:
    """A blocking handle, with each call made in a thread, so that the same tests can await it."""

    def __init__(self, handle):
        self._handle = handle

    def __getattr__(self, name):
        member = getattr(self._handle, name)
        if isinstance(member, Handle):
            return Awaited(member)
        assert not inspect.iscoroutinefunction(member)
        in_thread = partial(to_thread.run_sync, abandon_on_cancel=True)

        async def iterate(*positional, **named):
            items = member(*positional, **named)
            while (item := await in_thread(next, items, None)) is not None:
                yield item

        if name == "holon":
            return lambda *acting: Awaited(member(*acting))
        return (
            iterate if name in ("follow", "stream") else lambda *a, **k: in_thread(partial(member, *a, **k))
        )


@asynccontextmanager
async def blocking(home):
    with holon_node.attach_sync(home) as node:
        yield Awaited(node)


async def pair_on(node):
    """A requester, and a worker that it knows as `worker`."""
    number = next(NUMBERS)
    requester, worker = [node.holon((await node.new(f"{name}{number}")).id) for name in ("alder", "birch")]
    peer = await requester.join((await worker.invite(allow="message,task")).ticket)
    await requester.rename(peer.id, "worker")
    return requester, worker


async def failure(call):
    with pytest.raises(HolonError) as caught:
        await call
    return caught.value.code, caught.value.problem
