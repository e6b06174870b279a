"""The Store port: a redo log in front of LMDB.

A commit to LMDB copies a path of pages in each table that it touches, and flushes twice: 100 kB for a few
rows. So a small commit goes to the log, and its rows wait in memory. One that does not fit there *folds*: it
goes to LMDB in one transaction with all that waits. A store that was closed is plain LMDB, with no log.
"""

import errno
import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import trio

from holon_node.adapters.store import failures, redo, walks, worker
from holon_node.adapters.store.pages import Rows
from holon_node.adapters.store.redo import RedoLog
from holon_node.adapters.store.trees import KEY_BYTES, Trees, TreeSnapshot
from holon_node.adapters.store.unfolded import Unfolded
from holon_node.core.damage import Damaged
from holon_node.core.errors import HolonError
from holon_node.core.ports import Changes, Row

PLAIN_COMMITS = 16  # before a log is made: a short command is not worth one
_RETRY_COMMITS = 1000  # after a log has failed or was given up, since making a new one writes the whole file
# With less free disk there is no log: folding one could need more room than pruning can free.
ROOM_BYTES = 32 * 1024 * 1024

_RECORD_BYTES = 256 * 1024  # a larger commit costs less if it is written only once
_UNFOLDED_ROWS = 25_000  # bounds the memory, and the time that a fold takes
_STEPPED_OVER_ROWS = 50_000  # by then, scans have lost as much time as a fold takes
_IDLE_S = 1.0
_INSPECTED_PAGES = 256  # in one turn of the worker
_GENTLE_PAUSE_S = 0.5
_POLL_S = 0.005  # for the end of a fold. An event would cost every fold, for a wait that is rare

_FOLDED: Any = object()

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Snapshot:
    trees: TreeSnapshot
    unfolded: Unfolded

    def scan(self, table: str, start: bytes, stop: bytes, reverse: bool) -> Rows:
        return self.unfolded.over(self.trees.scan(table, start, stop, reverse), table, start, stop, reverse)


