"""What is kept of one series for one period, and how two such values merge."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple


class Tally(NamedTuple):
    """Sums add up place by place, and the extremes widen. A series may append a sum in a later version."""

    sums: Sequence[float]
    low: float | None = None
    high: float | None = None

    def merged(self, other: "Tally | None") -> "Tally":
        if other is None:
            return self
        sums = [ours + theirs for ours, theirs in zip_longest(self.sums, other.sums, fillvalue=0)]
        if self.low is None or self.high is None:
            return Tally(sums, other.low, other.high)
        if other.low is None or other.high is None:
            return Tally(sums, self.low, self.high)
        return Tally(sums, min(self.low, other.low), max(self.high, other.high))


# By the number of the series: a Tally, or the plain list that the store gives back for one.
Cells = dict[int, Sequence[Any]]


def merged_cells(rows: Iterable[Cells]) -> Cells:
    merged: Cells = {}
    for cells in rows:
        for number, cell in cells.items():
            merged[number] = Tally(*cell).merged(Tally(*merged[number])) if number in merged else cell
    return merged
