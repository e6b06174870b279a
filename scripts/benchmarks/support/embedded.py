"""The processes of scale.py and soak.py: programs that embed nodes, on loopback."""

import json
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from pathlib import Path
from typing import Any

import trio

from holon_node import Node, embed
from scripts.benchmarks.support.processes import ENVIRONMENT


def on_loopback(home: Path) -> AbstractAsyncContextManager[Node]:
    return embed(home, listen="/ip4/127.0.0.1/tcp/0", mdns=False)


def say(answer: object) -> None:
    print(json.dumps(answer), flush=True)


async def orders() -> AsyncIterator[list[Any]]:
    """What `Program.ask` sends. It ends when the benchmark does, however that ends."""
    while line := await trio.to_thread.run_sync(sys.stdin.readline, abandon_on_cancel=True):
        yield json.loads(line)


class Program:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.pid = process.pid

    def hear(self) -> Any:
        assert self.process.stdout is not None
        if not (line := self.process.stdout.readline()):
            sys.exit(f"A program stopped: {self.process.args}")
        return json.loads(line)

    def ask(self, *order: object) -> Any:
        print(json.dumps(order), file=self.process.stdin, flush=True)
        return self.hear()


@contextmanager
def program(module: str, *arguments: object) -> Iterator[Program]:
    """Leaving the block is a crash."""
    command = [sys.executable, "-m", f"{__package__}.{module}", *map(str, arguments)]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=ENVIRONMENT, **pipes) as process:
        try:
            yield Program(process)
        finally:
            process.kill()
