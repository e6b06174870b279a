"""What the store's checksums and spare pages cost, as shares of the work that messages make.

    uv run python -m scripts.benchmarks.checksums

Two nodes on real stores exchange messages, over a simulated network and in one thread. A real network adds
work of its own, so these shares are upper bounds. CPU time is the thread's, and bytes are those of `write`.
"""

import argparse
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import trio
import trio.testing

from holon_node.adapters.store import walks
from holon_node.adapters.store.checksums import Checksums
from holon_node.adapters.store.database import PLAIN_COMMITS
from holon_node.upkeep.audit import inspection
from scripts.benchmarks.support.processes import written_bytes
from tests.fixture_homes.on_disk import opened
from tests.kit.cluster import Cluster, settle


def metered(work: Callable[..., Any], spent: Counter[str], *, writes: bool) -> Callable[..., Any]:
    def meter(*arguments: Any) -> Any:
        bytes_before, began_ns = written_bytes(os.getpid()) if writes else 0, time.thread_time_ns()
        result = work(*arguments)
        spent["ns"] += time.thread_time_ns() - began_ns
        spent["bytes"] += written_bytes(os.getpid()) - bytes_before if writes else 0
        return result

    return meter


async def measure(folder: Path, messages: int) -> None:
    spent: Counter[str] = Counter()
    async with trio.open_nursery() as nursery:
        with ExitStack() as stack:
            cluster: Any = Cluster(nursery)
            machines = [
                stack.enter_context(opened(cluster, folder / ip, ip)) for ip in ("10.9.0.1", "10.9.0.2")
            ]
            for machine in machines:
                machine.without = [inspection.inspect_now_and_then]
                await machine.start()
            bed, tank = await machines[0].holon("bed"), await machines[1].holon("tank")
            await cluster.connect(bed, tank)
            for _ in range(PLAIN_COMMITS):  # so that both have their logs
                await bed.send("tank", "Hello")
            stack.enter_context(
                patch.object(walks, "note_commit", metered(walks.note_commit, spent, writes=True))
            )
            stack.enter_context(
                patch.object(Checksums, "matches", metered(Checksums.matches, spent, writes=False))
            )
            for name, at_once in (("one at a time", 1), ("in bursts of 500", 500)):
                spent.clear()
                bytes_before, began_ns = written_bytes(os.getpid()), time.thread_time_ns()
                for _ in range(messages // at_once):
                    await bed.send_many("tank", [{"text": "The soil is dry. " * 6}] * at_once)
                    await settle(0.05)
                cpu = spent["ns"] / (time.thread_time_ns() - began_ns)
                written = spent["bytes"] / (written_bytes(os.getpid()) - bytes_before)
                print(f"Messages {name}: {cpu:.1%} of the CPU time, and {written:.1%} of the bytes written")
            for machine in machines:
                await machine.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--messages", type=int, default=5000)
    with tempfile.TemporaryDirectory() as folder:
        clock = trio.testing.MockClock(autojump_threshold=0)
        trio.run(measure, Path(folder), parser.parse_args().messages, clock=clock)


if __name__ == "__main__":
    main()
