"""How long the largest data holds a node's trio thread, and how much memory it takes, at both ends.

    uv run python -m scripts.benchmarks.large_data [SHAPE ...]

Two new nodes on loopback pass each shape. For each step and node it prints the longest stall (the thread's
own CPU time between two turns of a 10 ms timer, so other load hardly counts), the CPU time, and how far the
process's peak memory rose. It needs Linux.
"""

import argparse
import ctypes
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import trio

from holon_node import HolonError, embed
from scripts.benchmarks.support.processes import Node, memory_mb, wait_until

SHAPES: dict[str, Callable[[], Any]] = {
    "lists": lambda: {"rows": [[]] * 1_900_000},
    "maps": lambda: {"rows": [{}] * 1_900_000},
    "numbers": lambda: {"rows": [1] * 1_900_000},
    "texts": lambda: {"rows": ["a"] * 950_000},
    "keys": lambda: {f"{number * 7919 % 290_000:05x}": 0 for number in range(290_000)},
    "deep": lambda: {"rows": [json.loads("[" * 29 + "]" * 29)] * 68_000},
    "records": lambda: {"rows": [{"value": 0.5, "at": 1}] * 140_000},
}
GROUP = """
[groups.count]
on = { type = "message.received", where = { "data.kind" = "count" } }
tracks = [{ name = "work", code = "1" }]
"""


async def be_a_node(home: Path, shape: str) -> None:
    """Answers each line on its input with its figures since the line before."""
    longest_s = 0.0

    async def tick() -> None:
        nonlocal longest_s
        while True:
            began_s = time.thread_time()
            await trio.sleep(0.01)
            longest_s = max(longest_s, time.thread_time() - began_s)

    async with embed(home, listen=["/ip4/127.0.0.1/tcp/0"], mdns=False) as node, trio.open_nursery() as tasks:
        holon = node.holon((await node.new(home.name)).id)
        data, figures = SHAPES[shape](), [0.0]
        tasks.start_soon(tick)
        while True:
            gc.collect()
            ctypes.CDLL(None).malloc_trim(0)
            await trio.Path("/proc/self/clear_refs").write_text("5")  # the peak starts anew
            await trio.sleep(0.05)
            longest_s, began_s, began_mb = 0.0, time.process_time(), memory_mb(os.getpid(), "VmRSS")
            print(json.dumps(figures), flush=True)
            if await trio.to_thread.run_sync(sys.stdin.readline) == "send\n":
                await holon.send("receiver", data=data)
            await trio.sleep(0.05)
            figures = [longest_s, time.process_time() - began_s, memory_mb(os.getpid(), "VmHWM") - began_mb]


def figures_of(node: Node, order: str = "") -> list[float]:
    print(order, file=node.process.stdin, flush=True)
    return json.loads(node.process.stdout.readline())


@contextmanager
def started(home: Path, shape: str) -> Iterator[Node]:
    command = [sys.executable, "-m", __spec__.name, "--node", str(home), shape]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            yield Node(home, process)
        finally:
            process.kill()


def measure(shape: str, sender: Node, receiver: Node) -> None:
    def show(step: str, node: Node, order: str = "") -> None:
        stall_s, cpu_s, peak_mb = figures_of(node, order)
        print(f"{shape:8} {step:28} {stall_s:7.2f} s {cpu_s:6.1f} s {peak_mb:6.0f} MB", flush=True)

    def deliver() -> None:
        wait_until(sender.all_delivered, 0.25)

    def has_ended(runs: int) -> bool:
        events = receiver.call("events", type="run.*", stream="runs")["events"]
        return sum(each["type"] in ("run.completed", "run.failed") for each in events) == runs

    data = SHAPES[shape]()
    sender.call("join", ticket=receiver.call("invite", allow="message,task")["ticket"])
    figures_of(sender), figures_of(receiver)
    show("send, from Python", sender, "send")
    deliver()
    show("receive", receiver)
    assert receiver.call("events", type="message.received")["events"][0]["data"]["data"] == data
    show("read with events", receiver)
    assert receiver.call("verify")["ok"]
    show("verify", receiver)
    figures_of(sender)
    sender.call("task.offer", peer="receiver", goal="Count", domain="rows", input=data)
    deliver()
    show("offer a task, over HTTP", sender)
    show("receive the offer", receiver)
    sender.call("emit", type="rows.counted", data=data)
    show("emit, over HTTP", sender)
    try:
        sender.call("emit", type="rows.counted", data={"one": data, "two": data})
    except HolonError:
        show("refuse twice that", sender)
    receiver.call("apply", text=GROUP)
    for number, given in enumerate(({}, data)):  # the first starts the sandbox
        figures_of(receiver)
        sender.call("send", peer="receiver", data={**given, "kind": "count"})
        wait_until(partial(has_ended, number + 1), 0.25)
    show("receive, match and run code", receiver)


def main() -> None:
    if sys.argv[1:2] == ["--node"]:
        trio.run(be_a_node, Path(sys.argv[2]), sys.argv[3])
        return
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "shapes", nargs="*", metavar="SHAPE", help=f"of {', '.join(SHAPES)}. The default is all"
    )
    shapes = parser.parse_args().shapes or SHAPES
    print(f"{'shape':8} {'step':28} {'stall':>9} {'CPU':>8} {'memory':>9}")
    for shape in shapes:
        with (
            tempfile.TemporaryDirectory(prefix="holon-benchmark-") as folder,
            started(Path(folder, "sender"), shape) as sender,
            started(Path(folder, "receiver"), shape) as receiver,
        ):
            measure(shape, sender, receiver)


if __name__ == "__main__":
    main()
