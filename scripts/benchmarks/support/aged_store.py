"""Makes a store look, to LMDB, as it would after months, in a minute.

What a commit writes depends on how deep each tree is, and on how far apart its oldest and newest rows lie.
So behind each run of keys that one day has added, this puts as many rows as the further days would, and as
large. The node never sees them. Told to keep only that one day, it then prunes on the far side of them as
much as it records on the near side, as it will for good once its history is as old as its retention.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

from holon_node.adapters.store.database import Database

_FILLER = b"\0filler\0"
_NUMBER_BYTES = 8  # what differs between the keys of a run
_ROWS_AT_ONCE = 100_000


class AgeingDatabase(Database):
    def __init__(self, folder: Path, tables: list[str]) -> None:
        super().__init__(folder, tables)
        self._names = tables
        self._before: dict[str, set[bytes]] = {}

    def begin_day(self) -> None:
        self._before = {table: {key for key, _ in self._all(table)} for table in self._names}

    def added(self) -> dict[tuple[str, bytes], list[tuple[bytes, bytes]]]:
        """The runs of rows that have come since `begin_day`."""
        runs = defaultdict(list)
        for table in self._names:
            for key, value in self._all(table):
                if key not in self._before[table]:
                    runs[table, key[:-_NUMBER_BYTES]].append((key, value))
        return runs

    async def repeat_day(self, times: int) -> None:
        """Nothing else may commit meanwhile."""
        for (table, _), rows in self.added().items():
            stem, values, total = rows[-1][0] + _FILLER, cycle(value for _, value in rows), times * len(rows)
            for first in range(0, total, _ROWS_AT_ONCE):
                numbers = range(first, min(total, first + _ROWS_AT_ONCE))
                keys = [stem + number.to_bytes(4) for number in numbers]
                await self.commit({table: dict(zip(keys, islice(values, len(keys)), strict=True))})

    def scan(self, table: str, start: bytes, stop: bytes, reverse: bool) -> Iterator[tuple[bytes, bytes]]:
        while True:
            for key, value in super().scan(table, start, stop, reverse):
                stem, filler, _ = key.partition(_FILLER)
                if filler:
                    start, stop = (start, stem + filler) if reverse else (stem + filler + b"\xff", stop)
                    break
                yield key, value
            else:
                return

    def _all(self, table: str) -> Iterator[tuple[bytes, bytes]]:
        return self.scan(table, b"", b"\xff" * 64, False)
