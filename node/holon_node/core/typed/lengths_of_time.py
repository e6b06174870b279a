"""A duration as people write it: `90s`, `1h30m`, `2 Hours`, `1,5 h` or `0:05:00`."""

import re
from functools import lru_cache

from holon_node.core.errors import quoted
from holon_node.core.typed.numbers import DIGITS, LONGEST, plainly, readings, tidy

UNITS_MS = {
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
# A comma after a unit separates two parts, so `1h,30m` is not an hour and 0.3 minutes.
_PART = re.compile(rf"({DIGITS}) ?([a-z]+)\.? ?(?:, ?)?(?:and )?")
_ON_A_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d))? ?([a-z]*)")
_NEXT_SMALLER = {3_600_000: "m", 60_000: "s"}


@lru_cache(maxsize=64)
def read_ms(duration: str) -> float:
    text = _without_colons(tidy(duration[:LONGEST]).lower())
    text = re.sub(r"^half an? ", "0.5 ", re.sub(r"^(an?|one) ", "1 ", text))
    total, position = 0.0, 0
    while (part := _PART.match(text, position)) and part[2] in UNITS_MS and (counts := readings(part[1])):
        if len(counts) > 1 and "," in part[1]:
            both = " or ".join(f"{plainly(each)}{part[2]}" for each in counts)
            raise ValueError(f"{quoted(duration)} could be {both}; write the one that you mean")
        total += counts[0] * (size := UNITS_MS[part[2]])
        position = part.end()
        if size in _NEXT_SMALLER and re.fullmatch(r"[0-5]\d", text[position:]):  # as in 1h30
            text += _NEXT_SMALLER[size]
    if not text or position != len(text):
        raise ValueError(f"{quoted(duration)} is not a duration; write it like 90s, 5m, 1h30m or 2 hours")
    return total


def _without_colons(text: str) -> str:
    """Rewrites `1:30:00` and `1:30 h`. A bare `1:30` is hours on a clock, but minutes on a stopwatch."""
    if (found := _ON_A_CLOCK.fullmatch(text)) is None:
        return text
    first, second, third, size = int(found[1]), int(found[2]), found[3], UNITS_MS.get(found[4], 0)
    if third:
        return f"{first}h{second}m{third}s" if not found[4] or size == UNITS_MS["h"] else text
    if not found[4]:
        both = f"{first}h{second}m or {first}m{second}s"
        raise ValueError(f"{quoted(text)} could be {both}; write the one that you mean")
    return f"{first}{found[4]}{second}{_NEXT_SMALLER[size]}" if size in _NEXT_SMALLER else text
