"""Each file of native code ends in a checksum. Wasmtime itself would run a flipped bit."""

import zlib
from functools import lru_cache
from pathlib import Path

_LENGTH = 4
_READ_BYTES = 64 << 10


def checksum(code: memoryview) -> bytes:
    return zlib.crc32(code).to_bytes(_LENGTH)


def is_intact(path: Path) -> bool:
    try:
        about = path.stat()
        return _matches(path, about.st_size, (about.st_ino, about.st_ctime_ns))
    except OSError:
        return False


@lru_cache(maxsize=16)
def _matches(path: Path, size: int, version: tuple[int, ...]) -> bool:
    with path.open("rb") as file:
        found, left = 0, size - _LENGTH
        while left > 0 and (part := file.read(min(left, _READ_BYTES))):
            found, left = zlib.crc32(part, found), left - len(part)
        return file.read() == found.to_bytes(_LENGTH)
