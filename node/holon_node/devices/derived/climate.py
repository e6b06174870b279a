"""Vapour pressure deficit and dew point, over liquid water, by equation 11 of the FAO's paper 56."""

import math
from collections.abc import Sequence

from holon_node.core.typed import units
from holon_node.devices.derived.formula import Formula, Input
from holon_node.devices.hubs.interface import Sample
from holon_node.devices.hubs.payloads import Fault
from holon_protocol.expiry import Stamp

_AT_FREEZING_KPA, _STEEPNESS, _OFFSET_C = 0.6108, 17.27, 237.3
_COLDEST_C, _HOTTEST_C = -60, 100
_WETTEST = 105  # per cent. A wet probe reads a little over 100


def _saturation_kpa(celsius: float) -> float:
    return _AT_FREEZING_KPA * math.exp(_STEEPNESS * celsius / (celsius + _OFFSET_C))


def _in_order(inputs: Sequence[Input]) -> Sequence[Input]:
    """The air's temperature, its humidity, and any leaf's. The units tell if the first two are swapped."""
    first, second, *rest = inputs
    is_swapped = units.conversion(first.unit, "%") or units.conversion(second.unit, "°C")
    air, humidity = (second, first) if is_swapped else (first, second)
    humidity.conversion("%", "a relative humidity in %")
    for each in (air, *rest):
        each.conversion("°C", "a temperature")
    return air, humidity, *rest


def _celsius(given: Input) -> float:
    if not _COLDEST_C <= (celsius := given.conversion("°C", "a temperature").of(given.value)) <= _HOTTEST_C:
        raise Fault("range", f"needs {_COLDEST_C} to {_HOTTEST_C} °C, and its input {given.name} is outside")
    return celsius


def _vapour_kpa(air: Input, humidity: Input) -> float:
    # No real air is that dry, and it is what a broken probe reads.
    if not 0 < humidity.value <= _WETTEST:
        raise Fault(
            "range", f"needs a humidity above 0 and up to 100 %, and its input {humidity.name} is outside"
        )
    return _saturation_kpa(_celsius(air)) * min(humidity.value, 100) / 100


class VapourPressureDeficit(Formula):
    inputs = (2, 3)
    takes = "a temperature, a humidity and perhaps a leaf's temperature"

    def unit(self, inputs: Sequence[Input]) -> str:
        _in_order(inputs)
        return "kPa"

    def compute(self, inputs: Sequence[Input], now: Stamp) -> Sample:
        air, humidity, *leaf = _in_order(inputs)
        deficit_kpa = _saturation_kpa(_celsius(leaf[0] if leaf else air)) - _vapour_kpa(air, humidity)
        return Sample(round(deficit_kpa, 4) + 0.0)


class DewPoint(Formula):
    inputs = (2, 2)
    takes = "a temperature and a humidity"

    def unit(self, inputs: Sequence[Input]) -> str:
        return _in_order(inputs)[0].unit or "°C"

    def compute(self, inputs: Sequence[Input], now: Stamp) -> Sample:
        air, humidity = _in_order(inputs)
        exponent = math.log(max(_vapour_kpa(air, humidity), 1e-9) / _AT_FREEZING_KPA)
        celsius = _OFFSET_C * exponent / (_STEEPNESS - exponent)
        return Sample(round(Input("", "°C").conversion(self.unit(inputs), "a temperature").of(celsius), 2))
