"""Keeps the bytecode of code that runs again and again, as a workflow's tracks do.

Compiling 150 lines takes a guest several times as long as starting and running them. The bytecode is made in
an instance of its own that runs none of the code, so no run can influence a later one.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from holon_plugins.empty_host import empty_host
from holon_plugins.errors import Failure
from holon_plugins.jobs import Usage
from holon_plugins.limits import Limits

KEPT = 64
# Shorter code compiles as fast as its bytecode loads, and longer code would take too much memory.
CHARACTERS = range(200, 32_000)
_COMPILER = "import app; app.bytecode(source, file)"
_SEEN_ONCE = ""


class Precompiled:
    """`run` is `Sandbox.run`."""

    def __init__(self, run: Callable[..., Awaitable[object]]) -> None:
        self._run = run
        self._kept: dict[tuple[str, str], str | None] = {}  # the least recently used first

    async def bytecode(self, source: str, file: str) -> str | None:
        """None at the first run, which may be the only one, and for code that does not compile."""
        if len(source) not in CHARACTERS:
            return None
        if (key := (source, file)) not in self._kept:
            code: str | None = _SEEN_ONCE
        elif (code := self._kept.pop(key)) == _SEEN_ONCE:
            code, given = None, {"source": source, "file": file}
            with suppress(Failure):
                code = str(await self._run(_COMPILER, empty_host, Limits(), Usage(), variables=given))
        self._kept[key] = code
        if len(self._kept) > KEPT:
            del self._kept[next(iter(self._kept))]
        return code or None
