"""Follows the table, and records in each holon's history when a concern opens and when it closes.

Readers never wait for this, so it can be slow to believe a change. A concern is recorded once it has lasted a
little, and closed once it has been gone for a minute. One that comes back within the hour is *flapping*, and
is closed only after a whole hour without it. So however often it comes and goes, it costs four events.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import trio

from holon_node.core import history
from holon_node.core.concerns import Stale
from holon_node.core.durations import in_words
from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS, all_holons
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Scope, Step
from holon_node.core.writer import Writer
from holon_node.upkeep.health import events, observers, parts, table
from holon_node.upkeep.health.records import ROWS, Listed, Row, Slot, is_worse, row_key

OPENS_AFTER_S = 10.0
UNKNOWN_AFTER_S = 60.0  # a part or a device may take a while to be heard, after a start
CLOSES_AFTER_S = 60.0
FLAPPING_S = 3600.0
SWEEP_S = 600.0
OPENINGS_AN_HOUR = 60  # from each source: the holon itself, and each part
ROWS_OF_A_SOURCE = 200

_GATHER_S = 1.0
_SOONEST_S = 5.0
_RETRY_S = 60.0
_REST = 10  # times the time that a round of looks took, so that a large node spends little on them

Decision = Callable[[Step], None]


@dataclass
class _Course:
    """How one holon's concerns have come and gone since the node started, on trio's clock."""

    came: dict[Slot, float] = field(default_factory=dict)
    went: dict[Slot, float] = field(default_factory=dict)  # those that are gone, and not closed yet
    closed: dict[Slot, float] = field(default_factory=dict)  # within the last hour
    openings: dict[tuple[str, ...], deque[float]] = field(default_factory=lambda: defaultdict(deque))
    due_at: float = math.inf


async def record_concerns(runtime: Runtime) -> None:
    stale, courses = runtime.part(Stale).holons, dict[str, _Course]()
    sweep_at, failure = -math.inf, runtime.writer.failure
    await trio.sleep(_GATHER_S)
    while True:
        now = trio.current_time()
        if now >= sweep_at or (runtime.writer.failure is None) != (failure is None):
            stale |= dict.fromkeys(each.id for each in all_holons(runtime.view))
            sweep_at, failure = now + SWEEP_S, runtime.writer.failure
        stale |= {holon_id: None for holon_id, course in courses.items() if course.due_at <= now}
        if not stale:
            with trio.move_on_at(min([sweep_at, *(course.due_at for course in courses.values())])):
                await runtime.signals.wait(Stale, Writer)
                await trio.sleep(_GATHER_S)
            continue
        for holon_id in list(stale):
            course = courses.setdefault(holon_id, _Course())
            try:
                await _look(runtime, holon_id, course)
            except HolonError:  # the store is full or damaged, which the table says without it
                course.due_at = trio.current_time() + _RETRY_S
            if course.due_at == math.inf:
                del courses[holon_id]
        if stale or (trio.current_time() - now) * _REST > _GATHER_S:
            await trio.sleep(min(max(_GATHER_S, (trio.current_time() - now) * _REST), _SOONEST_S))


async def _look(runtime: Runtime, holon_id: str, course: _Course) -> None:
    await trio.lowlevel.checkpoint()
    stale, course.due_at = runtime.part(Stale).holons, math.inf
    try:
        holon = runtime.view.get(HOLONS, holon_id.encode())
        if holon is None or holon.hold is not None or not holon.is_listed:
            parts.forget(runtime, holon_id)
            # A move may need the link, and ends the observers' questions by its new seat.
            is_held = holon is not None and holon.hold is not None and holon.hold.why != "moving"
            observers.forget(runtime, holon_id, hang_up=is_held)
            if holon is None:
                runtime.part(table.Sightings).of.pop(holon_id, None)
            return
        scope = Scope(runtime, runtime.view, holon_id)
        concerns = table.of_holon(scope)
    finally:
        stale.pop(holon_id, None)
    with suppress(HolonError):
        observers.tell_of_changes(scope, concerns)
    found = {each.slot: each for each in concerns if each.level != "notice"}
    rows = table.stored_rows(scope)
    decisions = _openings(course, found, rows)
    if (holon_id, table.BUG) in found or (holon_id, table.DAMAGE) in found:
        course.went.clear()  # a concern that is missing may only have gone unchecked
    else:
        decisions += _closings(course, found, rows)
    if decisions:
        await Call(runtime, holon_id, NODE).decide(partial(_decide_all, decisions))


def _decide_all(decisions: list[Decision], step: Step) -> None:
    for decide in decisions:
        decide(step)


def _openings(course: _Course, found: dict[Slot, Listed], rows: dict[Slot, Row]) -> list[Decision]:
    now, decisions = trio.current_time(), list[Decision]()
    course.came = {slot: course.came.get(slot, now) for slot in found}
    for slot, concern in found.items():
        # No event marks the end of some concerns, so each is looked at again, ever more seldom.
        lasted_s = now - course.came[slot]
        course.due_at = min(course.due_at, now + max(_SOONEST_S, lasted_s / 4))
        is_news = slot not in rows or is_worse(concern.level, rows[slot].concern.level)
        wait_s = UNKNOWN_AFTER_S if concern.level == "unknown" else OPENS_AFTER_S
        if is_news and lasted_s >= wait_s and _may_open(course, concern, rows):
            is_flapping = course.closed.get(slot, -math.inf) > now - FLAPPING_S
            decisions.append(partial(_open, concern, is_flapping))
    return decisions


def _may_open(course: _Course, concern: Listed, rows: dict[Slot, Row]) -> bool:
    """Each source has a limit of its own, so that a part which floods cannot crowd out the others."""
    now, source = trio.current_time(), concern.via[:1]
    recent = course.openings[source]
    while recent and recent[0] <= now - 3600:
        recent.popleft()
    if len(recent) >= OPENINGS_AN_HOUR:
        return False
    if sum(row.concern.via[:1] == source for row in rows.values()) >= ROWS_OF_A_SOURCE:
        return False
    recent.append(now)
    return True


def _closings(course: _Course, found: dict[Slot, Listed], rows: dict[Slot, Row]) -> list[Decision]:
    now, decisions = trio.current_time(), list[Decision]()
    course.went = {slot: course.went.get(slot, now) for slot in rows if slot not in found}
    for slot, went_at in course.went.items():
        if now < (due_at := went_at + (FLAPPING_S if rows[slot].is_flapping else CLOSES_AFTER_S)):
            course.due_at = min(course.due_at, due_at)
        else:
            course.closed[slot] = now
            decisions.append(partial(_close, slot, now - went_at))
    course.closed = {slot: at for slot, at in course.closed.items() if at + FLAPPING_S > now}
    if course.closed:
        course.due_at = min(course.due_at, max(course.closed.values()) + FLAPPING_S)
    return decisions


def _open(concern: Listed, is_flapping: bool, step: Step) -> None:
    earlier = step.get(ROWS, row_key(concern.slot))
    is_alert = not (concern.has_own_alert or concern.is_alerted_there or concern.is_acknowledged)
    opened = _record(step, events.OPENED, concern, _news(concern), is_alert=is_alert)
    is_flapping |= earlier is not None and earlier.is_flapping
    # The detail is looked up afresh by each reader, and may be long.
    row = Row(concern=concern.changed(detail=""), opened=opened, is_flapping=is_flapping)
    step.put(ROWS, row_key(concern.slot), row)


def _news(concern: Listed) -> str:
    """An alert already carries the name of the holon that sends it."""
    return concern.sentence if concern.via else concern.text[:1].upper() + concern.text[1:]


def _close(slot: Slot, gone_s: float, step: Step) -> None:
    if (row := step.get(ROWS, row_key(slot))) is None:
        return
    concern = row.concern
    seconds = max(0, round((step.time_ms - concern.since_ms) / 1000 - gone_s))
    is_followed = not concern.via or any(each.id == concern.via[0] for each in parts.parts_of(step))
    ending = f"Over after {in_words(1000 * seconds)}" if is_followed else "No longer observed"
    is_alert = not (concern.has_own_all_clear or concern.is_alerted_there)
    text = f"{ending}: {concern.sentence if concern.via else concern.text}"
    _record(step.because_of(row.opened), events.CLOSED, concern, text, is_alert=is_alert, seconds=seconds)
    step.put(ROWS, row_key(slot), None)


def acknowledge(concern: Listed, person: str | None, step: Step) -> None:
    key = row_key(concern.slot)
    row = step.get(ROWS, key)
    if row is None or is_worse(concern.level, row.concern.level):
        _open(concern.changed(is_acknowledged=True), False, step)
    elif row.concern.is_acknowledged:
        return
    else:
        step.put(ROWS, key, row.changed(concern=row.concern.changed(is_acknowledged=True)))
    named = {"person": person} if person else {}
    _record(step, events.ACKNOWLEDGED, concern, f"Acknowledged: {concern.sentence}", is_alert=False, **named)


def _record(
    step: Step, event_type: str, concern: Listed, text: str, *, is_alert: bool, **more: int | str
) -> int:
    about = {"id": concern.id, "holon": concern.holon, "name": concern.name, "key": concern.key}
    streams = (events.STREAM, history.ALERTS) if is_alert else (events.STREAM,)
    data = {**about, "level": concern.level, "text": text, **more}
    return history.record(step, Entry(event_type, data, streams))
