"""What code would have done with an output that is not armed.

The request is refused as ever. But the run that it would have begun is counted on a copy of the guard, so
that `rest`, `max_on` and `max_per_day` hold for the next request as they would if the output were armed.
"""

from copy import copy
from typing import NoReturn
from weakref import WeakKeyDictionary

from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import OWNER
from holon_node.devices.outputs import limits
from holon_node.devices.outputs.guard import Guard, Lease
from holon_node.devices.outputs.refusal import Refusal
from holon_node.devices.outputs.station_view import StationView
from holon_node.devices.outputs.usage import Usage
from holon_node.devices.wording import length, state_in_words
from holon_protocol.devices import State

_REPEAT_EVERY_MS = 600_000  # for a request that would have changed nothing


def applies(call: Call, guard: Guard) -> bool:
    return not guard.is_armed and call.source != OWNER


def _copies(runtime: Runtime) -> WeakKeyDictionary[Guard, Guard]:
    return WeakKeyDictionary()


def _copy_of(call: Call, guard: Guard) -> Guard:
    """Only its lease, its usage and its rest are used. It never commands the device, and is never stored."""
    if (dry := call.runtime.part(_copies).get(guard)) is None:
        dry = call.runtime.part(_copies)[guard] = copy(guard)
        dry.lease, dry.rest_from_ms, dry.usage = None, None, Usage(call.runtime.clock.stamp())
    dry.settings = guard.settings
    if dry.lease is not None and dry.lease.until_ms <= dry.now_ms:
        dry.rest_from_ms, dry.lease = dry.lease.until_ms, None
    return dry


def refuse_lease(call: Call, station: StationView, guard: Guard, state: State, length_ms: int) -> NoReturn:
    dry, asked = _copy_of(call, guard), f"{state_in_words(state)} for {length(length_ms)}"
    is_news = False
    if objection := limits.sensors_object(station, guard, call.source):
        outcome = f"Armed, it would not have been {asked} either: {objection.problem}"
    elif rest_ms := limits.resting_ms(dry):
        outcome = f"Armed, it would not have been {asked} either, but rested for another {length(rest_ms)}."
    elif length_ms > (left_ms := limits.available_ms(dry)):
        outcome = f"Armed, it would not have been {asked} either, since its limits leave {length(left_ms)}."
    else:
        earlier, outcome = dry.lease, f"It would have been {asked}."
        dry.lease = Lease(
            state, earlier.started_ms if earlier else dry.now_ms, dry.now_ms + length_ms, call.source
        )
        dry.usage.spans = dry.usage.with_lease(dry.lease.started_ms, dry.lease.until_ms, renews=bool(earlier))
        is_news = earlier is None or earlier.state != state
    problem = f"{guard.name} is not armed. {outcome}"
    if guard.recorder.is_due("dry run", _REPEAT_EVERY_MS) or is_news:
        _record(call, guard, "output.refused", reason="disarmed", text=problem)
    raise Refusal("disarmed", problem, "`holon-node arm` lets it switch.")


def end_lease(call: Call, guard: Guard) -> None:
    if (lease := (dry := _copy_of(call, guard)).lease) is not None:
        dry.lease, dry.rest_from_ms = None, dry.now_ms
        dry.usage.end_at(dry.now_ms)
        ran = length(dry.now_ms - lease.started_ms)
        text = f"{guard.name} is not armed. It would have returned to rest, after {ran}."
        _record(call, guard, "output.would_rest", text=text)


def _record(call: Call, guard: Guard, event_type: str, **data: str) -> None:
    entry = guard.recorder.entry(event_type, alert=False, **data)
    guard.recorder.note(entry, source=call.source, cause=call.cause)
