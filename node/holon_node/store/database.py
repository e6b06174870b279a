"""The Store port on LMDB."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lmdb
import trio

from holon_node.core.errors import HolonError
from holon_node.core.ports import Changes
from holon_node.store.truncation import is_cut_short

FORMAT = 1

_FIRST_MAP_BYTES = 16 * 1024 * 1024
_LOW_DISK_BYTES = 1024 * 1024
_SNAPSHOT_ROOM_BYTES = 1024 * 1024 * 1024
_TABLES = 512
# After the first error, LMDB refuses the whole transaction.
_DAMAGE = (lmdb.CorruptedError, lmdb.PageNotFoundError, lmdb.BadTxnError)
_FILES = ("data.mdb", "lock.mdb")
_FORMAT_TABLE = b"format"
_FORMAT_KEY = b"version"


class _Snapshot:
    def __init__(self, database: "Database", reader: Any) -> None:
        self._database = database
        self.reader = reader
        self.outgrown = False

    def scan(self, table: str, start: bytes, stop: bytes, reverse: bool) -> Iterator[tuple[bytes, bytes]]:
        if self.outgrown:
            problem = "The store grew by more than 1 GiB while it was being copied."
            raise HolonError("storage", problem, "Try again when the node is less busy.")
        return self._database.read(self.reader, table, start, stop, reverse)


class Database:
    def __init__(self, folder: Path, tables: Iterable[str]) -> None:
        self._folder = folder
        self._copying: list[_Snapshot] = []
        # Making its files without room, LMDB dies of SIGBUS or leaves half a header that never opens again.
        if self.free_bytes() < _LOW_DISK_BYTES and not all((folder / name).exists() for name in _FILES):
            raise self._full()
        try:
            self._environment = lmdb.open(str(folder), map_size=_FIRST_MAP_BYTES, max_dbs=_TABLES, mode=0o600)
        except lmdb.Error as error:
            raise self._failure("opened", error) from None
        try:
            if is_cut_short(self._environment):
                raise self._damaged("its data file is cut short")
            self._tables = self._open_tables(tables)
        except BaseException:
            self._environment.close()
            raise
        # One long-lived reader, renewed after each commit, so that no read sees a commit before we act on it.
        self._snapshot = self._environment.begin()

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
        table = self._environment.open_db(_FORMAT_TABLE, transaction)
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

    def close(self) -> None:
        self._snapshot.abort()
        self._environment.close()

    def get(self, table: str, key: bytes) -> bytes | None:
        try:
            value: bytes | None = self._snapshot.get(key, db=self._tables[table])
        except _DAMAGE as error:
            raise self._damaged(str(error)) from None
        return value

    def scan(self, table: str, start: bytes, stop: bytes, reverse: bool) -> Iterator[tuple[bytes, bytes]]:
        return self.read(self._snapshot, table, start, stop, reverse)

    @contextmanager
    def snapshot(self) -> Iterator[_Snapshot]:
        # Growing the map ends every reader, so make room beforehand. It is only address space.
        info = self._environment.info()
        needed = info["last_pgno"] * self._environment.stat()["psize"] + _SNAPSHOT_ROOM_BYTES
        if not self._copying and info["map_size"] < needed:
            self._snapshot.abort()
            self._environment.set_mapsize(needed)
            self._snapshot = self._environment.begin()
        self._copying.append(snapshot := _Snapshot(self, self._environment.begin()))
        try:
            yield snapshot
        finally:
            self._copying.remove(snapshot)
            snapshot.reader.abort()

    def read(
        self, reader: Any, table: str, start: bytes, stop: bytes, reverse: bool
    ) -> Iterator[tuple[bytes, bytes]]:
        try:
            with reader.cursor(self._tables[table]) as cursor:
                if reverse:
                    found = cursor.prev() if cursor.set_range(stop) else cursor.last()
                else:
                    found = cursor.set_range(start)
                while found and start <= cursor.key() < stop:
                    yield cursor.item()
                    found = cursor.prev() if reverse else cursor.next()
        except _DAMAGE as error:
            raise self._damaged(str(error)) from None

    async def commit(self, changes: Changes) -> None:
        while True:
            try:
                await trio.to_thread.run_sync(self._write, changes)
            except lmdb.MapFullError:
                # Resizing invalidates readers. Ours all run on this thread, so none is active now.
                self._snapshot.abort()
                self._grow()
            except lmdb.Error as error:
                self._snapshot.abort()
                raise self._failure("written", error) from None
            else:
                self._snapshot.abort()
                return
            finally:
                self._snapshot = self._environment.begin()

    def _write(self, changes: Changes) -> None:
        with self._environment.begin(write=True) as transaction:
            for name, rows in changes.items():
                table = self._tables[name]
                # One call for all rows: each call gives up the GIL, and must then wait to get it back.
                puts = sorted((key, value) for key, value in rows.items() if value is not None)
                transaction.cursor(table).putmulti(puts)
                for key, value in rows.items():
                    if value is None:
                        transaction.delete(key, db=table)

    def _grow(self) -> None:
        for snapshot in self._copying:
            snapshot.outgrown = True
            snapshot.reader.abort()
        self._environment.set_mapsize(2 * self._environment.info()["map_size"])

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._folder).free

    def _damaged(self, how: str) -> HolonError:
        return HolonError(
            "storage",
            f"The store in {self._folder} is damaged: {how}.",
            "Keep a copy of it, check the disk, and put the store back from a whole copy of this home.",
        )

    def _full(self) -> HolonError:
        return HolonError(
            "storage",
            f"The disk that holds {self._folder} is full, so nothing was stored.",
            "Free some space and try again.",
        )

    def _failure(self, verb: str, error: lmdb.Error) -> HolonError:
        # A write that runs out of room part-way reaches us as a plain I/O error.
        if isinstance(error, lmdb.DiskError) or self.free_bytes() < _LOW_DISK_BYTES:
            return self._full()
        cause = os.strerror(error.code) if getattr(error, "code", 0) > 0 else str(error)
        return HolonError(
            "storage",
            f"The store in {self._folder} could not be {verb}: {cause}.",
            "Nothing was stored. Check the disk and the folder's permissions.",
        )
