"""A checksum for each page of LMDB's file, and a spare copy of the pages that would cost most to lose.

LMDB has no checksums. These are kept beside its file, which therefore stays plain LMDB. They cover pages and
not rows, because only that also notices a missing row, a wrong branch, or an older copy of a page.

    data.sums, sector 0    _MAGIC, the number of sectors that follow, and LMDB's two commit records
    each later sector      for each of 42 pages: a CRC-32, an Adler-32, and its slot in data.spare or 0
    data.spare             whole pages, in slots that are counted from 1

Each sector ends in a CRC-32 of its own. LMDB never overwrites a page of its last commit, so the entries of a
new commit never replace one that is still needed. Sector 0 is written last, and says which commit they fit.
"""

import errno
import logging
import os
import struct
import threading
import zlib
from contextlib import suppress
from pathlib import Path

from holon_node.adapters.store import failures, files, flips
from holon_node.core.atomic_files import sync_folder

FILE = "data.sums"
SPARE_FILE = "data.spare"

_MAGIC = b"holon checksums1"
_SECTOR_BYTES = 512
_ENTRY = struct.Struct("<III")
_ROOM_BYTES = 32 * 1024 * 1024  # with less free disk, the data itself needs it more than spare copies do
_ENTRIES = 42
_BODY_BYTES = _ENTRY.size * _ENTRIES
_FIRST = struct.Struct("<16sI152s152s")

log = logging.getLogger(__name__)


