"""A week of each sensor in five-minute buckets, which is finer than the statistics that are kept for good."""

from collections.abc import Iterator
from typing import NamedTuple

from holon_node.core.steps import Scope, Step
from holon_node.core.tables import number_key, tuple_table
from holon_node.devices.statistics import intake
from holon_node.devices.statistics.sensor_series import Readings, in_unit

BUCKET_MS = 300_000
BUCKETS = 7 * 288  # a ring, so nothing needs pruning, whatever the clock does
KEPT_MS = BUCKETS * BUCKET_MS


class Row(NamedTuple):
    """All sensors share a row, so that one commit touches one page."""

    bucket: int
    sensors: dict[str, list[float]]  # by name, a space and the unit. Older rows have only the name


RECENT = tuple_table("sensor_series", Row)


def count(step: Step, name: str, value: float, unit: str) -> None:
    bucket, label = step.time_ms // BUCKET_MS, f"{name} {unit}"
    row = step.get(RECENT, key := number_key(bucket % BUCKETS))
    sensors = row.sensors if row and row.bucket == bucket else {}
    readings, total, low, high = sensors.get(label, (0, 0.0, value, value))
    sums = [readings + 1, total + value, min(low, value), max(high, value)]
    step.put(RECENT, key, Row(bucket, {**sensors, label: sums}))


def buckets(
    scope: Scope, name: str, unit: str, over_ms: int, until_ms: int | None = None
) -> Iterator[tuple[int, Readings]]:
    """Oldest first, each with its start. Readings that cannot be converted to `unit` are left out."""
    last, prefix = scope.time_ms // BUCKET_MS, f"{name} "
    unlabelled = intake.last_unit(scope, name, otherwise=unit)
    first = max(0, last + 1 - min(BUCKETS, -(-over_ms // BUCKET_MS)))
    for bucket in range(first, (last if until_ms is None else min(last, until_ms // BUCKET_MS)) + 1):
        row = scope.get(RECENT, number_key(bucket % BUCKETS))
        parts = [
            (unlabelled if label == name else label.removeprefix(prefix), Readings(int(sums[0]), *sums[1:]))
            for label, sums in (row.sensors.items() if row and row.bucket == bucket else ())
            if label == name or label.startswith(prefix)
        ]
        if readings := in_unit(parts, unit):
            yield bucket * BUCKET_MS, readings
