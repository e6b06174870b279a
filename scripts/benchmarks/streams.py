"""What following ten sensors that report every 10 s makes each of two nodes write.

    uv run python -m scripts.benchmarks.streams

Both are real nodes on real LMDB, with a mock clock and an in-memory network. Bytes are those passed to
`write`, scaled to a day. It needs Linux.
"""

import argparse
import math
import os
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from unittest.mock import patch

import trio
import trio.testing

from holon_node.adapters.store.database import PLAIN_COMMITS, Database
from holon_node.assembly.features import FEATURES
from holon_node.core.features import Features
from scripts.benchmarks.support.processes import written_bytes
from tests.kit.cluster import Cluster, Machine

SENSORS = [f"s{number}" for number in range(10)]
EVERY_S = 10
WAYS = {
    "not followed": "",
    "subscribed to readings": '[streams]\nsubscribe = { weather = "readings" }',
    "ten peer sensors": "".join(
        f'[sensors.{each}]\npeer = "weather"\nsensor = "{each}"\n' for each in SENSORS
    ),
}

writer: ContextVar[str] = ContextVar("writer", default="")


async def measure(folder: Path, config: str, hours: float) -> str:
    written: Counter[str] = Counter()

    async def inline(work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """In place of a thread, which would let the mock clock jump."""
        await trio.sleep(0.005)
        before = written_bytes(os.getpid())
        try:
            return work(*arguments)
        finally:
            written[writer.get()] += written_bytes(os.getpid()) - before

    with ExitStack() as stack:
        for name in ("trio.to_thread.run_sync", "holon_node.adapters.store.worker.run"):
            stack.enter_context(patch(name, inline))
        async with trio.open_nursery() as nursery:
            cluster: Any = Cluster(nursery)
            holons = {}
            for name in ("weather", "bed"):
                machine: Any = Machine(cluster)
                (folder / name).mkdir()
                tables = list(Features(FEATURES).tables)
                machine.store = stack.enter_context(closing(Database(folder / name, tables)))
                writer.set(name)  # the node's tasks inherit it
                await machine.start()
                holons[name] = await machine.holon(name)
                for _ in range(PLAIN_COMMITS):  # so that making the redo log is not scaled up
                    await holons[name].emit("benchmark.began")
            await cluster.connect(holons["weather"], holons["bed"], "stream:readings")
            await holons["weather"].apply(
                "".join(f'[sensors.{each}]\ntopic = "{each}"\n' for each in SENSORS)
            )
            await holons["bed"].apply(config)
            written.clear()
            commits = {name: each.machine.runtime.writer.commits for name, each in holons.items()}
            for tick in range(round(hours * 3600 / EVERY_S)):
                for number, sensor in enumerate(SENSORS):
                    await trio.sleep(EVERY_S / len(SENSORS))
                    cluster.broker.publish(sensor, f"{20 + math.sin(tick + number):.2f}", False)
                cluster.lan.traffic.clear()
            nursery.cancel_scope.cancel()
    scale = 24 / hours
    return "; ".join(
        f"{name} {written[name] * scale / 1e6:.1f} MB in "
        f"{(each.machine.runtime.writer.commits - commits[name]) * scale:,.0f} commits"
        for name, each in holons.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--hours", type=float, default=24, help="less is rough, since folds of the redo log are few"
    )
    parser.add_argument("--only", choices=list(WAYS))
    asked = parser.parse_args()
    for way in [asked.only] if asked.only else WAYS:
        with tempfile.TemporaryDirectory() as folder:
            clock = trio.testing.MockClock(autojump_threshold=0)
            print(
                f"{way}: {trio.run(measure, Path(folder), WAYS[way], asked.hours, clock=clock)}", flush=True
            )


if __name__ == "__main__":
    main()
