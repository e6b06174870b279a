"""The two sides of scale.py.

`scale_nodes.py subject HOME` is the node that is measured. `scale_nodes.py crowd FOLDER` runs the nodes of
its peers, each with a home, a key and a libp2p host of its own.
"""

import sys
from contextlib import AsyncExitStack
from itertools import cycle, islice
from pathlib import Path

import trio

from holon_node import Holon, HolonError, Node
from scripts.benchmarks.support.embedded import on_loopback, orders, say

PAYLOAD = "x" * 200
AT_ONCE = 8
ALLOWED = "message,task"
# So that no holon is quite empty: each has a follower that reads its history, and a timer.
CONFIG = """
[groups.water]
on = { type = "soil.checked", where = { value = { below = 30 } } }
schedule = { every = "30d" }
tracks = [{ name = "note", code = "1" }]
"""


async def echo(text: str) -> str:
    return text


async def answer(holon: Holon) -> None:
    async for event in holon.follow(type="message.received"):
        await holon.send(event.source, PAYLOAD)


async def _invite(holon: Holon, count: int) -> list[str]:
    async def one() -> None:
        tickets.append((await holon.invite(allow=ALLOWED)).ticket)

    tickets: list[str] = []
    async with trio.open_nursery() as nursery:
        for _ in range(count):
            nursery.start_soon(one)
    return tickets


async def _join(holon: Holon, ticket: str) -> None:
    """On a busy machine, a process with a hundred nodes can be too slow for a dial."""
    for attempts_left in reversed(range(5)):
        try:
            await holon.join(ticket, allow=ALLOWED)
            return
        except HolonError as error:
            if error.code != "unreachable" or not attempts_left:
                raise


async def crowd(folder: Path) -> None:
    async with AsyncExitStack() as stack:
        nursery = await stack.enter_async_context(trio.open_nursery())
        say("ready")
        async for name, tickets in orders():
            node = await stack.enter_async_context(on_loopback(folder / name))
            holon = node.holon((await node.new(name)).id)
            await nursery.start(holon.serve, "echo", echo)
            nursery.start_soon(answer, holon)
            say(await _invite(holon, tickets))


class Subject:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._pairs: list[tuple[Holon, str]] = []  # each holon here, with each of its peers
        self._turns = cycle(self._pairs)

    async def populate(self, tickets: list[list[str]]) -> None:
        """A holon for each list, which joins all of its tickets."""
        turns = trio.Semaphore(AT_ONCE)

        async def make(name: str, its_tickets: list[str]) -> None:
            async with turns:
                holon = self._node.holon((await self._node.new(name, config=CONFIG)).id)
                for ticket in its_tickets:
                    await _join(holon, ticket)

        async with trio.open_nursery() as nursery:
            for number, each in enumerate(tickets):
                nursery.start_soon(make, f"holon-{number}", each)

    async def greet(self) -> int:
        """Returns once every peer of every holon has answered a message, with how many did."""
        holons = [self._node.holon(each.id) for each in (await self._node.status()).holons]
        self._pairs[:] = [(holon, peer.id) for holon in holons for peer in await holon.peers()]
        async with trio.open_nursery() as nursery:
            for pair in self._pairs:
                nursery.start_soon(self._message, *pair)
        return len(self._pairs)

    async def work(self, kind: str, count: int, in_turn: bool) -> None:
        """One at a time, and until all is acknowledged."""
        for pair in islice(self._turns if in_turn else cycle(self._pairs[:1]), count):
            await (self._message if kind == "message" else self._task)(*pair)
        await trio.sleep(0.2)

    async def _message(self, holon: Holon, peer: str) -> None:
        after = (await holon.send(peer, PAYLOAD)).seq
        while True:
            page = await holon.events(type="message.received", after=after, wait="10m")
            if any(event.source == peer for event in page.events):
                return
            after = page.cursor

    async def _task(self, holon: Holon, peer: str) -> None:
        offered = await holon.task.offer(peer, "echo", domain="echo", input={"text": PAYLOAD})
        assert (await holon.task.wait(offered.id)).result == PAYLOAD

    async def commits(self) -> int:
        return (await self._node.status()).commits

    async def link(self) -> str:
        return (await self._node.web.link("anna")).url


async def subject(home: Path) -> None:
    async with on_loopback(home) as node:
        measured = Subject(node)
        say(len((await node.status()).holons))
        async for name, *arguments in orders():
            say(await getattr(measured, name)(*arguments))


if __name__ == "__main__":
    trio.run({"subject": subject, "crowd": crowd}[sys.argv[1]], Path(sys.argv[2]))
