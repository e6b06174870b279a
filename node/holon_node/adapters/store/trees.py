"""The tables in LMDB, and the mark that ties them to a redo log. LMDB writes them, and `pages.py` reads.

A row is *set aside* if LMDB would touch a damaged page to write it. It may have been acknowledged already,
and must not block all other writes. So such rows are stored together as one value, and retried at each write.
"""

import errno
import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import compress, cycle
from operator import itemgetter
from pathlib import Path
from typing import Any

import cbor2
import lmdb

from holon_node.adapters.store import checksums, failures, walks, worker
from holon_node.adapters.store.data_file import FILE, DataFile, Standing, commits_in
from holon_node.adapters.store.pages import Pages, Rows
from holon_node.core.errors import HolonError
from holon_node.core.ports import Changes

FORMAT = 1
KEY_BYTES = 511

_FIRST_MAP_BYTES = 16 * 1024 * 1024
_SNAPSHOT_ROOM_BYTES = 1024 * 1024 * 1024
_TABLES = 512
_SET_ASIDE_ROWS = 10_000
_SET_ASIDE_BYTES = 4 * 1024 * 1024
_NOT_OURS = f"the last commit in {FILE} is not the one that this node made"
_LOCK_FILE = "lock.mdb"
FORMAT_TABLE = "format"
FORMAT_KEY = b"version"
MARK_KEY = b"redo"
SET_ASIDE_KEY = b"stranded"


