"""What a replay is fed with: readings, and whatever else came from outside the holon's own code."""

from array import array
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from holon_node.core.errors import HolonError

READINGS = 1_000_000
SPAN_DAYS = 800
DAY_MS = 86_400_000


@dataclass
class Series:
    """One sensor's readings, oldest first. They are in arrays, since a season has very many."""

    origin: str  # for people, like "the column T_Air"
    unit: str = ""
    times_ms: "array[int]" = field(default_factory=lambda: array("q"))
    values: "array[float]" = field(default_factory=lambda: array("d"))
    before: tuple[int, float] | None = None  # its last reading before the replay begins

    def add(self, time_ms: int, value: float) -> None:
        self.times_ms.append(time_ms)
        self.values.append(value)


class PastEvent(NamedTuple):
    """A sensor's fault, or an event that the owner or a program recorded."""

    time_ms: int
    type: str
    source: str
    streams: list[str]
    data: dict[str, Any]


@dataclass
class Recording:
    start_ms: int
    end_ms: int
    series: dict[str, Series]
    events: list[PastEvent] = field(default_factory=list)
    first_due_ms: dict[str, int] = field(default_factory=dict)  # by group: when its schedule first came due
    # The live holon's `output.on` and `output.off` in the same span. None if the readings are from a file.
    switched: list[PastEvent] | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def count(self) -> int:
        return sum(len(each.values) for each in self.series.values())


def too_many(fix: str) -> HolonError:
    return HolonError("invalid", f"A replay takes at most {READINGS:,} readings.", fix)
