"""File work that must not block the trio thread: atomic writes of the owner's files, and scratch folders."""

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
    path = target.parent / f".holon-draft-{runtime.random(4).hex()}"

    def begin() -> BinaryIO:
        _check_place(runtime, target, magic, what)
        return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")

    def end() -> None:
        with suppress(OSError):
            path.unlink()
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
        raise HolonError("storage", problem, "No file was changed. Choose another place.") from None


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
