"""A sensor's readings by hour. It has one series for each unit that it has had, so values never mix."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from holon_node.core.steps import Scope
from holon_node.core.typed import units
from holon_node.upkeep.statistics import Tally, periods, series


class Readings(NamedTuple):
    number: int
    total: float
    low: float
    high: float

    @classmethod
    def of(cls, tally: Tally) -> "Readings":
        return cls(int(tally.sums[0]), tally.sums[1], tally.low or 0.0, tally.high or 0.0)

    @property
    def mean(self) -> float:
        """Held between the extremes, which the rounding of a long sum could take it past."""
        return min(max(float(f"{self.total / self.number:.12g}"), self.low), self.high)


def name_of(sensor: str, unit: str) -> str:
    return f"sensor {sensor} {unit}"


def tally_of(value: float) -> Tally:
    return Tally((1, value), value, value)


def units_of(scope: Scope, sensor: str) -> list[str]:
    """In the order in which it first had them."""
    prefix = name_of(sensor, "")
    return [name.removeprefix(prefix) for name in series.names(scope, prefix)]


def sensors_with_statistics(scope: Scope) -> list[str]:
    return list(dict.fromkeys(name.split(" ")[1] for name in series.names(scope, "sensor ")))


def in_unit(parts: Iterable[tuple[str, Readings]], unit: str) -> Readings | None:
    """Merges the parts whose units can be converted to that one."""
    merged = None
    for given, part in parts:
        if given != unit:
            if (way := units.conversion(given, unit)) is None:
                continue
            part = Readings(part.number, way.of(part.mean) * part.number, way.of(part.low), way.of(part.high))
        if merged is not None:
            low, high = min(merged.low, part.low), max(merged.high, part.high)
            part = Readings(merged.number + part.number, merged.total + part.total, low, high)
        merged = part
    return merged


def read(
    scope: Scope, sensor: str, unit: str, by: periods.Period, since_ms: int, until_ms: int | None = None
) -> Iterator[tuple[int, Readings | None]]:
    """Each stored period, with None if the sensor has nothing in it."""
    given = {name_of(sensor, each): each for each in units_of(scope, sensor)}
    for start_ms, tallies in series.read(scope, given, by, since_ms, until_ms=until_ms, with_empty=True):
        yield start_ms, in_unit([(given[name], Readings.of(each)) for name, each in tallies.items()], unit)
