"""LMDB's data file as checked pages. A damaged page is replaced by what was written there, if that is known.

Pages 0 and 1 each hold a *commit record*, which LMDB writes in turn. It names the tree of free pages and the
tree of tables. `checksums.py` keeps a copy of both records.
"""

import errno
import os
import struct
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from holon_node.adapters.store import checksums, failures
from holon_node.adapters.store.checksums import Checksums
from holon_node.adapters.store.damage_log import DamageLog
from holon_node.adapters.store.files import flush, write_at
from holon_node.core.errors import HolonError

FILE = "data.mdb"
NOT_AS_WRITTEN = "is not what was written there"

_MAGIC_AND_FORMAT = struct.pack("<II", 0xBEEFC0DE, 1)
_COMMIT = struct.Struct("<16x8s16x48s48sQQ")
_PAGE_SIZES = (4096, 8192, 16384, 32768, 65536)

Records = tuple[bytes, bytes]


class Commit(NamedTuple):
    free_pages: bytes  # that tree's record
    tables: bytes
    last_page: int
    number: int

    @property
    def page_bytes(self) -> int:
        return int.from_bytes(self.free_pages[:4], "little")


def commits_in(records: Records) -> list[Commit]:
    """Those that are well formed, the latest first."""
    found = []
    for place, record in enumerate(records):
        start, *fields = _COMMIT.unpack(record.ljust(_COMMIT.size, b"\0"))
        commit = Commit(*fields)
        is_in_place = commit.number % 2 == place or commit.number == 0
        is_whole = len(record) == _COMMIT.size and start == _MAGIC_AND_FORMAT
        if is_whole and commit.page_bytes in _PAGE_SIZES and is_in_place:
            found.append(commit)
    return sorted(found, key=lambda commit: -commit.number)


class Standing(Enum):
    """How the file's commit records compare with the copies that the checksums hold."""

    SAME = auto()
    ONE_AHEAD = auto()  # power failed before that commit's checksums were saved
    UNCHECKED = auto()  # there are none for it, as after a version that keeps none has written
    OTHER = auto()  # it is an older copy, or another store's file
    DAMAGED = auto()  # and the copies say what they were
    LOST = auto()  # they are damaged, and there is no copy, or only an outdated one


class DataFile:
    def __init__(self, folder: Path, *, is_read_only: bool = False) -> None:
        self.folder = folder
        self.damage = DamageLog(folder, is_read_only=is_read_only)
        self.checksums = Checksums(folder, is_read_only=is_read_only)
        self._file: int | None = None
        self.page_bytes = 0
        self.lacks_pages = False  # one that is in use was found to lie beyond the file's end

    def open(self) -> None:
        """If that fails, every page reads as damaged. Noting the time of a read would be a write."""
        for flags in (getattr(os, "O_NOATIME", 0), 0):  # only the file's owner may ask for the first
            with suppress(OSError):
                if self._file is None:
                    self._file = os.open(self.folder / FILE, os.O_RDONLY | flags)
        known = commits_in(self.checksums.commits or (b"", b""))
        for self.page_bytes in (*(each.page_bytes for each in known), *_PAGE_SIZES):
            if any(each.page_bytes == self.page_bytes for each in commits_in(self.records())):
                return
        self.page_bytes = known[0].page_bytes if known else _PAGE_SIZES[0]

    def close(self) -> None:
        self.checksums.close()
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def size_pages(self) -> int:
        return 0 if self._file is None else os.fstat(self._file).st_size // self.page_bytes

    def records(self) -> Records:
        return self._raw(0, _COMMIT.size)[0], self._raw(1, _COMMIT.size)[0]

    def standing(self, records: Records) -> Standing:
        known, found = self.checksums.commits, commits_in(records)
        if records == known:
            return Standing.SAME
        is_well_formed = len(found) == 2 and found[0].number - found[1].number <= 1
        if known is None:
            return Standing.UNCHECKED if is_well_formed else Standing.LOST
        last, before = commits_in(known)
        if not is_well_formed:
            is_outdated = set(known).isdisjoint(records) and any(each.number > last.number for each in found)
            return Standing.LOST if is_outdated else Standing.DAMAGED
        if known[0] != records[0] and known[1] != records[1]:
            return Standing.UNCHECKED if found[1].number > last.number else Standing.OTHER
        # One flipped bit can make the older record's number the next one, but cannot give it new trees too.
        is_next = found[1] == last and found[0].number > last.number and found[0][:3] != before[:3]
        return Standing.ONE_AHEAD if is_next else Standing.DAMAGED

    def restore_records(self) -> None:
        """Puts back the commit records that are damaged, before LMDB reads them."""
        known, records = self.checksums.commits, self.records()
        assert known is not None
        for number in (0, 1):
            if records[number] != known[number]:
                self._restore(number, known[number].ljust(self.page_bytes, b"\0"), NOT_AS_WRITTEN)

    def read(self, number: int, *, restores: bool = False) -> bytes:
        """With `restores`, the file itself holds what is returned, as LMDB needs it to."""
        data, how = self._raw(number, self.page_bytes)
        if self.checksums.matches(number, data):
            return data
        if not self.checksums.knows(number):
            if len(data) == self.page_bytes:
                return data
        elif (original := self.checksums.original(number, data, self.page_bytes)) is not None:
            if restores:
                self._restore(number, original, how)
            else:
                self.damage.note(_recovered(number, how))
            return original
        raise self.damaged(number, how)

    def as_stored(self, number: int) -> bytes:
        return self._raw(number, self.page_bytes)[0]

    def check_spare(self, number: int) -> None:
        spare = self.checksums.spare_of(number, self.page_bytes)
        if spare is None or self.checksums.matches(number, spare):
            return
        if self.checksums.has_spare(number):  # or a fold has freed the page meanwhile, and reused its slot
            self.damage.note(f"the copy of page {number:,} in {checksums.SPARE_FILE} {NOT_AS_WRITTEN}")

    def uncache(self, number: int) -> None:
        """Asks the system to forget the page, so that the next read shows what the disk holds."""
        if self._file is not None and hasattr(os, "posix_fadvise"):
            with suppress(OSError):
                os.posix_fadvise(
                    self._file, number * self.page_bytes, self.page_bytes, os.POSIX_FADV_DONTNEED
                )

    def _raw(self, number: int, size: int) -> tuple[bytes, str]:
        """What the file holds, and what to say if that is wrong."""
        try:
            if self._file is None:
                raise OSError(errno.ENOENT, "the file cannot be opened")
            data = os.pread(self._file, size, number * self.page_bytes)
        except OSError as error:
            return b"", f"cannot be read ({error.strerror})"
        self.lacks_pages |= len(data) < size and number > 1
        return data, NOT_AS_WRITTEN if len(data) == size else "is missing"

    def _restore(self, number: int, original: bytes, how: str) -> None:
        self.damage.record(_recovered(number, how))
        try:
            with (self.folder / FILE).open("r+b", buffering=0) as file:
                write_at(file.fileno(), original, number * self.page_bytes)
                flush(file.fileno())
        except OSError:
            raise self.damaged(number, how) from None

    def damaged(self, number: int, how: str = NOT_AS_WRITTEN) -> HolonError:
        return self.found(f"page {number:,} of {FILE} {how}")

    def found(self, how: str) -> HolonError:
        self.damage.note(how)
        return failures.damaged(self.folder, how)


def _recovered(number: int, how: str) -> str:
    return f"page {number:,} of {FILE} {how}, but its contents were recovered"