class Database:
    """Opening and closing it wait for the disk, so a node does both on a worker."""

    def __init__(self, folder: Path, tables: Iterable[str]) -> None:
        self._folder = folder
        self._tables = set(tables)
        self._trees = Trees(folder, sorted(self._tables))
        self._latest_s = -math.inf
        self._commits_until_log = PLAIN_COMMITS
        self._must_fold = False
        self._log_failed = False
        self._log: RedoLog | None = None
        try:
            self._recover()
        except BaseException:
            self._release()
            raise

    def _recover(self) -> None:
        """Loads the redo log into memory. It writes nothing, so a node can start on a full disk."""
        try:
            self._log, commits = RedoLog.recover(self._folder, self._trees.mark(), self._trees.damage)
        except OSError as error:
            if error.errno == errno.EIO:
                raise failures.damaged(
                    self._folder, f"{redo.FILE} cannot be read ({error.strerror})"
                ) from None
            raise failures.failed(self._folder, "opened", f"{redo.FILE}: {error.strerror}") from None
        commits.insert(0, self._trees.set_aside())
        self._tables.update(*commits)  # another version may have had more
        self._trees.include(self._tables)
        self._unfolded = Unfolded(self._tables)
        for changes in commits:
            self._unfolded.add(changes, self._trees.get)

    def close(self) -> None:
        try:
            if self._log is not None:
                with suppress(HolonError):  # the log then stays, and the next start reads it
                    self._trees.write_now(self._unfolded.under({}), _closed(self._log))
                    self._give_up(self._log).discard()
        finally:
            self._release()

    def _release(self) -> None:
        if self._log is not None:
            self._log.close()
            self._log = None
        self._trees.close()

    def get(self, table: str, key: bytes) -> bytes | None:
        value = self._unfolded.rows[table].get(key, _FOLDED)
        return self._trees.get(table, key) if value is _FOLDED else value

    def scan(self, table: str, start: bytes, stop: bytes, reverse: bool) -> Rows:
        return self._unfolded.over(self._trees.scan(table, start, stop, reverse), table, start, stop, reverse)

    @contextmanager
    def snapshot(self) -> Iterator[_Snapshot]:
        with self._trees.snapshot() as trees:
            yield _Snapshot(trees, self._unfolded.copy())

    def free_bytes(self) -> int:
        return failures.free_bytes(self._folder)

    def damage(self) -> list[str]:
        return self._trees.damage.found()

    async def inspect(self, *, is_gentle: bool) -> list[Row]:
        await self._inspect_log()
        inspection, has_more = walks.Inspection(from_disk=is_gentle), True
        with suppress(Damaged):  # LMDB's last commit or its list of tables, which has been noted
            while has_more:
                await trio.sleep(_GENTLE_PAUSE_S if is_gentle else _POLL_S * self._trees.is_writing)
                if not self._trees.is_writing:
                    has_more = await self._take_turn(inspection)
        return inspection.recovered

    async def _take_turn(self, inspection: walks.Inspection) -> bool:
        with self._trees.snapshot(is_brief=True) as snapshot:
            try:
                return await worker.run(inspection.advance, snapshot.pages, _INSPECTED_PAGES)
            except HolonError:
                if not snapshot.pages.is_outgrown:
                    raise
                return True

    async def _inspect_log(self) -> None:
        """Memory holds all that the log does, so the next commit can fold and start a new one."""
        if (redo_log := self._log) is not None:
            mark, end = redo_log.extent
            place = await worker.run(redo.first_unreadable, self._folder, mark, end, self._trees.damage)
            if place is not None and self._log is redo_log and redo_log.mark == mark:
                self._log_failed = self._must_fold = True
                how = f"{redo.FILE} went bad at byte {place:,} while the node ran and still had it in memory"
                await worker.run(self._trees.damage.record, how)

    async def commit(self, changes: Changes) -> None:
        # An idle node has the CPU time to compress the record, which spares its card some wear.
        is_idle = trio.current_time() - self._latest_s > _IDLE_S
        self._latest_s = trio.current_time()
        if self._log is not None and self._may_wait(changes):
            payload = redo.encode(changes)
            if len(payload) <= _RECORD_BYTES and await self._append(self._log, payload, is_idle):
                self._unfolded.add(changes, self._trees.get)
                return
        await self._fold(changes)

    def _may_wait(self, changes: Changes) -> bool:
        count = self._unfolded.count
        for name, rows in changes.items():
            # What LMDB would refuse must meet it now, or it would fail every fold to come.
            if name not in self._tables or b"" in rows or max(map(len, rows), default=0) > KEY_BYTES:
                return False
            count += len(rows)
        is_light = count <= _UNFOLDED_ROWS and self._unfolded.stepped_over <= _STEPPED_OVER_ROWS
        return is_light and not self._must_fold

    async def _append(self, redo_log: RedoLog, payload: bytes, compress: bool) -> bool:
        if not redo_log.has_room(payload):
            return False
        try:
            await worker.run(redo_log.append, payload, compress)
        except OSError as error:
            # After a failed flush, nobody knows what the file holds. Memory has it all.
            log.warning("%s could not be written: %s.", self._folder / redo.FILE, error.strerror)
            self._log_failed = True
            return False
        return True

    async def _fold(self, changes: Changes) -> None:
        # A fold that fails may still have ended the lap on disk, and a record of that lap would be lost.
        self._must_fold = True
        wants_log = not self._log_failed and self.free_bytes() >= ROOM_BYTES
        if self._log is None and wants_log and self._commits_until_log <= 0:
            await self._make_log()
        if self._log is None:
            mark = None
        else:
            mark = self._log.next_mark().encode() if wants_log else _closed(self._log)
        rows = self._unfolded.under(changes)
        set_aside = await self._trees.write(rows, None if mark == self._trees.mark() else mark)
        self._unfolded, self._must_fold = Unfolded(self._tables), False
        self._unfolded.add(set_aside, self._trees.get)
        if self._log is None:
            self._commits_until_log -= 1
        elif wants_log:
            self._log.turn()
        else:
            await worker.run(self._give_up(self._log).discard)

    async def _make_log(self) -> None:
        self._commits_until_log = _RETRY_COMMITS
        with suppress(OSError):  # LMDB alone will do, or will say what is wrong
            self._log = await worker.run(RedoLog.create, self._folder)

    def _give_up(self, redo_log: RedoLog) -> RedoLog:
        self._log, self._log_failed, self._commits_until_log = None, False, _RETRY_COMMITS
        return redo_log


def _closed(redo_log: RedoLog) -> bytes:
    return redo_log.mark._replace(is_open=False).encode()
