"""Converts between the units that growers' devices report in.

A general library such as Pint would double the node's start on a Pi, and knows few of these spellings.
"""

import unicodedata
from typing import NamedTuple

LONGEST = 16


class Conversion(NamedTuple):
    factor: float
    shift: float = 0.0

    def of(self, value: float) -> float:
        # Rounded, or 32 °F would come out a hair beside 0 °C.
        return round(value * self.factor + self.shift, 11) + 0.0


_GALLON_L = 3.785411784
_CUBIC_FOOT_L = 28.316846592

# By quantity: each unit's spellings, the usual one first, and its way to the quantity's first unit.
_QUANTITIES: dict[str, dict[str, float | Conversion]] = {
    "temperature": {
        "°C|C|degC|celsius": 1,
        "°F|F|degF|fahrenheit": Conversion(5 / 9, -160 / 9),
        "K|kelvin": Conversion(1, -273.15),
    },
    "pressure": {
        "Pa": 1,
        "hPa|mbar|millibar": 100,
        "kPa|cbar|cb|centibar": 1000,
        "MPa": 1e6,
        "mPa": 1e-3,
        "bar": 1e5,
        "psi": 6894.757293168,
        "mmHg": 133.322387415,
        "inHg": 3386.388640341,
        "inH2O": 249.08891,
        "atm": 101_325,
    },
    "length": {
        "mm|l/m2": 1,
        "cm": 10,
        "m": 1000,
        "km": 1e6,
        'in|inch|inches|"': 25.4,
        "ft|foot|feet": 304.8,
        "yd": 914.4,
        "mi": 1_609_344,
    },
    "speed": {
        "m/s": 1,
        "km/h|kmh|kph": 1 / 3.6,
        "mph": 0.44704,
        "kn|kt|kts|knot|knots": 1852 / 3600,
        "ft/s": 0.3048,
        "yd/s": 0.9144,
        "mm/s": 1e-3,
        "in/s": 0.0254,
        "mm/h|mm/hr": 1e-3 / 3600,
        "in/h|in/hr": 0.0254 / 3600,
        "mm/d": 1e-3 / 86_400,
        "in/d": 0.0254 / 86_400,
    },
    "volume": {
        "L|litre|litres|liter|liters": 1,
        "mL": 1e-3,
        "m³": 1000,
        "gal|gallon|gallons": _GALLON_L,
        "ft³": _CUBIC_FOOT_L,
        "fl. oz.": _GALLON_L / 128,
    },
    "flow": {
        "L/min|lpm": 1,
        "L/s": 60,
        "L/h|lph": 1 / 60,
        "mL/s": 0.06,
        "mL/min": 1e-3,
        "m³/h": 1000 / 60,
        "m³/min": 1000,
        "m³/s": 60_000,
        "gal/min|gpm": _GALLON_L,
        "gal/h|gph": _GALLON_L / 60,
        "ft³/min|cfm": _CUBIC_FOOT_L,
    },
    "mass": {"g": 1, "mg": 1e-3, "kg": 1000, "oz": 28.349523125, "lb|lbs": 453.59237},
    "illuminance": {"lx|lux": 1, "klx|klux": 1000, "fc": 10.763910417},
    "conductivity": {"µS/cm|uS/cm": 1, "mS/cm|dS/m": 1000, "S/m": 10_000, "S/cm": 1e6},
    "share": {"%|%RH|RH%|%VWC|percent": 1},
    "concentration": {"ppm": 1, "ppb": 1e-3},
    "voltage": {"V|volt|volts": 1, "mV": 1e-3, "kV": 1000},
    "current": {"A": 1, "mA": 1e-3},
    "power": {"W|watt|watts": 1, "mW": 1e-3, "kW": 1000, "MW": 1e6},
    "energy": {"Wh": 1, "mWh": 1e-3, "kWh": 1000, "MWh": 1e6, "J": 1 / 3600, "kJ": 1 / 3.6, "MJ": 1000 / 3.6},
    "time": {"s|sec|seconds": 1, "ms": 1e-3, "min|minutes": 60, "h|hours": 3600, "d|days": 86_400},
}


class _Unit(NamedTuple):
    name: str
    quantity: str
    to_first: Conversion


def _tidy(spelling: str) -> str:
    """Keyboards offer several signs for a degree, and ℃, µ and ³ each have a twin."""
    return "".join(unicodedata.normalize("NFKC", spelling.replace("º", "°").replace("˚", "°")).split())


_UNITS = {
    _tidy(spelling): _Unit(names.partition("|")[0], quantity, to if isinstance(to, tuple) else Conversion(to))
    for quantity, members in _QUANTITIES.items()
    for names, to in members.items()
    for spelling in names.split("|")
}
# Case is forgiven, unless it tells milli from mega.
_ANY_CASE = {
    spelling.lower(): unit
    for spelling, unit in _UNITS.items()
    if all(other == unit for each, other in _UNITS.items() if each.lower() == spelling.lower())
}


def _find(spelling: str) -> _Unit | None:
    return _UNITS.get(tidy := _tidy(spelling)) or _ANY_CASE.get(tidy.lower())


def is_known(unit: str) -> bool:
    return _find(unit) is not None


def usual_spelling(unit: str) -> str:
    return found.name if (found := _find(unit)) else unit


def check_known(unit: str) -> str:
    if not is_known(unit):
        raise ValueError('this unit cannot be converted. Write one like "°F", "kPa" or "in", or use `scale`')
    return unit


def relatives(unit: str) -> str:
    """The units that a known one converts to."""
    found = _find(unit)
    return ", ".join(names.partition("|")[0] for names in _QUANTITIES[found.quantity]) if found else ""


def conversion(given: str, wanted: str) -> Conversion | None:
    """None if there is no way from the one to the other."""
    source, target = _find(given), _find(wanted)
    if source is None or target is None or source.quantity != target.quantity:
        return Conversion(1) if _tidy(given) == _tidy(wanted) else None
    there, back = source.to_first, target.to_first
    return Conversion(there.factor / back.factor, (there.shift - back.shift) / back.factor)
