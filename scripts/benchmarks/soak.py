"""Shows whether two nodes' memory grows under a steady mixed load: 5 minutes of warm-up, and then 20.

    uv run python -m scripts.benchmarks.soak

Memory is read each second, and a minute's figure is the median. Growth is the highest minute after the
warm-up, less the warm-up's last minute. It needs Linux, and stays on loopback. It exits with 1 if a node grew
by 5 MB, or if some of the work was not done.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import httpx
import trio

from holon_node import Holon, Node, attach
from scripts.benchmarks.dashboard import log_in
from scripts.benchmarks.support import processes
from scripts.benchmarks.support.embedded import on_loopback
from scripts.benchmarks.support.results import Row, say_load

WARM_UP_MINUTES = 5
TARGET_MB = 5.0
MESSAGE_S = 0.25
PAYLOAD = "x" * 200
ALLOWED = "message,task,evidence"

COMMON = """
[trust]
first_credit = 10000  # the garden never works its debt off

[retention]
size = "256KiB"

[groups.count]
on = "visit.ended"
tracks = [{ name = "add", code = 'saved["visits"] = saved.get("visits", 0) + 1' }]
"""
GARDEN = f"""{COMMON}
[sensors.soil]
manual = true

[groups.order]
on = {{ type = "sensor.reading", where = {{ value = {{ below = 30 }} }} }}
newest_only = false
may = "task:water"

[[groups.order.tracks]]
name = "ask"
code = 'task.offer("tank", "Water bed 1", domain="water", input={{"litres": 40}}, price=1)'

[[groups.order.tracks]]
name = "done"
wait_for = {{ task = "ask" }}

