"""The redo log: commits that are on disk and not yet in the trees. Each costs one write and one flush.

The file is made whole beforehand, so that a flush has no metadata to wait for and a short file is a broken
copy. It is filled from its start again after each fold, and each such pass is a lap.

    first block    _MAGIC, the log's random name, the file's size
    each record    the name, its lap, its length, a CRC-32, then the commit, padded to whole blocks
    a commit       a CBOR map of tables to maps of keys to values or null; or a zlib stream of that

No two records share a block, so a write that power cuts short cannot harm an earlier commit. The name never
leaves the store, so no stored value can pass for a record. The trees hold a Mark, which changes in the
transaction that folds, and says which records count.
"""

import fcntl
import os
import struct
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import cbor2

from holon_node.adapters.store import failures
from holon_node.core.atomic_files import sync_folder
from holon_node.core.errors import HolonError
from holon_node.core.ports import Changes

FILE = "data.redo"
FILE_BYTES = 4 * 1024 * 1024
BLOCK_BYTES = 4096

_MAGIC = b"holon redo log 1"
_ZLIB = b"\x78"  # no CBOR map starts with it
_FIRST = struct.Struct(">16s16sQ")
_OWNER = struct.Struct(">16sQ")
_HEAD = struct.Struct(">16sQII")
_MARK = struct.Struct(">16sQ?")
# On macOS, nothing else empties the drive's own cache.
_FULL_FLUSH: int | None = getattr(fcntl, "F_FULLFSYNC", None)


class Mark(NamedTuple):
    name: bytes
    lap: int
    is_open: bool  # False once the trees hold everything, and the log will get no more

    def encode(self) -> bytes:
        return _MARK.pack(*self)


class RedoLog:
    def __init__(self, path: Path, file: int, mark: Mark, size: int, end: int) -> None:
        self._path = path
        self._file = file
        self._size = size
        self._end = end
        self._saved = 0
        self.mark = mark

    @classmethod
    def create(cls, folder: Path) -> Self:
        """Makes an empty log, which is ignored until the trees hold its mark. Raises OSError."""
        path, mark = folder / FILE, Mark(os.urandom(16), 0, True)
        path.unlink(missing_ok=True)
        log = cls(path, os.open(path, os.O_RDWR | os.O_CREAT, 0o600), mark, FILE_BYTES, BLOCK_BYTES)
        try:
            # Block by block, or Linux caches it in large pieces, and handles a whole one for each record.
            for place in range(0, FILE_BYTES, BLOCK_BYTES):
                first = b"" if place else _FIRST.pack(_MAGIC, mark.name, FILE_BYTES)
                log._write(first.ljust(BLOCK_BYTES, b"\0"), place)
            _flush(log._file)
            sync_folder(folder)
        except OSError:
            log.discard()
            raise
        return log

    @classmethod
    def recover(cls, folder: Path, stored_mark: bytes | None) -> tuple[Self | None, list[Changes]]:
        """The log that the trees wait for, if any, and its commits in order. Raises OSError."""
        path = folder / FILE
        if stored_mark is not None and len(stored_mark) != _MARK.size:
            raise failures.damaged(folder, f"its record of {FILE} cannot be read")
        mark = Mark(*_MARK.unpack(stored_mark)) if stored_mark else Mark(b"", 0, False)
        if not path.exists():
            if mark.is_open:
                raise _half_copied(folder, f"its latest commits are in {FILE}, which is missing")
            return None, []
        image = path.read_bytes()
        if not mark.is_open:
            _check_spent(folder, image, mark)
            path.unlink()
            return None, []
        _check_belongs(folder, image, mark)
        commits, end = _read_lap(folder, image, mark)
        log = cls(path, os.open(path, os.O_RDWR), mark, len(image), end)
        log._saved = max(0, BLOCK_BYTES + sum(_padded(len(encode(each))) for each in commits) - end)
        try:
            _flush(log._file)  # a process that was killed may have left its last record only in the cache
        except OSError:
            log.close()
            raise
        return log, commits

    def has_room(self, payload: bytes) -> bool:
        """Counted as if none were compressed, so that the file's size also bounds what waits in memory."""
        return self._end + self._saved + _padded(len(payload)) <= self._size

    def append(self, payload: bytes, compress: bool) -> None:
        """Writes and flushes one record. After an OSError, nothing more may be appended."""
        (name, lap, _), whole_bytes = self.mark, _padded(len(payload))
        if compress and whole_bytes > BLOCK_BYTES:
            payload = min(payload, zlib.compress(payload, 1), key=len)
        head = _HEAD.pack(name, lap, len(payload), _checksum(name, lap, self._end, payload))
        record = (head + payload).ljust(_padded(len(payload)), b"\0")
        try:
            if _FULL_FLUSH is not None and self._end == BLOCK_BYTES:
                _flush(self._file)  # there, LMDB leaves the fold's last write in the drive's cache
            self._write(record, self._end)
            _flush(self._file)
        except OSError:
            # It may have reached the disk all the same, and must not come back if the commit is refused.
            with suppress(OSError):
                self._write(bytes(BLOCK_BYTES), self._end)
                _flush(self._file)
            raise
        self._end += len(record)
        self._saved += whole_bytes - len(record)

    def next_mark(self) -> Mark:
        """For a fold. Only a lap with a record ends, so the first record is never more than one lap old."""
        return self.mark._replace(lap=self.mark.lap + (self._end > BLOCK_BYTES))

    def turn(self) -> None:
        """Starts the next lap. Call it once the trees hold `next_mark`."""
        self.mark, self._end, self._saved = self.next_mark(), BLOCK_BYTES, 0

    def close(self) -> None:
        os.close(self._file)

    def discard(self) -> None:
        with suppress(OSError):  # the next start knows it for a leftover
            self.close()
            self._path.unlink()

    def _write(self, data: bytes, place: int) -> None:
        while (written := os.pwrite(self._file, data, place)) < len(data):
            data, place = data[written:], place + written


