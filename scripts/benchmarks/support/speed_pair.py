"""Our side of speed.py: two processes, each a program that embeds a node with default settings.

`speed_pair.py FOLDER WORK=COUNT...` is the requester. It starts the worker, measures each kind of work in
turn, and prints one JSON object. The released version runs this file too, so it may use nothing newer.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import trio

from holon_node import Holon, Node, attach, embed
from scripts.benchmarks.support.processes import check_cut_off, cpu_s, written_bytes

PAYLOAD = "x" * 200
QUESTION = "?" * 200
BATCH = 1000
CALLERS = 256
WARM_UP = 50  # replies and tasks, or fewer before a short measurement


async def echo(text: str) -> str:
    return text


async def work(home: Path) -> None:
    """Reads every message, as a peer's handler does, and answers the questions."""
    async with embed(home) as node, trio.open_nursery() as nursery:
        holon = node.holon((await node.new("worker")).id)
        await nursery.start(holon.serve, "echo", echo)
        print((await holon.invite(allow="message,task")).ticket, flush=True)
        async for event in holon.follow(type="message.received"):
            if event.data["text"] == QUESTION:
                await holon.send("requester", PAYLOAD)


class Requester:
    def __init__(self, holon: Holon) -> None:
        self.holon = holon
        self.replies_ms: list[float] = []

    async def ask(self) -> None:
        """The channel keeps order, so an answer shows that the worker has stored and read all before it."""
        start = time.perf_counter()
        sent = await self.holon.send("worker", QUESTION)
        page = await self.holon.events(type="message.received", after=sent.seq, wait="5m")
        self.replies_ms.append(1000 * (time.perf_counter() - start))
        assert page.events[0].data["text"] == PAYLOAD

    async def in_batches(self, count: int) -> None:
        for _ in range(count // BATCH):
            await self.holon.send_many("worker", [{"text": PAYLOAD}] * BATCH)
        await self.ask()

    async def singly(self, count: int) -> None:
        await at_once(CALLERS, lambda: self.holon.send("worker", PAYLOAD), count)
        await self.ask()

    async def task(self) -> None:
        offered = await self.holon.task.offer("worker", "echo", domain="echo", input={"text": PAYLOAD})
        assert (await self.holon.task.wait(offered.id)).result == PAYLOAD


async def at_once(callers: int, call: Callable[[], Awaitable[object]], count: int) -> None:
    async def repeat() -> None:
        for _ in range(count // callers):
            await call()

    async with trio.open_nursery() as nursery:
        for _ in range(callers):
            nursery.start_soon(repeat)


@dataclass
class Meter:
    nodes: dict[int, Node]  # by process
    figures: dict[str, float] = field(default_factory=dict)

    async def costs(self) -> Counter[str]:
        """Of both nodes together, so far."""
        costs: Counter[str] = Counter()
        for pid, node in self.nodes.items():
            costs["commits"] += (await node.status()).commits
            costs["bytes"] += written_bytes(pid)
            costs["cpu"] += 1000 * cpu_s(pid)
        return costs

    async def rate(self, name: str, count: int, do: Callable[[int], Awaitable[None]]) -> None:
        before, start = await self.costs(), time.perf_counter()
        await do(count)
        self.figures[name] = count / (time.perf_counter() - start)
        for cost, spent in (await self.costs()).items():
            self.figures[f"{name} {cost}"] = (spent - before[cost]) / count


async def request(folder: Path, worker: subprocess.Popen[str], counts: dict[str, int]) -> dict[str, float]:
    assert worker.stdout is not None
    ticket = worker.stdout.readline()
    async with embed(folder / "requester") as node, attach(folder / "worker") as other:
        requester = Requester(node.holon((await node.new("requester")).id))
        await requester.holon.join(ticket)
        kinds: dict[str, Callable[[int], Awaitable[None]]] = {
            "replies": partial(at_once, 1, requester.ask),
            "one task": partial(at_once, 1, requester.task),
            "32 tasks": partial(at_once, 32, requester.task),
            "send": requester.singly,
            "send_many": requester.in_batches,
        }
        for name in ("replies", "one task"):
            await kinds[name](min(WARM_UP, max(counts.values()) // 4))
        meter = Meter({os.getpid(): node, worker.pid: other})
        for name, count in counts.items():
            await meter.rate(name, count, kinds[name])
            if name == "replies":
                meter.figures["reply"] = statistics.median(requester.replies_ms[-count:])
    return meter.figures


def main() -> None:
    check_cut_off()
    if sys.argv[1] == "worker":
        return trio.run(work, Path(sys.argv[2]))
    folder = Path(sys.argv[1])
    counts = {name: int(count) for name, count in (each.split("=") for each in sys.argv[2:])}
    command = [sys.executable, "-m", __spec__.name, "worker", str(folder / "worker")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
        try:
            print(json.dumps(trio.run(request, folder, worker, counts)))
        finally:
            worker.kill()


if __name__ == "__main__":
    main()
