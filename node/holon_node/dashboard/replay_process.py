"""Runs a replay beside the node, in `replay/for_node.py`: one at a time, at low priority, and within limits.

The node does nothing for it but answer its reads, in pages that are small enough not to delay an output.
"""

import json
import logging
import os
import re
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import trio

from holon_node.core.errors import HolonError, os_error_as
from holon_node.core.features import features_of
from holon_node.core.large_data import write_json
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime

COMMAND = (sys.executable, "-P", "-m", "holon_node.replay.for_node")
LONGEST_S = 300.0
LINE_BYTES = 1024 * 1024
NICENESS = 10
PAGE_EVENTS = 100
SPARE_MIB = 64  # of memory. With less, the node would be paged out long before Linux ended anything
MEMORY_FILE = Path("/proc/meminfo")

_READS = ("config", "template.export", "events")
_HANDOVER_S = 2.0  # a page that asks again may be heard before its last request is known to have ended

log = logging.getLogger(__name__)


class Replays:
    def __init__(self, runtime: Runtime) -> None:
        self._lock = trio.Lock()
        self.progress = 0.0  # the share of the present one that is done

    async def run(self, call: Call, span_ms: int, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the process's last message, which holds a `report` or an `error`."""
        with trio.move_on_after(_HANDOVER_S) as waiting:
            await self._lock.acquire()
        if waiting.cancelled_caught:
            problem = "Another preview is running, and the node makes one at a time."
            raise HolonError("refused", problem, "Try again in a minute.")
        try:
            _check_memory()
            job = {"span_ms": span_ms, "now_ms": call.runtime.clock.time_ms(), "changes": changes}
            with trio.move_on_after(LONGEST_S):
                async with _started() as process:
                    return await self._converse(call, process, json.dumps(job).encode())
            problem = f"The preview was stopped after {LONGEST_S / 60:g} minutes."
            raise HolonError("timeout", problem, "Try fewer days.")
        finally:
            self.progress = 0.0
            self._lock.release()

    async def _converse(self, call: Call, process: trio.Process, job: bytes) -> dict[str, Any]:
        assert process.stdin is not None and process.stdout is not None
        heard = b""
        with suppress(trio.BrokenResourceError):
            await process.stdin.send_all(job + b"\n")
            async for chunk in process.stdout:
                _check_memory()  # it speaks at each page that it reads, and at each hour that it replays
                *lines, heard = (heard + chunk).split(b"\n")
                for message in map(json.loads, lines):
                    if "ask" in message:
                        answer = await _read(call, message["ask"], message["arguments"])
                        await process.stdin.send_all(answer + b"\n")
                    elif "progress" in message:
                        self.progress = message["progress"]
                    else:
                        return dict(message)
                if len(heard) > LINE_BYTES:
                    raise HolonError("refused", "The preview's answer is too long to show.")
        log.warning("The process of a preview ended with the status %s", await process.wait())
        problem = "The preview ended before it had an answer. The node's machine may be short of memory."
        raise HolonError("refused", problem, "Try fewer days.")


async def _read(call: Call, name: str, arguments: dict[str, Any]) -> bytes:
    assert name in _READS
    if name == "events":
        arguments.setdefault("limit", PAGE_EVENTS)
    operation = features_of(call.runtime).operations[name]
    result = await operation.run_packed(Call(call.runtime, call.holon_id), arguments)
    return await write_json(partial(operation.result.dump_json, result))


def _check_memory() -> None:
    """Only Linux says how much is available."""
    with suppress(OSError):
        available = re.search(r"MemAvailable: *(\d+) kB", MEMORY_FILE.read_text())
        if available and int(available[1]) < SPARE_MIB * 1024:
            problem = "The node's machine has too little memory free for this preview."
            raise HolonError("refused", problem, "Try fewer days, or save without a preview.")


def _put_behind_the_node(pid: int) -> None:
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, 0) + NICENESS)
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")  # if memory runs out, Linux ends this one first


@asynccontextmanager
async def _started() -> AsyncIterator[trio.Process]:
    # Shielded, or a cancel could leave it started and unknown to us.
    with trio.CancelScope(shield=True), os_error_as("refused", "The preview cannot start", "Try again."):
        process = await trio.lowlevel.open_process(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    try:
        _put_behind_the_node(process.pid)
        yield process
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            for pipe in filter(None, (process.stdin, process.stdout)):
                await pipe.aclose()
