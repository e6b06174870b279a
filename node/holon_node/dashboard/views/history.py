"""The history, newest first, and an event's story."""

from datetime import datetime
from itertools import islice
from typing import Annotated

import trio
from pydantic import AwareDatetime, Field

from holon_node.automation.workflows import story as stories
from holon_node.core.events import Filter, older, read_page
from holon_node.core.history import head
from holon_node.core.reports import Report
from holon_node.core.steps import Event, Scope
from holon_node.dashboard.history_times import first_from
from holon_node.dashboard.lines import Line, brief, is_routine, line_of
from holon_node.dashboard.page_calls import PageCall, view
from holon_node.dashboard.search import Search
from holon_node.upkeep.audit import Label, Pattern
from holon_protocol.packed import Packed
from holon_protocol.values import Ordinal

SHOWN = 50
EXAMINED = 2000
EXAMINED_BYTES = 4 * 1024 * 1024

_IN_A_TURN = 100  # then the node's other work gets one
_BYTES_IN_A_TURN = 64 * 1024

Words = Annotated[str, Field(max_length=200)]


class HistoryPage(Report):
    events: tuple[Line, ...]
    before: int | None  # pass it to go on; None if there is no more
    reached: datetime | None  # the time of the oldest event that was looked at
    newest: int  # pass it as `after` to get only what happens from now on
    start: int  # the number of the first event that is too late for this page


class Later(Report):
    before: int | None  # None if the page of the newest events is the next
    found: int  # lines on the way there


class Reading(Report):
    sensor: str
    value: float | None
    unit: str


class Story(Report):
    causes: tuple[Line, ...]  # the first cause first, and the event itself last. Only that has its data
    consequences: tuple[Line, ...]
    searched_to: int | None
    groups: tuple[stories.Reaction, ...]
    readings: tuple[Reading, ...]


@view("history", role="view", holons="shared")
async def history(
    call: PageCall,
    *,
    type: Pattern | None = None,
    stream: Label | None = None,
    words: Words = "",
    routine: bool = True,
    before: Ordinal | None = None,
    after: Ordinal | None = None,
    until: AwareDatetime | None = None,
) -> HistoryPage:
    """Does a bounded amount of work, so a page may be empty and still have more before it."""
    wanted, search, found = Filter(type, stream), Search(words), list[Line]()
    newest, examined, examined_bytes, reached = head(call.scope()).seq, 0, 0, None
    start = before = before or (newest + 1 if until is None else first_from(call.scope(), until))
    while before and len(found) < SHOWN and examined < EXAMINED and examined_bytes < EXAMINED_BYTES:
        await trio.lowlevel.checkpoint()
        events = _next_turn(call.scope(), wanted, before, min(_IN_A_TURN, EXAMINED - examined))
        before = None
        for event in events:
            if after is not None and event.seq <= after:
                before = None
                break
            before, reached = event.seq, event.time
            examined, examined_bytes = examined + 1, examined_bytes + _size(event)
            is_wanted = wanted.matches(event) and (routine or not is_routine(call, event))
            if is_wanted and search.finds(call, line := line_of(call, event)):
                found.append(brief(line))
            if len(found) >= SHOWN:
                break
    return HistoryPage(events=tuple(found), before=before, reached=reached, newest=newest, start=start)


def _next_turn(scope: Scope, wanted: Filter, before: int, most: int) -> list[Event]:
    """A list, since a scan of the store must not stay open while others run."""
    events, size = [], 0
    for event in islice(older(scope, wanted, before), most):
        events.append(event)
        if (size := size + _size(event)) >= _BYTES_IN_A_TURN:
            break
    return events


def _size(event: Event) -> int:
    """Roughly, in bytes."""
    values = [event.data] if isinstance(event.data, Packed) else event.data.values()
    return sum(len(each.stored if isinstance(each, Packed) else str(each)) for each in values)


@view("history_later", role="view", holons="shared")
async def history_later(
    call: PageCall, start: Ordinal, *, stream: Label | None = None, words: Words = "", routine: bool = True
) -> Later:
    """Finds where the page ends that follows one whose `start` is given. It does a bounded amount of work."""
    wanted, search = Filter(stream=stream), Search(words)
    cursor, found, examined, examined_bytes = start - 1, 0, 0, 0
    while found < SHOWN and examined < EXAMINED and examined_bytes < EXAMINED_BYTES:
        await trio.lowlevel.checkpoint()
        page = read_page(call.scope(), wanted, cursor, min(_IN_A_TURN, SHOWN - found))
        for event in page.events:
            found += (routine or not is_routine(call, event)) and search.finds(call, line_of(call, event))
            examined, examined_bytes = examined + 1, examined_bytes + (size := _size(event))
            if size >= _BYTES_IN_A_TURN // _IN_A_TURN:
                await trio.lowlevel.checkpoint()
        if (cursor := page.cursor) >= head(call.scope()).seq:
            return Later(before=None, found=found)
    return Later(before=cursor + 1, found=found)


@view("story", role="view", holons="shared")
async def story(call: PageCall, seq: Ordinal) -> Story:
    whole = await stories.story.run_packed(call, {"seq": seq})
    # A filter's reason for passing an event over quotes the event.
    groups = (
        each if call.login.has("own") else each.model_copy(update={"reason": ""}) for each in whole.groups
    )
    *causes, event = (line_of(call, each) for each in whole.causes)
    return Story(
        causes=(*map(brief, causes), event),
        consequences=tuple(brief(line_of(call, each)) for each in whole.consequences),
        searched_to=whole.searched_to,
        groups=tuple(groups),
        readings=tuple(Reading(sensor=r.sensor, value=r.value, unit=r.unit) for r in whole.readings),
    )
