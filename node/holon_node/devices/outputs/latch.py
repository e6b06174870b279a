"""An empty file that says "stopped". A full disk still has room for one, so a stop outlasts a restart."""

from pathlib import Path

from holon_node.core.home import Home
from holon_node.core.runtime import Runtime
from holon_node.devices.outputs.background_files import BackgroundFiles


def path_in(home: Home, holon: str) -> Path:
    return home.path / f"stopped-{holon.rpartition(':')[2]}"


def _path(runtime: Runtime, holon: str) -> Path | None:
    return None if runtime.home is None else path_in(runtime.home, holon)


def is_set(runtime: Runtime, holon: str) -> bool:
    return (path := _path(runtime, holon)) is not None and runtime.part(BackgroundFiles).exists(path)


def set_latch(runtime: Runtime, holon: str) -> None:
    if (path := _path(runtime, holon)) is not None:
        runtime.part(BackgroundFiles).want(path, b"")


def clear(runtime: Runtime, holon: str) -> None:
    """Deletes the file. If that fails, the next start disarms the outputs again, which is safe."""
    if (path := _path(runtime, holon)) is not None:
        runtime.part(BackgroundFiles).want(path, None)


async def written(runtime: Runtime, holon: str, *, flushed: bool) -> str | None:
    """Returns the cause, if the latest change failed."""
    path = _path(runtime, holon)
    return None if path is None else await runtime.part(BackgroundFiles).written(path, flushed=flushed)


def not_lasting(cause: str) -> str:
    return f"The stop may not outlast a restart: {cause}. Mend the disk, and run `holon-node stop-all` again."
