"""Puts a program's path, bytes or stream into a holon's files, a part at a time."""

import hashlib
import inspect
import io
import os
import stat
from base64 import b64encode
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from anyio import CancelScope, to_thread

from holon_node.api.client_types import Content, is_collection
from holon_node.api.results import Attached
from holon_node.core.errors import HolonError, quoted

PART_BYTES = 4 * 1024 * 1024  # the most that the node takes or gives in one call
_STREAM_BYTES = 4096 * 1024 * 1024  # no holon can be set to keep a larger file
_FORMS = 'Give a Path, an open binary file, or a name with its content: ("photo.png", content).'

Call = Callable[..., Awaitable[Any]]  # an operation's name, and then its arguments


async def references(call: Call, files: Any) -> Any:
    """A `files` argument, in which each new file has been uploaded and replaced by its reference."""
    if isinstance(files, os.PathLike) or hasattr(files, "read"):
        raise HolonError("invalid", "files: this must be a list.", "Put the file in brackets.")
    if not is_collection(files):
        return files
    return [await _reference(call, each) for each in files]


async def _reference(call: Call, file: Any) -> Any:
    if isinstance(file, tuple) and len(file) == 2:
        return await add(call, *file)
    if isinstance(file, os.PathLike | bytes | bytearray) or hasattr(file, "read"):
        return await add(call, name_of(file), file)
    return file


def name_of(file: Any) -> str:
    path = file if isinstance(file, os.PathLike) else getattr(file, "name", None)
    if not isinstance(path, str | os.PathLike):
        raise HolonError("invalid", "A file needs a name.", _FORMS)
    return Path(path).name


async def add(call: Call, name: str, content: Content) -> Attached:
    """Returns the file's reference, once the node has all of it and has checked its hash."""
    if isinstance(content, bytes | bytearray) and len(content) <= PART_BYTES:
        added: Attached = await call("attachment.add", name=name, base64=b64encode(content).decode())
        return added
    async with on_disk(content if isinstance(content, os.PathLike) else name) as stack:
        opened = await _seekable(content, stack)
        start = opened.tell()
        size, digest = await to_thread.run_sync(_measure, opened)
        file = {"name": name, "size": size, "hash": digest}
        offset = await call("attachment.upload", file=file)  # an upload that broke off goes on
        while offset < size:
            wanted = min(PART_BYTES, size - offset)
            if len(part := await to_thread.run_sync(_read, opened, start + offset, wanted)) < wanted:
                raise HolonError("refused", f"{quoted(name)} changed while it was read.", "Try again.")
            offset = await call(
                "attachment.upload", file=file, offset=offset, base64=b64encode(part).decode()
            )
    await call("attachment.wait", file=file)
    return Attached(name=name, size=size, hash=digest)


@asynccontextmanager
async def on_disk(place: str | os.PathLike[str]) -> AsyncIterator[ExitStack]:
    """Turns an OSError into a HolonError. The stack closes in a thread, as a node may share this loop."""
    stack = ExitStack()
    try:
        try:
            yield stack
        finally:
            with CancelScope(shield=True):
                await to_thread.run_sync(stack.close)
    except OSError as error:
        problem = f"{quoted(os.fspath(place))}: {error.strerror or error}."
        raise HolonError("invalid", problem, "Check the path.") from error


async def _seekable(content: Any, stack: ExitStack) -> IO[bytes]:
    """The node asks for a file's hash ahead of its content, so the content is read twice."""
    if isinstance(content, bytes | bytearray | memoryview):
        return io.BytesIO(content)
    if isinstance(content, os.PathLike):
        return stack.enter_context(await to_thread.run_sync(_open, Path(content)))
    if isinstance(content, io.BufferedIOBase) and content.seekable():
        return content  # type: ignore[return-value]
    copy = stack.enter_context(SpooledTemporaryFile(PART_BYTES))  # noqa: SIM115
    async for chunk in _chunks(content):
        if not isinstance(chunk, bytes | bytearray | memoryview):
            fix = 'Open a file with "rb", and encode text.'
            raise HolonError("invalid", f"The stream gives {type(chunk).__name__}, not bytes.", fix)
        await to_thread.run_sync(copy.write, chunk)
        if copy.tell() > _STREAM_BYTES:
            raise HolonError("refused", f"The stream is longer than {_STREAM_BYTES >> 30} GiB.", "Split it.")
    copy.seek(0)
    return copy


async def _chunks(stream: Any) -> AsyncIterator[Any]:
    # Iterating over a file gives lines, and a line has no bound.
    if inspect.iscoroutinefunction(read := getattr(stream, "read", None)):
        while chunk := await read(PART_BYTES):
            yield chunk
    elif read is not None:
        while chunk := await to_thread.run_sync(read, PART_BYTES):
            yield chunk
    elif isinstance(stream, AsyncIterable):
        async for chunk in stream:
            yield chunk
    elif is_collection(stream):
        chunks, end = iter(stream), object()
        while (chunk := await to_thread.run_sync(next, chunks, end)) is not end:
            yield chunk
    else:
        raise HolonError("invalid", f"A file's content cannot be {type(stream).__name__}.", _FORMS)


def _open(path: Path) -> IO[bytes]:
    if not stat.S_ISREG((path := path.expanduser()).stat().st_mode):
        fix = "Zip a folder first. Open a pipe, and pass that."
        raise HolonError("invalid", f"{quoted(str(path))} is not a plain file.", fix)
    return path.open("rb")


def _measure(opened: IO[bytes]) -> tuple[int, str]:
    size, running = 0, hashlib.sha256()
    while part := opened.read(PART_BYTES):
        size += len(part)
        running.update(part)
    return size, running.hexdigest()


def _read(opened: IO[bytes], offset: int, length: int) -> bytes:
    opened.seek(offset)
    return opened.read(length)
