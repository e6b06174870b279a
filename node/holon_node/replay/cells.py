"""The numbers in a readings file. A whole column settles what one cell leaves open, as in `1,234`."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress

from holon_node.core.typed import numbers, units
from holon_node.core.typed.amounts import read_yes_no

_AMOUNT = re.compile(rf"(?P<sign>[+-]?) ?(?P<digits>{numbers.DIGITS}) ?(?P<unit>[^0-9 ,.:+/-].*)?")
_NO_VALUE = re.compile(r"(?i)|[-?.*]+|n/?\.?a\.?|[+-]?nan|null|none|nil|unknown|unavailable|missing|#.+")
_ACCOUNTING = re.compile(r"\(([\d.,' ]+)\)|([\d.,' ]+)-")
_BRACKETS = re.compile(r"\s*[([]([^][()]*)[])]")
_SCALE = re.compile(r"(?i)(.*temp[a-z]*|.*air|t)[ _-]([CF])|(.*temp)([CF])")  # as in `temp_f`
_FRACTION = re.compile(r"c?m[3³] ?/ ?c?m[3³]")


def is_gap(cell: str) -> bool:
    return _NO_VALUE.fullmatch(cell) is not None


def _parts(cell: str) -> re.Match[str] | None:
    if len(cell) > 50:
        return None
    if negative := _ACCOUNTING.fullmatch(cell):
        cell = f"-{negative[1] or negative[2]}"
    return _AMOUNT.fullmatch(cell if cell.isascii() else numbers.tidy(cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells show to be the decimal one. None if no cell does."""
    votes = {".": 0, ",": 0}
    for found in filter(None, map(_parts, cells)):
        marks = re.findall("[.,]", digits := found["digits"])
        if marks and len(numbers.readings(digits)) == 1:
            only_groups = len(marks) > 1 and len(set(marks)) == 1
            votes[{".": ",", ",": "."}[marks[-1]] if only_groups else marks[-1]] += 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def meanings(cell: str) -> list[float]:
    """Nothing, one number, or for `1,234` first the decimal reading and then the other."""
    if (found := _parts(cell)) is None:
        with suppress(ValueError):
            return [plain] if math.isfinite(plain := float(cell)) else []
        return []
    return [-each if found["sign"] == "-" else each for each in numbers.readings(found["digits"])]


def number(cell: str, mark: str = ".") -> float | None:
    found = meanings(cell)
    return None if not found else float(found[0] if mark in cell else found[-1])


def flag(cell: str) -> float | None:
    with suppress(ValueError):
        return float(read_yes_no(cell))
    return None


def unit_in(cell: str) -> str:
    """What follows the number, as in `21.5 °C`."""
    found = _parts(cell)
    return _degrees_restored(found["unit"] or "") if found else ""


def is_fraction(heading: str) -> bool:
    """Loggers give a soil's water as m³/m³, which is a hundredth of what it is in per cent."""
    return _FRACTION.search(heading) is not None


def name_and_unit(heading: str) -> tuple[str, str]:
    """Reads `Air (°F)`, `air [degF]`, `Air, °F` and `air_degF`. An unknown unit is left out."""
    heading = _degrees_restored(heading)
    name = _BRACKETS.sub("", heading).strip()
    for unit in map(str.strip, _BRACKETS.findall(heading)):
        if units.is_known(unit):
            return name, unit
    if found := _SCALE.fullmatch(name):
        return found[1] or found[3], f"°{(found[2] or found[4]).upper()}"
    # A bare letter may as well tell two probes apart, as in `bed A`.
    for cut in re.finditer(r"[\s,_/]+|(?=[°%])", name):
        unit = name[cut.end() :]
        if (
            cut.start()
            and units.is_known(unit)
            and (unit == "%" or len(unit) > 1)
            and unit.lower() not in _WORDS
        ):
            return name[: cut.start()].removesuffix(" in"), unit
    return name, ""


_WORDS = ("in", "min", "sec", "bar", "ft")  # as in `air_in` and `air_min`


def _degrees_restored(text: str) -> str:
    """A file in a Windows code page has lost its degree signs."""
    return re.sub("\ufffd ?(?=[CF]\\b)", "°", text)
