"""How a feature tells retention which events it still needs."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Pinned:
    after: int | None = None  # every event after this one, as for a cursor
    events: Collection[int] = ()


@dataclass(frozen=True, slots=True)
class Expired:
    """An event that all of its streams have let go, as `Feature.needs` and `Feature.tidies` see it."""

    seq: int
    type: str
    task: str | None
    signed: bytes | None  # the header of the envelope that it sent or came in
    through: int  # its streams have let go of every event of theirs up to this one
