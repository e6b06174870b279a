"""Runs a command for each task of `holon-node serve`.

A peer's words reach the command only as data: in a variable, on stdin, or as a file in `in`. No shell of ours
sees them. The command has a process group of its own, which ends with the task.
"""

import json
import os
import re
import signal
import stat
import subprocess
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf
from pathlib import Path
from typing import Any

import trio

from holon_node.api.jobs import Failure, Job
from holon_node.cli import console
from holon_node.core.errors import HolonError, unwrapped
from holon_protocol.attachments import FILES, check_file_name
from holon_protocol.values import check_data, check_text

GOAL_BYTES = 100_000  # Linux allows one variable 128 KiB
STDOUT_BYTES = 1024 * 1024
LINE_BYTES = 2000
PROGRESS_LINES = 200  # after these, one in each PROGRESS_PAUSE_S
PROGRESS_PAUSE_S = 5.0
OUT_FILES = 10_000
OUT_BYTES = 1024 * 1024 * 1024
GRACE_S = 3.0

_DRAIN_S = 1.0
_PRIVATE = ("HOLON_TOKEN", "HOLON_PASSPHRASE")
_COLOURS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
# Its stdin closes when this process dies, even by SIGKILL.
_WATCHDOG = ("/bin/sh", "-c", 'read -r _; kill -s KILL -- "-$0"; rm -rf -- "$1"')


@dataclass(frozen=True)
class Terms:
    min_price: int
    max_stake: int
    min_time_s: float | None

    async def judge(self, task: Any) -> str | dict[str, Any] | None:
        if "\0" in task.goal or len(task.goal.encode()) > GOAL_BYTES:
            return f"the goal may have {GOAL_BYTES:,} bytes and no NUL; send the rest as input or in a file"
        if self.min_time_s is not None and _seconds_left(task) < self.min_time_s:
            return f"the deadline must be at least {console.span(self.min_time_s)} away"
        if task.price < self.min_price or task.stake > self.max_stake:
            return {
                "price": max(task.price, self.min_price),
                "stake": min(task.stake, self.max_stake),
                "text": f"The price is at least {self.min_price}, and the stake at most {self.max_stake}.",
            }
        return None


def _seconds_left(task: Any) -> float:
    return inf if task.deadline is None else (task.deadline - datetime.now(UTC)).total_seconds()


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    home: Path | None  # None if the node is reached by its URL
    timeout_s: float
    result_schema: Any
    tell: Callable[[Any, str], None]  # the owner, what became of a task

    async def __call__(self, job: Job) -> Any:
        self.tell(job.task, "started")
        outcome = "was stopped"
        try:
            result = await self._in_time(job)
            outcome = "ran to its end"
            return result
        except Exception as error:
            outcome = f"failed: {error}"
            raise
        finally:
            self.tell(job.task, outcome)

    async def _in_time(self, job: Job) -> Any:
        left_s = _seconds_left(job.task)
        with trio.move_on_after(max(0, min(left_s, self.timeout_s))):
            await job.files()
            (job.folder / "out").mkdir()
            stdout = await self._run(job)
            for path in await trio.to_thread.run_sync(_outgoing, job.folder):
                await job.attach(path)
            return _result(stdout, self.result_schema or job.task.result_schema)
        if left_s < self.timeout_s:
            raise Failure("the deadline passed, so the command was stopped")
        raise Failure(f"the command was stopped after {console.span(self.timeout_s)}, which is its limit")

    def _environment(self, job: Job) -> dict[bytes, bytes]:
        task = job.task
        told = {"GOAL": task.goal, "TASK": task.id, "DOMAIN": task.domain, "PEER": task.peer}
        inherited = {name: value for name, value in os.environb.items() if os.fsdecode(name) not in _PRIVATE}
        if "HOLON_TOKEN" in os.environ:  # with none at all, a `holon-node` that it runs would be the owner
            inherited[b"HOLON_TOKEN"] = b""
        places = {b"PWD": bytes(job.folder)} | ({b"HOLON_HOME": bytes(self.home)} if self.home else {})
        return inherited | places | {f"HOLON_{name}".encode(): text.encode() for name, text in told.items()}

    async def _run(self, job: Job) -> bytes:
        given = job.task.input
        stdin = b"" if given is None else json.dumps(given, ensure_ascii=False).encode() + b"\n"
        stdout, progress = bytearray(), _Progress(job)
        group = _ProcessGroup()
        try:
            process = await group.start(self.argv, job.folder, self._environment(job))
            with unwrapped():
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(_feed, process.stdin, stdin)
                    nursery.start_soon(_collect, group.chunks(process.stdout), stdout)
                    nursery.start_soon(progress.report, group.chunks(process.stderr))
                    status = await process.wait()
                    await group.end()  # what it left running would hold the pipes open
        finally:
            await group.end()
            await group.close()
        if status:
            how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
            raise Failure(f"the command {how}{progress.last and ': '}{progress.last}")
        return bytes(stdout)