[[groups.order.tracks]]
name = "rate"
code = 'task.rate(results.done.id, "good")'
"""
TANK = f"""{COMMON}
[groups.supply]
serves = "water"
tracks = [{{ name = "pour", code = "offer.input" }}]
"""


@contextmanager
def running(home: Path) -> Iterator[processes.Node]:
    loopback = ("--listen", "/ip4/127.0.0.1/tcp/0", "--no-mdns")
    command = [sys.executable, "-m", "holon_node", "--home", str(home), "run", *loopback]
    with (
        home.with_suffix(".log").open("wb") as log,
        subprocess.Popen(command, stderr=log, env=processes.ENVIRONMENT) as process,
    ):
        try:
            node = processes.Node(home, process)
            processes.wait_until(node.is_ready, 0.1)
            yield node
        finally:
            process.kill()


async def every(seconds: float, do: Callable[[int], Awaitable[object]]) -> None:
    """A turn that comes late is not made up for, which would turn a steady load into bursts."""
    for turn in count():
        began = trio.current_time()
        await do(turn)
        await trio.sleep_until(began + seconds)


class Load:
    def __init__(self, folder: Path, nodes: dict[str, Node]) -> None:
        self._folder = folder
        self._nodes = nodes
        self.holons = {name: node.holon(name) for name, node in nodes.items()}
        self.garden, self.tank = self.holons["garden"], self.holons["tank"]
        self.asked: Counter[str] = Counter()
        self.done: Counter[str] = Counter()

    async def prepare(self) -> None:
        await self._nodes["garden"].new("garden", config=GARDEN)
        await self._nodes["tank"].new("tank", config=TANK)
        await self.garden.join((await self.tank.invite(allow=ALLOWED)).ticket, allow=ALLOWED)
        async with on_loopback(self._folder / "visitor") as node:
            await node.new("visitor")
            for holon in self.holons.values():
                await node.holon().join((await holon.invite()).ticket)
        await self.garden.code("1")  # a machine's first run compiles the sandbox
        self._page: httpx.Client = log_in((await self._nodes["garden"].web.link("anna")).url)

    def start(self, nursery: trio.Nursery) -> None:
        rates = ((MESSAGE_S, self._message), (1, self._reading), (15, self._visit), (10, self._look))
        for seconds, do in rates:
            nursery.start_soon(every, seconds, do)

    def watch(self, nursery: trio.Nursery) -> None:
        nursery.start_soon(self._count, "messages", self.tank, "message.received")
        nursery.start_soon(self._count, "messages", self.garden, "message.received")
        nursery.start_soon(self._count, "tasks with a verdict", self.tank, "task.rated")

    async def _count(self, what: str, holon: Holon, event_type: str) -> None:
        async for _ in holon.follow(type=event_type):
            self.done[what] += 1

    async def _message(self, turn: int) -> None:
        self.asked["messages"] += 1
        await (self.garden.send("tank", PAYLOAD) if turn % 2 else self.tank.send("garden", PAYLOAD))

    async def _reading(self, turn: int) -> None:
        """Every other one is dry. It starts a run at each node, and a task between them."""
        self.asked["tasks with a verdict"] += turn % 2
        await self.garden.sensors.add("soil", 20 if turn % 2 else 40)
        self.done["readings"] += 1

    async def _visit(self, turn: int) -> None:
        """A third node starts, takes what has waited for it, answers, and stops."""
        for holon in self.holons.values():
            await holon.send("visitor", PAYLOAD)
        with trio.CancelScope(shield=True):
            async with on_loopback(self._folder / "visitor") as node:
                for name in self.holons:
                    self.asked["messages"] += 1
                    await node.holon().send(name, PAYLOAD)
                await trio.sleep(5)
        for holon in self.holons.values():
            await holon.emit("visit.ended")
        self.done["reconnections"] += 1

    async def _look(self, turn: int) -> None:
        for node in self._nodes.values():
            await node.doctor()
        for view in ("me", "overview"):
            (await trio.to_thread.run_sync(self._page.post, f"/v1/view/{view}")).raise_for_status()


async def minute_of(pids: dict[str, int]) -> dict[tuple[str, str], float]:
    samples, began = defaultdict(list), trio.current_time()
    while trio.current_time() < began + 60:
        for name, pid in pids.items():
            for field in ("RssAnon", "VmRSS"):
                samples[name, field].append(processes.memory_mb(pid, field))
        await trio.sleep_until(min(trio.current_time() + 1, began + 60))
    return {key: statistics.median(each) for key, each in samples.items()}


async def soak(folder: Path, pids: dict[str, int], minutes: int) -> bool:
    async with attach(folder / "garden") as garden, attach(folder / "tank") as tank:
        load = Load(folder, {"garden": garden, "tank": tank})
        await load.prepare()
        figures = []
        cpu_s = {name: processes.cpu_s(pid) for name, pid in pids.items()}
        async with trio.open_nursery() as watching:
            load.watch(watching)
            async with trio.open_nursery() as working:
                load.start(working)
                for minute in range(1, WARM_UP_MINUTES + minutes + 1):
                    figures.append(await minute_of(pids))
                    shown = ", ".join(f"{' '.join(key)} {mb:.1f}" for key, mb in figures[-1].items())
                    print(f"minute {minute}: {shown}", flush=True)
                working.cancel_scope.cancel()
            await trio.sleep(10)
            watching.cancel_scope.cancel()
        print(", ".join(f"{number:,} {what}" for what, number in load.done.items()))
        # The end cuts the last few short.
        is_well = all(load.done[what] >= 0.99 * number for what, number in load.asked.items())
        if not is_well:
            print(f"MISSED: it asked for {dict(load.asked)}")
        if (kept_up := load.done["messages"] * MESSAGE_S / (60 * len(figures))) < 0.95:
            print(f"The machine was too busy for more than {kept_up:.0%} of the messages.")
        for name, pid in pids.items():
            (verified,) = (await load.holons[name].verify()).holons
            print(f"{name}: {verified.events:,} events kept, and {verified.pruned:,} pruned")
            is_well &= verified.problem is None and verified.pruned > 0
            share = 100 * (processes.cpu_s(pid) - cpu_s[name]) / (60 * len(figures))
            print(Row(f"{name}: CPU", [share], "% of a core"))
            for field, target in (("RssAnon", TARGET_MB), ("VmRSS", None)):
                warm, *later = (each[name, field] for each in figures[WARM_UP_MINUTES - 1 :])
                growth = max(later) - warm
                print(Row(f"{name}: growth of {field} from {warm:.1f}", [growth], "MB", at_most=target))
                is_well &= target is None or growth < target
        return is_well


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=int, default=20, help="after the warm-up")
    parser.add_argument("--folder", default="/var/tmp", help="for the homes: on a real disk, not a tmpfs")
    given = parser.parse_args()
    print(f"{os.cpu_count()} cores")
    with (
        tempfile.TemporaryDirectory(prefix="holon-soak-", dir=given.folder) as folder,
        running(Path(folder, "garden")) as garden,
        running(Path(folder, "tank")) as tank,
    ):
        pids = {"garden": garden.process.pid, "tank": tank.process.pid}
        is_well = trio.run(soak, Path(folder), pids, given.minutes)
    say_load()
    sys.exit(not is_well)


if __name__ == "__main__":
    main()
