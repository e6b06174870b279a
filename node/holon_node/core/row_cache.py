"""Remembers the decoded rows of the tables that are read most, so that a read is one look-up."""

from typing import Any

# For each table, in stored bytes. The memory is several times that.
TABLE_BYTES = 256 * 1024
_ROW_BYTES = 256  # what even an absent row counts as


class RecentRows(dict[bytes, Any]):
    """One table's, as of the last commit. None stands for a row that is known to be absent."""

    _noted_bytes = 0

    def note(self, key: bytes, value: Any, raw: bytes | None) -> None:
        # Starting over costs each busy row one more decoding, and spares every read the upkeep of an LRU.
        if self._noted_bytes > TABLE_BYTES:
            self.clear()
            self._noted_bytes = 0
        self[key] = value
        self._noted_bytes += _ROW_BYTES + len(raw or b"")
