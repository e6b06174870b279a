"""The tables in LMDB, and the mark that ties them to a redo log."""

import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import compress, cycle
from pathlib import Path
from typing import Any

import lmdb
import trio

from holon_node.core.errors import HolonError
from holon_node.core.ports import Changes
from holon_node.store import failures
from holon_node.store.truncation import is_cut_short

FORMAT = 1
KEY_BYTES = 511

_FIRST_MAP_BYTES = 16 * 1024 * 1024
_SNAPSHOT_ROOM_BYTES = 1024 * 1024 * 1024
_TABLES = 512
# After the first error, LMDB refuses the whole transaction.
_DAMAGE = (lmdb.CorruptedError, lmdb.PageNotFoundError, lmdb.BadTxnError)
_FILES = ("data.mdb", "lock.mdb")
_FORMAT_TABLE = "format"
_FORMAT_KEY = b"version"
_MARK_KEY = b"redo"

Rows = Iterator[tuple[bytes, bytes]]


def _densely(rows: list[tuple[bytes, bytes]], last_key: bytes) -> list[tuple[bytes, bytes]]:
    """Sorted rows, in an order that fills pages.

    LMDB fills them when it appends to a table. Anywhere else, as for every holon but the last, rising keys
    leave each half empty. So there, two rows in five come in a second pass, into the room that was left.
    """
    inner = rows[: bisect_left(rows, (last_key,))]
    first, second = cycle((1, 0, 1, 0, 1)), cycle((0, 1, 0, 1, 0))
    return [*compress(inner, first), *compress(inner, second), *rows[len(inner) :]]


class Still:
    """The trees as they were when it was made."""

    def __init__(self, trees: "Trees", reader: Any) -> None:
        self._trees = trees
        self.reader = reader
        self.outgrown = False

    def scan(self, table: str, start: bytes, stop: bytes, reverse: bool) -> Rows:
        if self.outgrown:
            problem = "The store grew by more than 1 GiB while it was being copied."
            raise HolonError("storage", problem, "Try again when the node is less busy.")
        return self._trees.scan(table, start, stop, reverse, self.reader)


