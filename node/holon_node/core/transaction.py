"""One batch of decisions, held in memory over the last commit until the writer stores it.

Deciding here, and not in LMDB's own transaction, lets one decision fail without its batch, keeps
decisions on the trio thread, and writes a cursor that moved a thousand times only once.
"""

import heapq
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterator
from typing import Any, TypeVar, TypeVarTuple, cast

from holon_node.core.tables import UNKNOWN, Table, View, Written, key_range

F = TypeVar("F", bound=Callable[[], object])
T = TypeVar("T")
Ts = TypeVarTuple("Ts")

FileWork = Callable[[], Awaitable[None]]


class Transaction(View):
    def __init__(self, committed: View) -> None:
        self._committed = committed
        self._recent = committed._recent  # noqa: SLF001
        self._written: defaultdict[Table[Any], dict[bytes, Any]] = defaultdict(dict)
        self._read: dict[tuple[Table[Any], bytes], Any] = {}
        self._undo: list[tuple[dict[bytes, Any], bytes, Any]] = []
        self._last: list[Callable[[Transaction], object]] = []
        self._before: dict[Hashable, Callable[[], object]] = {}
        self._after: dict[Hashable, Callable[[], object]] = {}
        self.files_before: list[FileWork] = []
        self.files_after: list[FileWork] = []

    def get(self, table: Table[T], key: bytes) -> T | None:
        value: T | None = self._written[table].get(key, UNKNOWN)
        if value is not UNKNOWN:
            return value
        if table.often_read:
            value = self._recent[table.name].get(key, UNKNOWN)
            return self._committed.get(table, key) if value is UNKNOWN else value
        value = self._read.get((table, key), UNKNOWN)
        if value is UNKNOWN:
            value = self._read[table, key] = self._committed.get(table, key)
        return value

    def _rows(
        self, table: Table[T], prefix: bytes, after: bytes | None, reverse: bool
    ) -> Iterator[tuple[bytes, T]]:
        stored = self._committed._rows(table, prefix, after, reverse)  # noqa: SLF001
        if not self._written[table]:
            return stored
        start, stop = key_range(prefix, after)
        written = {k[len(prefix) :]: value for k, value in self._written[table].items() if start <= k < stop}
        fresh = sorted((row for row in written.items() if row[1] is not None), reverse=reverse)
        kept = (row for row in stored if row[0] not in written)
        return heapq.merge(fresh, kept, key=lambda row: row[0], reverse=reverse)

    def put(self, table: Table[T], key: bytes, value: T | None) -> None:
        """None deletes."""
        written = self._written[table]
        self._undo.append((written, key, written.get(key, UNKNOWN)))
        written[key] = value

    def decide_last(self, decide: Callable[["Transaction"], object]) -> None:
        """Adds a decision to the end of this batch, where it sees what all the others have done."""
        self._last.append(decide)

    def last_decisions(self) -> Iterator[Callable[["Transaction"], object]]:
        """Takes in those that are added meanwhile."""
        yield from self._last
        self._last.clear()

    def before_commit(self, name: Hashable, finish: F) -> F:
        """Runs once for each name, after the batch's last decision. Returns the one that will run."""
        return cast("F", self._before.setdefault(name, finish))

    def after_commit(self, name: Hashable, act: Callable[[], object]) -> None:
        """Runs once for each name, and only if the batch reached the disk."""
        self._after.setdefault(name, act)

    def before_store(self, save: FileWork) -> None:
        """Saves a file that the commit depends on, such as a key. If that fails, the batch is not stored."""
        self.files_before.append(save)

    def after_store(self, delete: FileWork) -> None:
        """Deletes a file that the commit makes needless, before any caller is answered."""
        self.files_after.append(delete)

    def will_act(self, name: Hashable) -> bool:
        return name in self._after

    def attempt(self, decide: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """If `decide` raises, it leaves no trace."""
        puts, before, after = len(self._undo), len(self._before), len(self._after)
        last, saves, deletions = len(self._last), len(self.files_before), len(self.files_after)
        try:
            return decide(*arguments)
        except Exception:
            while len(self._undo) > puts:
                written, key, previous = self._undo.pop()
                if previous is UNKNOWN:
                    del written[key]
                else:
                    written[key] = previous
            for hooks, length in ((self._before, before), (self._after, after)):
                while len(hooks) > length:
                    hooks.popitem()
            del self._last[last:], self.files_before[saves:], self.files_after[deletions:]
            raise

    def finish(self) -> tuple[Written, list[Callable[[], object]]]:
        """What to store, and what to do once it is stored."""
        for finish in self._before.values():
            finish()
        acts = list(self._after.values())
        # The hooks refer back to us, and that cycle would keep the whole batch until the next garbage
        # collection.
        self._before.clear()
        self._after.clear()
        return {table: rows for table, rows in self._written.items() if rows}, acts
