"""The ventilation template against the first release's, in simulated greenhouses under recorded weather.

    uv run python -m scripts.benchmarks.ventilation lettuce-summer-2022.csv

The file has `timestamp`, `T_Out` (°C), `rad_Out` (W/m²) and `airflow_Out` (m/s). Each template runs with its
defaults in a real node and sandbox on a mock clock, and moves a vent that takes a position. The released one
comes from the repository's history. The thermometer reports every 5 minutes, to 0.1 °C.
A day takes some seconds. `--quick` runs the same code with a stand-in for the node, far faster.

The band is 2 °C to either side of the setpoint: 26 °C from 07:00, and 20 °C from 20:00. For two hours after
either time, anything from 18 to 28 °C is inside. A movement is any change of the vent's position.
"""

import argparse
import csv
import logging
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import trio
import trio.testing

from holon_node.core.template_files import read_folder, shipped
from holon_node.replay.scratch_ports import ScratchStore
from scripts.benchmarks.support.vent_rule import VentRule
from tests.kit.cluster import Cluster, Machine, Resident
from tests.kit.vents import Vent

RELEASED = "b6ea2f7ac5ed4d4e520dc2bc3ed446883a821e10:node/holon_node/templates/shipped/ventilation"
ANSWERS = {"air": "topic=air", "vent": Vent.ANSWER, "timezone": "UTC"}
STEP_S = 60
AIR_J_M3_K = 1200

Reading = tuple[datetime, float | None]


class Weather(NamedTuple):
    time: datetime
    air: float
    sun_w_m2: float
    wind_m_s: float


@dataclass(frozen=True)
class House:
    """Two heat stores for each m² of floor: the air with the crop and the frame, and the ground."""

    air_j_k: float
    ground_j_k: float
    sun_share: float  # that warms the air. The rest is reflected, or evaporates water
    cover_w_k: float
    ground_w_k: float
    vent_m3_s: float  # wide open, in still air
    vent_m3_m: float  # more for each m/s of wind

    def step(self, air: float, ground: float, outside: Weather, position: int) -> tuple[float, float]:
        flow = position / 100 * (self.vent_m3_s + self.vent_m3_m * outside.wind_m_s)
        for _ in range(STEP_S // 10):
            lost_w = (self.cover_w_k + AIR_J_M3_K * flow) * (air - outside.air)
            stored_w = self.ground_w_k * (air - ground)
            air += 10 * (self.sun_share * outside.sun_w_m2 - lost_w - stored_w) / self.air_j_k
            ground += 10 * stored_w / self.ground_j_k
        return air, ground


# The template was tuned on the first alone. The figures are plausible ones, fitted to no real house.
HOUSES = {
    "glasshouse": House(12_000, 150_000, 0.45, 10, 8, 0.04, 0.008),
    "tunnel": House(25_000, 250_000, 0.35, 8, 12, 0.02, 0.004),
    "lean-to": House(7_000, 100_000, 0.5, 12, 6, 0.05, 0.012),
}


@dataclass
class Score:
    inside_h: float = 0
    above_h: float = 0
    movements: int = 0
    travel: float = 0  # in whole strokes
    runs: int = 0

    def count(self, time: datetime, air: float) -> None:
        low, high = (18, 28) if time.hour in (7, 8, 20, 21) else (24, 28) if 7 <= time.hour < 20 else (18, 22)
        self.inside_h += (low <= air <= high) * STEP_S / 3600
        self.above_h += (air > high) * STEP_S / 3600


def read_weather(file: Path, days: float) -> Iterator[Weather]:
    """For each minute. A row holds until the next."""
    with file.open(newline="") as opened:
        rows = [
            Weather(
                datetime.fromisoformat(row["timestamp"]).replace(tzinfo=UTC),
                *(float(row[key]) for key in ("T_Out", "rad_Out", "airflow_Out")),
            )
            for row in csv.DictReader(opened)
        ]
    time = rows[0].time
    for row, following in pairwise(rows):
        while time < following.time and time - rows[0].time < timedelta(days):
            yield row._replace(time=time)
            time += timedelta(seconds=STEP_S)


def released_files() -> dict[str, str]:
    return {
        name: subprocess.check_output(
            ["git", "show", f"{RELEASED}/{name}"], text=True, cwd=Path(__file__).parent
        )
        for name in ("holon.toml", "template.toml", "steer.py")
    }


def season(house: House, weather: list[Weather], positions: list[int], score: Score) -> Iterator[Reading]:
    """Yields each minute, with the thermometer's report if one is due. Meanwhile `positions` may grow."""
    air = ground = weather[0].air
    for outside in weather:
        yield outside.time, round(air, 1) if outside.time.minute % 5 == 0 else None
        air, ground = house.step(air, ground, outside, positions[-1])
        score.count(outside.time, air)
    score.movements = len(positions) - 1
    score.travel = sum(abs(a - b) for a, b in pairwise(positions)) / 100


def quickly(house: House, weather: list[Weather], files: dict[str, str]) -> Score:
    score, rule = Score(), VentRule(files)
    for time, air in season(house, weather, rule.positions, score):
        if air is not None:
            rule.read(time, air)
    score.runs = rule.runs
    return score


async def on_a_node(house: House, weather: list[Weather], files: dict[str, str]) -> Score:
    score = Score()
    async with trio.open_nursery() as nursery:
        cluster = Cluster(nursery)
        machine = Machine(cluster)
        machine.store = ScratchStore()  # the kit's store is too slow for a season
        # A node takes a clock before 2025 for one that has not been set.
        machine.clock.set(round(weather[0].time.replace(year=2028).timestamp() * 1000))
        await machine.start()
        vent = await cluster.plug(Vent())
        created = await machine.node.template.new("vents", files=files, answers=ANSWERS)
        await (holon := Resident(machine, "vents", created.id)).arm()
        for _, air in season(house, weather, vent.positions, score):
            if air is not None:
                cluster.broker.publish("air", air)
            await trio.sleep(STEP_S)
        if failed := await holon.history("run.failed"):
            sys.exit(f"A run failed: {failed[0].data}")
        score.runs = len(await holon.history("run.started"))
        nursery.cancel_scope.cancel()
    return score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("weather", type=Path)
    parser.add_argument("--house", choices=HOUSES, action="append", help="by default all")
    parser.add_argument("--days", type=float, default=366)
    parser.add_argument("--quick", action="store_true", help="with a stand-in for the node")
    asked, met = parser.parse_args(), True
    logging.getLogger("holon_node").setLevel(logging.ERROR)  # a season's alerts would bury the figures
    weather = list(read_weather(asked.weather, asked.days))
    rules = {"released": released_files(), "new": read_folder(shipped()["ventilation"])}
    print(f"{len(weather) * STEP_S / 3600:.0f} hours of weather")
    for name in asked.house or HOUSES:
        scores = []
        for rule, files in rules.items():
            given, clock = (HOUSES[name], weather, files), trio.testing.MockClock(autojump_threshold=0)
            scores.append(
                score := quickly(*given) if asked.quick else trio.run(on_a_node, *given, clock=clock)
            )
            print(
                f"{name:<11}{rule:<9}{score.inside_h:4.0f} h in the band, {score.above_h:3.0f} h above it,"
                f" {score.movements:4} movements ({score.travel:.0f} strokes), {score.runs} runs",
                flush=True,
            )
        met &= scores[1].inside_h > scores[0].inside_h and scores[1].movements <= scores[0].movements
    sys.exit(0 if met else "A target was missed: longer in the band, with no more movements.")


if __name__ == "__main__":
    main()
