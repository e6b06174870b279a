"""Measures how long a program takes to import the Python client, beside `import libp2p`.

    uv run python -m scripts.benchmarks.client

It needs Linux, iproute2, and root or `unshare -r`.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from scripts.benchmarks.support.processes import leave_the_network, run, running_node
from scripts.benchmarks.support.results import Row, interleaved, say_load

TIMED = """
import sys, time
wall, cpu = time.perf_counter(), time.process_time()
{}
print(time.perf_counter() - wall, time.process_time() - cpu)
"""
IMPORT = "from holon_node import *"


def seconds(program: str, home: Path) -> list[float]:
    """Wall and CPU time in a new interpreter, without the time that the interpreter itself takes to start."""
    return [float(each) for each in run(sys.executable, "-c", TIMED.format(program), home).split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    rounds = parser.parse_args().rounds
    leave_the_network()
    say_load()
    programs = ("import libp2p", IMPORT, f"{IMPORT}; attach_sync(sys.argv[1]).holon().peers()")
    with tempfile.TemporaryDirectory() as folder, running_node(Path(folder) / "alder") as node:
        measures = [partial(seconds, each, node.home) for each in programs]
        interleaved(1, *measures)  # writes the bytecode
        libp2p, imported, used = interleaved(rounds, *measures)
    for index, clock in enumerate(("wall", "CPU")):
        imports, uses = (
            [ours[index] / theirs[index] for ours, theirs in zip(samples, libp2p, strict=True)]
            for samples in (imported, used)
        )
        print(Row(f"{clock}: import libp2p", [1000 * each[index] for each in libp2p], "ms"))
        print(Row(f"{clock}: importing every public name", imports, "times that", at_most=0.333))
        print(Row(f"{clock}: that, attaching, and a first call", uses, "times that"))


if __name__ == "__main__":
    main()
