"""File work that must not block the trio thread: atomic writes of the owner's files, and scratch folders."""

import errno
import fcntl
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, BinaryIO, TypeVar

import trio
from pydantic import Field

from holon_node.core.errors import HolonError
from holon_node.core.runtime import Runtime
from holon_protocol.values import Text

T = TypeVar("T")

_DRAFT = ".holon-draft-"
_WAYS_BACK = {
    errno.ENOSPC: "Free some space on that disk, or choose another.",
    errno.EDQUOT: "Free some space on that disk, or choose another.",
    errno.EROFS: "A disk turns read-only when it begins to fail. Choose another, or check and remount it.",
    errno.EIO: "That disk is failing, or was unplugged. Choose another.",
    errno.EFBIG: "Choose a disk that takes larger files. One formatted as FAT takes 4 GiB.",
    errno.ENOENT: "Check the folder's name, and that its disk is mounted.",
    errno.EACCES: "Let the node's user write there, or choose another place.",
}

FilePath = Annotated[Text, Field(max_length=4096, pattern=r"^[^\x00]+$")]


async def in_thread(runtime: Runtime, work: Callable[[], T]) -> T:
    """Runs blocking work on a thread. A simulation runs it inline, or its mock clock would jump."""
    if runtime.home is None:
        await trio.lowlevel.checkpoint()
        return work()
    running: Awaitable[T] = trio.to_thread.run_sync(work)
    return await running


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_private(path: Path, content: bytes, flags: int = os.O_TRUNC) -> None:
    """Writes a file that only its owner may read, and flushes it to disk."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | flags, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def way_back(error: OSError) -> str:
    """What to do about a write that failed."""
    return _WAYS_BACK.get(error.errno or 0, "Choose another place.")


def flush_to_disk(file: BinaryIO) -> None:
    """Also empties the system's cache of the file, so that reading it back tests the disk."""
    file.flush()
    os.fsync(file.fileno())
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _new_draft(path: Path) -> BinaryIO:
    """A draft is locked for as long as its writer lives, so one that is not was left by a kill."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        with suppress(OSError):  # not every file system has locks
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)  # so that none is found before it is locked
            for left in path.parent.glob(_DRAFT + "[0-9a-f]" * 8):
                with suppress(OSError), left.open("r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    left.unlink()
        opened = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "w+b")
        with suppress(OSError):
            fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return opened
    finally:
        os.close(folder)


@dataclass(frozen=True)
class DraftFile:
    file: BinaryIO
    path: Path
    target: Path

    def put_in_place(self) -> None:
        self.file.flush()
        os.fsync(self.file.fileno())
        self.path.replace(self.target)
        sync_folder(self.target.parent)


@asynccontextmanager
async def drafting(runtime: Runtime, file: str, magic: bytes, what: str) -> AsyncIterator[DraftFile]:
    """Opens a private temporary file, which `put_in_place` renames to `file`.

    It may replace only an empty file, or one that starts with `magic`, so a typo cannot destroy another kind.
    """
    target = Path(file)
    path = target.parent / f"{_DRAFT}{runtime.random(4).hex()}"

    def begin() -> BinaryIO:
        _check_place(runtime, target, magic, what)
        return _new_draft(path)

    def end() -> None:
        with suppress(OSError):
            path.unlink()
        with suppress(OSError):  # on a full disk, what is still buffered fails once more
            opened.close()

    try:
        opened = await in_thread(runtime, begin)
        try:
            yield DraftFile(opened, path, target)
        finally:
            with trio.CancelScope(shield=True):
                await in_thread(runtime, end)
    except OSError as error:
        problem = f"The node could not write {target}: {error.strerror}."
        raise HolonError("storage", problem, f"No file was changed. {way_back(error)}") from None


def _check_place(runtime: Runtime, path: Path, magic: bytes, what: str) -> None:
    if not path.is_absolute():
        raise HolonError("invalid", f"The node cannot tell where {path} is.", "Give the whole path.")
    if (home := runtime.home) is not None:
        for folder in (home.store, home.keys, home.folders, home.lock):
            if path.resolve().is_relative_to(folder.resolve()):
                raise HolonError(
                    "invalid", f"The node keeps its own files in {folder}.", "Choose another disk."
                )
    if path.is_file():
        with path.open("rb") as earlier:
            if earlier.read(len(magic)) in (b"", magic):
                return
    if path.exists():
        raise HolonError("refused", f"{path} exists, and is not {what}.", "Name a new file.")


@asynccontextmanager
async def scratch_folder(prefix: str) -> AsyncIterator[str]:
    """An empty folder for a program to start in. A thread makes and removes it, since both can block."""
    make = partial(tempfile.TemporaryDirectory, prefix=prefix, ignore_cleanup_errors=True)
    folder = await trio.to_thread.run_sync(make)
    try:
        yield folder.name
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(folder.cleanup)