def encode(changes: Changes) -> bytes:
    return cbor2.dumps(changes)


def _decode(payload: bytes) -> Changes:
    changes: Changes = cbor2.loads(zlib.decompress(payload) if payload.startswith(_ZLIB) else payload)
    return changes


def _padded(payload_bytes: int) -> int:
    return -(-(_HEAD.size + payload_bytes) // BLOCK_BYTES) * BLOCK_BYTES


def _checksum(name: bytes, lap: int, place: int, payload: bytes) -> int:
    return zlib.crc32(payload, zlib.crc32(_HEAD.pack(name, lap, len(payload), place)))


def _record_at(image: bytes, place: int, name: bytes) -> tuple[int, bytes] | None:
    """The lap and payload of the record at that offset, or None unless its checksum holds."""
    if place + _HEAD.size > len(image) or not image.startswith(name, place):
        return None
    _, lap, length, checksum = _HEAD.unpack_from(image, place)
    payload = image[place + _HEAD.size : place + _HEAD.size + length]
    return (lap, payload) if checksum == _checksum(name, lap, place, payload) else None


def _first_block(image: bytes) -> tuple[bytes, bytes, int]:
    return _FIRST.unpack(image[: _FIRST.size].ljust(_FIRST.size, b"\0"))


def _check_spent(folder: Path, image: bytes, mark: Mark) -> None:
    """Checks that a log may be deleted: a crash can leave one that was just closed, or never used."""
    magic, name, _ = _first_block(image)
    if magic == _MAGIC and name != mark.name and _record_at(image, BLOCK_BYTES, name):
        raise HolonError(
            "storage",
            f"In {folder}, {FILE} holds commits that do not belong with data.mdb.",
            f"Copy that whole folder again. If data.mdb is the one you want, move {FILE} out of it.",
        )


def _check_belongs(folder: Path, image: bytes, mark: Mark) -> None:
    magic, name, size = _first_block(image)
    if magic != _MAGIC:
        raise failures.damaged(folder, f"the start of {FILE} cannot be read")
    if name != mark.name:
        raise _half_copied(folder, f"{FILE} does not belong with data.mdb")
    if size != len(image):
        raise _half_copied(folder, f"{FILE} has {len(image):,} of its {size:,} bytes")
    first = _record_at(image, BLOCK_BYTES, name)
    if first and first[0] < mark.lap - 1:
        raise _half_copied(folder, f"{FILE} is older than data.mdb")


def _read_lap(folder: Path, image: bytes, mark: Mark) -> tuple[list[Changes], int]:
    commits, end = [], BLOCK_BYTES
    while (record := _record_at(image, end, mark.name)) and record[0] == mark.lap:
        commits.append(_decode(record[1]))
        end += _padded(len(record[1]))
    # A record is begun only once the one before it is on disk. So only the last can be torn.
    this_lap = _OWNER.pack(mark.name, mark.lap)
    for place in range(end, len(image), BLOCK_BYTES):
        if (record := _record_at(image, place, mark.name)) and record[0] > mark.lap:
            raise _half_copied(folder, f"{FILE} is newer than data.mdb")
        if place > end and image.startswith(this_lap, place):
            raise failures.damaged(folder, f"the commit at byte {end:,} of {FILE} cannot be read")
    return commits, end


def _half_copied(folder: Path, how: str) -> HolonError:
    return HolonError(
        "storage",
        f"The store in {folder} is not whole: {how}.",
        "Stop the node that it was copied from and copy the whole folder again, or restore a backup.",
    )


def _flush(file: int) -> None:
    if _FULL_FLUSH is None:
        os.fdatasync(file)
    else:
        fcntl.fcntl(file, _FULL_FLUSH)
