"""Measures what groups cost in one embedded node, and compares the results with our targets.

    uv run python -m scripts.benchmarks.workflows [--folder DIR]

The home lies in DIR, so the disk that it is on is part of each figure.
"""

import argparse
import os
import platform
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial

import trio

from holon_node import Holon, Node, embed
from scripts.benchmarks.support.results import Row, say_load

GROUPS = 100
SOURCE = "1 + 1"
EVENTS = 200
RUNS = 50


def group(name: str, on: str) -> str:
    tracks = f'[{{ name = "add", code = "{SOURCE}" }}]'
    return f"[groups.{name}]\non = {on}\nruns_per_minute = 1000000\ntracks = {tracks}\n"


def idle_group(number: int) -> str:
    """A third each: another type, another value of a field, and a bound that the value misses."""
    wanted = (
        f'"other.{number}"',
        f'{{ type = "reading", where = {{ sensor = "s{number}" }} }}',
        f'{{ type = "reading", where = {{ value = {{ below = {-number} }} }} }}',
    )
    return group(f"g{number}", wanted[number % 3])


async def holon_with(node: Node, name: str, config: str) -> Holon:
    return node.holon((await node.new(name, config=config)).id)


async def in_turns(works: list[Callable[[], Awaitable[float]]], rounds: int) -> list[list[float]]:
    """So that a change in the machine's load hits all alike. The first round only warms up."""
    measured = [[await work() for work in works] for _ in range(rounds + 1)]
    return [list(each) for each in zip(*measured[1:], strict=True)]


async def each_ms(work: Callable[[], Awaitable[object]], times: int, together: int = 1) -> float:
    async def repeat() -> None:
        for _ in range(times):
            await work()

    start = time.perf_counter()
    async with trio.open_nursery() as nursery:
        for _ in range(together):
            nursery.start_soon(repeat)
    await trio.lowlevel.checkpoint()  # the follower's last look counts too
    return 1000 * (time.perf_counter() - start) / times / together


def ratio(name: str, ours: list[float], base: list[float], at_most: float | None) -> Row:
    return Row(name, [a / b for a, b in zip(ours, base, strict=True)], "times", at_most=at_most)


async def recording(node: Node, rounds: int) -> list[Row]:
    bare = await holon_with(node, "bare", "")
    idle = await holon_with(node, "idle", "".join(map(idle_group, range(GROUPS))))
    rows = []
    for name, times, together in (("one at a time", EVENTS, 1), ("100 at once", 10, 100)):
        emits = [partial(each.emit, "reading", {"sensor": "soil", "value": 40}) for each in (bare, idle)]
        without, beside = await in_turns([partial(each_ms, each, times, together) for each in emits], rounds)
        rows += [
            Row(f"an event, {name}: no groups", without, "ms"),
            Row(f"an event, {name}: {GROUPS} idle groups", beside, "ms"),
            ratio(f"an event, {name}: with / without", beside, without, 1.2),
        ]
    assert await idle.run.list() == []
    return rows


async def running(node: Node, rounds: int) -> list[Row]:
    holon = await holon_with(node, "runs", group("g", '"go"'))

    async def completed(after: int, count: int) -> None:
        while count:
            page = await holon.events(type="run.completed", after=after, wait="1m")
            assert page.events and all(each.data["value"] == 2 for each in page.events)
            after, count = page.cursor, count - len(page.events)

    async def run_code() -> None:
        assert (await holon.code(SOURCE)).value == 2

    async def lone() -> float:
        total_s = 0.0
        for _ in range(RUNS):
            seq = (await holon.emit("go")).seq
            start = time.perf_counter()
            await completed(seq, 1)
            total_s += time.perf_counter() - start
        return 1000 * total_s / RUNS

    async def backlog() -> float:
        await holon.group.pause("g")
        seqs = [(await holon.emit("go")).seq for _ in range(RUNS)]
        start = time.perf_counter()
        await holon.group.resume("g")
        await completed(seqs[0], RUNS)
        return 1000 * (time.perf_counter() - start) / RUNS

    bare, alone, queued = await in_turns([partial(each_ms, run_code, RUNS), lone, backlog], rounds)
    return [
        Row(f"RunCode of {SOURCE}", bare, "ms"),
        Row("a lone run, from its event to its end on disk", alone, "ms"),
        Row("a run in a backlog", queued, "ms"),
        ratio("a lone run / RunCode", alone, bare, 3),
        ratio("a run in a backlog / RunCode", queued, bare, 3),
    ]


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--folder")
    given = parser.parse_args()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    say_load()
    with tempfile.TemporaryDirectory(prefix="holon-benchmark-", dir=given.folder) as home:
        async with embed(home, listen=["/ip4/127.0.0.1/tcp/0"], mdns=False) as node:
            for measure in (recording, running):
                print("", *await measure(node, given.rounds), sep="\n", flush=True)
    print()
    say_load()


if __name__ == "__main__":
    trio.run(main)
