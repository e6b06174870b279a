"""The rows of the redo log, in memory, where reads find them before they look in the trees."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator, Mapping

from holon_node.core.errors import HolonError
from holon_node.core.ports import Changes

Rows = Iterator[tuple[bytes, bytes]]

_FEW_KEYS = 16  # up to so many are put in their places one by one, which is quicker than a sort
_KEYS_PER_INSERT = 32  # a sort passes so many in the time of one more


class Unfolded:
    def __init__(self, tables: Iterable[str]) -> None:
        # None hides a row of the trees.
        self.rows: dict[str, dict[bytes, bytes | None]] = {name: {} for name in tables}
        # Order costs time, so only the tables that are scanned have it, and only when they are.
        self._sorted: dict[str, list[bytes]] = {}
        self._unsorted: dict[str, list[bytes]] = {}
        self.count = 0
        self.stepped_over = 0  # hidden rows that scans have had to pass

    def copy(self) -> "Unfolded":
        copy = Unfolded(())
        copy.rows = {name: dict(rows) for name, rows in self.rows.items()}
        return copy

    def add(self, changes: Changes, folded: Callable[[str, bytes], bytes | None]) -> None:
        for name, changed in changes.items():
            rows = self.rows[name]
            self.count -= len(rows)
            if name in self._sorted:
                self._unsorted[name] += [key for key in changed if key not in rows]
            rows.update(changed)
            if None in changed.values():
                self._drop_needless(name, changed, folded)
            self.count += len(rows)

    def _drop_needless(
        self, name: str, changed: Mapping[bytes, bytes | None], folded: Callable[[str, bytes], bytes | None]
    ) -> None:
        """A row that came and went, as those of a queue do, leaves nothing for a scan to pass."""
        rows, keys = self.rows[name], self._keys(name) if name in self._sorted else None
        for key, value in changed.items():
            try:
                if value is not None or folded(name, key) is not None:
                    continue
            except HolonError:  # the commit is on disk, so this is for the fold to report
                continue
            del rows[key]
            if keys is not None:
                del keys[bisect_left(keys, key)]

    def under(self, changes: Changes) -> Changes:
        """The waiting rows with `changes` on top, which is all that a fold must write."""
        merged = {name: rows for name, rows in self.rows.items() if rows}
        return merged | {name: {**merged.get(name, {}), **rows} for name, rows in changes.items()}

    def over(self, folded: Rows, table: str, start: bytes, stop: bytes, reverse: bool) -> Rows:
        """`folded` is the same scan of the trees."""
        if not self.rows[table]:
            return folded
        keys = self._keys(table)
        low = bisect_left(keys, start)
        high = bisect_left(keys, stop, low)
        if low == high:
            return folded
        places = range(high - 1, low - 1, -1) if reverse else range(low, high)
        return self._merged(folded, map(keys.__getitem__, places), self.rows[table], reverse)

    def _merged(
        self, folded: Rows, keys: Iterator[bytes], rows: Mapping[bytes, bytes | None], reverse: bool
    ) -> Rows:
        old = next(folded, None)
        for key in keys:
            while old is not None and (old[0] > key if reverse else old[0] < key):
                yield old
                old = next(folded, None)
            if (value := rows[key]) is None:
                self.stepped_over += 1
            else:
                yield key, value
            if old is not None and old[0] == key:
                old = next(folded, None)
        if old is not None:
            yield old
            yield from folded

    def _keys(self, table: str) -> list[bytes]:
        keys = self._sorted.get(table)
        if keys is None:
            keys = self._sorted[table] = sorted(self.rows[table])
            self._unsorted[table] = []
        elif fresh := self._unsorted[table]:
            if len(fresh) <= _FEW_KEYS + len(keys) // _KEYS_PER_INSERT:
                for key in fresh:
                    insort(keys, key)
            else:
                keys += fresh
                keys.sort()
            fresh.clear()
        return keys
