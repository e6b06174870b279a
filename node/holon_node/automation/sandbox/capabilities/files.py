"""Files, by folder. A path is resolved, checked, and then opened without following any link."""

import os
import re
import secrets
import stat
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Base64Bytes, Field

from holon_node.automation.sandbox import ceilings
from holon_node.automation.sandbox.capabilities import capability
from holon_node.automation.sandbox.engine import Engine
from holon_node.automation.sandbox.policy import Caller, Denied, hashed
from holon_node.automation.sandbox.workspaces import Workspace, objection_to_writing
from holon_node.core.errors import HolonError, quoted
from holon_node.core.reports import as_rfc3339
from holon_node.core.steps import Scope
from holon_plugins.cache import cache_folder
from holon_protocol.values import Count

T = TypeVar("T")

READ_BYTES = 4 * 1024 * 1024
FILE_BYTES = 256 * 1024 * 1024
SPARE_BYTES = 256 * 1024 * 1024  # of the disk, which the node's own store may need
ENTRIES = 10_000

TypedPath = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]

# Non-blocking, or opening a named pipe would wait for ever.
_SAFE_OPEN = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_CLOEXEC


@dataclass(frozen=True)
class Place:
    root: Path  # the granted folder
    path: Path  # inside it, with no link left in either

    @contextmanager
    def parent(self, *, make: bool = False) -> Iterator[tuple[int, str]]:
        """Walks down one name at a time, so a link that was put in since the check fails to open."""
        *folders, name = self.path.relative_to(self.root).parts or (".",)
        folder = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY | _SAFE_OPEN)
        try:
            for each in folders:
                if make:
                    with suppress(FileExistsError):
                        os.mkdir(each, dir_fd=folder)
                folder, above = (
                    os.open(each, os.O_RDONLY | os.O_DIRECTORY | _SAFE_OPEN, dir_fd=folder),
                    folder,
                )
                os.close(above)
            yield folder, name
        finally:
            os.close(folder)

    @contextmanager
    def opened(self, flags: int) -> Iterator[int]:
        with self.parent(make=bool(flags & os.O_CREAT)) as (folder, name):
            descriptor = os.open(name, flags | _SAFE_OPEN, 0o666, dir_fd=folder)
        try:
            if not flags & os.O_DIRECTORY and not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise OSError(0, "It is not a plain file")
            yield descriptor
        finally:
            os.close(descriptor)


def workspace_of(caller: Caller) -> Path | None:
    """Where its relative paths start and its commands run, if it has any grant for the workspace."""
    if not any(each.startswith("workspace") for each in caller.grants()):
        return None
    if (workspace := caller.workspace) is None:
        return None
    if not workspace.root.is_dir():
        raise HolonError("unknown", f"The workspace {workspace.path} is not a folder.", "Create it.")
    return workspace.root


def locate(
    caller: Caller, permission: str, typed: str, *, is_folder: bool = False, keep_link: bool = False
) -> Place:
    granted, workspace = caller.grants(), workspace_of(caller)
    folders = sorted(set(map(Path, caller.scopes(permission))))
    if not typed.startswith("/") and workspace is None and len(folders) != 1:
        fix = f"Give its whole path, in a folder that is granted with {permission}:FOLDER."
        raise Denied(
            f"{quoted(typed)} is relative, and {caller.name} has {len(folders)} granted folders.", fix
        )
    written = Path(typed) if typed.startswith("/") else (workspace or folders[0]) / typed
    path = Path(os.path.realpath(written))
    if keep_link and written.is_symlink():
        path = Path(os.path.realpath(written.parent)) / written.name
    if _is_the_nodes(caller, path):
        raise Denied(f"{quoted(typed)} belongs to the node, and no grant covers it.", "Use another folder.")
    roots = [root for each in folders if path.is_relative_to(root := Path(os.path.realpath(each)))]
    if workspace is not None and path.is_relative_to(workspace) and not roots:
        needed = permission.replace("files", "workspace")
        if ceilings.beyond([f"{needed}:{path.relative_to(workspace)}"], granted):
            raise caller.lacking(needed)
        roots = [workspace]
    if roots:
        if permission == "files.write":
            check_writable(caller.call.scope(), caller.workspace, path, typed)
        return Place(roots[0], path)
    if left := [each for each in (*folders, workspace) if each and written.is_relative_to(each)]:
        raise Denied(f"{quoted(typed)} leads out of the granted folder {left[0]}.", "Use a path inside it.")
    raise caller.lacking(f"{permission}:{written if is_folder else written.parent}")


def check_writable(scope: Scope, workspace: Workspace | None, path: Path, typed: str) -> None:
    if objection := objection_to_writing(scope, workspace, path):
        raise Denied(f"{quoted(typed)} may not be changed: {objection}.", "Leave it as it is.")


