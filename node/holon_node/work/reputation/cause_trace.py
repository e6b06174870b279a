"""Follows an event's causes backwards through this history, to the envelopes that came from others."""

from dataclasses import dataclass

from holon_node.core.events import Filter, event_at, kept_event, newest, read_page
from holon_node.core.steps import Event, Scope
from holon_node.work.tasks import records
from holon_protocol.tasks import Side

EVENTS = 2000  # that one trace reads
LEADS = 64

_DELIVERIES = ("task.completed", "task.progress")
_CARRIERS = ("message.received", "task.")


@dataclass(frozen=True)
class Trace:
    leads: list[Event]  # for each task, and each message, the latest envelope that we were sent
    complete: bool
    pruned: bool  # it met a cause that is gone


def trace(scope: Scope, seq: int, *, sparing: str | None = None) -> Trace:
    """`sparing` is the holon that told us of the harm, and so lies downstream."""
    leads: dict[object, Event] = {}
    seen: set[int] = set()
    tasks: set[str] = set()
    waiting, pruned = [event_at(scope, seq).seq], False
    while waiting and len(seen) < EVENTS and len(leads) < LEADS:
        # The latest first, so that a task's lead is the last word in it that came before the harm.
        waiting.sort()
        if (number := waiting.pop()) in seen:
            continue
        seen.add(number)
        if (event := kept_event(scope, number)) is None:
            pruned = True
            continue
        cause = event.cause
        if cause and cause.envelope and cause.holon != sparing and event.type.startswith(_CARRIERS):
            leads.setdefault(event.task or event.seq, event)
        if event.task is not None and event.task not in tasks:
            tasks.add(event.task)
            waiting += _behind_task(scope, event)
            pruned |= records.find(scope, event.task).pruned
        # A task's thread holds one lead, so its middle can be skipped: it may run to thousands of reports.
        if cause and cause.event:
            waiting.append(_skip_thread(scope, event, cause.event) if event.task in leads else cause.event)
    return Trace(list(leads.values()), complete=set(waiting) <= seen, pruned=pruned)


def _behind_task(scope: Scope, event: Event) -> list[int]:
    """For a task that we worked on: the latest delivery from each of its subtasks before this event."""
    assert event.task is not None
    if records.find(scope, event.task).side is not Side.WORKER:
        return []

    def delivered(each: Event) -> bool:
        return each.seq < event.seq and each.type in _DELIVERIES

    latest = (
        next((each for each in newest(scope, Filter(task=part.id)) if delivered(each)), None)
        for part in records.subtasks(scope, event.task)[:LEADS]
    )
    return [each.seq for each in latest if each is not None]


def _skip_thread(scope: Scope, event: Event, cause: int) -> int:
    earlier = kept_event(scope, cause)
    if earlier is None or earlier.task != event.task:
        return cause
    return read_page(scope, Filter(task=event.task), 0, 1).events[0].seq
