"""Locks a home for this process alone, and keeps its files private."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

from holon_node.adapters.store import failures
from holon_node.core.errors import HolonError
from holon_node.core.home import Home


class HomeInUse(HolonError):
    pass


@contextmanager
def claim(home: Home) -> Iterator[None]:
    """Creates the home if need be. The system frees the lock when the process ends, however it ends."""
    try:
        home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(home.lock, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise _unusable(home, error) from None
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HomeInUse(
                "refused",
                f"Another holon-node process is using {home.path}.",
                "Stop it first, or choose another --home.",
            ) from None
        _make_private(home)
        yield
    finally:
        os.close(lock)


def _make_private(home: Home) -> None:
    """Runs on every start, because copying a home, over a USB stick say, loosens its modes."""
    try:
        for folder in (home.keys, home.store):
            folder.mkdir(mode=0o700, exist_ok=True)
            for path in (folder, *folder.iterdir()):
                if path.stat().st_mode & 0o077:
                    path.chmod(0o700 if path.is_dir() else 0o600)
    except OSError as error:
        raise _unusable(home, error) from None


def _unusable(home: Home, error: OSError) -> HolonError:
    if error.errno == errno.EROFS and home.store.exists():
        return failures.read_only(home.path)
    return HolonError(
        "storage",
        f"{home.path} cannot be used as a home: {error.strerror}.",
        "Choose a folder that you own with --home.",
    )
