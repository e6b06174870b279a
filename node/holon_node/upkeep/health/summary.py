"""The daily summary: an alert at the time of `[alerts] summary` that says all is fine, or what is not."""

from datetime import datetime, time, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from holon_node.core import history
from holon_node.core.config import zone_of
from holon_node.core.events import Filter, newest
from holon_node.core.reports import as_time
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import number_table
from holon_node.core.timers import move_timer
from holon_node.core.typed.clock import read_clock
from holon_node.upkeep.alerts import SECTION
from holon_node.upkeep.health import events, parts, table
from holon_node.upkeep.health.records import state_of

TIMER = "concern.summary"
DUE = number_table("summary_due")

_NAMED = 3
_COUNTED = 1000
_SETTLE_MS = 60_000  # for the parts to be heard, if the time passed while the node was off
_LATE_MS = 30_000


def reschedule(step: Step) -> None:
    _set_timer(step, _next_ms(step))


def _set_timer(step: Step, due_ms: int | None) -> None:
    if due_ms != (old_ms := step.get(DUE)):
        move_timer(step, TIMER, "", old_ms, due_ms)
        step.put(DUE, b"", due_ms)


def _next_ms(scope: Scope) -> int | None:
    if (at := SECTION.of(scope).summary) is None:
        return None
    zone = ZoneInfo(zone_of(scope))
    midnight = datetime.combine(as_time(scope.time_ms).astimezone(zone).date(), time(), zone)
    times = (midnight + timedelta(days=day, minutes=read_clock(at)) for day in (0, 1, 2))
    return next(due_ms for each in times if (due_ms := round(each.timestamp() * 1000)) > scope.time_ms)


def on_timer(step: Step, subject: str) -> None:
    if step.time_ms - (step.get(DUE) or 0) > _LATE_MS:
        _set_timer(step, step.time_ms + _SETTLE_MS)
        return
    reschedule(step)
    if step.holon.hold is None:
        history.record(step, Entry(events.SUMMARY, _summary(step), (events.STREAM, history.ALERTS)))


def _summary(scope: Scope) -> dict[str, str]:
    concerns = [each for each in table.of_holon(scope) if each.level != "notice"]
    fresh = [each for each in concerns if not each.is_acknowledged]
    count = len(parts.parts_of(scope))
    if concerns:
        said = [f"Open concerns: {len(concerns)}.", *(each.sentence for each in fresh[:_NAMED])]
    else:
        said = [f"All fine, here and at {count} part{'s' * (count > 1)}." if count else "All fine."]
    if acknowledged := len(concerns) - len(fresh):
        said.append(f"Acknowledged: {acknowledged}.")
    a_day_ago = as_time(scope.time_ms) - timedelta(days=1)
    closings = takewhile(lambda each: each.time > a_day_ago, newest(scope, Filter(type=events.CLOSED)))
    if closed := sum(1 for _ in islice(closings, _COUNTED)):
        said.append(f"Closed in the last day: {closed}.")
    return {"state": state_of(concerns), "text": " ".join(["Daily summary.", *said])}
