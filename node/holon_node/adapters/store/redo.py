"""The redo log: commits that are on disk and not yet in the trees. Each costs one write and one flush.

The file is made whole beforehand, so that a flush has no metadata to wait for and a short file is a broken
copy. It is filled from its start again after each fold, and each such pass is a lap.

    first block    _MAGIC, the log's random name, the file's size, _FILLED
    each record    the name, its lap, its length, a CRC-32, then the commit, padded to whole blocks
    a commit       a CBOR map of tables to maps of keys to values or null; or a zlib stream of that

No two records share a block, so a write that power cuts short cannot harm an earlier commit. The name never
leaves the store, so no stored value can pass for a record. The trees hold a Mark, which changes in the
transaction that folds, and says which records count.

A power cut can tear only the last record, and leaves each sector old or new. No block is ever written
*blank*, as all zeros or all ones. So blank blocks after the last good record are damage: they may have held
commits.
"""

import errno
import logging
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import cbor2

from holon_node.adapters.store import failures, files, flips
from holon_node.adapters.store.damage_log import DamageLog
from holon_node.core.atomic_files import sync_folder
from holon_node.core.damage import LOST_COMMITS, Damaged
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
_FILLED = b"never blank"  # the first release left unused blocks blank
_GUESSED_BYTES = 4 * BLOCK_BYTES
_FILLER = b"." * BLOCK_BYTES
_BLANKS = (bytes(BLOCK_BYTES), b"\xff" * BLOCK_BYTES)

log = logging.getLogger(__name__)


