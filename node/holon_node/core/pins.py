"""How a feature tells retention which events it still needs."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Pinned:
    after: int | None = None  # every event after this one, as for a cursor
    events: Collection[int] = ()
