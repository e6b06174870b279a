"""Writing part of a file, and waiting until the disk has it."""

import fcntl
import os

# On macOS, nothing else empties the drive's own cache.
FULL_FLUSH: int | None = getattr(fcntl, "F_FULLFSYNC", None)


def write_at(file: int, data: bytes, place: int) -> None:
    while (written := os.pwrite(file, data, place)) < len(data):
        data, place = data[written:], place + written


def flush(file: int) -> None:
    if FULL_FLUSH is None:
        os.fdatasync(file)
    else:
        fcntl.fcntl(file, FULL_FLUSH)
