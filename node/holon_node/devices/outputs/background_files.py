"""Keeps a few small files up to date on worker threads, so that no guard ever waits for the disk."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import trio

from holon_node.core.atomic_files import sync_folder, write_private
from holon_node.core.runtime import Runtime

log = logging.getLogger(__name__)


@dataclass
class _Wanted:
    content: bytes | None  # None deletes it
    is_placed: bool = False  # written, so it survives the end of the process
    is_flushed: bool = False  # flushed, so it survives a power cut
    failure: str | None = None


def place(path: Path, content: bytes | None) -> bool:
    """Writes or deletes the file atomically. Returns False if nothing had to change. Raises OSError."""
    with suppress(OSError):
        if (path.read_bytes() if path.exists() else None) == content:
            return False
    path.parent.mkdir(mode=0o700, exist_ok=True)
    if content is None:
        path.unlink(missing_ok=True)
    elif not content:  # a full disk still has room for an empty file
        path.touch()
    else:
        draft = path.with_suffix(".new")
        write_private(draft, content)
        draft.replace(path)
    return True


class BackgroundFiles:
    def __init__(self, runtime: Runtime) -> None:
        self._signals = runtime.signals
        self._wanted: dict[Path, _Wanted] = {}

    def want(self, path: Path, content: bytes | None) -> None:
        """Schedules the file to be written. Asking again after a failure retries it."""
        earlier = self._wanted.get(path)
        if earlier is None or earlier.content != content or earlier.failure:
            self._wanted[path] = _Wanted(content)
            self._signals.fire(self)

    def exists(self, path: Path) -> bool:
        return self._wanted[path].content is not None if path in self._wanted else path.exists()

    async def written(self, path: Path, *, flushed: bool = True) -> str | None:
        """Waits until the file is as scheduled. Returns the cause if it could not be written."""
        while (wanted := self._wanted.get(path)) and not wanted.failure:
            if wanted.is_flushed or (wanted.is_placed and not flushed):
                break
            await self._signals.wait(self)
        return wanted.failure if wanted else None

    async def all_written(self) -> None:
        for path in list(self._wanted):
            await self.written(path)

    async def run(self) -> None:
        started: set[Path] = set()
        async with trio.open_nursery() as nursery:
            while True:
                for path in self._wanted.keys() - started:
                    started.add(path)
                    nursery.start_soon(self._keep, path)
                await self._signals.wait(self)

    async def _keep(self, path: Path) -> None:
        while True:
            if (wanted := self._wanted[path]).is_flushed or wanted.failure:
                await self._signals.wait(self)
                continue
            try:
                has_changed = await trio.to_thread.run_sync(place, path, wanted.content)
                wanted.is_placed = True
                self._signals.fire(self)
                if has_changed:
                    await trio.to_thread.run_sync(sync_folder, path.parent)
                wanted.is_flushed = True
            except OSError as error:
                wanted.failure = f"{path} could not be written: {error.strerror}"
                log.warning("%s.", wanted.failure)
            self._signals.fire(self)
