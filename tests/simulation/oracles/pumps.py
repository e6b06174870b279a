"""By the relays' own records, one valve is open at a time, and the pump runs only while one is."""

import math
from itertools import combinations, product

SILENCE_S = 4  # the longest that a pump outlasts its valve, while commands reach it
TIMER_S = 6  # and this much more while they do not
REJOINING_S = 61  # the longest wait before a node or a relay tries its broker again

_SLACK_S = 0.1


def spans(runs):
    return [(on, math.inf if off is None else off) for on, off in runs]


def overlaps(valves):
    """`valves` has the runs of each by its name. Yields two names, and when both were first open."""
    for one, other in combinations(valves, 2):
        for (on, off), (other_on, other_off) in product(spans(valves[one]), spans(valves[other])):
            if max(on, other_on) < min(off, other_off):
                yield one, other, max(on, other_on)


def dry_spells(pump, valves):
    """For each time that the pump ran with every valve shut: when the last one shut, and when that ended."""
    shut_s, opened = -math.inf, sorted(each for runs in valves.values() for each in spans(runs))
    for opens_s, shuts_s in [*opened, (math.inf, math.inf)]:
        for on, off in spans(pump):
            if max(on, shut_s) < min(off, opens_s):
                yield shut_s, min(off, opens_s)
        shut_s = max(shut_s, shuts_s)


def check(works, counts):
    valves = works.runs
    pump = valves.pop("pump")
    counts["pump runs"] += len(pump)
    counts["valve runs"] += sum(map(len, valves.values()))
    for one, other, at_s in overlaps(valves):
        yield "one valve", f"{one} and {other} were both open at {at_s:.1f}"
    for shut_s, end_s in dry_spells(pump, valves):
        is_cut_off = any(start <= end_s and shut_s <= end for start, end in works.pump_troubles)
        if end_s < works.storm_s:
            yield (
                "pump first",
                f"with no fault, the pump ran until {end_s:.2f}, and its valve shut at {shut_s:.2f}",
            )
        elif end_s - shut_s > SILENCE_S + TIMER_S * is_cut_off + _SLACK_S:
            yield (
                "pump stops",
                f"the pump still ran {end_s - shut_s:.1f} s after its valve shut at {shut_s:.1f}",
            )
        else:
            how = "cut off" if is_cut_off else "within reach"
            counts[f"pump {how} outlasted its valve by up to {math.ceil(end_s - shut_s):2} s"] += 1
