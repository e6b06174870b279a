"""Shows what a scheduled backup costs a running node: its memory, and how late it makes a timer.

    uv run python -m scripts.benchmarks.backups

An output goes off by a timer on the node's one thread, so a timer's lateness is that of an "off". It needs
Linux, and 1 GB in the temporary folder.
"""

import argparse
import os
import tempfile
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import trio

from holon_node.api.direct import Direct
from holon_node.api.handles import Node
from holon_node.assembly.machine import open_node
from holon_node.core.home import Home
from scripts.benchmarks.history import fill
from scripts.benchmarks.support.processes import memory_mb

TICK_S = 0.02


async def watched(work: Callable[[], Awaitable[object]]) -> tuple[float, float, float]:
    """Its seconds, the most MB that the process grew by, and the milliseconds of the latest timer."""
    began, before = trio.current_time(), memory_mb(os.getpid(), "RssAnon")
    grown_mb = late_s = 0.0

    async def watch() -> None:
        nonlocal grown_mb, late_s
        while True:
            await trio.sleep_until(due := trio.current_time() + TICK_S)
            late_s = max(late_s, trio.current_time() - due)
            grown_mb = max(grown_mb, memory_mb(os.getpid(), "RssAnon") - before)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(watch)
        await work()
        nursery.cancel_scope.cancel()
    return trio.current_time() - began, grown_mb, 1000 * late_s


async def measure(folder: Path) -> str:
    async with open_node(Home.at(folder / "home"), None) as runtime:
        node = Node(Direct(runtime), None)
        first = partial(node.backups.to_folder, str(folder / "usb"), "only a benchmark", keep=2)
        _, first_mb, _ = await watched(first)
        await node.backups.now()
        seconds, grown_mb, late_ms = await watched(node.backups.now)  # this one also rotates
        _, _, idle_ms = await watched(partial(trio.sleep, seconds))
        (target,) = (await node.backups.list()).targets
    assert target.problem is None, target.problem
    sizes = f"{target.size_bytes / 1e6:.0f} MB | {first_mb:.0f} MB | {seconds:.1f} s, {grown_mb:.0f} MB"
    return f"{sizes} | {late_ms:.0f} ms | {idle_ms:.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, nargs="+", default=[10_000, 200_000])
    sizes = parser.parse_args().events
    print("| events | the backup | the first | each later one | latest timer | the same, idle |")
    print("|---|---|---|---|---|---|")
    for events in sizes:
        with tempfile.TemporaryDirectory() as folder:
            trio.run(fill, Path(folder, "home"), events)
            print(f"| {events:,} | {trio.run(measure, Path(folder))} |", flush=True)
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
