"""Counts an event into the statistics, in the transaction that records it."""

from contextlib import suppress

from holon_node.core.damage import Damaged
from holon_node.core.steps import Entry, Step
from holon_node.devices.events import READING
from holon_node.devices.statistics import intake, recent, sensor_series
from holon_node.upkeep.statistics import series


def count(step: Step, entry: Entry) -> None:
    """Call it before the event is recorded. Damaged statistics must not cost the event."""
    if entry.type in intake.COUNTED_TYPES:
        with suppress(Damaged):
            step.transaction.attempt(_count, step, entry)


def _count(step: Step, entry: Entry) -> None:
    intake.begin(step)
    if entry.type == READING:  # a run is counted by its guard, which knows when the device really stopped
        name, value, unit = entry.data["sensor"], entry.data["value"], entry.data.get("unit", "")
        recent.count(step, name, value, unit)
        series.add(step, sensor_series.name_of(name, unit), step.time_ms, sensor_series.tally_of(value))
