"""Measures RunCode and mounted plugins in one embedded node, and compares the results with our targets.

    uv run python -m scripts.benchmarks.sandbox

It needs Linux. The bare instance is the same component on wasmtime alone, on the calling thread.
"""

import argparse
import json
import os
import platform
import tempfile
import time
from collections.abc import Awaitable, Callable

import trio
import wasmtime

from holon_node import Holon, embed
from holon_plugins.cache import Cache, cache_folder
from holon_plugins.engine.instances import Engine
from holon_plugins.sandbox import PYTHON
from scripts.benchmarks.support.processes import memory_mb
from scripts.benchmarks.support.results import Row, say_load

PLUGINS = 20
SOURCE = "1 + 1"
PLUGIN = '''"""Counts things, and looks once an hour."""
from holon import every, function, saved

@function(effect="once")
def add(amount: int) -> int:
    saved["total"] = saved.get("total", 0) + amount
    return saved["total"]

@function(effect="read")
def same(value: int) -> int:
    return value

@every(seconds=3600)
def look() -> None:
    saved.get("total")
'''

Work = Callable[[], Awaitable[object]]


async def milliseconds(work: Work, times: int) -> float:
    start = time.perf_counter()
    for _ in range(times):
        await work()
    return 1000 * (time.perf_counter() - start) / times


async def run_code(holon: Holon) -> None:
    assert (await holon.code(SOURCE)).value == 2


async def cost(holon: Holon, rounds: int) -> list[Row]:
    engine = Engine()
    component = await Cache(cache_folder(), False).load(PYTHON, "Python", engine.fingerprint, engine.read)
    request = json.dumps({"source": SOURCE, "file": "<code>", "offered": [], "variables": {}})

    async def bare(evaluate: bool = True) -> None:
        with wasmtime.Store(engine.wasmtime) as store:
            store.set_wasi(wasmtime.WasiConfig())
            store.set_epoch_deadline(1)
            instance = engine.linker.instantiate(store, component)
            if evaluate:
                assert instance.get_func(store, "run")(store, request) == '{"value":2}'

    works: list[Work] = [lambda: bare(evaluate=False), bare, lambda: run_code(holon)]
    # In turns, so that a change in the machine's load hits all alike.
    empty, theirs, ours = zip(
        *[[await milliseconds(w, 50) for w in works] for _ in range(rounds)], strict=True
    )
    return [
        Row("a bare instance that runs nothing", list(empty), "ms"),
        Row(f"a bare instance that evaluates {SOURCE}", list(theirs), "ms"),
        Row(f"RunCode of {SOURCE}", list(ours), "ms"),
        Row("RunCode / bare", [a / b for a, b in zip(ours, theirs, strict=True)], "times", at_most=2),
    ]


async def growth(holon: Holon, runs: int) -> list[Row]:
    source = "print(len(peers()))\nsaved.get('a')"
    await milliseconds(lambda: holon.code(source), 200)
    before = memory_mb(os.getpid(), "RssAnon")
    await milliseconds(lambda: holon.code(source), runs)
    return [
        Row(
            f"growth over {runs:,} runs: RssAnon",
            [memory_mb(os.getpid(), "RssAnon") - before],
            "MB",
            at_most=5,
        )
    ]


async def idle_percent(seconds: float) -> float:
    await trio.sleep(12)  # trio's spare threads end after 10 s
    before = time.process_time()
    await trio.sleep(seconds)
    return 100 * (time.process_time() - before) / seconds


async def mounted(holon: Holon, idle_s: float) -> list[Row]:
    without = await idle_percent(idle_s)
    before = {field: memory_mb(os.getpid(), field) for field in ("RssAnon", "VmRSS")}
    for number in range(PLUGINS):
        await holon.plugin.add(f"tally{number}.py", source=PLUGIN)
        assert (await holon.plugin.call(f"tally{number}", "add", {"amount": 1})).value == 1
    assert {each.state for each in await holon.plugin.list()} == {"running"}
    added = {field: memory_mb(os.getpid(), field) - earlier for field, earlier in before.items()}
    with_plugins = await idle_percent(idle_s)
    call_ms = await milliseconds(lambda: holon.plugin.call("tally0", "same", {"value": 1}), 1000)
    return [
        Row(f"{PLUGINS} mounted plugins add: RssAnon", [added["RssAnon"]], "MB", at_most=80),
        Row(f"{PLUGINS} mounted plugins add: RSS", [added["VmRSS"]], "MB"),
        Row("idle node, no plugin: CPU", [without], "% of a core"),
        Row(f"idle node, {PLUGINS} plugins: CPU", [with_plugins], "% of a core", at_most=0.1),
        Row("one call to a mounted plugin", [call_ms], "ms"),
    ]


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--idle-s", type=float, default=20.0)
    given = parser.parse_args()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    say_load()
    with tempfile.TemporaryDirectory(prefix="holon-benchmark-") as home:
        async with embed(home, listen=["/ip4/127.0.0.1/tcp/0"], mdns=False) as node:
            holon = node.holon((await node.new("bench")).id)
            await run_code(holon)  # compiles, if this machine has yet to
            for measure, size in ((cost, given.rounds), (growth, given.runs), (mounted, given.idle_s)):
                print("", *await measure(holon, size), sep="\n", flush=True)
    print()
    say_load()


if __name__ == "__main__":
    trio.run(main)
