"""Takes into the statistics what a version without them left in a history, before pruning can remove it.

The first reading or run that this version records, or else the node's start, marks where the uncounted events
end. A job then works through them in small steps, each of which stores its sums together with its cursor.
"""

import heapq
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import cbor2
import trio

from holon_node.core import history
from holon_node.core.config import zone_of
from holon_node.core.damage import Damaged
from holon_node.core.errors import HolonError
from holon_node.core.events import fields_in
from holon_node.core.holons import all_holons
from holon_node.core.hooks import Pinned
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Scope, Step
from holon_node.core.tables import number_key, often_read, tuple_table
from holon_node.core.timers import add_job
from holon_node.devices.events import READING, RUN_ENDED
from holon_node.devices.statistics import runs, sensor_series
from holon_node.upkeep.statistics import Tally, periods, series

JOB = "statistics.intake"
COUNTED_TYPES = (READING, RUN_ENDED)

_EVENTS_AT_ONCE = 200  # then the node's other tasks get a turn
_EVENTS_A_COMMIT = 20_000
_TALLIES_A_COMMIT = 200
_PAUSE_S = 0.002


class Intake(NamedTuple):
    through: int  # the last event that was recorded without being counted
    counted: int
    units: dict[str, str]  # each sensor's unit in its latest reading up to there


INTAKE = often_read(tuple_table("statistics_intake", Intake))


def _countable(scope: Scope, after: int) -> Iterator[int]:
    def of_type(event_type: str) -> Iterator[int]:
        rows = scope.scan(history.INDEX, history.by_type(event_type), after=number_key(after))
        return (int.from_bytes(key) for key, _ in rows)

    return heapq.merge(*map(of_type, COUNTED_TYPES))


def is_pending(scope: Scope) -> bool:
    intake = scope.get(INTAKE)
    return any(_countable(scope, 0)) if intake is None else intake.counted < intake.through


def last_unit(scope: Scope, sensor: str, *, otherwise: str) -> str:
    intake = scope.get(INTAKE)
    return intake.units.get(sensor, otherwise) if intake and intake.counted >= intake.through else otherwise


def pin(scope: Scope) -> Pinned:
    if not is_pending(scope):
        return Pinned()
    return Pinned(after=intake.counted if (intake := scope.get(INTAKE)) else 0)


def begin(step: Step) -> None:
    """From this event on, each is counted as it is recorded."""
    if step.get(INTAKE) is None:
        through = history.head(step).seq if is_pending(step) else 0
        step.put(INTAKE, b"", Intake(through, 0, {}))
        if through:
            add_job(step, JOB, "")


async def begin_at_start(runtime: Runtime) -> None:
    for holon in all_holons(runtime.view):
        # A holon that is leaving, or a full disk, refuses this. The pin holds until a later try.
        with suppress(HolonError):
            scope = Scope(runtime, runtime.view, holon.id)
            if scope.get(INTAKE) is None and is_pending(scope):
                await Call(runtime, holon.id, NODE).decide(begin)


async def take_in(call: Call, subject: str) -> Callable[[Step], None]:
    scope = call.scope()
    if (intake := scope.get(INTAKE)) is None:
        return begin
    counted, units, zone = intake.counted, dict(intake.units), zone_of(scope)
    sums: dict[tuple[str, int], Tally] = {}
    for _ in range(_EVENTS_A_COMMIT // _EVENTS_AT_ONCE):
        await trio.sleep(_PAUSE_S)
        some = [seq for seq in islice(_countable(scope, counted), _EVENTS_AT_ONCE) if seq <= intake.through]
        for seq in some:
            with suppress(Damaged, cbor2.CBORError, KeyError, TypeError, ValueError):  # `verify` reports it
                event = fields_in(scope, seq, scope.get(history.EVENTS, number_key(seq)) or b"")
                for name, time_ms, tally in _tallies_in(event, zone, units):
                    place = name, periods.hour_and_day(time_ms, zone)[0]
                    sums[place] = tally.merged(sums.get(place))
        counted = some[-1] if len(some) == _EVENTS_AT_ONCE else intake.through
        if counted >= intake.through or len(sums) >= _TALLIES_A_COMMIT:
            break

    def store(step: Step) -> None:
        if step.get(INTAKE) == intake:
            for (name, hour_ms), tally in sums.items():
                series.add(step, name, hour_ms, tally)
            step.put(INTAKE, b"", Intake(intake.through, counted, units))
        if is_pending(step):
            add_job(step, JOB, "")

    return store


def _tallies_in(event: Any, zone: str, units: dict[str, str]) -> list[tuple[str, int, Tally]]:
    data, time_ms = event["data"], event["time"]
    if event["type"] == READING:
        unit = units[data["sensor"]] = data.get("unit", "")
        tally = sensor_series.tally_of(float(data["value"]))
        return [(sensor_series.name_of(data["sensor"], unit), time_ms, tally)]
    if (length_ms := round(data["seconds"] * 1000)) <= 0:
        return []
    # The event does not say whether the device confirmed the run.
    tallies = runs.tallies_of(runs.Run(length_ms, length_ms, confirmed_ms=0), time_ms, zone)
    return [(runs.PREFIX + data["output"], at_ms, tally) for at_ms, tally in tallies]
