"""What the shipped templates cost one Pi: all five on one node, with ten sensors that report every 10 s.

    uv run scripts/benchmark_greenhouse.py

Bytes are those of whole days, lived on a mock clock by the real node on real LMDB. Memory is that of a real
process on the real clock. It needs Linux.
"""

import argparse
import math
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import trio
import trio.testing
from benchmark_subjects import cpu_s, memory_mb, written_bytes

from holon_node.api.handles import Node
from holon_node.api.transports import Direct
from holon_node.assembly.features import FEATURES
from holon_node.assembly.lifetime import running
from holon_node.core.features import Features
from holon_node.core.runtime import Runtime
from holon_node.demos.glasshouse import Glasshouse
from holon_node.demos.stage import Stage
from holon_node.demos.surroundings import Surroundings
from holon_node.store.database import Database
from holon_protocol.identity import node_id_of

sys.path.append(str(Path(__file__).parent.parent))
from tests.kit.glasshouse import ANSWERS, Wired
from tests.kit.models import ScriptedModels
from tests.kit.ports import Clock, Keyring, Lan

TARGET_MB = 150
DAY_S = 86_400
EVERY_S = 10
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


async def live(house: Glasshouse, publish: Callable[[str, str], None], seconds: float) -> None:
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


async def days(folder: Path, count: int, armed: bool) -> bool:
    keys, lan, wired = Keyring(os.urandom(32)), Lan(), Wired()
    wired.house.drying, wired.house.cooling = 0.06, 0.6
    network = lan.plug(node_id_of(keys.node_key().public), lan.new_ip())
    with (
        closing(Database(folder, Features(FEATURES).tables)) as store,
        patch("trio.to_thread.run_sync", inline),
    ):
        ports: dict[str, Any] = {"store": store, "keys": keys, "network": network, "equipment": wired}
        async with running(
            Runtime(FEATURES, clock=Clock(), random=os.urandom, models=ScriptedModels(), **ports)
        ) as runtime:
            await set_up(Node(Direct(runtime), None), armed=armed)
            for day in range(1, count + 1):
                before, commits = written_bytes(os.getpid()), runtime.writer.commits
                await live(wired.house, wired.publish, DAY_S)
                megabytes = (written_bytes(os.getpid()) - before) / 1e6
                print(
                    f"{'armed' if armed else 'dry, and never armed'}, day {day}: {megabytes:.0f} MB in"
                    f" {runtime.writer.commits - commits:,} commits. So far {len(wired.house.valve.runs)}"
                    f" waterings and {len(wired.house.fan.runs)} runs of the fan",
                    flush=True,
                )
    return megabytes <= TARGET_MB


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
        nursery.cancel_scope.cancel()
    return peak <= TARGET_MB and bool(around.house.valve.runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--days", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=5)
    asked, met = parser.parse_args(), []
    for armed in (True, False) if asked.days else ():
        with tempfile.TemporaryDirectory() as folder:
            clock = trio.testing.MockClock(autojump_threshold=0)
            met.append(trio.run(partial(days, Path(folder), asked.days, armed), clock=clock))
    if asked.minutes:
        with tempfile.TemporaryDirectory() as folder:
            met.append(trio.run(real, Path(folder), asked.minutes))
    sys.exit(0 if all(met) else f"A target was missed: {TARGET_MB} MB a day, and {TARGET_MB} MB of memory.")


if __name__ == "__main__":
    main()