class Trees:
    def __init__(self, folder: Path, tables: Iterable[str]) -> None:
        self._folder = folder
        self._copying: list[Still] = []
        # Making its files without room, LMDB dies of SIGBUS or leaves half a header that never opens again.
        is_new = not all((folder / name).exists() for name in _FILES)
        if is_new and failures.free_bytes(folder) < failures.LOW_DISK_BYTES:
            raise failures.full(folder)
        try:
            self._environment = lmdb.open(str(folder), map_size=_FIRST_MAP_BYTES, max_dbs=_TABLES, mode=0o600)
        except lmdb.Error as error:
            raise self._failure("opened", error) from None
        try:
            if is_cut_short(self._environment):
                raise failures.damaged(folder, "its data file is cut short")
            self._tables = self._open_tables((_FORMAT_TABLE, *tables))
        except BaseException:
            self._environment.close()
            raise
        # One long-lived reader, renewed after each write, so that no read sees a commit before we act on it.
        self._reader = self._environment.begin()

    def _open_tables(self, names: Iterable[str]) -> dict[str, Any]:
        while True:
            try:
                with self._environment.begin(write=True) as transaction:
                    self._check_format(transaction)
                    return {name: self._environment.open_db(name.encode(), transaction) for name in names}
            except lmdb.MapFullError:
                self._grow()
            except lmdb.Error as error:
                raise self._failure("opened", error) from None

    def _check_format(self, transaction: Any) -> None:
        table = self._environment.open_db(_FORMAT_TABLE.encode(), transaction)
        found = transaction.get(_FORMAT_KEY, db=table)
        if found is None:
            transaction.put(_FORMAT_KEY, b"%d" % FORMAT, db=table)
        elif found != b"%d" % FORMAT:
            raise HolonError(
                "storage",
                f"The store in {self._folder} has format {found.decode(errors='replace')}, "
                f"and this version reads format {FORMAT}.",
                "Upgrade holon-node. Nothing was changed.",
            )

    def include(self, tables: Iterable[str]) -> None:
        if more := [name for name in tables if name not in self._tables]:
            with self._renewing():
                self._tables |= self._open_tables(more)

    def close(self) -> None:
        self._reader.abort()
        self._environment.close()

    def mark(self) -> bytes | None:
        return self.get(_FORMAT_TABLE, _MARK_KEY)

    def get(self, table: str, key: bytes) -> bytes | None:
        try:
            value: bytes | None = self._reader.get(key, None, self._tables[table])
        except _DAMAGE as error:
            raise failures.damaged(self._folder, str(error)) from None
        return value

    def scan(self, table: str, start: bytes, stop: bytes, reverse: bool, reader: Any = None) -> Rows:
        try:
            with (reader or self._reader).cursor(self._tables[table]) as cursor:
                if reverse:
                    found = cursor.prev() if cursor.set_range(stop) else cursor.last()
                else:
                    found = cursor.set_range(start)
                while found and start <= cursor.key() < stop:
                    yield cursor.item()
                    found = cursor.prev() if reverse else cursor.next()
        except _DAMAGE as error:
            raise failures.damaged(self._folder, str(error)) from None

    @contextmanager
    def still(self) -> Iterator[Still]:
        # Growing the map ends every reader, so make room beforehand. It is only address space.
        info = self._environment.info()
        needed = info["last_pgno"] * self._environment.stat()["psize"] + _SNAPSHOT_ROOM_BYTES
        if not self._copying and info["map_size"] < needed:
            with self._renewing():
                self._environment.set_mapsize(needed)
        self._copying.append(still := Still(self, self._environment.begin()))
        try:
            yield still
        finally:
            self._copying.remove(still)
            still.reader.abort()

    async def write(self, changes: Changes, mark: bytes | None) -> None:
        """One transaction, on a worker thread. A mark of None stays as it is."""
        while not self._settle(await trio.to_thread.run_sync(self._attempt, changes, mark)):
            pass

    def write_now(self, changes: Changes, mark: bytes | None) -> None:
        while not self._settle(self._attempt(changes, mark)):
            pass

    def _attempt(self, changes: Changes, mark: bytes | None) -> lmdb.Error | None:
        try:
            with self._environment.begin(write=True) as transaction:
                for name, rows in changes.items():
                    table = self._tables[name]
                    for key, value in rows.items():
                        if value is None:
                            transaction.delete(key, db=table)
                    # One call for all rows: each call gives up the GIL, and must then wait to get it back.
                    puts = sorted((key, value) for key, value in rows.items() if value is not None)
                    cursor = transaction.cursor(table)
                    cursor.putmulti(_densely(puts, cursor.key() if cursor.last() else b""))
                if mark is not None:
                    transaction.put(_MARK_KEY, mark, db=self._tables[_FORMAT_TABLE])
        except lmdb.Error as error:
            return error
        return None

    def _settle(self, error: lmdb.Error | None) -> bool:
        """False if the map had to grow first."""
        with self._renewing():
            if isinstance(error, lmdb.MapFullError):
                # Resizing invalidates readers. Ours all run on this thread, so none is active now.
                self._grow()
            elif error is not None:
                raise self._failure("written", error)
        return error is None

    @contextmanager
    def _renewing(self) -> Iterator[None]:
        self._reader.abort()
        try:
            yield
        finally:
            self._reader = self._environment.begin()

    def _grow(self) -> None:
        for still in self._copying:
            still.outgrown = True
            still.reader.abort()
        self._environment.set_mapsize(2 * self._environment.info()["map_size"])

    def _failure(self, verb: str, error: lmdb.Error) -> HolonError:
        if isinstance(error, lmdb.DiskError):
            return failures.full(self._folder)
        if isinstance(error, lmdb.CorruptedError | lmdb.PageNotFoundError):
            return failures.damaged(self._folder, str(error))
        cause = os.strerror(error.code) if getattr(error, "code", 0) > 0 else str(error)
        return failures.failed(self._folder, verb, cause)
