"""The history, newest first, and an event's story."""

from itertools import islice
from typing import Annotated

from pydantic import Field

from holon_node.automation.workflows import story as stories
from holon_node.core.events import Filter, older
from holon_node.core.features import features_of
from holon_node.core.reports import Report
from holon_node.core.steps import Event
from holon_node.dashboard.page_calls import PageCall, view
from holon_node.dashboard.redaction import redacted, without_credentials
from holon_node.upkeep.audit import Label, Pattern
from holon_protocol.values import Ordinal

SHOWN = 50
EXAMINED = 2000


class HistoryPage(Report):
    events: tuple[Event, ...]
    before: int | None  # pass it to get the next page; None if there is no more


class Sentences(Report):
    templates: dict[str, tuple[str, str]]  # by event type: its sentence, and that for an event from a peer
    verbs: dict[str, str]  # by operation


@view("history", role="view", holons="shared")
async def history(
    call: PageCall,
    *,
    type: Pattern | None = None,
    stream: Label | None = None,
    words: Annotated[str, Field(max_length=200)] = "",
    routine: bool = True,
    before: Ordinal | None = None,
) -> HistoryPage:
    scope, wanted, found = call.scope(), Filter(type, stream), list[Event]()
    examined, last = 0, None
    for event in islice(older(scope, wanted, before), EXAMINED):
        examined, last = examined + 1, event.seq
        if wanted.matches(event) and (routine or _is_notable(call, event)):
            # Redacted before the search, or a match would reveal hidden text.
            shown = redacted(call, event)
            if not words or _has_words(call, shown, words):
                found.append(shown)
        if len(found) >= SHOWN:
            break
    return HistoryPage(
        events=tuple(found), before=last if len(found) >= SHOWN or examined >= EXAMINED else None
    )


def _is_notable(call: PageCall, event: Event) -> bool:
    declared = features_of(call.runtime).declaration_of(event.type)
    return declared is None or not declared.routine or "alerts" in event.streams


def _has_words(call: PageCall, event: Event, words: str) -> bool:
    text = (
        without_credentials(call, event.model_dump_json(include={"type", "data"}).encode())
        .decode()
        .casefold()
    )
    return all(word in text for word in words.casefold().split())


@view("sentences", role="view", holons="any")
async def sentences(call: PageCall) -> Sentences:
    features = features_of(call.runtime)
    declared = (each for each in features.event_types.values() if each.sentence)
    return Sentences(
        templates={each.name: (each.sentence, each.from_peer or each.sentence) for each in declared},
        verbs={name: each.verb for name, each in features.operations.items() if each.verb},
    )


@view("story", role="view", holons="shared")
async def story(call: PageCall, seq: Ordinal) -> stories.Story:
    whole = await stories.story.run(call, {"seq": seq})
    # A filter's reason for passing an event over quotes the event.
    groups = (
        each if call.login.has("own") else each.model_copy(update={"reason": ""}) for each in whole.groups
    )
    return stories.Story(
        causes=tuple(redacted(call, each) for each in whole.causes),
        consequences=tuple(redacted(call, each) for each in whole.consequences),
        searched_to=whole.searched_to,
        groups=tuple(groups),
    )
