"""Durations as people write them: `90s`, `5m`, `1h30m`, `2 Hours`."""

import re
import unicodedata
from functools import lru_cache

from holon_node.core.errors import quoted

LONGEST_MS = 3650 * 86_400_000

_UNITS_MS = {
    name: size
    for size, names in {
        1: "ms msec millisecond milliseconds",
        1000: "s sec secs second seconds",
        60_000: "m min mins minute minutes",
        3_600_000: "h hr hrs hour hours",
        86_400_000: "d day days",
        604_800_000: "w wk week weeks",
    }.items()
    for name in names.split()
}
_PART = re.compile(r"(\d{1,12}(?:\.\d{1,9})?|\.\d{1,9})\s*([a-z]+)\.?\s*(?:,\s*)?(?:and\s+)?")


def duration_ms(duration: str | float) -> int:
    """A number is seconds. Text needs its unit, because a bare `30` could mean minutes."""
    total = _parse_ms(duration[:200]) if isinstance(duration, str) else duration * 1000
    if not 1 <= total <= LONGEST_MS:
        raise ValueError("a duration must be between 1 millisecond and 10 years")
    return round(total)


@lru_cache(maxsize=64)
def _parse_ms(duration: str) -> float:
    text = unicodedata.normalize("NFKC", duration).strip().lower()
    total, position = 0.0, 0
    while (part := _PART.match(text, position)) and part[2] in _UNITS_MS:
        total += float(part[1]) * _UNITS_MS[part[2]]
        position = part.end()
    if not text or position != len(text):
        raise ValueError(f"{quoted(duration)} is not a duration; write it like 90s, 5m, 1h30m or 2 hours")
    return total


def clean_duration(duration: str | float) -> str:
    """The one spelling of a duration, so that `2 Hours` and `120m` are the same setting."""
    left_ms, parts = duration_ms(duration), []
    for unit in ("d", "h", "m", "s", "ms"):
        count, left_ms = divmod(left_ms, _UNITS_MS[unit])
        parts += [f"{count}{unit}"] if count else []
    return "".join(parts)


def in_words(milliseconds: float) -> str:
    seconds = abs(milliseconds) / 1000
    for size, unit in ((31_557_600, "years"), (86_400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.3g} s"
