"""An event's whole story: what led to it, what came of it, and what each group made of it."""

from collections.abc import Sequence
from itertools import islice
from typing import Literal

from holon_node.automation.workflows import follower, groups, records, run_reports
from holon_node.automation.workflows.events import DUE
from holon_node.automation.workflows.groups import STRETCHES, GroupRow
from holon_node.automation.workflows.readings_used import ReadingUsed, readings_behind
from holon_node.automation.workflows.subscriptions import (
    RawEvent,
    Subscription,
    candidates,
    raw_event_at,
    wants,
)
from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.events import causes_of, event_at
from holon_node.core.operations import query
from holon_node.core.reports import Report
from holon_node.core.steps import Event, Scope
from holon_node.core.tables import number_key
from holon_node.upkeep.audit import CAUSES
from holon_protocol.values import Ordinal

CONSEQUENCES = 200
SEARCHED = 20_000

_WAITING = {
    "paused": "the group is paused",
    "busy": "the group is busy, or the holon is held",
    "full": "the group has too many open runs",
    "limited": "the group has reached its runs_per_minute",
}


class Reaction(Report):
    group: str
    outcome: Literal["ran", "waiting", "skipped", "ignored", "unknown"]
    reason: str
    run: int | None = None


class Story(Report):
    causes: tuple[Event, ...]  # the first cause first, and the event itself last
    consequences: tuple[Event, ...]
    searched_to: int | None  # if later events were not searched
    groups: tuple[Reaction, ...]
    readings: tuple[ReadingUsed, ...] = ()  # that the runs among its causes had read by then


@query("story", offline=True)
def story(scope: Scope, seq: Ordinal) -> Story:
    """An event's causes and consequences in this history, and why each group did or did not run for it."""
    causes = [event_at(scope, seq)]
    try:
        causes += islice(causes_of(scope, seq), 1, CAUSES)
    except HolonError as error:
        if error.code == "storage":
            raise
    event = raw_event_at(scope, seq)
    assert event is not None  # it has just been read
    found, searched_to = _consequences(scope, event)
    started = (each for each in found if each.type == "run.started" and each.cause["event"] == seq)
    reactions = {
        each.data["group"]: Reaction(group=each.data["group"], outcome="ran", reason="", run=each.seq)
        for each in started
    }
    if searched_to is not None:
        later = (each for _, each in scope.scan(records.RUNS, after=number_key(searched_to)))
        for run in (each for each in islice(later, SEARCHED) if each.event == seq):
            reactions[run.group] = Reaction(group=run.group, outcome="ran", reason="", run=run.id)
    for row in groups.every(scope):
        reactions.setdefault(row.name, _reaction(scope, row, event))
    return Story(
        causes=tuple(reversed(causes)),
        consequences=tuple(event_at(scope, each.seq) for each in found),
        searched_to=searched_to,
        groups=tuple(reactions.values()),
        readings=tuple(readings_behind(scope, causes)),
    )


def _consequences(scope: Scope, first: RawEvent) -> tuple[list[RawEvent], int | None]:
    found: list[RawEvent] = []
    known, sent = {first.seq}, _sent(first)
    last = first.seq
    for last, event in islice(candidates(scope, first.seq), SEARCHED):
        if event is None:
            continue
        cause = event.cause
        also = event.data.get("also") if event.type.startswith("run.") else None
        # A peer's answer names no event here, but it is in the chain of what we sent that peer.
        if cause.get("event") in known or also in known or (cause.get("holon"), cause.get("chain")) in sent:
            found.append(event)
            known.add(last)
            sent |= _sent(event)
            if len(found) >= CONSEQUENCES:
                break
    return found, last if last < history.head(scope).seq else None


def _sent(event: RawEvent) -> set[tuple[object, object]]:
    is_sending = event.type in ("message.sent", "task.offered") and "chain" in event.cause
    return {(event.data["peer"], event.cause["chain"])} if is_sending else set()


def _misses(scope: Scope, wanted: Sequence[Subscription], event: RawEvent) -> str:
    """Why the event does not match, for the subscriptions that came closest."""
    if event.type == DUE and not any(each.type != DUE and each.takes_type(DUE) for each in wanted):
        return "this time is another group's"
    if near := [each for each in wanted if each.takes_type(event.type)]:
        return "; ".join(dict.fromkeys(each.miss(scope, event) or "" for each in near))
    types = dict.fromkeys(each.type or "*" for each in wanted if each.type != DUE)
    return f"it takes only the type {' or '.join(types)}" if types else "only its schedule wakes it"


def _reaction(scope: Scope, row: GroupRow, event: RawEvent) -> Reaction:
    name = row.name
    era = next((each for each in row.eras if row.cursor < event.seq <= each.until), None)
    wanted = groups.definition(scope, (era or row).definition).subscriptions(name)
    if era is None and event.seq <= row.since:
        reason = f"its subscription dates from event {row.since}"
        return Reaction(group=name, outcome="ignored", reason=reason)
    if event.type.startswith("run.") and event.data.get("group") == name:
        return Reaction(group=name, outcome="ignored", reason="it is about its own run")
    if not wants(scope, name, wanted, event):
        return Reaction(group=name, outcome="ignored", reason=_misses(scope, wanted, event))
    if event.seq > max(row.cursor, follower.position_of(scope, name)):
        state = run_reports.group_report(scope, row).state
        usual = "its turn has not come" if scope.runtime.network else "the node is stopped"
        return Reaction(group=name, outcome="waiting", reason=_WAITING.get(state, usual))
    for key, stretch in scope.scan(STRETCHES, f"{name} ".encode()):
        if int.from_bytes(key) <= event.seq <= stretch.last:
            return Reaction(group=name, outcome="skipped", reason=stretch.reason)
    return Reaction(group=name, outcome="unknown", reason="it ran much later, or skipped it long ago")
