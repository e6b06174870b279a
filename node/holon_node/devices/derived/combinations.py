"""The mean, lowest or highest of several sensors."""

from abc import abstractmethod
from collections.abc import Sequence
from statistics import fmean

from holon_node.devices.derived.formula import Formula, Input
from holon_node.devices.hubs.interface import Sample
from holon_protocol.expiry import Stamp


class _Combination(Formula):
    inputs = (1, 32)
    takes = "up to 32 sensors"

    @abstractmethod
    def combine(self, values: list[float]) -> float: ...

    def unit(self, inputs: Sequence[Input]) -> str:
        """That of the first input which has one."""
        unit = next((each.unit for each in inputs if each.unit), "")
        for each in inputs:
            each.conversion(unit, f"values that convert to {unit}")
        return unit

    def compute(self, inputs: Sequence[Input], now: Stamp) -> Sample:
        unit = self.unit(inputs)
        return Sample(self.combine([each.conversion(unit, unit).of(each.value) for each in inputs]))


class Mean(_Combination):
    def combine(self, values: list[float]) -> float:
        return fmean(values)


class Lowest(_Combination):
    def combine(self, values: list[float]) -> float:
        return min(values)


class Highest(_Combination):
    def combine(self, values: list[float]) -> float:
        return max(values)
