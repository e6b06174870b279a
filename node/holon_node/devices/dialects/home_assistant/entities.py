"""An entity's id and its state, in the short form in which Home Assistant sends states and their changes."""

import re
from typing import Annotated, Any, Self

import msgspec
from pydantic import AfterValidator, BeforeValidator, Field

from holon_node.core.reports import clean_lower

UNAVAILABLE, UNKNOWN = "unavailable", "unknown"

# Home Assistant's own rule. One id that breaks it would have it refuse the subscription to all.
_ID = re.compile(r"[a-z0-9]+(_[a-z0-9]+)*\.[a-z0-9]+(_[a-z0-9]+)*")


def is_entity_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def _check_id(text: str) -> str:
    if not is_entity_id(text):
        raise ValueError(
            'give an entity\'s id, like "sensor.rain_rate"; `holon-node sensors --scan` lists them'
        )
    return text


EntityId = Annotated[str, Field(max_length=200), BeforeValidator(clean_lower), AfterValidator(_check_id)]


def domain_of(entity_id: str) -> str:
    return entity_id.partition(".")[0]


class _Additions(msgspec.Struct):
    state: str | None = msgspec.field(name="s", default=None)
    attributes: dict[str, Any] = msgspec.field(name="a", default_factory=dict)
    changed_s: float | None = msgspec.field(name="lc", default=None)
    updated_s: float | None = msgspec.field(name="lu", default=None)


class _Removals(msgspec.Struct):
    attributes: list[str] = msgspec.field(name="a", default_factory=list)


class Change(msgspec.Struct):
    additions: _Additions = msgspec.field(name="+", default_factory=_Additions)
    removals: _Removals = msgspec.field(name="-", default_factory=_Removals)


class Entity(msgspec.Struct, frozen=True):
    """Its times are by Home Assistant's clock."""

    state: str | None = msgspec.field(name="s", default=None)  # None if there is no such entity
    attributes: dict[str, Any] = msgspec.field(name="a", default_factory=dict)
    changed_s: float = msgspec.field(name="lc", default=0.0)  # when its state was set
    updated_s: float = msgspec.field(name="lu", default=0.0)  # when an attribute was, if that is later

    @property
    def is_available(self) -> bool:
        return self.state not in (None, UNAVAILABLE)

    @property
    def is_known(self) -> bool:
        return self.is_available and self.state != UNKNOWN

    @property
    def is_assumed(self) -> bool:
        return bool(self.attributes.get("assumed_state"))

    def after(self, change: Change) -> Self:
        added, removed = change.additions, set(change.removals.attributes)
        return type(self)(
            self.state if added.state is None else added.state,
            {key: each for key, each in self.attributes.items() if key not in removed} | added.attributes,
            added.changed_s or self.changed_s,
            added.updated_s or self.updated_s,
        )


class Changes(msgspec.Struct):
    """One event of `subscribe_entities`. The first adds all that exist."""

    added: dict[str, Entity] = msgspec.field(name="a", default_factory=dict)
    changed: dict[str, Change] = msgspec.field(name="c", default_factory=dict)
    removed: list[str] = msgspec.field(name="r", default_factory=list)
