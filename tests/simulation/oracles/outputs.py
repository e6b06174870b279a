"""No output passes a limit, by the device's own record of when it was on."""

from itertools import pairwise

from tests.simulation.garden import INTERLOCKED, MAX_ON_S, MAX_PER_DAY_S, REST_S

_NAME = "limits"
_SLACK_S = 0.1
_TIMER_STEP_S = 1  # a Tasmota counts whole seconds
_RECONNECTING_S = 61  # after trouble, until the slowest repeat of an "off"


def all_off(world, views, pairs):
    for name, runs in world.garden.runs.items() if world.garden else ():
        if runs and runs[-1][1] is None:
            yield _NAME, f"{name} is still on"


def check(world, views):
    if (garden := world.garden) is None:
        return
    for name, runs in garden.runs.items():
        world.trace.counts["output runs"] += len(runs)
        yield from ((_NAME, f"{name} {problem}") for problem in _limits_passed(garden, name, runs))
    for on, off in garden.runs[INTERLOCKED[0]]:
        for other_on, other_off in garden.runs[INTERLOCKED[1]]:
            if other_on in garden.unreported_s:  # to the node, it is as if the "on" had been lost
                continue
            if max(on, other_on) < min(off, other_off) and not _is_restored_in(
                garden, min(on, other_on), off
            ):
                yield _NAME, f"{' and '.join(INTERLOCKED)} were both on at {max(on, other_on):.1f}"


def _is_restored_in(garden, start_s, end_s):
    return any(start_s <= each <= end_s for each in garden.member.restored_s)


def _helpless(garden, name):
    """The times when nothing could end a run. A Tasmota's own timer always can."""
    if name == "fan":
        return [(start, end + _RECONNECTING_S) for start, end in garden.troubles]
    return garden.member.host.outages if name == "pump" else []


def _limits_passed(garden, name, runs):
    slack_s, used_s, allowed_s, last_on = _SLACK_S + _TIMER_STEP_S * (name == "valve"), 0, MAX_PER_DAY_S, 0
    for on, off in runs:
        if _is_restored_in(garden, last_on, on):  # the day's usage went with the disk
            used_s, allowed_s = 0, MAX_PER_DAY_S
        known_s = (name == "fan" and garden.forgotten_s(on, off)) or off
        excused_s = sum(
            max(0, min(known_s, end or off) - max(on, start)) for start, end in _helpless(garden, name)
        )
        length_s, last_on = max(0, known_s - on - excused_s), on
        used_s, allowed_s = used_s + length_s, allowed_s + slack_s
        if length_s > MAX_ON_S + slack_s:
            yield f"ran for {off - on:.1f} s from {on:.1f}"
        if used_s > allowed_s:
            yield f"had run for {used_s:.1f} s in the day at {off:.1f}"
    for (earlier_on, off), (on, _) in pairwise(runs):
        if on - off < REST_S - _SLACK_S and not _is_restored_in(garden, earlier_on, on):
            yield f"rested for only {on - off:.1f} s at {off:.1f}"
