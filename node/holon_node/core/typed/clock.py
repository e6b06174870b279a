"""A time of day: `6:30`, `06.30`, `6h30`, `0630`, `6:30 pm`, `18 Uhr` or `noon`."""

import re
from datetime import time

from holon_node.core.errors import quoted
from holon_node.core.typed.numbers import LONGEST, tidy

DAY_MINUTES = 24 * 60

_WORDS = {"noon": "12:00", "midday": "12:00", "12 noon": "12:00", "midnight": "0:00", "12 midnight": "0:00"}
_CLOCK = re.compile(
    r"(?:at )?(?P<hour>\d{1,2}?)(?:(?: ?[:.,hu] ?| |)(?P<minute>[0-5]\d)(?::00)?)?"
    r" ?(?:(?P<half>[ap])\.? ?(?:m\.?)?|h|hrs|uhr|uur|o'clock)?"
)
_DECIMAL_HOURS = re.compile(r"(\d{1,2})[.,](\d|25|50|75)")


def read_clock(given: object) -> int:
    """Returns the minutes since midnight, from 0 to 1440, which is `24:00`. A bare number is an hour."""
    text = tidy((given.isoformat() if isinstance(given, time) else str(given))[:LONGEST]).lower()
    if decimal := _DECIMAL_HOURS.fullmatch(text):
        minutes = _decimal_hours(text, int(decimal[1]), decimal[2])
    elif found := _CLOCK.fullmatch(_WORDS.get(text, text)):
        minutes = _hour(int(found["hour"]), found["half"]) * 60 + int(found["minute"] or 0)
    else:
        minutes = -1
    if not 0 <= minutes <= DAY_MINUTES:
        raise ValueError(f"{quoted(str(given))} is not a time of day; write it like 06:30, 18:00 or 6:30 pm")
    return minutes


def as_clock(minutes: int) -> str:
    return f"{minutes // 60:02}:{minutes % 60:02}"


def _hour(hour: int, half: str | None) -> int:
    """Negative if the two contradict each other, as in `18 am`."""
    if half is None or (half == "p" and hour > 12):
        return hour
    return -1 if hour > 12 or (half, hour) == ("p", 0) else hour % 12 + 12 * (half == "p")


def _decimal_hours(text: str, hour: int, decimals: str) -> int:
    """`6.5` is half past six. But `6.3` may be what TOML or a spreadsheet made of `6.30`."""
    as_fraction, as_minutes = round(float(f"0.{decimals}") * 60), int(decimals.ljust(2, "0"))
    if decimals in ("0", "5") or as_minutes >= 60 or hour > 23:
        return hour * 60 + as_fraction
    both = " or ".join(as_clock(hour * 60 + each) for each in (as_minutes, as_fraction))
    raise ValueError(f"{quoted(text)} could be {both}; write the one that you mean")