class Mark(NamedTuple):
    name: bytes
    lap: int
    is_open: bool  # False once the trees hold everything, and the log will get no more

    def encode(self) -> bytes:
        return _MARK.pack(*self)

    @classmethod
    def decode(cls, folder: Path, stored: bytes | None) -> Self:
        if stored is not None and len(stored) != _MARK.size:
            raise failures.damaged(folder, f"its record of {FILE} cannot be read")
        return cls(*_MARK.unpack(stored)) if stored else cls(b"", 0, False)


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
        made = cls(path, os.open(path, os.O_RDWR | os.O_CREAT, 0o600), mark, FILE_BYTES, BLOCK_BYTES)
        first = (_FIRST.pack(_MAGIC, mark.name, FILE_BYTES) + _FILLED).ljust(BLOCK_BYTES, b"\0")
        try:
            # Block by block, or Linux caches it in large pieces, and handles a whole one for each record.
            for place in range(0, FILE_BYTES, BLOCK_BYTES):
                made._write(_FILLER if place else first, place)
            files.flush(made._file)
            sync_folder(folder)
        except OSError:
            made.discard()
            raise
        return made

    @classmethod
    def recover(
        cls, folder: Path, stored_mark: bytes | None, damage: DamageLog
    ) -> tuple[Self | None, list[Changes]]:
        """The log that the trees wait for, if any, and its commits in order. Raises OSError."""
        path, mark = folder / FILE, Mark.decode(folder, stored_mark)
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
        commits, end = _read_lap(folder, image, mark, damage)
        found = cls(path, os.open(path, os.O_RDWR), mark, len(image), end)
        found._saved = max(0, BLOCK_BYTES + sum(_padded(len(encode(each))) for each in commits) - end)
        try:
            files.flush(
                found._file
            )  # a process that was killed may have left its last record only in the cache
        except OSError:
            found.close()
            raise
        return found, commits

    @property
    def extent(self) -> tuple[Mark, int]:
        return self.mark, self._end

    def has_room(self, payload: bytes) -> bool:
        """Counted as if none were compressed, so that the file's size also bounds what waits in memory."""
        return self._end + self._saved + _padded(len(payload)) <= self._size

    def append(self, payload: bytes, compress: bool) -> None:
        """Writes and flushes one record. After an OSError, nothing more may be appended."""
        whole_bytes = _padded(len(payload))
        if compress and whole_bytes > BLOCK_BYTES:
            payload = min(payload, zlib.compress(payload, 1), key=len)
        record = self._record(payload)
        if len(record) > BLOCK_BYTES and any(
            _is_blank(record, at) for at in range(0, len(record), BLOCK_BYTES)
        ):
            record = self._record(min(payload, zlib.compress(payload, 1), key=len))
        try:
            if files.FULL_FLUSH is not None and self._end == BLOCK_BYTES:
                files.flush(self._file)  # there, LMDB leaves the fold's last write in the drive's cache
            self._write(record, self._end)
            files.flush(self._file)
        except OSError:
            # It may have reached the disk all the same, and must not come back if the commit is refused.
            with suppress(OSError):
                self._write(_FILLER, self._end)
                files.flush(self._file)
            raise
        self._end += len(record)
        self._saved += whole_bytes - len(record)

    def _record(self, payload: bytes) -> bytes:
        name, lap, _ = self.mark
        head = _HEAD.pack(name, lap, len(payload), _checksum(name, lap, self._end, payload))
        return (head + payload).ljust(_padded(len(payload)), _FILLER[:1])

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
        files.write_at(self._file, data, place)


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
        raise Damaged(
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


def _is_blank(image: bytes, place: int) -> bool:
    return image.startswith(_BLANKS, place)


def _unflipped(image: bytes, place: int, mark: Mark) -> bytes | None:
    """The payload of this lap's record at that offset, if one flipped bit is all that is wrong with it."""
    if place + _HEAD.size > len(image):
        return None
    owner, (*_, length, checksum) = _OWNER.pack(mark.name, mark.lap), _HEAD.unpack_from(image, place)
    flips_in_owner = (int.from_bytes(owner) ^ int.from_bytes(image[place : place + len(owner)])).bit_count()
    if flips_in_owner > 1 or _record_at(image, place, mark.name):
        return None
    start = place + _HEAD.size
    payload = image[start : start + length]
    difference = checksum ^ _checksum(mark.name, mark.lap, place, payload)
    if flips_in_owner + difference.bit_count() == 1:
        return payload
    if flips_in_owner:
        return None
    for other in (image[start : start + (length ^ 1 << bit)] for bit in range(32)):
        if checksum == _checksum(mark.name, mark.lap, place, other):
            return other
    # A torn record looks like one flipped bit by chance, the more often the longer it is.
    if length > _GUESSED_BYTES and not image.startswith(owner, place + _padded(length)):
        return None
    single = [each for each in flips.candidates(difference, len(payload)) if each[1].bit_count() == 1]
    return flips.flipped(payload, *single[0]) if len(single) == 1 else None


def _commit_at(image: bytes, place: int, mark: Mark, damage: DamageLog) -> tuple[Changes, int] | None:
    """This lap's commit at that offset, and where it ends."""
    if (record := _record_at(image, place, mark.name)) and record[0] == mark.lap:
        return _decode(record[1]), place + _padded(len(record[1]))
    if (payload := _unflipped(image, place, mark)) is not None:
        with suppress(cbor2.CBORError, zlib.error):
            changes = _decode(payload)
            damage.record(f"the commit at byte {place:,} of {FILE} had a flipped bit, but was recovered")
            return changes, place + _padded(len(payload))
    return None


def _read_lap(folder: Path, image: bytes, mark: Mark, damage: DamageLog) -> tuple[list[Changes], int]:
    commits, end = [], BLOCK_BYTES
    while found := _commit_at(image, end, mark, damage):
        commits.append(found[0])
        end = found[1]
    # A record is begun only once the one before it is on disk. So only the last can be torn.
    this_lap = _OWNER.pack(mark.name, mark.lap)
    for place in range(end, len(image), BLOCK_BYTES):
        if (record := _record_at(image, place, mark.name)) and record[0] > mark.lap:
            raise _half_copied(folder, f"{FILE} is newer than data.mdb")
        if place > end and image.startswith(this_lap, place):
            raise failures.damaged(folder, f"the commit at byte {end:,} of {FILE} cannot be read")
    _check_end(image, end, mark, damage)
    return commits, end


def _check_end(image: bytes, end: int, mark: Mark, damage: DamageLog) -> None:
    """Tells what lies after the last good record: nothing, a torn write, or blocks that were wiped."""
    is_begun = image.startswith(_OWNER.pack(mark.name, mark.lap), end)
    reach = end + (_padded(_HEAD.unpack_from(image, end)[2]) if is_begun else BLOCK_BYTES)
    blanks, place = 0, end
    while image.startswith(_FILLED, _FIRST.size) and place < len(image):
        if place >= reach and not (blanks and _is_blank(image, place)):
            break
        blanks += _is_blank(image, place)
        place += BLOCK_BYTES
    if blanks:
        blocks = "1 block" if blanks == 1 else f"{blanks:,} blocks"
        damage.record(f"the disk wiped {blocks} at the end of {FILE}, so up to {blanks:,} {LOST_COMMITS}")
    elif is_begun:
        log.warning("The last commit in %s is incomplete, as after a power cut, and was dropped.", FILE)


def first_unreadable(folder: Path, mark: Mark, end: int, damage: DamageLog) -> int | None:
    """Where the file no longer holds the records that a running node wrote before `end`."""
    try:
        image = (folder / FILE).read_bytes()
    except OSError as error:
        return 0 if error.errno in (errno.EIO, errno.ENOENT) else None
    if _first_block(image) != (_MAGIC, mark.name, len(image)):
        return 0
    place = BLOCK_BYTES
    while place < end and (found := _commit_at(image, place, mark, damage)):
        place = found[1]
    return place if place < end else None


def salvage(folder: Path, mark: Mark | None, damage: DamageLog) -> Iterator[Changes]:
    """Each readable commit that the trees may lack, in order. `mark` is None if theirs cannot be read."""
    if mark is not None and not mark.is_open and not (folder / FILE).exists():
        return
    image = _read_around_damage(folder / FILE)
    places = range(BLOCK_BYTES, len(image), BLOCK_BYTES)
    named = ((image[at : at + 16], at) for at in places)
    laps = {Mark(name, record[0], True) for name, at in named if (record := _record_at(image, at, name))}
    latest = max(laps, key=lambda each: each.lap, default=None)
    if mark is not None and not mark.is_open and (latest is None or latest.name == mark.name):
        return  # it was closed, or never used
    if mark is None or (latest is not None and (latest.name != mark.name or latest.lap > mark.lap)):
        if image:
            damage.record(f"data.mdb does not say which part of {FILE} it holds, so {LOST_COMMITS}")
        if latest is None or (mark is not None and mark.is_open and latest.name != mark.name):
            return
        mark = latest
    elif (
        latest is not None
        and (first := _record_at(image, BLOCK_BYTES, mark.name))
        and first[0] < mark.lap - 1
    ):
        damage.record(f"{FILE} is older than data.mdb, so {LOST_COMMITS}")
    end = BLOCK_BYTES
    for place in places:
        if place >= end and (found := _commit_at(image, place, mark, damage)):
            if place > end:
                damage.record(f"bytes {end:,} to {place:,} of {FILE} cannot be read, so {LOST_COMMITS}")
            yield found[0]
            end = found[1]
    if any(place > end and image.startswith(_OWNER.pack(mark.name, mark.lap), place) for place in places):
        damage.record(f"the commit at byte {end:,} of {FILE} cannot be read, so {LOST_COMMITS}")
    _check_end(image, end, mark, damage)
    if _first_block(image) != (_MAGIC, mark.name, len(image)):
        # Only a block that was never used shows that no record came after.
        is_all = image.startswith(_FILLER, end)
        damage.record(
            f"{FILE} is cut short, or its start is damaged" + ("" if is_all else f", so {LOST_COMMITS}")
        )


def _read_around_damage(path: Path) -> bytes:
    """A block that cannot be read comes as zeros."""
    blocks = []
    with suppress(OSError), path.open("rb", buffering=0) as file:
        for place in range(0, os.fstat(file.fileno()).st_size, BLOCK_BYTES):
            try:
                blocks.append(os.pread(file.fileno(), BLOCK_BYTES, place))
            except OSError:
                blocks.append(bytes(BLOCK_BYTES))
    return b"".join(blocks)


def _half_copied(folder: Path, how: str) -> HolonError:
    return Damaged(
        "storage",
        f"The store in {folder} is not whole: {how}.",
        "If it is a copy, stop the node that it came from and copy the whole folder again. "
        "Otherwise run `holon-node repair`.",
    )
