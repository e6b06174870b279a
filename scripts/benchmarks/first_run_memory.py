"""Measures the peak memory of a node and its children during the first run of code on a machine.

    uv run python -m scripts.benchmarks.first_run_memory

The cache starts empty, so the run includes the compile. It is compared with wasmtime compiling the same
component unaided. Resident memory leaves out the unmapped pages of the compiler's scratch file, which the
kernel evicts when it must; scripts/pi runs the same compile under a hard limit that counts those. Linux only.
"""

import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from scripts.benchmarks.support.processes import ENVIRONMENT, Node, memory_mb, wait_until
from scripts.benchmarks.support.results import Row, say_load

TARGET_MB = 330

_FIELDS = ("VmRSS", "RssAnon")
_UNAIDED = """
from holon_plugins.engine.native_code import Component, new_engine
from holon_plugins.sandbox import PYTHON
Component(new_engine(), PYTHON.read_bytes()).serialize()
"""


def family(pid: int) -> list[int]:
    children = " ".join(each.read_text() for each in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(each for child in children.split() for each in family(int(child)))]


def peaks_mb(pid: int, finished) -> dict[str, float]:
    """The sampled peaks of the family's sums, and the sum of the kernel's own record of each one's peak."""
    peaks, marks = dict.fromkeys(_FIELDS, 0.0), {}
    while not finished():
        with suppress(OSError, StopIteration):  # a process or a thread has just ended
            pids = family(pid)
            for field in _FIELDS:
                peaks[field] = max(peaks[field], sum([memory_mb(each, field) for each in pids]))
            marks |= {each: memory_mb(each, "VmHWM") for each in pids}
        time.sleep(0.005)
    return peaks | {"VmHWM": sum(marks.values())}


def children_cpu_s() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def first_run(folder: Path) -> tuple[dict[str, float], float]:
    """Its peaks, and the compiler's seconds of CPU."""
    environment = ENVIRONMENT | {"HOLON_CACHE": str(folder / "cache")}
    command = [sys.executable, "-P", "-m", "holon_node", "--home", str(folder / "home")]
    subprocess.run([*command, "new", "first"], env=environment, check=True, capture_output=True)
    run = [*command, "run", "--listen", "/ip4/127.0.0.1/tcp/0", "--no-mdns"]
    with (
        (folder / "home.log").open("wb") as log,
        subprocess.Popen(run, stderr=log, env=environment) as process,
        ThreadPoolExecutor() as threads,
    ):
        try:
            node = Node(folder / "home", process)
            wait_until(node.is_ready, 0.05)
            outcome = threads.submit(node.call, "code", source="6 * 7")
            peaks = peaks_mb(process.pid, outcome.done)
            if outcome.result()["value"] != 42:
                sys.exit(f"The code failed: {outcome.result()['error']}")
            ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[13:15]
            return peaks, sum(map(int, ticks)) / 100
        finally:
            process.kill()


def main() -> None:
    # Not in /tmp, which may itself be memory.
    with tempfile.TemporaryDirectory(prefix="holon-benchmark-", dir="/var/tmp") as folder:
        ours, cpu_s = first_run(Path(folder))
    before_s = children_cpu_s()
    with subprocess.Popen([sys.executable, "-c", _UNAIDED], env=ENVIRONMENT) as process:
        unaided = peaks_mb(process.pid, lambda: process.poll() is not None)
    print(Row("node and compiler: RssAnon", [ours["RssAnon"]], "MB", at_most=TARGET_MB))
    print(Row("node and compiler: RSS", [ours["VmRSS"]], "MB", at_most=TARGET_MB))
    print(Row("their own peaks, which do not coincide, added", [ours["VmHWM"]], "MB"))
    print(Row("wasmtime alone, unaided: RSS", [unaided["VmRSS"]], "MB"))
    print(Row("the compiler's CPU time / unaided", [cpu_s / (children_cpu_s() - before_s)], "times"))
    say_load()


if __name__ == "__main__":
    main()
