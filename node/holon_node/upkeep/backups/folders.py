"""A folder of numbered backups, and the disk that it is on. All of it blocks, so call it on a thread."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from holon_node.core.atomic_files import way_back
from holon_node.core.errors import HolonError
from holon_node.core.home import Home
from holon_node.core.reports import as_time
from holon_protocol.values import Value

FSTAB = Path("/etc/fstab")
BLOCK_DEVICES = Path("/sys/dev/block")
MOUNT_FOLDERS = ("/media", "/mnt", "/run/media", "/Volumes")

_NAME = re.compile(r"holon-(?P<series>\w+)-(?P<number>[0-9]{6,15})-[0-9TZ-]+\.backup")
_MOUNT_IT = "Plug the disk in and mount it. Nothing was written in its place."


class Place(Value):
    folder: str
    mount: str  # where its disk was mounted when the owner chose it


class Numbered(NamedTuple):
    """Backups are ordered by their numbers, since a Pi's clock may be wrong."""

    number: int
    path: Path
    size_bytes: int
    series: str  # the end of the id of the node or the holon that they are of


@contextmanager
def explained(folder: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"The node could not use {folder}: {error.strerror}."
        raise HolonError("storage", problem, way_back(error)) from None


def mount_of(folder: Path) -> Path:
    real = Path(os.path.realpath(folder))
    return next(each for each in (real, *real.parents) if os.path.ismount(each))


def absent_disk(folder: Path) -> Path | None:
    """The mount point above the folder at which a disk belongs, and none is."""
    real, mount = Path(os.path.realpath(folder)), mount_of(folder)
    with suppress(OSError):
        rows = [line.partition("#")[0].split() for line in FSTAB.read_text(errors="replace").splitlines()]
        for point in (Path(row[1].replace(r"\040", " ")) for row in rows if len(row) > 1):
            if real.is_relative_to(point) and mount in point.parents:
                return point
    is_absent = any(real.is_relative_to(each) and mount in Path(each).parents for each in MOUNT_FOLDERS)
    return real if is_absent else None


def choose(folder: str, home: Home | None) -> Place:
    if not (path := Path(folder)).is_absolute():
        raise HolonError("invalid", f"The node cannot tell where {path} is.", "Give the whole path.")
    if home is not None and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(home.path)):
        raise HolonError("invalid", f"{path} is inside the node's home.", "Choose a folder on another disk.")
    if (point := absent_disk(path)) is not None:
        raise HolonError("refused", f"No disk is mounted at {point}.", _MOUNT_IT)
    return Place(folder=os.path.normpath(path), mount=str(mount_of(path)))


def find(place: Place) -> Path:
    """The folder, which is made if need be, but only on the disk that was chosen."""
    folder = Path(place.folder)
    if str(mount := mount_of(folder)) != place.mount:
        if Path(place.mount) in mount.parents:
            problem = f"Another disk has been mounted at {mount} since {folder} was chosen."
            raise HolonError("storage", problem, "To use that disk, choose the folder again.")
        raise HolonError("storage", f"No disk is mounted at {place.mount}.", _MOUNT_IT)
    with explained(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def is_beside_store(folder: Path, home: Home | None) -> bool:
    return home is not None and _disk_of(folder) == _disk_of(home.store)


def _disk_of(folder: Path) -> Path:
    """A Pi's boot partition is another file system, on the same card."""
    number = folder.stat().st_dev
    device = Path(os.path.realpath(BLOCK_DEVICES / f"{os.major(number)}:{os.minor(number)}"))
    return device.parent if (device / "partition").exists() else device


def backups_in(folder: Path, series: str | None = None) -> list[Numbered]:
    """Oldest first. Files with other names are not ours, and are never touched."""
    found = []
    with explained(folder), suppress(FileNotFoundError):
        for path in folder.iterdir():
            if (name := _NAME.fullmatch(path.name)) and series in (None, name["series"]):
                with suppress(FileNotFoundError):
                    found.append(Numbered(int(name["number"]), path, path.stat().st_size, name["series"]))
    return sorted(found)


def next_path(folder: Path, series: str, time_ms: int) -> Path:
    number = max((each.number for each in backups_in(folder, series)), default=0) + 1
    return folder / f"holon-{series}-{number:06}-{as_time(time_ms):%Y-%m-%dT%H%MZ}.backup"


def series_of(identifier: str) -> str:
    return identifier[-8:]
