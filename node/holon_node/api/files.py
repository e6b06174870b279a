"""The methods of `holon.attachment` that take and give paths, bytes and streams."""

import hashlib
import os
import secrets
from base64 import b64decode
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from anyio import to_thread

from holon_node.api import uploads
from holon_node.api.binding import Async, Handle, call_by_name
from holon_node.api.client_types import Content
from holon_node.api.results import Attached
from holon_node.api.uploads import PART_BYTES, on_disk
from holon_node.core.errors import HolonError, quoted


async def add(
    handle: Handle[Async],
    name: str | os.PathLike[str] | IO[bytes],
    content: str | Content | None = None,
    *,
    text: str | None = None,
    base64: bytes | str | None = None,
) -> Attached:
    """Keeps a file: a Path or an open file, or a name with text, bytes, a Path or a stream as its content.

    Pass what it returns in `files=[...]` within a day.
    """
    forms = {"content": content, "text": text, "base64": base64}
    given: dict[str, Any] = {key: value for key, value in forms.items() if value is not None}
    if not given and not isinstance(name, str):
        name, given = uploads.name_of(name), {"content": name}
    if len(given) != 1:
        fix = 'Give it once: add("photo.png", content). For a file on disk, give a Path.'
        raise HolonError("invalid", "A file needs its content.", fix)
    name = name if isinstance(name, str) else uploads.name_of(name)
    ((form, value),) = given.items()
    if form == "content" and not isinstance(value, str):
        return await uploads.add(partial(call_by_name, handle), name, value)
    arguments = {"text" if form == "content" else form: value}
    added: Attached = await call_by_name(handle, "attachment.add", name=name, **arguments)
    return added


async def stream(
    handle: Handle[Async], file: str | Attached, *, timeout: float | str | None = None
) -> AsyncIterator[bytes]:
    """A file's content, in parts of up to 4 MiB. It waits for one that is still on its way."""
    async for part in _parts(handle, await _arrived(handle, file, timeout)):
        yield part


async def read_bytes(
    handle: Handle[Async], file: str | Attached, *, timeout: float | str | None = None
) -> bytes:
    """A file's whole content. It waits for one that is still on its way."""
    return b"".join([part async for part in stream(handle, file, timeout=timeout)])


async def save(
    handle: Handle[Async],
    file: str | Attached,
    to: str | os.PathLike[str] = ".",
    *,
    overwrite: bool = False,
    timeout: float | str | None = None,
) -> Path:
    """Writes a file to a path, or into a folder under its own name. It appears there whole or not at all."""
    found = await _arrived(handle, file, timeout)
    async with on_disk(to) as stack:
        path = await to_thread.run_sync(_destination, to, found.name, overwrite)
        draft = path.with_name(f".{secrets.token_hex(8)}.part")
        stack.callback(draft.unlink, missing_ok=True)
        opened = stack.enter_context(await to_thread.run_sync(lambda: draft.open("xb")))
        async for part in _parts(handle, found):
            await to_thread.run_sync(opened.write, part)
        await to_thread.run_sync(opened.close)
        await to_thread.run_sync(draft.replace, path)
    return path


def _destination(to: str | os.PathLike[str], name: str, overwrite: bool) -> Path:
    path = Path(to).expanduser()
    if path.is_dir() or os.fspath(to).endswith(os.sep):
        path /= name
    if os.path.lexists(path) and not overwrite:
        raise HolonError("refused", f"{quoted(str(path))} exists.", "Give another path, or overwrite=True.")
    return path


async def _arrived(handle: Handle[Async], file: str | Attached, timeout: float | str | None) -> Attached:
    reference = (
        {"name": file.name, "size": file.size, "hash": file.hash} if isinstance(file, Attached) else file
    )
    found: Attached = await call_by_name(handle, "attachment.wait", file=reference, timeout=timeout)
    return found


async def _parts(handle: Handle[Async], file: Attached) -> AsyncIterator[bytes]:
    running = hashlib.sha256()
    for offset in range(0, file.size, PART_BYTES):
        part = b64decode(
            await call_by_name(
                handle, "attachment.read", file=file.hash, base64=True, offset=offset, length=PART_BYTES
            )
        )
        running.update(part)
        yield part
    if running.hexdigest() != file.hash:
        raise HolonError("storage", "The stored file is damaged.", "Remove it, and then fetch it again.")
