"""The history, newest first, and an event's story."""

from itertools import islice
from typing import Annotated

from pydantic import Field

from holon_node.automation.workflows import story as stories
from holon_node.core.events import Event, Filter, older
from holon_node.core.reports import Report
from holon_node.dashboard.page_calls import Visit, view
from holon_node.dashboard.redaction import told, without_tickets
from holon_node.upkeep.audit import Label, Pattern
from holon_protocol.values import Ordinal

SHOWN = 50
EXAMINED = 2000

_ROUTINE = {
    *("sensor.reading", "schedule.due", "output.renewed"),
    *(f"run.{each}" for each in ("started", "progressed", "waiting", "woken", "completed", "skipped")),
}


class Earlier(Report):
    events: tuple[Event, ...]
    before: int | None  # where to look on, if there may be more


@view("history", role="view", holons="shared")
async def history(
    visit: Visit,
    *,
    type: Pattern | None = None,
    stream: Label | None = None,
    words: Annotated[str, Field(max_length=200)] = "",
    routine: bool = True,
    before: Ordinal | None = None,
) -> Earlier:
    scope, wanted, found = visit.scope(), Filter(type, stream), list[Event]()
    examined, last = 0, None
    for event in islice(older(scope, wanted, before), EXAMINED):
        examined, last = examined + 1, event.seq
        if wanted.matches(event) and (routine or event.type not in _ROUTINE or "alerts" in event.streams):
            # What they may not see, they may not search.
            shown = told(visit, event)
            if not words or _has(visit, shown, words):
                found.append(shown)
        if len(found) >= SHOWN:
            break
    return Earlier(events=tuple(found), before=last if len(found) >= SHOWN or examined >= EXAMINED else None)


def _has(visit: Visit, event: Event, words: str) -> bool:
    text = (
        without_tickets(visit, event.model_dump_json(include={"type", "data"}).encode()).decode().casefold()
    )
    return all(word in text for word in words.casefold().split())


@view("story", role="view", holons="shared")
async def story(visit: Visit, seq: Ordinal) -> stories.Story:
    whole = await stories.story.run(visit, {"seq": seq})
    # A filter's reason for passing an event over quotes the event.
    groups = (
        each if visit.login.has("own") else each.model_copy(update={"reason": ""}) for each in whole.groups
    )
    return stories.Story(
        causes=tuple(told(visit, each) for each in whole.causes),
        consequences=tuple(told(visit, each) for each in whole.consequences),
        searched_to=whole.searched_to,
        groups=tuple(groups),
    )
