"""One batch of decisions, held in memory over the last commit until the writer stores it.

Deciding here, and not in LMDB's own transaction, lets one decision fail without its batch, keeps
decisions on the trio thread, and writes a cursor that moved a thousand times only once.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

from holon_node.core.ports import Changes, Store
from holon_node.core.tables import Table, View, key_range

T = TypeVar("T")

_UNTOUCHED: Any = object()


class Transaction(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._written: defaultdict[Table[Any], dict[bytes, Any]] = defaultdict(dict)
        self._read: dict[tuple[Table[Any], bytes], Any] = {}
        self._undo: list[tuple[Table[Any], bytes, Any]] = []
        self._before: dict[Hashable, Callable[[], object]] = {}
        self._after: dict[Hashable, Callable[[], object]] = {}

    def get(self, table: Table[T], key: bytes) -> T | None:
        value: T | None = self._written[table].get(key, _UNTOUCHED)
        if value is _UNTOUCHED:
            value = self._read.get((table, key), _UNTOUCHED)
            if value is _UNTOUCHED:
                value = self._read[table, key] = super().get(table, key)
        return value

    def _rows(
        self, table: Table[T], prefix: bytes, after: bytes | None, reverse: bool
    ) -> Iterator[tuple[bytes, T]]:
        start, stop = key_range(prefix, after)
        written = {k[len(prefix) :]: value for k, value in self._written[table].items() if start <= k < stop}
        fresh = sorted((row for row in written.items() if row[1] is not None), reverse=reverse)
        kept = (r for r in super()._rows(table, prefix, after, reverse) if r[0] not in written)
        return heapq.merge(fresh, kept, key=lambda row: row[0], reverse=reverse)

    def put(self, table: Table[T], key: bytes, value: T | None) -> None:
        """None deletes."""
        written = self._written[table]
        self._undo.append((table, key, written.get(key, _UNTOUCHED)))
        written[key] = value

    def before_commit(self, name: Hashable, finish: Callable[[], object]) -> None:
        """Runs once for each name, after the batch's last decision."""
        self._before.setdefault(name, finish)

    def after_commit(self, name: Hashable, act: Callable[[], object]) -> None:
        """Runs once for each name, and only if the batch reached the disk."""
        self._after.setdefault(name, act)

    def attempt(self, decide: Callable[[], T]) -> T:
        """If `decide` raises, it leaves no trace."""
        puts, before, after = len(self._undo), len(self._before), len(self._after)
        try:
            return decide()
        except Exception:
            while len(self._undo) > puts:
                table, key, previous = self._undo.pop()
                if previous is _UNTOUCHED:
                    del self._written[table][key]
                else:
                    self._written[table][key] = previous
            for hooks, length in ((self._before, before), (self._after, after)):
                while len(hooks) > length:
                    hooks.popitem()
            raise

    def finish(self) -> tuple[Changes, list[Callable[[], object]]]:
        """What to store, and what to do once it is stored."""
        for finish in self._before.values():
            finish()
        changes: dict[str, dict[bytes, bytes | None]] = {}
        for table, rows in self._written.items():
            if rows:  # a holon that moves in writes plain bytes, under the names of typed tables
                changes.setdefault(table.name, {}).update(
                    {key: None if value is None else table.encode(value) for key, value in rows.items()}
                )
        acts = list(self._after.values())
        # The hooks refer back to us, and that ring would keep the whole batch until the collector came.
        self._before.clear()
        self._after.clear()
        return changes, acts
