"""Removes from events, and from any answer, what only the node's owner may see."""

from holon_node.core import credentials
from holon_node.core.event_types import LABELS
from holon_node.core.features import features_of
from holon_node.core.steps import Event
from holon_node.dashboard.page_calls import PageCall

# Shown in an event that an owner or their code emitted, whose other fields may hold anything.
_OF_EMITTED = frozenset({"text"})


def redacted(call: PageCall, event: Event) -> Event:
    declared = features_of(call.runtime).declaration_of(event.type)
    is_theirs = declared is not None and declared.personal and call.holon_id == call.login.person
    shown = _OF_EMITTED if declared is None else declared.shown
    if call.login.has("own") or is_theirs or shown is None:
        return event
    # By key, since all of an emitted event's data may be one large packed map.
    data = {key: event.data[key] for key in sorted(shown | LABELS) if key in event.data}
    return event.model_copy(update={"data": data})


def without_credentials(call: PageCall, answer: bytes) -> bytes:
    return answer if call.login.has("own") else credentials.without_credentials(answer)
