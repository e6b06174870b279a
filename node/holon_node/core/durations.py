"""The bounds of a duration, and its spelling. `typed/lengths_of_time.py` reads one."""

import math
import re

from holon_node.core.typed.lengths_of_time import UNITS_MS, read_ms
from holon_node.core.typed.numbers import LONGEST, tidy

LONGEST_MS = 3650 * 86_400_000

_MONTHS_OR_YEARS = re.compile(r"([\d.,]* ?|a |one |half a )(?:(y|yrs?|years?)|mo|months?)")


def duration_ms(duration: str | float) -> int:
    """A number is seconds. Text needs its unit, because a bare `30` could mean minutes."""
    total = read_ms(duration[:LONGEST]) if isinstance(duration, str) else duration * 1000
    if not 1 <= total <= LONGEST_MS:
        raise ValueError("a duration must be between 1 millisecond and 10 years")
    return round(total)


def lookback_ms(span: str | float) -> int:
    """How far to look back, which may also be in months or years, since it need not be exact."""
    found = _MONTHS_OR_YEARS.fullmatch(tidy(span[:LONGEST]).lower()) if isinstance(span, str) else None
    if found is None:
        return duration_ms(span)
    years = duration_ms(f"{found[1].strip() or 1} d") / UNITS_MS["d"] / (1 if found[2] else 12)
    return duration_ms(math.ceil(years * 365) * 86_400)


def clean_duration(duration: str | float) -> str:
    """The one spelling of a duration, so that `2 Hours` and `120m` are the same setting."""
    left_ms, parts = duration_ms(duration), []
    for unit in ("d", "h", "m", "s", "ms"):
        count, left_ms = divmod(left_ms, UNITS_MS[unit])
        parts += [f"{count}{unit}"] if count else []
    return "".join(parts)


def in_words(milliseconds: float) -> str:
    seconds = abs(milliseconds) / 1000
    for size, unit in ((31_557_600, "years"), (86_400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.3g} s"
