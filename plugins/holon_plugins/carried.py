"""Answers a guest's requests for the files that its plugin carries.

A package's modules are compiled when they are first imported, each in an instance of its own that runs none
of the plugin's code, and the bytecode is cached for the machine. Compiling takes several times as long as
importing, so on a small machine it would otherwise use up the plugin's CPU limit at every start.
"""

import hashlib
import zlib
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from holon_plugins import limits
from holon_plugins.cache import Cache
from holon_plugins.errors import Failure, Refusal
from holon_plugins.folders import Folder
from holon_plugins.jobs import Host, Usage
from holon_plugins.limits import Limits

_COMPILING = Limits(cpu_s=120, time_s=limits.FOLDER_LOAD_S, memory_mib=128)
_COMPILER = """
import base64, marshal, holon._host
code = compile(base64.b64decode(source), path, "exec", dont_inherit=True)
holon._host.call("compiled", {"code": base64.b64encode(marshal.dumps(code)).decode()})
"""


class Carried:
    """`python` identifies the interpreter, and `run` is `Sandbox.run`."""

    def __init__(self, folder: Folder, cache: Cache, python: str, run: Callable[..., Awaitable[Any]]) -> None:
        self._folder = folder
        self._cache = cache
        self._python = python
        self._run = run

    async def answer(self, host: Host, name: str, arguments: dict[str, Any]) -> Any:
        """Passes every other call on to `host`."""
        if name not in ("archive.read", "archive.source", "archive.code"):
            return await host(name, arguments)
        if (path := str(arguments.get("path"))) not in self._folder.files:
            raise Refusal("unknown", "The plugin has no such file.")
        try:
            if name == "archive.source":
                return await self._cache.offload(self._folder.source, path)
            content = await self._cache.offload(self._folder.files[path])
            return b64encode(content if name == "archive.read" else await self._code(path, content)).decode()
        except Failure as failure:
            raise Refusal("invalid", f"{path}: {failure.message}") from None

    async def _code(self, path: str, source: bytes) -> bytes:
        key = hashlib.sha256(f"{self._python}\0{path}\0".encode() + source).hexdigest()
        file = self._cache.folder / f"{key}.bytecode"
        if (code := await self._cache.offload(_read, file)) is None:
            compiled: list[bytes] = []

            async def keep(name: str, arguments: dict[str, Any]) -> None:
                compiled.append(b64decode(arguments["code"]))

            given = {"path": path, "source": b64encode(source).decode()}
            await self._run(_COMPILER, keep, _COMPILING, Usage(), variables=given)
            await self._cache.offload(_write, file, code := compiled[0])
        return code


def _read(file: Path) -> bytes | None:
    """zlib's checksum finds a file that is damaged, or still being written."""
    with suppress(OSError, zlib.error):
        return zlib.decompress(file.read_bytes())
    return None


def _write(file: Path, code: bytes) -> None:
    with suppress(OSError):  # a full disk only makes the next start slower
        file.write_bytes(zlib.compress(code))


def trim_bytecode(folder: Path) -> None:
    """Removes the bytecode that was read longest ago."""
    total_bytes = 0
    with suppress(OSError):  # another node is doing the same
        for file in sorted(folder.glob("*.bytecode"), key=lambda each: -each.stat().st_atime):
            if (total_bytes := total_bytes + file.stat().st_size) > limits.BYTECODE_BYTES:
                file.unlink()
