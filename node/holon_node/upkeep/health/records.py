"""A concern as the table lists it, and as it is stored."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Literal

from holon_node.core.concerns import Level
from holon_node.core.tables import table_of
from holon_protocol.values import Items, Value

State = Literal["fine", "attention", "unknown"]
Slot = tuple[str, str]  # the holon that a concern is about, and its key

LEVELS: tuple[Level, ...] = ("problem", "unknown", "warning", "notice")  # the worst first


class Listed(Value):
    holon: str  # whose concern it is: the holon that lists it, a part, or a part of a part
    name: str
    key: str
    level: Level
    text: str
    fix: str = ""
    detail: str = ""
    since_ms: int
    via: Items[str] = ()  # the holons that passed it on, the nearest first. Empty for the holon's own
    told_by: str = ""  # our name for the first of those
    heard_ms: int | None = None  # when a part that no longer answers was last heard
    is_stale: bool = False  # it is the last that was heard, and may be over
    is_acknowledged: bool = False
    has_own_alert: bool = False
    has_own_all_clear: bool = False
    is_alerted_there: bool = False  # a holon on its way here sends alerts of it

    @property
    def slot(self) -> Slot:
        return self.holon, self.key

    @property
    def id(self) -> str:
        """Short enough to type, and the same on every node."""
        return sha256(row_key(self.slot)).hexdigest()[:6]

    @property
    def sentence(self) -> str:
        """A name that only a peer vouches for is shown with that peer's."""
        is_hearsay = bool(self.via) and self.via[0] != self.holon
        return f"{self.name}{f' (says {self.told_by})' if is_hearsay else ''}: {self.text}"


class Row(Value):
    """A concern whose opening is in the history. Its level is the worst that it has had."""

    concern: Listed
    opened: int  # the event
    is_flapping: bool = False  # it opened again soon after it had closed


ROWS = table_of("concerns", Row)


def row_key(slot: Slot) -> bytes:
    return " ".join(slot).encode()


def is_worse(level: Level, than: Level) -> bool:
    return LEVELS.index(level) < LEVELS.index(than)


def worst_first(concerns: Iterable[Listed]) -> list[Listed]:
    """What the owner has not acknowledged comes first, and at each level what is known to hold now."""
    return sorted(
        concerns,
        key=lambda each: (
            each.level == "notice",
            each.is_acknowledged,
            each.is_stale,
            LEVELS.index(each.level),
            each.since_ms,
        ),
    )


def state_of(concerns: Iterable[Listed]) -> State:
    levels = {each.level for each in concerns}
    return "attention" if levels & {"problem", "warning"} else "unknown" if "unknown" in levels else "fine"
