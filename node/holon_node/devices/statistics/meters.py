"""What a meter has counted. The sums of its series are the amount, its resets, and seconds with no value."""

from collections.abc import Mapping
from typing import NamedTuple

from holon_node.core.steps import Step
from holon_node.core.typed import units
from holon_node.devices.statistics import sensor_series
from holon_node.upkeep.statistics import Tally, series

PREFIX = "meter "

# A counter that falls by less than a tenth has jittered, and has not started again.
_RESET_BELOW = 0.9


class Rise(NamedTuple):
    amount: float
    mark: float  # what the next reading is measured against
    is_reset: bool = False


def rise(mark: float | None, value: float) -> Rise:
    """How much a counter has counted since `mark`. After a reset it is taken to have started from zero."""
    if mark is None:
        return Rise(0.0, value)
    if value >= mark:
        return Rise(value - mark, value)
    if value < _RESET_BELOW * mark:
        return Rise(max(value, 0.0), value, is_reset=True)
    return Rise(0.0, mark)


def name_of(sensor: str, unit: str) -> str:
    return f"{PREFIX}{sensor} {unit}"


def count_rise(sensor: str, unit: str, risen: Rise, step: Step) -> None:
    series.add(step, name_of(sensor, unit), step.time_ms, Tally((risen.amount, int(risen.is_reset))))


def count_flow(
    sensor: str, unit: str, start_ms: int, end_ms: int, per_second: float | None, step: Step
) -> None:
    """None is a flow that is not known."""
    sums = (0, 0, 1) if per_second is None else (per_second,)
    series.add_span(step, name_of(sensor, unit), start_ms, end_ms, sums)


def readings_of(name: str) -> str:
    """The series that holds the readings of the meter whose series this is."""
    return sensor_series.name_of(*name.split(" ", 2)[1:])


def in_unit(name: str, tallies: Mapping[str, Tally], unit: str) -> Tally:
    """One period of a meter. The number and the total of its readings follow its sums, if it had any."""
    given = name.split(" ", 2)[2]
    amount, resets, unknown_s = (*tallies[name].sums, 0, 0)[:3]
    sums = amount * (way.factor if (way := units.conversion(given, unit)) else 1), resets, unknown_s
    tally = tallies.get(readings_of(name))
    if readings := tally and sensor_series.in_unit([(given, sensor_series.Readings.of(tally))], unit):
        return Tally((*sums, readings.number, readings.total), readings.low, readings.high)
    return Tally(sums)
