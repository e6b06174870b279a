"""What the shipped templates cost one Pi: all five on one node, with ten sensors that report every 10 s.

    uv run python -m scripts.benchmarks.greenhouse

Bytes are those of whole days, lived on a mock clock by the real node on real LMDB. After the first, the store
is aged to the default retention (see support/aged_store.py), which takes 3 GB of the temporary folder.
Memory is that of a real process on the real clock. It needs Linux.
"""

import argparse
import math
import operator
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import trio
import trio.testing

from holon_node.api.direct import Direct
from holon_node.api.handles import Node
from holon_node.assembly.features import FEATURES
from holon_node.assembly.lifetime import running
from holon_node.core import gaps, history
from holon_node.core.features import Features
from holon_node.core.runtime import Runtime
from holon_node.demos.simulated_greenhouse import SimulatedGreenhouse
from holon_node.demos.stage import Stage
from holon_node.demos.stand_ins import Surroundings
from holon_protocol.identity import node_id_of
from scripts.benchmarks.support.aged_store import AgeingDatabase
from scripts.benchmarks.support.processes import cpu_s, memory_mb, written_bytes
from tests.kit.glasshouse import ANSWERS, Wired
from tests.kit.models import ScriptedModels
from tests.kit.ports import Clock, Keyring, Lan

TARGET_MB = 150  # of memory, and of writes on the first day, which may compile the sandbox
DAILY_MB = 70  # of writes on any later day
DAY_S = 86_400
EVERY_S = 10
KEPT = "23h"  # pruning comes hourly, so it is in full flow when the first day ends
HURRIED_HOURS = 4
MORE_SENSORS = 7  # beside the templates' three


async def set_up(node: Node, *, armed: bool, **more: Any) -> None:
    for template, answers in ANSWERS.items():
        await node.template.new(template, template, answers=answers | (more if answers else {}))
    await node.parts.connect()
    vents = node.holon("ventilation")
    tables = "".join(f'[sensors.s{n}]\ntopic = "more/{n}"\n' for n in range(MORE_SENSORS))
    await vents.apply((await vents.config()).text + tables)
    for name in ("irrigation", "ventilation") if armed else ():
        await node.holon(name).arm()


async def live(house: SimulatedGreenhouse, publish: Callable[[str, str], None], seconds: float) -> None:
    """The seven further sensors are spread over the ten seconds, as real ones would be."""
    for tick in range(round(seconds / EVERY_S)):
        house.sun = 0.4 * math.sin(2 * math.pi * tick * EVERY_S / DAY_S)
        house.tank_litres = max(house.tank_litres, 100)
        house.report()
        for number in range(MORE_SENSORS):
            await trio.sleep(EVERY_S / MORE_SENSORS)
            publish(f"more/{number}", f"{20 + math.sin(tick + number):.2f}")


