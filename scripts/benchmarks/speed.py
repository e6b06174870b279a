"""The speed targets: the Python API beside uAgents, Mosquitto, the A2A SDK and the released commit.

    uv run python -m scripts.benchmarks.speed

It takes about five minutes, and fails if a must is missed. It needs Linux, git, iproute2, mosquitto, a C
compiler, and root or `unshare -r`.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from scripts.benchmarks.start import start_and_memory
from scripts.benchmarks.support.processes import CACHE, OtherSystem, leave_the_network, run
from scripts.benchmarks.support.results import Row, interleaved, say_load
from tests.end_to_end.releases import RELEASES, installed

Rounds = list[dict[str, float]]

DELAY_MS = 10
WORK = {"replies": 300, "one task": 300, "32 tasks": 1920, "send": 10_240, "send_many": 20_000}
SLOW_WORK = {"replies": 30, "one task": 60}

_COSTED = {
    "send_many": "a message, by send_many",
    "send": "a message, by send",
    "replies": "a message and its reply",
    "32 tasks": "a task, 32 in flight",
    "one task": "a task, one at a time",
}


@dataclass(frozen=True)
class Target:
    what: str
    ours: float
    theirs: float | None  # None if the target is not a ratio
    unit: str
    must: float
    goal: float
    is_cost: bool = False  # less is better

    @property
    def result(self) -> float:
        return self.ours if self.theirs is None else self.ours / self.theirs

    def meets(self, bound: float) -> bool:
        return self.result <= bound if self.is_cost else self.result >= bound

    def __str__(self) -> str:
        theirs = "" if self.theirs is None else _number(self.theirs)
        must, goal = (
            f"{'<=' if self.is_cost else '>='} {bound:.3g} {'met' if self.meets(bound) else missed}"
            for bound, missed in ((self.must, "MISSED"), (self.goal, "missed"))
        )
        return _line(self.what, _number(self.ours), theirs, self.unit, f"{self.result:.2f}", must, goal)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _line(*cells: str) -> str:
    return "{:<66}{:>8}{:>8} {:<5}{:>7}  {:<16}{}".format(*cells)


def pair(python: Path, disk: str, work: Mapping[str, int], shim: Path | None = None) -> dict[str, float]:
    """One round of speed_pair.py, on the version that `python` has installed."""
    under = () if shim is None else ("env", f"LD_PRELOAD={shim}")
    counts = (f"{name}={count}" for name, count in work.items())
    with tempfile.TemporaryDirectory(prefix="holon-benchmark-", dir=disk) as folder:
        return json.loads(run(*under, python, "-m", "scripts.benchmarks.support.speed_pair", folder, *counts))


def build_shim() -> Path:
    source, shim = Path(__file__).parent / "support" / "slow_flushes.c", CACHE / "slow_flushes.so"
    run("cc", "-shared", "-fPIC", "-O2", f"-DDELAY_MS={DELAY_MS}", "-o", shim, source, "-ldl")
    return shim


def targets(rounds: Mapping[str, Rounds], started: list[Row]) -> Iterator[Target]:
    def median(system: str, key: str) -> float:
        return statistics.median(each[key] for each in rounds[system])

    def rates(what: str, ours: str, system: str, theirs: str, must: float, goal: float) -> Target:
        return Target(what, median("ours", ours), median(system, theirs), "/s", must, goal)

    def cost(what: str, ours: float, theirs: float | None, unit: str, must: float, goal: float) -> Target:
        return Target(what, ours, theirs, unit, must, goal, is_cost=True)

    def of_start(what: str) -> list[float]:
        """Ours, and then the released commit's."""
        return [each.median for each in started if each.what.startswith(what)][:2]

    yield rates("one way by send_many, against Mosquitto QoS 1", "send_many", "mqtt", "qos1", 1.3, 3)
    qos1 = median("mqtt", "qos1") / median("mqtt", "qos2")
    what = "one way by single sends from 256 callers, against QoS 2"
    yield rates(what, "send", "mqtt", "qos2", 1, qos1)
    what = "a reply's time, against uAgents in sync mode"
    yield cost(what, median("ours", "reply"), median("uagents", "sync"), "ms", 1.3, 1)
    yield rates("32 tasks in flight, against A2A in memory", "32 tasks", "a2a", "memory", 2, 4)
    yield rates("one task, against A2A on SQLite", "one task", "a2a", "sqlite", 2.4, 4)
    now_ms, released_ms = (1000 / median(each, "one task") for each in ("slow", "released slow"))
    what = f"one task's time with {DELAY_MS} ms flushes, against the released commit"
    yield cost(what, now_ms, released_ms, "ms", 0.7, 0.5)
    now_ms, released_ms = of_start("start to ready")
    yield cost("from start to ready, against the released commit", now_ms, released_ms, "ms", 0.75, 0.4)
    yield cost("an idle node's RssAnon", of_start("idle RssAnon")[0], None, "MB", 75, 55)


def row(what: str, rounds: Rounds, key: str, unit: str) -> Row:
    return Row(what, [each[key] for each in rounds], unit)


def details(rounds: Mapping[str, Rounds]) -> Iterator[Row]:
    """The spread between rounds, and the costs at both nodes together."""
    for key, what in _COSTED.items():
        yield row(what, rounds["ours"], key, "a second")
        for cost, unit in (("commits", "commits"), ("bytes", "bytes"), ("cpu", "ms of CPU")):
            yield row("", rounds["ours"], f"{key} {cost}", unit)
    for system, whose in (("slow", "now"), ("released slow", "released")):
        yield row(f"{DELAY_MS} ms flushes, {whose}: a reply", rounds[system], "reply", "ms")
        yield row("", rounds[system], "replies commits", "commits")
        yield Row(
            f"{DELAY_MS} ms flushes, {whose}: a task", [1000 / e["one task"] for e in rounds[system]], "ms"
        )
        yield row("", rounds[system], "one task commits", "commits")
    for system in ("uagents", "mqtt", "a2a"):
        for key in rounds[system][0]:
            yield row(f"{system}: {key}", rounds[system], key, "ms" if system == "uagents" else "a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", default="/var/tmp", help="for the stores: on a real disk, not a tmpfs")
    parser.add_argument("--details", action="store_true", help="also print the spreads and the costs")
    given = parser.parse_args()
    uagents, mqtt, a2a = map(OtherSystem.install, ("uagents", "mqtt", "a2a"))
    ours, released = Path(sys.executable), installed(RELEASES[0], CACHE).resolve().with_name("python")
    shim = build_shim()
    measures = {
        "ours": partial(pair, ours, given.folder, WORK),
        "uagents": partial(uagents.measure, "uagents_rates.py", "replies"),
        "mqtt": partial(mqtt.measure, "mqtt_rates.py"),
        "a2a": partial(a2a.measure, "a2a_rates.py", given.folder),
        "slow": partial(pair, ours, given.folder, SLOW_WORK, shim),
        "released slow": partial(pair, released, given.folder, SLOW_WORK, shim),
    }
    leave_the_network()
    say_load()
    rounds = dict(zip(measures, interleaved(given.rounds, *measures.values()), strict=True))
    started = start_and_memory(Path(given.folder), given.rounds)
    table = list(targets(rounds, started))
    print(_line("work", "ours", "theirs", "", "result", "must", "goal"), *table, sep="\n")
    if given.details:
        print("", *details(rounds), *started, sep="\n")
    say_load()
    sys.exit(0 if all(each.meets(each.must) for each in table) else 1)


if __name__ == "__main__":
    main()