class Checksums:
    """All are held in memory, 3 MB for each GB of store. So reads are checked even if none can be saved."""

    def __init__(self, folder: Path, *, is_read_only: bool = False) -> None:
        self._folder = folder
        self._is_read_only = is_read_only
        self._entries = bytearray()
        self._unsaved: set[int] = set()  # sectors
        self._free_slots: list[int] | None = None
        self._slots = 0
        self._spare: int | None = None
        self.commits: tuple[bytes, bytes] | None = None  # LMDB's records, as of the entries
        self.is_damaged = False
        self.changing = threading.Lock()  # a fold and an inspection each have a thread
        try:
            self._load((folder / FILE).read_bytes())
        except FileNotFoundError:
            pass
        except OSError as error:
            if error.errno != errno.EIO:
                raise failures.failed(folder, "opened", f"{FILE}: {error.strerror}") from None
            self.is_damaged = True
        self._is_on_disk = self.commits is not None
        try:
            self._spare = os.open(folder / SPARE_FILE, os.O_RDONLY if is_read_only else os.O_RDWR)
        except OSError as error:
            if error.errno not in (errno.EIO, errno.ENOENT):
                raise failures.failed(folder, "opened", f"{SPARE_FILE}: {error.strerror}") from None

    def _load(self, image: bytes) -> None:
        if (first := _opened(image, 0)) is None or not first.startswith(_MAGIC):
            self.is_damaged = True
            return
        _, sectors, even, odd = _FIRST.unpack_from(first)
        self.commits = even, odd
        for sector in range(1, sectors + 1):
            if (body := _opened(image, sector)) is None:
                self.is_damaged = True
                self._unsaved.add(sector)
            self._entries += body or bytes(_BODY_BYTES)

    def close(self) -> None:
        if self._unsaved and self._is_on_disk and self.commits is not None:
            self.save(self.commits)
        if self._spare is not None:
            os.close(self._spare)
            self._spare = None

    def _entry(self, number: int) -> tuple[int, int, int]:
        place = number * _ENTRY.size
        return _ENTRY.unpack_from(self._entries, place) if place < len(self._entries) else (0, 0, 0)

    def knows(self, number: int) -> bool:
        return self._entry(number) != (0, 0, 0)

    def matches(self, number: int, data: bytes) -> bool:
        crc, adler, _ = self._entry(number)
        return bool(crc or adler) and crc == zlib.crc32(data)

    def original(self, number: int, data: bytes, page_bytes: int) -> bytes | None:
        """What was written to a page that now reads as `data`: its spare copy, or it with one byte mended."""
        crc, adler, _ = self._entry(number)
        for copy in (self.spare_of(number, page_bytes), data):
            if copy is not None and len(copy) == page_bytes:
                if not (difference := crc ^ zlib.crc32(copy)):
                    return copy
                for flip in flips.candidates(difference, page_bytes):
                    if zlib.adler32(mended := flips.flipped(copy, *flip)) == adler:
                        return mended
        return None

    def spare_of(self, number: int, page_bytes: int) -> bytes | None:
        """None if the page has no spare copy, and empty if that cannot be read."""
        if not (slot := self._entry(number)[2]):
            return None
        with suppress(OSError):
            if self._spare is not None:
                return os.pread(self._spare, page_bytes, (slot - 1) * page_bytes)
        return b""

    def has_spare(self, number: int) -> bool:
        return self._entry(number)[2] != 0

    def put(self, number: int, data: bytes, *, with_spare: bool) -> None:
        slot = self._keep_spare(data) if with_spare and not self._is_read_only else 0
        self._set(number, zlib.crc32(data), zlib.adler32(data), slot)

    def forget(self, number: int) -> None:
        self.drop_spare(number)
        self._set(number, 0, 0, 0)

    def drop_spare(self, number: int) -> None:
        """For a page that LMDB has freed. Its checksum stays, for snapshots that still read it."""
        crc, adler, slot = self._entry(number)
        if slot:
            self._set(number, crc, adler, 0)
            if self._free_slots is not None:
                self._free_slots.append(slot)

    def clear(self) -> None:
        """Starts again. The file goes first, since it names slots that are about to be reused."""
        if not self._is_read_only:
            with suppress(OSError):
                (self._folder / FILE).unlink()
        self._entries, self._unsaved, self._free_slots = bytearray(), set(), None
        self.commits, self._is_on_disk = None, False

    def _set(self, number: int, crc: int, adler: int, slot: int) -> None:
        while number * _ENTRY.size >= len(self._entries):
            self._entries += bytes(_BODY_BYTES)
            self._unsaved.add(len(self._entries) // _BODY_BYTES)
        _ENTRY.pack_into(self._entries, number * _ENTRY.size, crc, adler, slot)
        self._unsaved.add(1 + number // _ENTRIES)

    def _keep_spare(self, data: bytes) -> int:
        if self._free_slots is None:
            used = {slot for _, _, slot in _ENTRY.iter_unpack(self._entries)}
            self._slots = max(used, default=0)
            self._free_slots = [slot for slot in range(self._slots, 0, -1) if slot not in used]
        slot = self._free_slots[-1] if self._free_slots else self._slots + 1
        try:
            if slot > self._slots and failures.free_bytes(self._folder) < _ROOM_BYTES:
                return 0
            if self._spare is None:
                self._spare = os.open(self._folder / SPARE_FILE, os.O_RDWR | os.O_CREAT, 0o600)
            files.write_at(self._spare, data, (slot - 1) * len(data))
        except OSError:  # the page goes without one
            return 0
        del self._free_slots[-1:]
        self._slots = max(self._slots, slot)
        return slot

    def save(self, commits: tuple[bytes, bytes]) -> None:
        """It never fails, since the commit is on disk already. The next save, or start, makes up for it."""
        self.commits = commits
        if self._is_read_only:
            return
        path = self._folder / FILE
        target = path if self._is_on_disk else path.with_name(f"{FILE}.new")
        try:
            if self._spare is not None:
                files.flush(self._spare)
            self._write(target, commits)
            if target != path:
                target.replace(path)
                sync_folder(self._folder)
        except OSError as error:
            log.warning("%s could not be written: %s.", path, error.strerror)
            if target != path:
                with suppress(OSError):
                    target.unlink()
            return
        self._is_on_disk = True
        self._unsaved.clear()

    def _write(self, path: Path, commits: tuple[bytes, bytes]) -> None:
        file = os.open(path, os.O_WRONLY | (0 if self._is_on_disk else os.O_CREAT | os.O_TRUNC), 0o600)
        try:
            for sector in sorted(self._unsaved):
                body = bytes(self._entries[(sector - 1) * _BODY_BYTES : sector * _BODY_BYTES])
                files.write_at(file, _sealed(body, sector), sector * _SECTOR_BYTES)
            files.flush(file)
            first = _FIRST.pack(_MAGIC, len(self._entries) // _BODY_BYTES, *commits)
            files.write_at(file, _sealed(first, 0), 0)
            files.flush(file)
        finally:
            os.close(file)


def _sealed(body: bytes, sector: int) -> bytes:
    body = body.ljust(_SECTOR_BYTES - 4, b"\0")
    return body + zlib.crc32(body, sector).to_bytes(4)


def _opened(image: bytes, sector: int) -> bytes | None:
    sealed = image[sector * _SECTOR_BYTES : (sector + 1) * _SECTOR_BYTES]
    return sealed[:_BODY_BYTES] if sealed == _sealed(sealed[:-4], sector) else None
