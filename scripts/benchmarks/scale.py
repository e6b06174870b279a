"""Measures a node with 100 peers and one with 1,000 holons, each beside a node with one holon and one peer.

    uv run python -m scripts.benchmarks.scale

Each of the 100 peers is a node of its own, over libp2p on loopback. Each of the 1,000 holons has a group, and
is connected to one holon on another node. CPU and memory are those of the measured node's process alone.
It needs Linux.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import httpx

from scripts.benchmarks.dashboard import log_in
from scripts.benchmarks.support.embedded import Program, program
from scripts.benchmarks.support.processes import cpu_s, memory_mb, run
from scripts.benchmarks.support.results import SETTLE_S, Row, interleaved, say_load


@dataclass
class Subject:
    name: str
    home: Path
    holons: int
    peers: int  # of each holon
    stack: ExitStack = field(default_factory=ExitStack)
    idle_share: float = 0.0  # of a core

    def start(self) -> None:
        self.stack.close()
        self.node = self.stack.enter_context(program("scale_nodes", "subject", self.home))
        self.node.hear()

    def populate(self, crowd: Program) -> None:
        self.start()
        tickets = [crowd.ask(f"{self.home.name}-{number}", self.holons) for number in range(self.peers)]
        self.node.ask("populate", list(zip(*tickets, strict=True)))
        assert self.node.ask("greet") == self.holons * self.peers

    def restart(self) -> tuple[float, ...]:
        """Seconds and CPU seconds until it answers, and the same until all its peers have."""
        self.stack.close()
        began = time.perf_counter()
        self.start()
        answering = time.perf_counter() - began, cpu_s(self.node.pid)
        assert self.node.ask("greet") == self.holons * self.peers
        return *answering, time.perf_counter() - began, cpu_s(self.node.pid)

    def wait_for_quiet(self) -> None:
        """After a start, retention visits each holon."""
        commits = None
        while commits != (commits := self.node.ask("commits")):
            time.sleep(5)

    def cpu_ms(self, do: Callable[[], object]) -> float:
        """Less what it would have taken meanwhile if idle, which depends on how long the work waits."""
        before, began = cpu_s(self.node.pid), time.perf_counter()
        do()
        return 1000 * (cpu_s(self.node.pid) - before - self.idle_share * (time.perf_counter() - began))

    def work_ms(self, kind: str, calls: int, in_turn: bool) -> float:
        return self.cpu_ms(partial(self.node.ask, "work", kind, calls, in_turn)) / calls

    def command_ms(self, name: str) -> float:
        return self.cpu_ms(partial(run, sys.executable, "-m", "holon_node", "--home", self.home, name))

    def overview_ms(self, client: httpx.Client) -> float:
        views = ("/v1/view/me", "/v1/view/overview")
        return self.cpu_ms(lambda: [client.post(each).raise_for_status() for each in views])


def compared(what: str, unit: str, subjects: list[Subject], samples: list[list[float]]) -> Iterator[str]:
    """The ratio is the median of each round's own."""
    yield what
    for subject, own in zip(subjects, samples, strict=True):
        ratio = statistics.median(ours / base for ours, base in zip(own, samples[0], strict=True))
        yield f"  {Row(subject.name, own, unit)!s:<90}{ratio:.2f} times"


def restarts(subjects: list[Subject], given: argparse.Namespace) -> Iterator[str]:
    samples = interleaved(given.restarts, *(each.restart for each in subjects))
    names = (
        f"after a kill, until {until}{measure}"
        for until in ("it answers", "every peer has answered a message")
        for measure in ("", ": CPU")
    )
    for column, name in enumerate(names):
        yield from compared(name, "s", subjects, [[each[column] for each in own] for own in samples])


def idle(subjects: list[Subject], given: argparse.Namespace) -> Iterator[str]:
    for each in subjects:
        each.wait_for_quiet()
    time.sleep(SETTLE_S)
    pids = [each.node.pid for each in subjects]
    before = [cpu_s(pid) for pid in pids]
    time.sleep(given.idle_s)
    for each, was in zip(subjects, before, strict=True):
        each.idle_share = (cpu_s(each.node.pid) - was) / given.idle_s
    yield from compared("idle: CPU", "% of a core", subjects, [[100 * each.idle_share] for each in subjects])
    for name in ("RssAnon", "VmRSS"):
        yield from compared(f"idle: {name}", "MB", subjects, [[memory_mb(pid, name)] for pid in pids])


def work(subjects: list[Subject], given: argparse.Namespace) -> Iterator[str]:
    for kind, what in (("message", "a message and its reply"), ("task", "a task")):
        for in_turn, whom in ((False, "always the same two"), (True, "each in turn")):
            measures = (partial(each.work_ms, kind, given.calls, in_turn) for each in subjects)
            samples = interleaved(given.rounds, *measures)
            yield from compared(f"CPU of {what}, {whom}", "ms", subjects, samples)


def looks(subjects: list[Subject], given: argparse.Namespace) -> Iterator[str]:
    for name in ("status", "doctor"):
        samples = interleaved(given.rounds, *(partial(each.command_ms, name) for each in subjects))
        yield from compared(f"the node's CPU for `{name}`", "ms", subjects, samples)
    loads = [partial(each.overview_ms, log_in(each.node.ask("link"))) for each in subjects]
    yield from compared("the node's CPU for the first overview", "ms", subjects, interleaved(1, *loads))
    yield from compared("the same, loaded again", "ms", subjects, interleaved(given.rounds, *loads))


SECTIONS = {"restarts": restarts, "idle": idle, "work": work, "looks": looks}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peers", type=int, default=100, help="0 leaves that node out")
    parser.add_argument("--holons", type=int, default=1000, help="likewise")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--calls", type=int, default=100, help="messages or tasks in each round")
    parser.add_argument("--restarts", type=int, default=3)
    parser.add_argument("--idle-s", type=float, default=120.0)
    parser.add_argument("--folder", default="/var/tmp", help="for the homes: on a real disk, not a tmpfs")
    given = parser.parse_args()
    print(f"{os.cpu_count()} cores")
    say_load()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="holon-", dir=given.folder)))
        subjects = [
            Subject("one holon, one peer", folder / "one", 1, 1),
            Subject(f"{given.peers:,} peers", folder / "peers", 1, given.peers),
            Subject(f"{given.holons:,} holons", folder / "holons", given.holons, 1),
        ]
        subjects = [each for each in subjects if each.holons and each.peers]
        for each in subjects:
            crowd = stack.enter_context(program("scale_nodes", "crowd", folder))
            stack.callback(each.stack.close)
            crowd.hear()
            each.populate(crowd)
        for name in given.only:
            for line in SECTIONS[name](subjects, given):
                print(line, flush=True)
    say_load()


if __name__ == "__main__":
    main()