def _is_the_nodes(caller: Caller, path: Path) -> bool:
    """By identity, since some file systems ignore case. /proc/PID holds a process's memory."""
    home = caller.call.runtime.home
    for ours, each in product([cache_folder(), *([home.path] if home else [])], (path, *path.parents)):
        with suppress(OSError):
            if each.samefile(ours):
                return True
    return re.match(r"/proc/\d", str(path)) is not None


async def _attempt(caller: Caller, typed: str, work: Callable[[], T]) -> T:
    try:
        return await caller.call.runtime.part(Engine).sandbox.cache.offload(work)
    except OSError as error:
        code: Any = "unknown" if isinstance(error, FileNotFoundError) else "refused"
        raise HolonError(code, f"{quoted(typed)}: {error.strerror}.", "Check the path.") from None


@capability("files.read", "read")
async def read(
    caller: Caller,
    path: TypedPath,
    offset: Count = 0,
    length: Annotated[int, Field(ge=0, le=READ_BYTES)] | None = None,
) -> str:
    place = locate(caller, "files.read", path)

    def work() -> bytes:
        with place.opened(os.O_RDONLY) as file:
            return os.pread(file, READ_BYTES + 1 if length is None else length, offset)

    if len(content := await _attempt(caller, path, work)) > READ_BYTES:
        fix = "Read it in parts, with offset and length."
        raise HolonError("refused", f"{quoted(path)} is larger than {READ_BYTES >> 20} MiB.", fix)
    return b64encode(content).decode()


@capability("files.list", "read")
async def list_folder(caller: Caller, path: TypedPath = ".") -> list[dict[str, Any]]:
    place = locate(caller, "files.read", path, is_folder=True)

    def work() -> list[dict[str, Any]]:
        with place.opened(os.O_RDONLY | os.O_DIRECTORY) as folder, os.scandir(folder) as entries:
            found = list(islice(entries, ENTRIES + 1))
            if len(found) > ENTRIES:
                raise OSError(0, f"It has more than {ENTRIES:,} entries")
            return [row for each in sorted(found, key=lambda each: each.name) if (row := _described(each))]

    return await _attempt(caller, path, work)


def _described(entry: os.DirEntry[str]) -> dict[str, Any] | None:
    try:
        about = entry.stat(follow_symlinks=False)
    except FileNotFoundError:
        return None
    kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
    return {
        "name": entry.name.encode(errors="replace").decode(),
        "kind": kinds.get(stat.S_IFMT(about.st_mode), "other"),
        "size": about.st_size,
        "modified": as_rfc3339(about.st_mtime_ns // 1_000_000),
    }


@capability("files.write", "once")
async def write(caller: Caller, path: TypedPath, content: Base64Bytes, append: bool = False) -> None:
    """Replacing is `idempotent`, and appending `once`."""
    place = locate(caller, "files.write", path)
    caller.check_may_change("files.write")

    def work() -> None:
        space = os.statvfs(place.root)
        if space.f_bavail * space.f_frsize < SPARE_BYTES:
            raise OSError(0, f"Its disk has less than {SPARE_BYTES >> 20} MiB free")
        (_append if append else _replace)(place, content)

    effect: Any = "once" if append else "idempotent"
    about = {"path": path, **hashed(content=content)}
    await caller.perform("files.write", about, effect, lambda: _attempt(caller, path, work))


def _append(place: Place, content: bytes) -> None:
    with place.opened(os.O_WRONLY | os.O_APPEND | os.O_CREAT) as file:
        if os.fstat(file).st_size + len(content) > FILE_BYTES:
            raise OSError(0, f"It would grow beyond {FILE_BYTES >> 20} MiB")
        _write_all(file, content)


def _replace(place: Place, content: bytes) -> None:
    draft = Place(place.root, place.path.parent / f".{secrets.token_hex(8)}.new")
    if place.path == place.root:
        raise OSError(0, "It is a folder")
    with place.parent(make=True) as (folder, name):
        try:
            with draft.opened(os.O_WRONLY | os.O_CREAT | os.O_EXCL) as file:
                with suppress(FileNotFoundError):
                    os.fchmod(file, os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode & 0o777)
                _write_all(file, content)
            os.replace(draft.path.name, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft.path.name, dir_fd=folder)


def _write_all(file: int, content: bytes) -> None:
    with open(file, "wb", closefd=False) as opened:
        opened.write(content)
    os.fsync(file)


@capability("files.remove", "idempotent")
async def remove(caller: Caller, path: TypedPath) -> None:
    locate(caller, "files.write", path)
    caller.check_may_change("files.remove")
    place = locate(caller, "files.write", path, keep_link=True)  # the link goes, and not what it points to

    def work() -> None:
        with suppress(FileNotFoundError), place.parent() as (folder, name):
            os.unlink(name, dir_fd=folder)

    await _attempt(caller, path, work)


CAPABILITIES = (read, list_folder, write, remove)
