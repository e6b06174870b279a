"""What a year of ten sensors' statistics takes on disk, and what it costs to read.

    uv run python -m scripts.benchmarks.statistics_year

The real node runs on real LMDB. Its clock is set forward from hour to hour, and each hour is one commit, as
it is at the least in real life. Only the statistics are written, so the growth of the store's file is theirs.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import trio

from holon_node.adapters.store.database import Database
from holon_node.assembly.features import FEATURES
from holon_node.assembly.lifetime import running
from holon_node.core.features import Features
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Step
from holon_node.devices.events import READING
from holon_node.devices.statistics import counting
from holon_protocol.identity import node_id_of
from scripts.benchmarks.support.results import Row, say_load
from tests.kit.equipment import Broker, Equipment, Hardware
from tests.kit.models import ScriptedModels
from tests.kit.ports import Clock, Keyring, Lan

SENSORS = [f"greenhouse_temperature_{number}" for number in range(10)]
CONFIG = 'timezone = "Europe/Berlin"\n' + "".join(
    f'[sensors.{name}]\nmanual = true\nunit = "°C"\n' for name in SENSORS
)
DECLARED = Features(FEATURES)
HOUR_MS = 3_600_000
BUCKET_MS = 300_000
MOST_MB = 10
MOST_RATIO = 3


def count_readings(times_ms: range, step: Step) -> None:
    for step.time_ms in times_ms:
        for name in SENSORS:
            data = {"sensor": name, "value": random.uniform(-5, 35), "unit": "°C"}
            counting.count(step, Entry(READING, data, ()))


async def cost_per_point(call: Call, over: str, by: str) -> float:
    """In CPU time, from the arguments to the JSON."""
    operation, began = DECLARED.operations["sensors.series"], time.process_time()
    series = await operation.run(call, {"name": SENSORS[0], "over": over, "by": by})
    operation.result.dump_json(series)
    return (time.process_time() - began) / len(series.points)


async def measure(folder: Path, rounds: int) -> list[Row]:
    keys, lan, clock = Keyring(os.urandom(32)), Lan(), Clock()
    ports: dict[str, Any] = {
        "keys": keys,
        "clock": clock,
        "network": lan.plug(node_id_of(keys.node_key().public), lan.new_ip()),
        "equipment": Equipment(Broker(), Hardware()),
        "models": ScriptedModels(),
    }
    with closing(Database(folder, list(DECLARED.tables))) as store:
        async with running(Runtime(FEATURES, store=store, random=os.urandom, **ports)) as runtime:
            call = Call(runtime)
            await DECLARED.operations["new"].run(call, {"name": "bed", "config": CONFIG})
            now_ms = clock.time_ms()
            for hour_ms in range(now_ms - 365 * 24 * HOUR_MS, now_ms, HOUR_MS):
                every_ms = BUCKET_MS if hour_ms >= now_ms - 7 * 24 * HOUR_MS else HOUR_MS // 2
                await call.decide(partial(count_readings, range(hour_ms, hour_ms + HOUR_MS, every_ms)))
            asked = ("24h", "5m"), ("365d", "day"), ("365d", "hour")
            costs = [[await cost_per_point(call, *each) for each in asked] for _ in range(rounds)]
    size_mb = (folder / "data.mdb").stat().st_blocks * 512 / 1e6
    return [
        Row("the whole store, after a year", [size_mb], "MB", at_most=MOST_MB),
        Row("a day by 5 minutes, for each point", [day * 1e6 for day, _, _ in costs], "µs"),
        Row(
            "a year by day, against that", [year / day for day, year, _ in costs], "times", at_most=MOST_RATIO
        ),
        Row(
            "a year by hour, against that",
            [year / day for day, _, year in costs],
            "times",
            at_most=MOST_RATIO,
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=15)
    asked = parser.parse_args()
    say_load()
    with tempfile.TemporaryDirectory() as folder:
        rows = trio.run(measure, Path(folder), asked.rounds)
    print(*rows, sep="\n")
    sys.exit(0 if all(row.median <= row.at_most for row in rows if row.at_most) else "A target was missed.")


if __name__ == "__main__":
    main()
