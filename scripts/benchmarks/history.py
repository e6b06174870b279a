"""Shows that a long history costs nothing to start or to page through, and what pruning it costs.

    uv run python -m scripts.benchmarks.history

It needs Linux, and 1 GB in the temporary folder.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import trio

from holon_node import HolonError, attach
from holon_node.api.direct import Direct
from holon_node.api.handles import Node
from holon_node.assembly.machine import open_node
from holon_node.core import history
from holon_node.core.home import Home
from holon_node.core.operations import Call
from holon_node.core.steps import Entry, Step
from holon_node.upkeep.retention.pruning import Review, prune
from scripts.benchmarks.support.processes import written_bytes
from scripts.benchmarks.support.results import Row, interleaved

TARGET = 1.5
BATCH = 5000
PAGES = 10
# One event in ten stays, each between two gaps, which is the hard case for pruning.
PRUNING = '[retention]\nsize = "64KiB"\nstreams.rare.age = "forever"\n'


async def fill(home: Path, events: int) -> None:
    def record(step: Step) -> None:
        for number in range(history.head(step).seq, min(history.head(step).seq + BATCH, events)):
            stream = "readings" if number % 10 else "rare"
            history.record(step, Entry("bed.measured", {"bed": number % 7, "value": number}, (stream,)))

    async with open_node(Home.at(home), None) as runtime:
        await Node(Direct(runtime), None).new("garden")
        call = Call(runtime)
        while history.head(call.scope()).seq < events:
            await call.decide(record)
        more = True
        while more:  # a node that had lived through these events would have counted them
            more, _ = await call.decide(lambda step: prune(step, Review()))


@contextmanager
def running(home: Path) -> Iterator[float]:
    """Yields the seconds from starting the process to its first answer."""

    async def answer() -> None:
        while process.poll() is None:
            try:
                async with attach(home):
                    return
            except HolonError:
                await trio.sleep(0.01)
        raise SystemExit("The node did not start.")

    command = [sys.executable, "-m", "holon_node", "--home", str(home), "run"]
    command += ["--listen", "/ip4/127.0.0.1/tcp/0", "--no-mdns"]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            trio.run(answer)
            yield time.perf_counter() - began
        finally:
            process.terminate()


def start_s(home: Path) -> float:
    with running(home) as seconds:
        return seconds


async def page_ms(home: Path, wanted: dict[str, Any]) -> float:
    async with attach(home) as node:
        holon, samples = node.holon("garden"), []
        for _ in range(PAGES):
            began = time.perf_counter()
            page = await holon.events(**wanted)
            samples.append(1000 * (time.perf_counter() - began))
            assert len(page.events) == 1000
        return statistics.median(samples)


def compared(what: str, unit: str, sizes: list[int], samples: list[list[float]]) -> Iterator[Row]:
    for size, each in zip(sizes, samples, strict=True):
        yield Row(f"{what}, {size:,} events", each, unit)
    yield Row("  ratio", [long / short for short, long in zip(*samples, strict=True)], "", at_most=TARGET)


async def pruning(home: Path) -> list[Row]:
    steps_ms: list[float] = []

    def timed(review: Review, step: Step) -> tuple[bool, Review]:
        began = time.thread_time()
        result = prune(step, review)
        steps_ms.append(1000 * (time.thread_time() - began))
        return result

    async with open_node(Home.at(home), None) as runtime:
        holon = Node(Direct(runtime), None).holon("garden")
        await holon.apply(PRUNING)
        more, review, before_bytes = True, Review(), written_bytes(os.getpid())
        while more:
            more, review = await Call(runtime).decide(partial(timed, review))
        spent_bytes = written_bytes(os.getpid()) - before_bytes
        (checked,) = (await holon.verify()).holons
        assert checked.problem is None
    return [
        Row(f"pruning {checked.pruned:,} events: CPU of a step", steps_ms, "ms"),
        Row("  written for each event", [spent_bytes / checked.pruned], "bytes"),
    ]


def measure(folder: Path, sizes: list[int], rounds: int) -> Iterator[Row]:
    homes = [folder / str(size) for size in sizes]
    for home, size in zip(homes, sizes, strict=True):
        trio.run(fill, home, size)
        start_s(home)  # not counted: it warms the caches of the program itself
    yield from compared("start-up", "s", sizes, interleaved(rounds, *(partial(start_s, h) for h in homes)))
    with running(homes[0]), running(homes[1]):
        for what, wanted in (("a page", {}), ("a page of a stream", {"stream": "rare"})):
            pages = [
                partial(trio.run, page_ms, home, {**wanted, "after": size // 2})
                for home, size in zip(homes, sizes, strict=True)
            ]
            yield from compared(what, "ms", sizes, interleaved(rounds, *pages))
    yield from trio.run(pruning, homes[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=1_000_000, help="the short history has a tenth")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    if arguments.events < 250_000:
        parser.error("--events must be at least 250000, to fill each page")
    with tempfile.TemporaryDirectory() as folder:
        for row in measure(Path(folder), [arguments.events // 10, arguments.events], arguments.rounds):
            print(row, flush=True)
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[1]:.1f} over five minutes")


if __name__ == "__main__":
    main()
