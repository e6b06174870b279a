"""How a feature declares the types of event that it records, in its `events.py`.

A family is the first word of a type: `task` in `task.offered`. Only the node may record events of a declared
family, unless it is open. Retention, the dashboard's redaction and sentences, and the manual's reference read
the declarations. Recording does not, so it costs nothing. The test suite fails when a recorded event
does not fit its type.

A sentence is a template that the dashboard fills in. `{name}` is a field of the event's data,
`{seconds:span}` is one in a format of `dashboard/sentences.py`, and `[...]` is left out if its field is
empty. If any other field is missing, or hidden from the reader, the type's meaning is shown instead.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

EVERY_FIELD = "*"

# Shown in every event of the node's own. Any other field is shown only if its type's declaration says so.
LABELS = frozenset({"name", "peer", "group", "run", "track"})


class Case(NamedTuple):
    """How an event reads when one of its fields is set, or is there and empty."""

    field: str
    is_set: bool
    sentence: str
    says: str | None = None
    routine: bool = False


@dataclass(frozen=True, kw_only=True)
class EventType:
    name: str
    meaning: str = ""  # one line, for the manual
    stream: str
    fields: tuple[str, ...]  # the keys that its data may have
    lasting: bool  # it is never pruned
    shown: frozenset[str] | None  # the fields that a login below the owner's may see; None for all
    personal: bool  # in the history of their own holon, a person sees every field
    sentence: str = ""  # without one, the page shows the meaning
    from_peer: str = ""  # the sentence instead, when the event came from the peer that it names
    says: str | None = None  # a template for the line below. None takes the event's goal, text and result
    cases: tuple[Case, ...] = ()
    alert: bool = False  # it may also be in the stream `alerts`
    routine: bool = False  # the History page does not count it as notable, unless it is an alert


def shown_of(declared: EventType, data: dict[str, Any]) -> dict[str, Any]:
    """The fields that somebody other than the owner may see."""
    if (shown := declared.shown) is None:
        return data
    return {key: value for key, value in data.items() if key in shown or key in LABELS}


class Family:
    """Event types with the same first word, and what holds for all of them. Spaces separate field names."""

    def __init__(
        self,
        name: str,
        stream: str,
        fields: str = "",
        shown: str = "",
        *,
        lasting: bool = False,
        personal: bool = False,
        is_open: bool = False,
    ) -> None:
        self.name = name
        # Owners could emit its types before the family existed, and still can. Every new family is open.
        self.is_open = is_open
        self.types: list[EventType] = []
        # It also stands for a type that another version stored, and this one does not declare.
        self.default = EventType(
            name=name,
            stream=stream,
            fields=tuple(fields.split()),
            shown=None if shown == EVERY_FIELD else frozenset(shown.split()),
            lasting=lasting,
            personal=personal,
        )

    def add(
        self,
        name: str,
        meaning: str,
        fields: str = "",
        sentence: str = "",
        *,
        from_peer: str = "",
        says: str | None = None,
        cases: tuple[Case, ...] = (),
        stream: str = "",
        shown: str = "",
        lasting: bool = False,
        alert: bool = False,
        routine: bool = False,
    ) -> str:
        """Declares a type, and returns its name. `fields` and `shown` add to the family's."""
        default = self.default
        declared = replace(
            default,
            name=name,
            meaning=meaning,
            stream=stream or default.stream,
            fields=(*default.fields, *fields.split()),
            lasting=lasting or default.lasting,
            shown=None if default.shown is None else default.shown.union(shown.split()),
            sentence=sentence,
            from_peer=from_peer,
            says=says,
            cases=cases,
            alert=alert,
            routine=routine,
        )
        self.types.append(declared)
        return name
