"""The subprocess that compiles one component: `compiler SOURCE TARGET`, with `-` for stdin."""

import fcntl
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import wasmtime
from wasmtime.component import Component

from holon_plugins import limits
from holon_plugins.engine.settings import cause_of, new_engine, read_compiled
from holon_plugins.errors import REJECTED


def main(source: str, target: Path) -> int:
    content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    os.nice(10)  # the node goes on answering meanwhile
    engine = new_engine()
    # Nodes that start together take turns, and all but the first find the work done.
    with (target.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        signal.alarm(limits.COMPILE_S)
        if read_compiled(engine, target) is not None:
            return 0
        try:
            compiled = Component(engine, content).serialize()
        except wasmtime.WasmtimeError as error:
            print(cause_of(error), file=sys.stderr)
            return REJECTED
        _make_room(target.parent, len(compiled))
        draft = target.parent / "draft"
        with draft.open("wb") as file:
            file.write(compiled)
            file.flush()
            os.fsync(file.fileno())  # a power cut must not leave half of it to be executed
        draft.replace(target)
    return 0


def _make_room(folder: Path, wanted_bytes: int) -> None:
    """Removes the files that were read longest ago. A node that has one mapped keeps it."""
    for path in sorted(folder.glob("*.cwasm"), key=lambda each: -each.stat().st_atime):
        wanted_bytes += path.stat().st_size
        if wanted_bytes > limits.CACHE_BYTES:
            with suppress(OSError):
                path.unlink()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])))