class _ProcessGroup:
    def __init__(self) -> None:
        self._process: trio.Process | None = None
        self._watchdog: trio.Process | None = None
        self._has_ended = False

    async def start(self, argv: Sequence[str], folder: Path, environment: Any) -> trio.Process:
        pipes: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        try:
            with trio.CancelScope(shield=True):  # or a cancel could leave it started and unknown to us
                self._process = await trio.lowlevel.open_process(
                    argv, env=environment, cwd=folder, start_new_session=True, **pipes
                )
                self._watchdog = await trio.lowlevel.open_process(
                    [*_WATCHDOG, str(self._process.pid), folder],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
        except OSError as error:
            raise Failure(f"the command could not be started: {error.strerror}") from None
        assert self._process is not None
        return self._process

    def chunks(self, pipe: Any) -> "_Chunks":
        return _Chunks(pipe, lambda: self._has_ended)

    def _signal(self, number: int) -> bool:
        """Whether any process of the group was left to receive it."""
        assert self._process is not None
        try:
            os.killpg(self._process.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    async def end(self) -> None:
        if self._process is None or self._has_ended:
            return
        with trio.CancelScope(shield=True):
            self._signal(signal.SIGTERM)
            with trio.move_on_after(GRACE_S):
                await self._process.wait()
                while self._signal(0):  # noqa: ASYNC110 (nothing announces that a group is empty)
                    await trio.sleep(0.05)
            self._signal(signal.SIGKILL)
            await self._process.wait()
            if self._watchdog is not None:
                self._watchdog.kill()
                await self._watchdog.wait()
            if self._process.stdin is not None:
                await self._process.stdin.aclose()
        self._has_ended = True

    async def close(self) -> None:
        for process in filter(None, (self._process, self._watchdog)):
            for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                await trio.aclose_forcefully(pipe)


class _Chunks:
    """A pipe's content. A process that has left the group may keep it open, so silence then ends it too."""

    def __init__(self, pipe: Any, has_ended: Callable[[], bool]) -> None:
        self._pipe = pipe
        self._has_ended = has_ended

    def __aiter__(self) -> "_Chunks":
        return self

    async def __anext__(self) -> bytes:
        chunk = None
        while chunk is None:
            is_last_try = self._has_ended()
            with trio.move_on_after(_DRAIN_S):
                chunk = await self._pipe.receive_some()
            if chunk is None and is_last_try:
                break
        if not chunk:
            raise StopAsyncIteration
        return bytes(chunk)


async def _feed(pipe: Any, given: bytes) -> None:
    async with pipe:
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            await pipe.send_all(given)


async def _collect(chunks: _Chunks, into: bytearray) -> None:
    async for chunk in chunks:
        into += chunk
        if len(into) > STDOUT_BYTES:
            raise Failure(
                f"the command printed over {STDOUT_BYTES >> 20} MiB; a large result belongs in ./out"
            )


class _Progress:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._sent = 0
        self._next_at = -inf
        self.last = ""

    async def report(self, chunks: _Chunks) -> None:
        unfinished = b""
        async for chunk in chunks:
            *lines, unfinished = re.split(rb"[\r\n]+", unfinished + chunk)
            unfinished = unfinished[:LINE_BYTES]
            for line in lines if self._sent < PROGRESS_LINES else lines[-1:]:
                await self._say(line)
        await self._say(unfinished)

    async def _say(self, line: bytes) -> None:
        if not (text := _COLOURS.sub("", line[:LINE_BYTES].decode(errors="replace")).rstrip()):
            return
        self.last = text
        if self._sent < PROGRESS_LINES or trio.current_time() >= self._next_at:
            self._sent, self._next_at = self._sent + 1, trio.current_time() + PROGRESS_PAUSE_S
            with suppress(HolonError):  # a full disk, or the limit on remarks, is no reason to stop the work
                await self._job.progress(text)


def _result(stdout: bytes, schema: Any) -> Any:
    """JSON if it is an object or an array, or if a schema asks for other than text. Bytes become a file."""
    try:
        text = console.decoded(stdout, "strict").rstrip("\r\n")
    except UnicodeDecodeError:
        return stdout
    wants_text = isinstance(schema, dict) and schema.get("type") == "string"
    if not wants_text and (schema or text.lstrip().startswith(("{", "["))):
        with suppress(ValueError, RecursionError):
            return check_data(json.loads(text))
    return text


def _outgoing(folder: Path) -> list[Path]:
    """The files in `out`, or one archive of them where a task cannot carry them as they are."""
    out, files, size = folder / "out", list[Path](), 0
    for path, status in _regular_files(out):
        files.append(path)
        size += status.st_size
        if len(files) > OUT_FILES or size > OUT_BYTES:
            raise Failure(f"./out may hold {OUT_FILES:,} files and {OUT_BYTES >> 30} GiB")
    if len(files) < FILES and all(each.parent == out and _is_sendable(each.name) for each in files):
        return sorted(files)
    (archive := folder / "out.zip").unlink(missing_ok=True)
    with zipfile.ZipFile(archive, "x", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zipped:
        for path in sorted(files):
            zipped.write(path, bytes(path.relative_to(out)).decode(errors="backslashreplace"))
    return [archive]


def _regular_files(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Never through a link, which could send the requester any file of ours."""
    try:
        status = path.lstat()
    except FileNotFoundError:
        return
    if stat.S_ISREG(status.st_mode):
        yield path, status
    elif stat.S_ISDIR(status.st_mode):
        for inner in path.iterdir():
            yield from _regular_files(inner)
    else:
        console.warn(f"{path.name} in ./out is not sent, because it is a link or a special file.")


def _is_sendable(name: str) -> bool:
    try:
        return bool(check_file_name(check_text(name)))
    except ValueError:
        return False
