"""Messages and tasks through the Python API, beside uAgents, Mosquitto and the A2A SDK, in one run.

    uv run python -m scripts.benchmarks.speed

It needs Linux, iproute2, mosquitto, and root or `unshare -r`.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from scripts.benchmarks.support.processes import OtherSystem, leave_the_network, run
from scripts.benchmarks.support.results import Row, interleaved, say_load

Rounds = list[dict[str, float]]

COSTED = {
    "send_many": "a message, by send_many",
    "send": "a message, by send",
    "replies": "a message and its reply",
    "32 tasks": "a task, 32 in flight",
    "one task": "a task, one at a time",
}


def our_round(disk: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory(prefix="holon-benchmark-", dir=disk) as folder:
        return json.loads(run(sys.executable, "-m", "scripts.benchmarks.support.speed_pair", folder))


def row(what: str, rounds: Rounds, key: str, unit: str) -> Row:
    return Row(what, [each[key] for each in rounds], unit)


def against(ours: Row, theirs: Row, **target: float) -> Iterator[Row]:
    yield theirs
    yield Row("  holon-node / that", [ours.median / theirs.median], "times", **target)


def comparisons(ours: Rounds, uagents: Rounds, mqtt: Rounds, a2a: Rounds) -> Iterator[Row]:
    yield row("one way: send, from 256 callers", ours, "send", "messages/s")
    yield (own := row("one way: send_many", ours, "send_many", "messages/s"))
    yield from against(own, row("uAgents at its best", uagents, "one_way", "messages/s"), at_least=20)
    yield from against(own, row("Mosquitto, QoS 2", mqtt, "qos2", "messages/s"), at_least=0.6)
    yield from against(own, row("Mosquitto, QoS 1", mqtt, "qos1", "messages/s"))
    yield (own := row("message and reply", ours, "reply", "ms"))
    yield from against(own, row("uAgents", uagents, "reply", "ms"), at_most=1.25)
    yield from against(own, row("uAgents with sync=True", uagents, "sync", "ms"))
    yield (own := row("tasks, 32 in flight", ours, "32 tasks", "tasks/s"))
    yield from against(own, row("A2A in memory", a2a, "memory", "tasks/s"), at_least=1.5)
    yield (own := row("tasks, one at a time", ours, "one task", "tasks/s"))
    yield from against(own, row("A2A on SQLite", a2a, "sqlite", "tasks/s"), at_least=1.5)


def costs(ours: Rounds) -> Iterator[Row]:
    """Of both nodes together."""
    for key, what in COSTED.items():
        yield row(what, ours, f"{key} commits", "commits")
        yield row("", ours, f"{key} bytes", "bytes")
        yield row("", ours, f"{key} cpu", "ms of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", default="/var/tmp", help="for the stores: on a real disk, not a tmpfs")
    given = parser.parse_args()
    others = [
        partial(OtherSystem.install(name).measure, f"{name}_rates.py") for name in ("uagents", "mqtt", "a2a")
    ]
    leave_the_network()
    say_load()
    ours, *theirs = interleaved(
        given.rounds, partial(our_round, given.folder), *others[:2], partial(others[2], given.folder)
    )
    print(*comparisons(ours, *theirs), "", *costs(ours), sep="\n")
    say_load()


if __name__ == "__main__":
    main()
