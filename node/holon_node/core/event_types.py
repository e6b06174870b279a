"""How a feature declares the types of event that it records, in its `events.py`.

A family is the first word of a type: `task` in `task.offered`. Only the node may record events of a declared
family. Retention, the dashboard's redaction and sentences, and the manual's reference read the declarations.
Recording does not, so it costs nothing. The test suite fails when a recorded event does not fit its type.

A sentence is a template that the dashboard's page fills in. `{name}` is a field of the event's data,
`{seconds:span}` is one in a format of `page/sentences.js`, and `[...]` is left out if its field is empty.
"""

from dataclasses import dataclass, field

EVERY_FIELD = "*"


@dataclass(frozen=True, kw_only=True)
class EventType:
    name: str
    meaning: str  # one line, for the manual
    stream: str
    fields: tuple[str, ...]  # the keys that its data may have
    lasting: bool  # it is never pruned
    shown: frozenset[str] | None  # the fields that a login below the owner's may see; None for all
    personal: bool  # in the history of their own holon, a person sees every field
    sentence: str = ""  # without one, the page shows the type's name in words
    from_peer: str = ""  # the sentence instead, when the event came from the peer that it names
    alert: bool = False  # it may also be in the stream `alerts`
    routine: bool = False  # the History page does not count it as notable, unless it is an alert


@dataclass(frozen=True)
class Family:
    """Event types with the same first word, and what holds for all of them. Spaces separate field names."""

    name: str
    stream: str
    fields: str = ""
    shown: str = ""
    lasting: bool = False
    personal: bool = False
    types: list[EventType] = field(default_factory=list)

    def add(
        self,
        name: str,
        meaning: str,
        fields: str = "",
        sentence: str = "",
        *,
        from_peer: str = "",
        stream: str = "",
        shown: str = "",
        lasting: bool = False,
        alert: bool = False,
        routine: bool = False,
    ) -> str:
        """Declares a type, and returns its name. `fields` and `shown` add to the family's."""
        seen = frozenset(f"{self.shown} {shown}".split())
        declared = EventType(
            name=name,
            meaning=meaning,
            stream=stream or self.stream,
            fields=tuple(f"{self.fields} {fields}".split()),
            lasting=lasting or self.lasting,
            shown=None if EVERY_FIELD in seen else seen,
            personal=self.personal,
            sentence=sentence,
            from_peer=from_peer,
            alert=alert,
            routine=routine,
        )
        self.types.append(declared)
        return name
