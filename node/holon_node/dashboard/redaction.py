"""What is left of an event, and of any answer, for a person who does not own the node."""

import re

from holon_node.core.events import Event
from holon_node.dashboard.page_calls import Visit

# Of the node's own families, those that are not listed keep only these.
_LABELS = frozenset({"name", "peer", "group", "run", "track"})
_OPEN = {
    **dict.fromkeys(("sensor", "output", "schedule", "group", "charter", "trust"), None),
    "connection": frozenset({"charter", "allowed", "granted"}),
    "task": frozenset({"side", "by", "domain", "deadline", "price", "stake", "verdict"}),  # its public terms
    "run": frozenset({"approved"}),
    "web": frozenset({"author", "operation", "subject"}),
    "surface": frozenset({"author", "surface", "function"}),
}
_PERSONAL = ("message", "task", "harm")

_TICKET = re.compile(rb"(?:holon|parts)1(?:(?:\\[nrt]|[ -])*[a-z2-7]){60,}", re.IGNORECASE)


def told(visit: Visit, event: Event) -> Event:
    family = event.type.partition(".")[0]
    is_theirs = visit.holon_id == visit.login.person and family in _PERSONAL
    if visit.login.has("own") or is_theirs:
        return event
    kept: frozenset[str] | None = frozenset({"text"})  # what code records is its own affair
    if family in visit.runtime.features.event_families:
        kept = _OPEN.get(family, frozenset())
    if kept is None:
        return event
    data = {key: value for key, value in event.data.items() if key in kept or key in _LABELS}
    return event.model_copy(update={"data": data})


def without_tickets(visit: Visit, answer: bytes) -> bytes:
    """People paste tickets into any text, and only an owner can use one."""
    return answer if visit.login.has("own") else _TICKET.sub(b"[a ticket]", answer)
