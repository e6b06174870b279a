"""Shows that backing up and moving a holon take memory that does not grow with its history.

    uv run python -m scripts.benchmarks.moving

It needs Linux, and 1 GB in the temporary folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import trio

from scripts.benchmarks.history import fill
from scripts.benchmarks.support.processes import Node, memory_mb, wait_until

SIZES = (10_000, 500_000)


def command(home: Path, *arguments: str | Path) -> list[str | Path]:
    return [sys.executable, "-m", "holon_node", "--home", home, *arguments]


@contextmanager
def on_loopback(home: Path) -> Iterator[Node]:
    run = command(home, "run", "--listen", "/ip4/127.0.0.1/tcp/0", "--no-mdns")
    with home.with_suffix(".log").open("wb") as log, subprocess.Popen(run, stderr=log) as process:
        try:
            wait_until((node := Node(home, process)).is_ready, 0.1)
            yield node
        finally:
            process.kill()


def measure(pids: list[int], home: Path, *arguments: str | Path) -> str:
    """Runs a command, and watches what the given processes, or else the command's own, take meanwhile."""
    before = [memory_mb(pid, "RssAnon") for pid in pids] or [0.0]
    began, most = time.monotonic(), 0.0
    with subprocess.Popen(
        command(home, *arguments), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            try:
                now = [memory_mb(pid, "RssAnon") for pid in pids or [process.pid]]
            except (OSError, StopIteration):  # it has just ended
                continue
            most = max(most, *(each - first for each, first in zip(now, before, strict=True)))
            time.sleep(0.02)
    assert process.returncode == 0, arguments
    return f"{time.monotonic() - began:.1f} s, {most:.0f} MB"


def main() -> None:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter).parse_args()
    os.environ["HOLON_PASSPHRASE"] = "only a benchmark"
    print("| events | backup's size | backup | restore | move |\n|---|---|---|---|---|")
    for events in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            old, new, restored, file = (Path(folder, each) for each in ("old", "new", "restored", "backup"))
            trio.run(fill, old, events)
            with on_loopback(old) as source, on_loopback(new) as target:
                ticket = target.call("move.here")["ticket"]
                cells = [
                    measure([source.process.pid], old, "backup", file),
                    measure([], restored, "restore", file),
                    measure([source.process.pid, target.process.pid], old, "move", ticket),
                ]
            print(f"| {events:,} | {file.stat().st_size / 1e6:.0f} MB | {' | '.join(cells)} |", flush=True)
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
