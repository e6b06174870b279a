"""Native code for components: compiled once on each machine, in a subprocess, and kept in a folder.

Compiling in this process would leave some 300 MB resident.
"""

import hashlib
import logging
import os
import platform
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar

import platformdirs
import trio

from holon_plugins import limits
from holon_plugins.engine.checksums import is_intact
from holon_plugins.errors import REJECTED, Failure

T = TypeVar("T")

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    """For the machine and not the home, so that all of a user's nodes share one compile."""
    root = os.environ.get("HOLON_CACHE") or platformdirs.user_cache_dir("holon-node", appauthor=False)
    return Path(root).expanduser().absolute() / "compiled"


@cache
def _processor() -> str:
    """Code uses all the instructions that its processor has, and a card may move to another Pi."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        for line in lines:
            if line.startswith(("Features", "flags")):
                return line
    return ""


@lru_cache(maxsize=4)
def _digest_of_file(prefix: bytes, path: Path, version: tuple[int, ...]) -> str:
    """Remembered, since a simulation starts many nodes in one process."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(prefix)).hexdigest()


class Cache:
    def __init__(self, folder: Path, lockstep: bool) -> None:
        self.folder = folder
        self._lockstep = lockstep
        self._began: dict[Path, tuple[str, float]] = {}

    def compiling(self) -> dict[str, float]:
        """What is being compiled, with the seconds that it has taken so far."""
        return {label: time.monotonic() - began for label, began in self._began.values()}

    async def offload(self, work: Callable[..., T], *arguments: Any) -> T:
        return work(*arguments) if self._lockstep else await trio.to_thread.run_sync(work, *arguments)

    async def load(
        self, content: bytes | Path, label: str, settings: str, read: Callable[[Path], T | None]
    ) -> T:
        """`read` gives None for a file that is missing, damaged or made for another processor."""
        path = await self.offload(self._path, content, settings)
        if (found := await self.offload(read, path)) is None:
            log.info("Compiling %s for this machine. This happens once.", label)
            self._began[path] = label, time.monotonic()
            try:
                await self._compile(content, path)
            finally:
                self._began.pop(path, None)
            if (found := await self.offload(read, path)) is None:
                raise self._unusable("what was compiled cannot be loaded")
        return found

    async def fill(self, content: Path, label: str, settings: str) -> None:
        """Compiles if `load` would have to, and loads nothing."""
        await self.load(content, label, settings, lambda path: is_intact(path) or None)

    async def key_of(self, component: Path) -> str:
        """Changes whenever the component does."""
        return (await self.offload(self._path, component, "")).stem

    def _path(self, content: bytes | Path, settings: str) -> Path:
        prefix = f"{settings} {platform.machine()} {_processor()} ".encode()
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Whoever can write here can run native code as this user.
            self.folder.chmod(0o700)
        except OSError as error:
            raise self._unusable(error.strerror or "") from None
        if isinstance(content, Path):
            about = content.stat()
            name = _digest_of_file(prefix, content, (about.st_ino, about.st_size, about.st_ctime_ns))
        else:
            name = hashlib.sha256(prefix + content).hexdigest()
        return self.folder / f"{name}.cwasm"

    async def _compile(self, content: bytes | Path, path: Path) -> None:
        source, given = (str(content), b"") if isinstance(content, Path) else ("-", content)
        # -P, so that no file in the current folder can pass for a module.
        command = [sys.executable, "-P", "-m", "holon_plugins.engine.compiler", source, str(path)]
        if self._lockstep:
            done = subprocess.run(command, input=given, capture_output=True, check=False)  # noqa: ASYNC221
        else:
            done = await trio.run_process(command, stdin=given, capture_stderr=True, check=False)
        said = done.stderr.decode(errors="replace").strip()
        if done.returncode == REJECTED:
            raise Failure(
                "invalid", f"It is not a valid WebAssembly component: {said[:300]}. Build it again."
            )
        if done.returncode == -signal.SIGPROF:
            limit = f"{limits.COMPILE_CPU_S // 60} minutes of CPU"
            raise Failure("unavailable", f"The compiler was stopped after its limit of {limit}.")
        if done.returncode < 0:
            needs = f"Python needs 200 MB of free memory, and 600 MB of free disk in {self.folder}."
            raise Failure("unavailable", f"The compiler was ended by signal {-done.returncode}. {needs}")
        if done.returncode != 0:
            raise self._unusable(said.rpartition("\n")[2][:300])

    def _unusable(self, why: str) -> Failure:
        fix = "Free some space there, or choose another cache folder."
        return Failure("unavailable", f"Compiled code cannot be kept in {self.folder}: {why}. {fix}")
