"""Measures an idle node, `status` and one-way messages, beside uAgents, and compares them with our targets.

    uv run python -m scripts.benchmarks.basics

It needs Linux, iproute2, and root or `unshare -r`. To add rows, write a function that yields them
and name it in SECTIONS.
"""

import argparse
import os
import platform
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from scripts.benchmarks.support.processes import (
    Node,
    OtherSystem,
    leave_the_network,
    run,
    running_node,
    wait_until,
)
from scripts.benchmarks.support.results import SETTLE_S, Row, interleaved, say_load

LINE_BYTES = 200


@dataclass(frozen=True)
class Bench:
    sender: Node
    receiver: Node
    uagents: OtherSystem
    folder: Path
    rounds: int
    messages: int
    idle_s: float


def milliseconds(*command: str) -> float:
    start = time.perf_counter()
    run(*command)
    return 1000 * (time.perf_counter() - start)


def idle(bench: Bench, when: str) -> Iterator[Row]:
    """Of the two connected nodes, whichever costs more."""
    nodes = (bench.sender, bench.receiver)
    time.sleep(SETTLE_S)
    before = [node.cpu_s() for node in nodes]
    time.sleep(bench.idle_s)
    cpu_s = max(node.cpu_s() - earlier for node, earlier in zip(nodes, before, strict=True))
    yield Row(f"idle, {when}: RssAnon", [max(node.memory_mb("RssAnon") for node in nodes)], "MB", at_most=110)
    yield Row(f"idle, {when}: RSS", [max(node.memory_mb("VmRSS") for node in nodes)], "MB")
    yield Row(f"idle, {when}: CPU", [100 * cpu_s / bench.idle_s], "% of a core", at_most=0.2)


def status(bench: Bench) -> Iterator[Row]:
    measures = (
        lambda: milliseconds(*bench.sender.command("status")),
        lambda: milliseconds(sys.executable, "-c", "import libp2p"),
    )
    interleaved(1, *measures)  # writes the bytecode
    answers, imports = interleaved(2 * bench.rounds + 1, *measures)
    yield (ours := Row("holon-node status", answers, "ms"))
    yield (theirs := Row('python -c "import libp2p"', imports, "ms"))
    yield Row("status / import", [ours.median / theirs.median], "times", at_most=0.5)


def one_way(bench: Bench) -> Iterator[Row]:
    lines = bench.folder / "lines.txt"
    lines.write_text("".join(f"{number:x<{LINE_BYTES}}\n" for number in range(bench.messages)))

    def our_rate() -> float:
        last = bench.receiver.call("emit", type="round.started")["seq"] + bench.messages
        start = time.perf_counter()
        run(*bench.sender.command("send", "receiver", "--lines"), stdin=lines)
        # A long poll for the last message, so that only its acknowledgement is polled for.
        wait_until(lambda: bench.receiver.call("events", after=last - 1, wait="1m")["events"], 0.01)
        wait_until(bench.sender.all_delivered, 0.002)
        return bench.messages / (time.perf_counter() - start)

    def their_rate() -> float:
        return bench.uagents.measure("uagents_rates.py")["one_way"]

    our_rates, their_rates = interleaved(bench.rounds, our_rate, their_rate)
    yield (ours := Row("one way: send --lines, signed and durable", our_rates, "messages/s"))
    yield (theirs := Row("one way: uAgents at its best, signed", their_rates, "messages/s"))
    yield Row("one way: holon-node / uAgents", [ours.median / theirs.median], "times", at_least=10)


SECTIONS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "idle-fresh": lambda bench: idle(bench, "fresh"),
    "status": status,
    "one-way": one_way,
    "idle-after": lambda bench: idle(bench, "after the load"),
}


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--messages", type=int, default=20_000, help="in each of our rounds")
    parser.add_argument("--idle-s", type=float, default=60.0, help="how long to watch an idle node")
    parser.add_argument("--folder", default="/var/tmp", help="for the homes: on a real disk, not a tmpfs")
    return parser.parse_args()


def main() -> None:
    given = options()
    uagents = OtherSystem.install("uagents")
    leave_the_network()
    disk = run("findmnt", "--noheadings", "--output", "FSTYPE", "--target", given.folder).split()[-1]
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, homes on {disk}"
    )
    print(f"Medians of {given.rounds} rounds, of {given.messages:,} lines of {LINE_BYTES} bytes")
    say_load()
    with (
        tempfile.TemporaryDirectory(prefix="holon-benchmark-", dir=given.folder) as folder,
        running_node(Path(folder, "sender")) as sender,
        running_node(Path(folder, "receiver")) as receiver,
    ):
        sender.call("join", ticket=receiver.call("invite")["ticket"])
        wait_until(lambda: sender.all_delivered() and receiver.all_delivered(), 0.05)
        bench = Bench(sender, receiver, uagents, Path(folder), given.rounds, given.messages, given.idle_s)
        for name in given.only:
            print()
            for row in SECTIONS[name](bench):
                print(row, flush=True)
    print()
    say_load()


if __name__ == "__main__":
    main()
