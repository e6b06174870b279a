"""By each device's own record, no output passes a limit, and the node says nothing false of it."""

import math
from itertools import pairwise, product

from tests.simulation.garden import INTERLOCKED, MAX_ON_S, MAX_PER_DAY_S, REST_S

_LIMITS, _REPORTS = "limits", "reports"
_SLACK_S = 0.1  # which covers a report's time in flight
_TIMER_STEP_S = 1  # a relay's timer counts whole seconds
_RECONNECTING_S = 61  # the longest wait before the node tries its broker again
_REJOINING_S = 8  # and a relay
_REPEAT_S = 4  # between two tries of an "off" that is expected to be confirmed
_REPEATS = 3  # after which an "off" that cannot be confirmed counts for an interlock


def all_off(world, views, pairs):
    for name, runs in world.garden.runs.items() if world.garden else ():
        if runs and runs[-1][1] is None:
            yield _LIMITS, f"{name} is still on"


def check(world, views):
    if (garden := world.garden) is None:
        return
    for name, runs in garden.runs.items():
        world.trace.counts["output runs"] += len(runs)
        yield from ((_LIMITS, f"{name} {problem}") for problem in _limits_passed(garden, name, runs))
    yield from ((_LIMITS, problem) for problem in _interlocks_passed(garden))
    for at_s, name, by in garden.called_safe:
        if _was_knowably_on(garden, name, at_s):
            yield _REPORTS, f"{by} called {name} safe at {at_s:.1f}, and it was on"
    for at_s, status in garden.statuses:
        world.trace.counts[f"status: {status.evidence or 'no evidence'}"] += 1
        for problem in _untruths(garden, at_s, status):
            yield _REPORTS, f"{status.name}'s status at {at_s:.1f} {problem}"


def _is_restored_in(garden, start_s, end_s):
    return any(start_s <= each <= end_s for each in garden.member.restored_s)


def _slack_s(garden, name):
    return _SLACK_S + _TIMER_STEP_S * (name in garden.timed_s)


def _covered_s(spans, start_s, end_s):
    """How much of that time lies in any of the spans."""
    total_s = 0
    for begins_s, ends_s in sorted(spans):
        if (length_s := min(ends_s, end_s) - max(begins_s, start_s)) > 0:
            total_s, start_s = total_s + length_s, min(ends_s, end_s)
    return total_s


def _outages(garden):
    return [(start, end or math.inf) for start, end in garden.member.host.outages]


def _is_unheard(garden, name, on):
    """Nothing that its device says could show the node that this run goes on."""
    return name in garden.only_echoed or (name == "fan" and on in garden.unreported_s)


def _helpless(garden, name, on, off):
    """The times when nothing could end that run. A relay's own timer always can."""
    if name == "pump":
        return _outages(garden)
    spans = []
    for kind, names, start_s, end_s in () if garden.is_timed(name, on) else garden.troubles:
        if name in names and start_s < off:
            # Repeats that nothing answers come ever more slowly, each within the time that has passed.
            wait_s = _REPEAT_S + max(0, end_s - on) * _is_unheard(garden, name, on)
            wait_s += {"broker down": _RECONNECTING_S, "relay off Wi-Fi": _REJOINING_S}.get(kind, 0)
            spans.append((start_s, end_s + wait_s))
    # The broker sends a dead node's "off" only once.
    return spans + [each for each in _outages(garden) if _covered_s(spans, *each)]


def _limits_passed(garden, name, runs):
    slack_s, used_s, allowed_s, last_on = _slack_s(garden, name), 0, MAX_PER_DAY_S, 0
    for on, off in runs:
        if _is_restored_in(garden, last_on, on):  # the day's usage went with the disk
            used_s, allowed_s = 0, MAX_PER_DAY_S
        known_s = garden.forgotten_s(name, on, off) or off
        length_s, last_on = known_s - on - _covered_s(_helpless(garden, name, on, off), on, known_s), on
        used_s, allowed_s = used_s + length_s, allowed_s + slack_s
        if length_s > MAX_ON_S + slack_s:
            yield f"ran for {off - on:.1f} s from {on:.1f}"
        if used_s > allowed_s:
            yield f"had run for {used_s:.1f} s in the day at {off:.1f}"
    for (earlier_on, off), (on, _) in pairwise(runs):
        is_known = not (
            _is_restored_in(garden, earlier_on, on) or _is_presumed(garden, name, earlier_on, off)
        )
        if on - off < REST_S - _SLACK_S and is_known:
            yield f"rested for only {on - off:.1f} s at {off:.1f}"


def _is_presumed(garden, name, on, at_s):
    """By then, that run had outlasted all the repeats of its "off", and the node could not hear of it."""
    lost = [each for each in garden.offs_s.get(name, ()) if on <= each <= at_s]
    return _is_unheard(garden, name, on) and len(lost) >= _REPEATS


def _interlocks_passed(garden):
    for pair in INTERLOCKED:
        for both in product(*([(*run, name) for run in garden.runs[name]] for name in pair)):
            (on, off, name), (later_on, _, later) = sorted(both)
            is_known = not (_is_restored_in(garden, on, later_on) or _is_presumed(garden, name, on, later_on))
            if later_on < off and is_known:
                yield f"{later} came on at {later_on:.1f}, while {name} was on"


def _was_knowably_on(garden, name, at_s):
    """After a restore, nothing is left to tell of a run that the fan never reported."""
    return any(
        on + _SLACK_S < at_s < off
        and not (name == "fan" and _is_unheard(garden, name, on) and _is_restored_in(garden, on, at_s))
        for on, off in garden.runs[name]
    )


def _untruths(garden, at_s, status):
    name, runs = status.name, garden.runs[status.name]
    is_confirmed = status.settled or status.evidence == "confirmed"
    if status.commanded == "on":
        began_s = at_s - status.running_s - _SLACK_S
        if is_confirmed and not any(on <= at_s and began_s <= off for on, off in runs):
            yield "confirmed a run that never began"
        if status.timer and not garden.is_timed(name, at_s):
            yield "counted on a timer that was never set"
        return
    if (is_confirmed or status.confirmed == "off") and _was_knowably_on(garden, name, at_s):
        yield f"said off ({status.evidence}), and it was on"
    elif is_confirmed and status.used_s < (least_s := _least_used_s(garden, name, at_s)):
        yield f"had {status.used_s:.1f} s used, and it had run for at least {least_s:.1f} s"


def _least_used_s(garden, name, at_s):
    """A power cut forgets how far a run had outlasted its lease, and a restore forgets the run."""
    cuts = [each for each in _outages(garden) if each[0] in garden.member.host.power_cuts_s]
    settled_s = [when for when, each in garden.statuses if each.name == name and each.settled]
    total_s = 0
    for on, off in garden.runs[name]:
        if off <= at_s and not _is_restored_in(garden, on, at_s):
            offs_s = [each for each in garden.offs_s.get(name, ()) if each >= on]
            end_s = offs_s[_REPEATS - 1] if _is_presumed(garden, name, on, off) else off
            known_s = next(when for when in settled_s if when >= off)
            forgotten = [(on, back_s) for cut_s, back_s in cuts if on <= cut_s <= known_s]
            total_s += max(0, end_s - on - _covered_s(forgotten, on, end_s) - _slack_s(garden, name))
    return total_s
