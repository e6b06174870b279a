"""A week of each sensor in five-minute buckets, so that a chart costs the same however long the history."""

from collections.abc import Iterator
from typing import NamedTuple

from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import number_key, tuple_table

BUCKET_MS = 300_000
BUCKETS = 7 * 288  # a ring, so nothing needs pruning, whatever the clock does


class Sums(NamedTuple):
    readings: int
    total: float
    low: float
    high: float


class Row(NamedTuple):
    """All sensors share a row, so that one commit touches one page."""

    bucket: int
    sensors: dict[str, list[float]]


SERIES = tuple_table("sensor_series", Row)


def count_reading(step: Step, entry: Entry) -> None:
    bucket, name, value = step.time_ms // BUCKET_MS, entry.data["sensor"], entry.data["value"]
    row = step.get(SERIES, key := number_key(bucket % BUCKETS))
    sensors = row.sensors if row and row.bucket == bucket else {}
    count, total, low, high = sensors.get(name, (0, 0.0, value, value))
    sums = [count + 1, total + value, min(low, value), max(high, value)]
    step.put(SERIES, key, Row(bucket, {**sensors, name: sums}))


def buckets(scope: Scope, name: str, over_ms: int) -> Iterator[tuple[int, Sums]]:
    """Oldest first, each with its start. One with no reading is left out."""
    last = scope.time_ms // BUCKET_MS
    for bucket in range(max(0, last + 1 - min(BUCKETS, -(-over_ms // BUCKET_MS))), last + 1):
        row = scope.get(SERIES, number_key(bucket % BUCKETS))
        if row and row.bucket == bucket and name in row.sensors:
            count, total, low, high = row.sensors[name]
            yield bucket * BUCKET_MS, Sums(int(count), total, low, high)
