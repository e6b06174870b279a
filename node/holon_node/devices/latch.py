"""An empty file that says "stopped". A full disk still has room for one, so a stop outlasts a restart."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from holon_node.core.runtime import Runtime

log = logging.getLogger(__name__)


def _path(runtime: Runtime, holon: str) -> Path | None:
    return None if runtime.home is None else runtime.home.path / f"stopped-{holon.rpartition(':')[2]}"


def is_set(runtime: Runtime, holon: str) -> bool:
    return (path := _path(runtime, holon)) is not None and path.exists()


def set_latch(runtime: Runtime, holon: str) -> None:
    if (path := _path(runtime, holon)) is None:
        return
    try:
        path.touch()
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        log.warning("The stop could not be noted in %s: %s", path, error.strerror)


def clear(runtime: Runtime, holon: str) -> None:
    if (path := _path(runtime, holon)) is not None:
        with suppress(OSError):  # it then disarms once more at the next start, which is the safe side
            path.unlink(missing_ok=True)
