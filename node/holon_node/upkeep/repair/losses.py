"""What a repair could not save, and whose it was."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal

from holon_node.core.reports import Report
from holon_node.core.tables import PREFIX_BYTES, Table
from holon_node.peering.channels import new_seats


class RepairedHolon(Report):
    name: str
    id: str
    # `whole` lost nothing. `running` lost nothing that its peers depend on. `recovered` took a new seat.
    state: Literal["whole", "running", "recovered", "held"]
    lost_events: int = 0
    gaps: tuple[tuple[int, int], ...] = ()  # the first and last of each run of lost events
    tables: tuple[str, ...] = ()  # in which it may have lost rows
    abandoned: tuple[new_seats.Abandoned, ...] = ()
    why_held: str | None = None


class Repaired(Report):
    repaired: bool  # false if the store was sound, and so was left alone
    damage: tuple[str, ...] = ()
    kept: str | None = None  # the folder of the damaged store
    saved_rows: int = 0
    lost_rows: dict[str, int | None] = {}  # noqa: RUF012 - by table. None if the count is lost too
    may_lack_commits: bool = False
    lost_holons: int = 0  # whose own record is gone, although other rows of theirs are left
    holons: tuple[RepairedHolon, ...] = ()


class Losses:
    def __init__(self, tables: Mapping[str, Table[Any]], *, may_lack_commits: bool) -> None:
        self.may_lack_commits = may_lack_commits
        self.saved_rows = 0
        self.lost_rows: dict[str, int | None] = {}
        self._tables = tables
        self._ranges: defaultdict[str, set[tuple[bytes, bytes]]] = defaultdict(set)

    def add(self, table: str, start: bytes, stop: bytes) -> None:
        """Rows with keys between the two are lost."""
        self._ranges[table].add((start[:PREFIX_BYTES], stop[:PREFIX_BYTES]))

    def tables_of(self, prefix: bytes) -> set[str]:
        """A loss in one of the node's own tables may concern any holon."""
        return {
            name
            for name, ranges in self._ranges.items()
            if name in self._tables
            and (self._tables[name].of_node or any(start <= prefix <= stop for start, stop in ranges))
        }
