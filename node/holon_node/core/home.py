"""Where a node keeps its files. The CLI imports this, so it has no heavy imports."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from holon_node.core.errors import HolonError

_SOCKET_PATH_BYTES = 100  # sun_path holds 104 on macOS and 108 on Linux


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def at(cls, path: str | os.PathLike[str] | None = None) -> "Home":
        path = path or os.environ.get("HOLON_HOME")
        if not path:
            import platformdirs

            path = platformdirs.user_data_dir("holon-node", appauthor=False)
        return cls(Path(path).expanduser().absolute())

    @property
    def store(self) -> Path:
        return self.path / "store"

    @property
    def keys(self) -> Path:
        return self.path / "keys"

    @property
    def folders(self) -> Path:
        return self.path / "holons"

    def folder_of(self, holon_id: str) -> Path:
        """The folder of a holon's own files. They move with it, and are backed up and deleted with it."""
        return self.folders / holon_id.removeprefix("did:key:")

    @property
    def lock(self) -> Path:
        return self.path / "lock"

    @property
    def ports(self) -> Path:
        return self.path / "ports"

    @property
    def outputs(self) -> Path:
        return self.path / "outputs"

    @property
    def socket(self) -> Path:
        return self.path / "control.sock"

    @contextmanager
    def socket_address(self) -> Iterator[str]:
        """A name for the socket that is short enough to bind or connect to, however deep the home."""
        if len(os.fsencode(self.socket)) <= _SOCKET_PATH_BYTES:
            yield str(self.socket)
            return
        if not Path("/proc/self/fd").is_dir():
            raise HolonError(
                "invalid", f"The path {self.path} is too long for a Unix socket.", "Choose a shorter --home."
            )
        folder = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield f"/proc/self/fd/{folder}/{self.socket.name}"
        finally:
            os.close(folder)

    def stopped(self) -> HolonError:
        return HolonError(
            "stopped",
            f"No node is running in {self.path}.",
            "Start it with `holon-node run`, with the same --home or HOLON_HOME.",
        )
