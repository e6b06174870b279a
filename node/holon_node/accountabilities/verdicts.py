"""The three kinds of check. Each only reads, and says how things stand and when that may change by itself."""

import math
from typing import Literal, NamedTuple

from holon_node.accountabilities.settings import Accountability
from holon_node.accountabilities.tables import Memory
from holon_node.core.durations import duration_ms
from holon_node.core.steps import Scope
from holon_node.devices import length, station_of
from holon_node.work.tasks import records
from holon_protocol.tasks import Side, State

_CLOCK_SLACK_MS = 60_000  # a smaller step of the clock is an ordinary correction
_WAITING = {"answered": (State.OFFERED,), "completed": (State.OFFERED, State.ACCEPTED)}


class Verdict(NamedTuple):
    state: Literal["kept", "broken", "unknown"]
    evidence: str  # peers that may observe see it, so it holds nothing of a task's or a run's content
    stands_ms: float = math.inf  # for how long, if nothing happens
    is_outside: bool | None = None  # of a sensor that has a value


def of_sensor(scope: Scope, check: Accountability, outside_s: float) -> Verdict:
    station = station_of(scope)
    if station is None or (sensor := station.sensors.get(check.sensor or "")) is None:
        return Verdict("unknown", f"{check.sensor} is not being read")
    if (value := sensor.value) is None:
        return Verdict("unknown", f"{sensor.name} {sensor.trouble}")

    def amount(number: float) -> str:
        return f"{number:g} {sensor.unit}".strip()

    reading = f"{sensor.name} is at {amount(value)}"
    if check.above is not None and value <= check.above:
        reading += f", not above {amount(check.above)}"
    elif check.below is not None and value >= check.below:
        reading += f", not below {amount(check.below)}"
    else:
        return Verdict("kept", reading, is_outside=False)
    left_ms = round((duration_ms(check.grace) if check.grace else 0) - outside_s * 1000)
    if left_ms > 0:
        return Verdict("kept", f"{reading}, with {length(left_ms)} of grace left", left_ms, is_outside=True)
    return Verdict("broken", reading, is_outside=True)


def of_group(scope: Scope, check: Accountability, memory: Memory) -> Verdict:
    verdict = _of_outcomes(scope, check, memory, f"runs of {check.group}", "succeeded")
    if check.succeeds is None:
        verdict = Verdict("kept", verdict.evidence, verdict.stands_ms)
    if check.every is None:
        return verdict
    left_ms = memory.succeeded_ms + duration_ms(check.every) - scope.time_ms
    if left_ms <= 0:
        return Verdict("broken", f"no run of {check.group} has succeeded for more than {check.every}")
    if verdict.state == "kept" and memory.succeeded_ms > scope.time_ms + _CLOCK_SLACK_MS:
        return Verdict("unknown", f"the clock was set back since {check.group} last succeeded")
    if not memory.outcomes:
        return Verdict("kept", f"{check.group} has {length(left_ms)} left for its first success", left_ms)
    return verdict._replace(stands_ms=min(verdict.stands_ms, left_ms))


def of_tasks(scope: Scope, check: Accountability, memory: Memory) -> Verdict:
    """A task that is still waiting counts as soon as it is late."""
    assert check.within is not None
    lefts_ms = [
        task.offered_ms + duration_ms(check.within) + 1 - scope.time_ms
        for task in records.open_tasks(scope)
        if task.side is Side.WORKER
        and task.state in _WAITING[check.until]
        and check.covers(task.conditions.domain)
    ]
    late = sum(each <= 0 for each in lefts_ms)
    verdict = _of_outcomes(scope, check, memory, "tasks", f"were {check.until} within {check.within}", late)
    if verdict.state == "kept" and max(lefts_ms, default=0) > duration_ms(check.within) + _CLOCK_SLACK_MS:
        return Verdict("unknown", "the clock was set back since a waiting task was offered")
    return verdict._replace(
        evidence=verdict.evidence + (f"; still waiting: {late}" if late else ""),
        stands_ms=min([verdict.stands_ms, *(each for each in lefts_ms if each > 0)]),
    )


def _of_outcomes(
    scope: Scope, check: Accountability, memory: Memory, things: str, did: str, more_bad: int = 0
) -> Verdict:
    oldest_ms = scope.time_ms - duration_ms(check.over)
    recent = [each for each in memory.outcomes if abs(each) * 1000 > oldest_ms]
    good, count = sum(each > 0 for each in recent), len(recent) + more_bad
    if not count:
        return Verdict("kept", f"there were no {things} in the last {check.over}")
    return Verdict(
        "kept" if 100 * good >= (check.succeeds or 100) * count else "broken",
        f"{good} of the last {count} {things} {did}",
        min((abs(each) * 1000 - oldest_ms for each in recent), default=math.inf),
    )
