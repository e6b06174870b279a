"""A number with its unit, such as `26 °C`, `6,4` or `1½ gal`, and a yes or a no."""

import math
import re

from holon_node.core.errors import quoted
from holon_node.core.typed import units
from holon_node.core.typed.lengths_of_time import read_ms
from holon_node.core.typed.numbers import DIGITS, LONGEST, plainly, readings, tidy

Range = tuple[float, float]

_AMOUNT = re.compile(rf"(?P<sign>[+-]?) ?(?P<digits>{DIGITS}) ?(?P<unit>[^0-9 ,.:+/-].*)?")
_DEGREES = ("°", "º", "˚", "deg", "degree", "degrees")
# The unit of a latitude or a longitude, and the letters for its positive and its negative side.
_COMPASS = {"°N": "NS", "°E": "EW"}
_ANGLE = re.compile(
    r"(?P<before>[A-Z]?) ?(?P<degrees>\d{1,3}(?:[.,]\d+)?) ?[°º˚]?"
    r"(?: ?(?P<minutes>[0-5]?\d(?:[.,]\d+)?) ?['\u2032])?"
    r"(?: ?(?P<seconds>[0-5]?\d(?:[.,]\d+)?) ?(?:[\"\u2033\u201d]|''))? ?(?P<after>[A-Z]?)"
)
_YES_NO = dict.fromkeys(("y", "yes", "true", "on", "1"), True)
_YES_NO |= dict.fromkeys(("n", "no", "false", "off", "0"), False)


def read_number(
    given: object, unit: str | None = None, within: Range | None = None, *, difference: bool = False
) -> int | float:
    """Returns the number in `unit`, converted if it was typed with another unit.

    It must lie `within` the range, which also settles whether `52,520` is about 52 or about 52 thousand. A
    `difference` is converted by its size alone, so that 9 °F is 5 °C.
    """
    if isinstance(given, str) and len(given) <= LONGEST:
        number = _typed_number(given, unit or "", within, difference)
    elif isinstance(given, int | float) and not isinstance(given, bool) and abs(given) < 1e300:
        number = given
    else:
        raise _not_a_number(given, unit)
    if within and not within[0] <= number <= within[1]:
        raise ValueError(_out_of_range(given, number, unit or "", within))
    return number


def read_whole(given: object, unit: str | None = None, within: Range | None = None) -> int:
    """A count has no decimals, so `1,500` and `1.500` are both fifteen hundred."""
    if isinstance(given, str) and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text := tidy(given[:LONGEST])):
        if text.endswith(".000"):
            raise _ambiguous(given, readings(text))
        given = readings(text)[1]
    if (number := read_number(given, unit, within)) != int(number):
        raise ValueError(f"it must be a whole number, not {plainly(number)}")
    return int(number)


def read_yes_no(given: object) -> bool:
    if (answer := _YES_NO.get(tidy(str(given)[:LONGEST]).lower().rstrip(".!"))) is None:
        raise ValueError("answer yes or no")
    return answer


def _typed_number(typed: str, unit: str, within: Range | None, difference: bool) -> int | float:
    text = tidy(typed)
    if unit in _COMPASS and (angle := _angle(text, _COMPASS[unit])) is not None:
        return angle
    if unit and text.lower().startswith(unit.lower()):  # as in "pH 6.4"
        text = text[len(unit) :].strip()
    found = _AMOUNT.fullmatch(text)
    if (seconds := units.conversion("s", unit)) and not (found and not found["unit"]):
        return _simplest(seconds.of(read_ms(typed) / 1000))
    if found is None or not (written := readings(found["digits"])):
        raise _not_a_number(typed, unit)
    written = [-each if found["sign"] == "-" else each for each in written]
    meant = written
    if way := _conversion(typed, found["unit"], unit):
        way = way._replace(shift=0) if difference else way
        meant = [_simplest(float(f"{way.of(each):.6g}")) for each in written]
    if len(meant) == 1:
        return meant[0]
    # It is like 1,500 or 1.500. A point is a decimal point unless the range rules that out. Nobody writes
    # 2,000 to mean 2, so the range is not allowed to choose that reading.
    decimal, thousands = (within is None or within[0] <= each <= within[1] for each in meant)
    if thousands and not decimal:
        return meant[1]
    if "." in found["digits"] or (not thousands and not (decimal and found["digits"].endswith("000"))):
        return meant[0]
    raise _ambiguous(typed, written)


def _ambiguous(typed: str, numbers: list[int | float]) -> ValueError:
    both = " or ".join(map(plainly, numbers))
    return ValueError(f"{quoted(typed)} could be {both}; write the one that you mean")


def _conversion(typed: str, given: str | None, wanted: str) -> units.Conversion | None:
    """None if the number stands as it is."""
    if not given or (given.lower() in _DEGREES and wanted.startswith(("°", "K"))):
        return None
    given = re.sub(r"(?i)^deg(ree)?s?\.? ", "", given)
    if not wanted:
        raise ValueError(f"{quoted(typed)} is not a number; write it like 30 or 2.5, with no unit")
    way = units.conversion(given, wanted) or units.conversion(given.rstrip("."), wanted)
    if way is None and (units.is_known(wanted) or given.casefold() != wanted.casefold()):
        known = units.relatives(wanted) or wanted
        raise ValueError(
            f"{quoted(typed)} is not an amount in {wanted}; write a number, alone or with {known}"
        )
    return None if way == units.Conversion(1) else way


def _angle(text: str, sides: str) -> float | None:
    """Reads `33.9° S` and `52°31'12"N`, as maps show them."""
    found = _ANGLE.fullmatch(text.upper().removeprefix("-"))
    if found is None or not ((side := found["before"] + found["after"]) or found["minutes"]):
        return None
    if side not in ("", *sides) or (side and text.startswith("-")):
        raise ValueError(
            f"{quoted(text)} needs either a sign, or one of the letters {sides[0]} and {sides[1]}"
        )
    parts = (float((found[each] or "0").replace(",", ".")) for each in ("degrees", "minutes", "seconds"))
    degrees = round(sum(part / 60**place for place, part in enumerate(parts)), 6)
    return -degrees if side == sides[1] or text.startswith("-") else degrees


def _simplest(number: float) -> int | float:
    return int(number) if number == math.floor(number) else number


def _not_a_number(given: object, unit: str | None) -> ValueError:
    like = f"30, 2.5 or 2.5 {unit}" if unit else "30 or 2.5"
    return ValueError(f"{quoted(str(given))} is not a number; write it like {like}")


def _out_of_range(given: object, number: float, unit: str, within: Range) -> str:
    low, high = (plainly(each) for each in within)
    allowed = (
        f"at least {low}"
        if high == "inf"
        else f"at most {high}"
        if low == "-inf"
        else f"from {low} to {high}"
    )
    problem = f"it must be {allowed} {unit}".strip()
    if isinstance(given, str) and (found := _AMOUNT.fullmatch(tidy(given))) and found["unit"]:
        if units.conversion(found["unit"], unit) not in (None, units.Conversion(1)):
            return f"{problem}, and {tidy(given)} is {plainly(number)} {unit}"
        return problem
    other = {"°C": "°F", "°F": "°C"}.get(units.usual_spelling(unit), "")
    if other and (way := units.conversion(other, unit)) and within[0] <= way.of(number) <= within[1]:
        return f'{problem}. If you mean {other}, write "{plainly(number)} {other}"'
    return problem