async def inline(work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """In place of a thread, which would let the mock clock jump."""
    await trio.sleep(0.005)
    return work(*arguments)


async def days(folder: Path, count: int, armed: bool, age_days: int) -> bool:
    keys, lan, wired = Keyring(os.urandom(32)), Lan(), Wired()
    wired.house.drying, wired.house.cooling = 0.06, 0.6
    network = lan.plug(node_id_of(keys.node_key().public), lan.new_ip())
    with (
        closing(AgeingDatabase(folder, list(Features(FEATURES).tables))) as store,
        patch("trio.to_thread.run_sync", inline),
        patch("holon_node.adapters.store.worker.run", inline),
    ):
        ports: dict[str, Any] = {"store": store, "keys": keys, "network": network, "equipment": wired}
        async with running(
            Runtime(FEATURES, clock=Clock(), random=os.urandom, models=ScriptedModels(), **ports)
        ) as runtime:
            await set_up(node := Node(Direct(runtime), None), armed=armed)
            for holon in map(node.holon, ANSWERS if age_days else ()):
                await holon.apply(f'{(await holon.config()).text}\n[retention]\nage = "{KEPT}"\n')
            store.begin_day()
            print("Armed:" if armed else "With a dry bed, and never armed:")
            met = await one_day(runtime, wired, 1) <= TARGET_MB
            if age_days:
                await age(runtime, store, age_days)
                print(f"  aged to {age_days} days and {(folder / 'data.mdb').stat().st_size / 1e9:.1f} GB")
            for day in range(count):
                met &= await one_day(runtime, wired, max(age_days, 1) + 1 + day) <= DAILY_MB
    return met


async def age(runtime: Runtime, store: AgeingDatabase, age_days: int) -> None:
    async def at_once(work: Callable[..., Any], *arguments: Any) -> Any:
        return work(*arguments)

    # A decision runs between commits, and nothing else does until it returns.
    def repeat(_: object) -> None:
        with patch("holon_node.adapters.store.worker.run", at_once), suppress(StopIteration):
            store.repeat_day(age_days - 1).send(None)
            raise RuntimeError("the store waited for something")

    await runtime.writer.decide(repeat)


async def one_day(runtime: Runtime, wired: Wired, day: int) -> float:
    def counts() -> tuple[int, ...]:
        recorded = sum(head.seq for _, head in runtime.view.scan(history.HEADS))
        pruned = sum(gap.last - gap.first + 1 for _, gap in runtime.view.scan(gaps.GAPS))
        runs = len(wired.house.valve.runs), len(wired.house.fan.runs)
        return written_bytes(os.getpid()), runtime.writer.commits, recorded, pruned, *runs

    before = counts()
    await live(wired.house, wired.publish, DAY_S)
    written, commits, recorded, pruned, waterings, airings = map(operator.sub, counts(), before)
    print(
        f"  day {day}: {written / 1e6:.0f} MB in {commits:,} commits, with {recorded:,} events recorded,"
        f" {pruned:,} pruned, {waterings} waterings and {airings} runs of the fan",
        flush=True,
    )
    return float(written / 1e6)


async def real(folder: Path, minutes: float) -> bool:
    around = Surroundings(speed=1, reporting=False)
    async with trio.open_nursery() as nursery, AsyncExitStack() as stack:
        await nursery.start(around.run)
        stage = Stage(folder, stack, lambda text, style: None, paced=False, nursery=nursery)
        node = await stage.node(machine := stage.start("pi"))
        await set_up(node, armed=True, port=around.broker_port)
        await node.holon("irrigation").plugin.add("forecast")
        assert machine.process is not None
        pid, peak = machine.process.pid, 0.0
        before, cpu_before = written_bytes(pid), cpu_s(pid)
        around.house.soil, around.house.air, around.house.cooling = 25, 30, 0.6
        nursery.start_soon(live, around.house, around.publish, minutes * 60)
        for _ in range(round(minutes * 600)):
            peak = max(peak, memory_mb(pid, "RssAnon"))
            await trio.sleep(0.1)
        print(
            f"a real process, {minutes:g} minutes with {len(around.house.valve.runs)} watering:"
            f" RssAnon at most {peak:.0f} MB, RSS at most {memory_mb(pid, 'VmHWM'):.0f} MB,"
            f" {(cpu_s(pid) - cpu_before) / minutes / 0.6:.2f} % of a core,"
            f" {(written_bytes(pid) - before) / 1e6:.1f} MB written"
        )
        peak = max(peak, await hurried(node, around.publish, pid))
        print(f"  and after {HURRIED_HOURS} hours' readings in a hurry: RssAnon at most {peak:.0f} MB")
        nursery.cancel_scope.cancel()
    return peak <= TARGET_MB and bool(around.house.valve.runs)


async def hurried(node: Node, publish: Callable[[str, str], None], pid: int) -> float:
    """The peak while the redo log, whose rows wait in memory, fills and is folded twice."""
    peak, marks = 0.0, []
    for _ in range(HURRIED_HOURS * 12):
        for number in range(300):  # five minutes' worth
            publish(f"more/{number % MORE_SENSORS}", f"{20 + math.sin(number):.2f}")
            await trio.sleep(0.002)
        marks.append((await node.holon("ventilation").emit("benchmark.committed")).seq)
        peak = max(peak, memory_mb(pid, "RssAnon"))
    assert marks[-1] - marks[0] > 290 * (len(marks) - 1), "readings were lost on the way"
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--days", type=int, default=1, help="to live after the first; 0 skips them all")
    parser.add_argument("--age", type=int, default=90, help="in days; 0 neither ages nor prunes")
    parser.add_argument("--only", choices=("armed", "dry"))
    parser.add_argument("--minutes", type=float, default=5)
    asked, met = parser.parse_args(), []
    for house in ([asked.only] if asked.only else ["armed", "dry"]) if asked.days else ():
        with tempfile.TemporaryDirectory() as folder:
            clock = trio.testing.MockClock(autojump_threshold=0)
            met.append(trio.run(days, Path(folder), asked.days, house == "armed", asked.age, clock=clock))
    if asked.minutes:
        with tempfile.TemporaryDirectory() as folder:
            met.append(trio.run(real, Path(folder), asked.minutes))
    sys.exit(0 if all(met) else f"A target was missed: {DAILY_MB} MB a day, and {TARGET_MB} MB of memory.")


if __name__ == "__main__":
    main()