def _page_filling_order(rows: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """Sorted rows that lie before the end of their table, in an order that fills pages.

    LMDB fills them when it appends to a table. Anywhere else, as for every holon but the last, rising keys
    leave each half empty. So there, two rows in five come in a second pass, into the room that was left.
    """
    first, second = cycle((1, 0, 1, 0, 1)), cycle((0, 1, 0, 1, 0))
    return [*compress(rows, first), *compress(rows, second)]


def _deleted(rows: Mapping[bytes, bytes | None]) -> list[bytes]:
    """Most tables have none, and the writer waits while a fold goes through its rows in Python."""
    return [key for key, value in rows.items() if value is None] if None in rows.values() else []


class TreeSnapshot:
    """The trees as they were when it was made."""

    def __init__(self, reader: Any, held: Pages, is_brief: bool) -> None:
        self.is_brief = is_brief
        self.reader = reader
        self.pages = held

    def scan(self, table: str, start: bytes, stop: bytes, reverse: bool) -> Rows:
        self.pages.check_current()
        return self.pages.scan(table, start, stop, reverse)


class Trees:
    def __init__(self, folder: Path, tables: Iterable[str]) -> None:
        self._folder = folder
        self._copying: list[TreeSnapshot] = []
        self.is_writing = False
        self._file = DataFile(folder)
        self.damage = self._file.damage
        with ExitStack() as undo:
            undo.callback(self._file.close)
            is_new = self._is_new()
            self._check_lock_file(is_new)
            if not is_new:
                self._check_data_file()
            try:
                self._environment = lmdb.open(
                    str(folder), map_size=_FIRST_MAP_BYTES, max_dbs=_TABLES, mode=0o600, lib_version=0
                )
            except lmdb.Error as error:
                raise self._failure("opened", error) from None
            undo.callback(self._environment.close)
            if is_new:
                self._check_data_file()
            self._tables = self._open_tables((FORMAT_TABLE, *tables))
            # Long-lived, and renewed after each write, so that no read sees a commit before we act on it.
            self._reader, self._pages = self._begin()
            undo.pop_all()

    def _is_new(self) -> bool:
        with suppress(FileNotFoundError):
            if (self._folder / FILE).stat().st_size:
                return False
        if (self._folder / checksums.FILE).exists():
            raise failures.damaged(self._folder, f"{FILE} is empty or missing")
        return True

    def _check_lock_file(self, is_new: bool) -> None:
        """LMDB maps that file, so a sector that cannot be read would end the process. It holds no data."""
        path = self._folder / _LOCK_FILE
        try:
            has_files = bool(path.read_bytes()) and not is_new
        except OSError as error:
            has_files = False
            if error.errno == errno.EIO:
                with suppress(OSError):
                    path.unlink()
        # Making its files without room, LMDB dies of SIGBUS or leaves half a header that never opens again.
        if not has_files and failures.free_bytes(self._folder) < failures.LOW_DISK_BYTES:
            raise failures.full(self._folder)

    def _check_data_file(self) -> None:
        """Before LMDB reads any of it."""
        file = self._file
        try:
            (self._folder / FILE).open("r+b").close()
        except OSError as error:
            raise failures.failed(self._folder, "opened", error.strerror or str(error)) from None
        file.open()
        if file.size_pages() < 2:
            raise failures.damaged(self._folder, "its data file is cut short")
        if (standing := file.standing(file.records())) is Standing.OTHER:
            raise failures.older(self._folder, FILE, checksums.FILE)
        if standing is Standing.LOST:
            raise failures.damaged(
                self._folder, f"the start of {FILE} cannot be read, so it could not be opened"
            )
        if standing is Standing.DAMAGED:
            file.restore_records()
            standing = Standing.SAME
        walks.catch_up(file, file.records(), standing)
        # A whole file can be short too: LMDB never writes a page that it took and freed in one transaction.
        if file.size_pages() <= (latest := self._latest()).commit.last_page:
            walks.Inspection().advance(latest)
            if file.lacks_pages:
                raise failures.damaged(self._folder, "its data file is cut short")

    def _latest(self) -> Pages:
        assert self._file.checksums.commits is not None
        return Pages(self._file, commits_in(self._file.checksums.commits)[0])

    def _begin(self) -> tuple[Any, Pages]:
        return self._environment.begin(), self._latest()

    @contextmanager
    def _transaction(self, latest: Pages) -> Iterator[Any]:
        """Each write goes through here. The caller has checked the pages of the rows that it changes."""
        file = self._file
        if (standing := file.standing(file.records())) is Standing.DAMAGED:
            file.restore_records()
        elif standing is not Standing.SAME:
            raise file.found(_NOT_OURS)
        latest.check_own_trees()
        try:
            with self._environment.begin(write=True) as transaction:
                if transaction.id() != latest.commit.number + 1:
                    raise file.found(_NOT_OURS)
                yield transaction
        finally:  # a commit that failed may have reached the disk all the same
            if file.standing(records := file.records()) is Standing.ONE_AHEAD:
                walks.note_commit(file, records)

    def _open_tables(self, names: Sequence[str]) -> dict[str, Any]:
        while True:
            latest = self._latest()
            if latest.unwritable(FORMAT_TABLE, [FORMAT_KEY], set()):
                raise failures.damaged(self._folder, "its record of its own format cannot be read")
            try:
                with self._transaction(latest) as transaction:
                    self._check_format(transaction)
                    return {name: self._environment.open_db(name.encode(), transaction) for name in names}
            except lmdb.MapFullError:
                self._grow()
            except lmdb.Error as error:
                raise self._failure("opened", error) from None

    def _check_format(self, transaction: Any) -> None:
        table = self._environment.open_db(FORMAT_TABLE.encode(), transaction)
        found = transaction.get(FORMAT_KEY, db=table)
        if found is None:
            transaction.put(FORMAT_KEY, b"%d" % FORMAT, db=table)
        elif found != b"%d" % FORMAT:
            raise other_format(self._folder, found)

    def include(self, tables: Iterable[str]) -> None:
        if more := [name for name in tables if name not in self._tables]:
            with self._renewing():
                self._tables |= self._open_tables(more)

    def close(self) -> None:
        if not self._pages.is_stale:
            self._pages.is_stale = True
            self._reader.abort()
            self._environment.close()
            self._file.close()
            self.damage.record_all()

    def mark(self) -> bytes | None:
        return self.get(FORMAT_TABLE, MARK_KEY)

    def set_aside(self) -> Changes:
        return set_aside_in(self._pages)

    def get(self, table: str, key: bytes) -> bytes | None:
        return self._pages.get(self._pages.tree(table), key)

    def scan(self, table: str, start: bytes, stop: bytes, reverse: bool) -> Rows:
        return self._pages.scan(table, start, stop, reverse)

    @contextmanager
    def snapshot(self, *, is_brief: bool = False) -> Iterator[TreeSnapshot]:
        if self._file.standing(self._file.records()) is not Standing.SAME:  # LMDB is about to read them
            raise self._file.found(_NOT_OURS)
        # Growing the map ends every reader, so make room beforehand. It is only address space.
        info = self._environment.info()
        needed = info["last_pgno"] * self._file.page_bytes + _SNAPSHOT_ROOM_BYTES
        if not is_brief and all(each.is_brief for each in self._copying) and info["map_size"] < needed:
            self._end_snapshots()  # an inspection takes that turn again
            with self._renewing():
                self._environment.set_mapsize(needed)
        self._copying.append(snapshot := TreeSnapshot(*self._begin(), is_brief))
        try:
            yield snapshot
        finally:
            self._copying.remove(snapshot)
            snapshot.reader.abort()

    async def write(self, changes: Changes, mark: bytes | None) -> Changes:
        """One transaction, on a worker thread. A mark of None is left alone. Returns the rows set aside."""
        self.is_writing = True
        try:
            while not self._finish_write(outcome := await worker.run(self._attempt, changes, mark)):
                pass
        finally:
            self.is_writing = False
        assert not isinstance(outcome, lmdb.Error)
        return outcome

    def write_now(self, changes: Changes, mark: bytes | None) -> None:
        while not self._finish_write(self._attempt(changes, mark)):
            pass

    def _attempt(self, changes: Changes, mark: bytes | None) -> Changes | lmdb.Error:
        """Returns the rows that it set aside, or the error."""
        set_aside = {name: found for name, rows in changes.items() if (found := self._unwritable(name, rows))}
        own = self._own_rows(set_aside, mark)
        try:
            with self._transaction(self._pages) as transaction:
                for name, rows in (*changes.items(), (FORMAT_TABLE, own)):
                    if name in set_aside:
                        rows = {key: value for key, value in rows.items() if key not in set_aside[name]}
                    self._write_rows(transaction, name, rows)
        except lmdb.Error as error:
            return error
        return set_aside

    def _unwritable(self, table: str, rows: Mapping[bytes, bytes | None]) -> dict[bytes, bytes | None]:
        deleted, keys = _deleted(rows), sorted(rows)
        if b"" in rows or max(map(len, keys), default=0) > KEY_BYTES:
            keys = [key for key in keys if 0 < len(key) <= KEY_BYTES]  # LMDB must refuse any other
        return {key: rows[key] for key in self._pages.unwritable(table, keys, set(deleted))} if keys else {}

    def _own_rows(self, set_aside: Changes, mark: bytes | None) -> dict[bytes, bytes | None]:
        own: dict[bytes, bytes | None] = {} if mark is None else {MARK_KEY: mark}
        encoded = cbor2.dumps(set_aside) if set_aside else None
        if encoded != self.get(FORMAT_TABLE, SET_ASIDE_KEY):
            own[SET_ASIDE_KEY] = encoded
        is_too_much = (
            sum(map(len, set_aside.values())) > _SET_ASIDE_ROWS or len(encoded or b"") > _SET_ASIDE_BYTES
        )
        if is_too_much or self._unwritable(FORMAT_TABLE, own):
            raise failures.damaged(self._folder, "nothing more can be stored around its bad pages")
        return own

    def _write_rows(self, transaction: Any, name: str, rows: Mapping[bytes, bytes | None]) -> None:
        table = self._tables[name]
        kept: dict[bytes, Any] = dict(rows)
        for key in _deleted(rows):
            transaction.delete(key, db=table)
            del kept[key]
        if puts := sorted(kept.items(), key=itemgetter(0)):
            inner = len(puts)
            with suppress(HolonError):  # it only serves to fill pages
                inner = bisect_left(puts, (self._pages.last_key(name) + b"\0",))
            # One call for all rows: each call gives up the GIL, and must then wait to get it back.
            with transaction.cursor(table) as cursor:
                if inner:
                    cursor.putmulti(_page_filling_order(puts[:inner]))
                # LMDB leaves pages full only if told that it appends. It then skips a row that is not last.
                if (last := puts[inner:]) and cursor.putmulti(last, append=True)[1] < len(last):
                    cursor.putmulti(last)

    def _finish_write(self, outcome: Changes | lmdb.Error) -> bool:
        """Renews the reader. Returns False if the map had to grow, so that the write must be repeated."""
        with self._renewing():
            if isinstance(outcome, lmdb.MapFullError):
                # Resizing invalidates readers. Ours all run on this thread, so none is active now.
                self._grow()
            elif isinstance(outcome, lmdb.Error):
                raise self._failure("written", outcome)
        return not isinstance(outcome, lmdb.Error)

    @contextmanager
    def _renewing(self) -> Iterator[None]:
        self._pages.is_stale = True
        self._reader.abort()
        try:
            yield
        finally:
            self._reader, self._pages = self._begin()

    def _end_snapshots(self) -> None:
        for snapshot in self._copying:
            snapshot.pages.is_outgrown = True
            snapshot.reader.abort()

    def _grow(self) -> None:
        self._end_snapshots()
        self._environment.set_mapsize(2 * self._environment.info()["map_size"])

    def _failure(self, verb: str, error: lmdb.Error) -> HolonError:
        if isinstance(error, lmdb.DiskError):
            return failures.full(self._folder)
        if isinstance(error, lmdb.CorruptedError | lmdb.PageNotFoundError):
            return failures.damaged(self._folder, str(error))
        cause = os.strerror(error.code) if getattr(error, "code", 0) > 0 else str(error)
        return failures.failed(self._folder, verb, cause)


def set_aside_in(pages: Pages) -> Changes:
    stored = pages.get(pages.tree(FORMAT_TABLE), SET_ASIDE_KEY)
    try:
        return {} if stored is None else dict(cbor2.loads(stored))
    except (cbor2.CBORError, TypeError, ValueError):
        raise pages.file.found("the rows that it had set aside cannot be read") from None


def other_format(folder: Path, found: bytes) -> HolonError:
    return HolonError(
        "storage",
        f"The store in {folder} has format {found.decode(errors='replace')}, "
        f"and this version reads format {FORMAT}.",
        "Upgrade holon-node. Nothing was changed.",
    )
