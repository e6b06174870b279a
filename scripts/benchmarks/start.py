"""Compares how quickly a node starts, and how much memory it holds, with the released commit.

    uv run python -m scripts.benchmarks.start

Each version runs two connected nodes on default settings, on this environment's libraries. One of the two is
started again in each round, in turns with the other version's. It needs Linux, git, iproute2, and root or
`unshare -r`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from scripts.benchmarks.support.processes import (
    ENVIRONMENT,
    Node,
    check_cut_off,
    leave_the_network,
    wait_until,
)
from scripts.benchmarks.support.results import Row, interleaved, say_load

RELEASED = "b6ea2f7"
REPOSITORY = Path(__file__).parents[2]
IDLE_S = 10.0  # longer than anything that a node puts off at its start
MESSAGES = 2000

_PACKAGES = ("node", "plugins", "protocol", "trust")
_POLL_S = 0.005


@dataclass(frozen=True)
class _Start:
    ready_ms: float
    cpu_ms: float
    delivered_ms: float


class _Pair:
    """Two connected nodes that run the source in one folder."""

    def __init__(self, source: Path, homes: Path, stack: ExitStack) -> None:
        paths = [str(source / each) for each in _PACKAGES]
        self._environment = ENVIRONMENT | {"PYTHONPATH": ":".join(paths)}
        # Compiling takes time and memory, so no node that is measured may have to.
        subprocess.run([sys.executable, "-m", "compileall", "-q", *paths], env=ENVIRONMENT, check=True)
        homes.mkdir()
        for name in ("sender", "receiver"):
            command = self._command(homes / name, "new", name)
            subprocess.run(command, env=self._environment, check=True, capture_output=True)
        with self._running(homes / "receiver"):
            pass  # it has compiled the libraries that it uses
        self.receiver = stack.enter_context(self._running(homes / "receiver"))
        self._sending = stack.enter_context(ExitStack())
        self.sender = self._sending.enter_context(self._running(homes / "sender"))
        self.sender.call("join", ticket=self.receiver.call("invite")["ticket"])
        wait_until(lambda: self.sender.call("status")["links"], 0.05)
        self.send(1)

    def restart(self) -> _Start:
        self._sending.close()
        began = time.perf_counter()
        self.sender = self._sending.enter_context(self._running(self.sender.home))
        ready_s, cpu_s = time.perf_counter() - began, self.sender.cpu_s()
        self.send(1)
        return _Start(1000 * ready_s, 1000 * cpu_s, 1000 * (time.perf_counter() - began))

    def send(self, count: int) -> None:
        """Returns once the receiver has acknowledged them all."""
        for first in range(0, count, 1000):
            messages = [{"text": "x" * 200}] * min(1000, count - first)
            self.sender.call("send_many", peer="receiver", messages=messages)
        wait_until(self.sender.all_delivered, _POLL_S)

    def memory_mb(self) -> float:
        return max(node.memory_mb("RssAnon") for node in (self.sender, self.receiver))

    @staticmethod
    def _command(home: Path, *arguments: str) -> list[str]:
        return [sys.executable, "-P", "-m", "holon_node", "--home", str(home), *arguments]

    @contextmanager
    def _running(self, home: Path) -> Iterator[Node]:
        with (
            home.with_suffix(".log").open("wb") as log,
            subprocess.Popen(self._command(home, "run"), stderr=log, env=self._environment) as process,
        ):
            try:
                node = Node(home, process)
                wait_until(node.is_ready, _POLL_S)
                yield node
            finally:
                process.terminate()


def start_and_memory(folder: Path, rounds: int = 7, commit: str = RELEASED) -> list[Row]:
    """Call it after `leave_the_network`. Two of the rows have targets: the start's ratio, and idle memory."""
    check_cut_off()
    with tempfile.TemporaryDirectory(prefix="holon-start-", dir=folder) as name, ExitStack() as stack:
        archive = subprocess.check_output(["git", "-C", REPOSITORY, "archive", commit, *_PACKAGES])
        subprocess.run(["tar", "--extract", "--directory", name], input=archive, check=True)
        pairs = _Pair(REPOSITORY, Path(name, "now"), stack), _Pair(Path(name), Path(name, "before"), stack)
        starts = interleaved(rounds, *(pair.restart for pair in pairs))
        time.sleep(IDLE_S)
        idle_mb = [pair.memory_mb() for pair in pairs]
        for pair in pairs:
            pair.send(MESSAGES)
        used_mb = [pair.memory_mb() for pair in pairs]

    def compared(what: str, field: str, at_most: float | None = None) -> list[Row]:
        now, before = (
            Row(f"{what}: {label}", [getattr(start, field) for start in samples], "ms")
            for label, samples in zip(("now", commit), starts, strict=True)
        )
        ratio = Row(f"{what}: now / {commit}", [now.median / before.median], "times", at_most=at_most)
        return [now, before, ratio]

    return [
        *compared("start to ready", "ready_ms", at_most=0.75),
        *compared("CPU until ready", "cpu_ms"),
        *compared("start to first delivery", "delivered_ms"),
        Row("idle RssAnon: now", idle_mb[:1], "MB", at_most=75),
        Row(f"idle RssAnon: {commit}", idle_mb[1:], "MB"),
        Row(f"RssAnon after {MESSAGES:,} messages: now", used_mb[:1], "MB"),
        Row(f"RssAnon after {MESSAGES:,} messages: {commit}", used_mb[1:], "MB"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("commit", nargs="?", default=RELEASED, help="to compare with")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--folder", default="/var/tmp", help="for the homes: on a real disk, not a tmpfs")
    given = parser.parse_args()
    leave_the_network()
    say_load()
    print(*start_and_memory(Path(given.folder), given.rounds, given.commit), sep="\n")
    say_load()


if __name__ == "__main__":
    main()
