"""The subprocess that compiles one component: `compiler SOURCE TARGET`, with `-` for stdin."""

import fcntl
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import wasmtime

from holon_plugins import limits
from holon_plugins.engine.checksums import checksum
from holon_plugins.engine.native_code import cause_of, native_code_of, new_engine, read_compiled
from holon_plugins.engine.paged_heap import is_small_machine, page_heap_to
from holon_plugins.errors import REJECTED


def main(source: str, target: Path) -> int:
    page_heap_to(target.parent)
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    os.nice(5)  # the node comes first, but a busy machine must not starve what it may be waiting for
    engine = new_engine(parallel=not is_small_machine())  # a thread can need 100 MB for one function
    # Nodes that start together take turns, and all but the first find the work done.
    with (target.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        signal.setitimer(signal.ITIMER_PROF, limits.COMPILE_CPU_S)
        if read_compiled(engine, target) is not None:
            return 0
        try:
            compiled = native_code_of(engine, content)
        except wasmtime.WasmtimeError as error:
            print(cause_of(error), file=sys.stderr)
            return REJECTED
        _make_room(target.parent, len(compiled))
        draft = target.parent / "draft"
        with draft.open("wb") as file:
            file.writelines((compiled, checksum(compiled)))
            file.flush()
            os.fsync(file.fileno())  # a power cut must not leave half of it to be executed
        draft.replace(target)
    return 0


def _end_with(parent: int) -> None:
    """A node that is killed cannot stop its compiler."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _make_room(folder: Path, wanted_bytes: int) -> None:
    """Removes the files that were read longest ago. A node that has one mapped keeps it."""
    for path in sorted(folder.glob("*.cwasm"), key=lambda each: -each.stat().st_atime):
        wanted_bytes += path.stat().st_size
        if wanted_bytes > limits.CACHE_BYTES:
            with suppress(OSError):
                path.unlink()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])))
