"""Which events a group or a wait wants, and reading the history for them."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple, Self

import cbor2
from pydantic import Field, model_validator

from holon_node.automation.workflows import conditions
from holon_node.automation.workflows.conditions import Conditions
from holon_node.automation.workflows.events import SKIPPED
from holon_node.core import history
from holon_node.core.damage import Damaged
from holon_node.core.events import Filter, fields_in
from holon_node.core.reports import Reference
from holon_node.core.steps import NODE, OWNER, Scope
from holon_node.core.strict_settings import Strict
from holon_node.core.tables import number_key
from holon_node.peering.connections import peers
from holon_node.upkeep.audit import Label, Pattern


class RawEvent(NamedTuple):
    """An event, decoded no further than matching needs."""

    seq: int
    time_ms: int
    type: str
    source: str
    streams: Sequence[str]
    task: str | None
    cause: dict[str, Any]
    data: dict[str, Any]


class SameAs(Strict):
    same_as: Annotated[str, Field(max_length=200)]


class Subscription(Strict):
    type: Pattern | None = None
    stream: Label | None = None
    source: Reference | None = None
    task: Label | None = None
    where: Annotated[Conditions, Field(default_factory=dict)]

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.type or self.stream or self.source or self.task):
            raise ValueError('name a type, a stream or a source; type = "*" takes every event')
        return self

    def references(self) -> list[str]:
        """The values of a run that it names."""
        return conditions.references(self.where)

    def may_match(self, event: RawEvent) -> bool:
        """All but the source, which can need the store."""
        return self._wrong_place(event) is None and conditions.holds(self.where, event.data)

    def matches(self, scope: Scope, event: RawEvent) -> bool:
        return self.may_match(event) and self._is_source(scope, event.source)

    def miss(self, scope: Scope, event: RawEvent) -> str | None:
        if place := self._wrong_place(event):
            return f"it takes only the {place} {getattr(self, place)}" if place != "run" else _ABOUT_RUNS
        if not self._is_source(scope, event.source):
            return f"it takes only the source {self.source}"
        return conditions.miss(self.where, event.data)

    def takes_type(self, event_type: str) -> bool:
        wanted = self.type or "*"
        return event_type.startswith(wanted[:-1]) if wanted[-1] == "*" else event_type == wanted

    def _wrong_place(self, event: RawEvent) -> str | None:
        if not self.takes_type(event.type):
            return "type"
        if self.stream is not None and self.stream not in event.streams:
            return "stream"
        if self.task not in (None, event.task):
            return "task"
        # Or any two groups that watch everything would wake each other for ever.
        if event.type.startswith("run.") and (
            event.type == SKIPPED or (self.type in (None, "*") and not self.stream)
        ):
            return "run"
        return None

    def _is_source(self, scope: Scope, source: str) -> bool:
        if self.source is None or self.source == source:
            return True
        if self.source in (OWNER, NODE) or self.source.startswith(
            ("group:", "plugin:", "person:", "token:", "webhook:")
        ):
            return False  # whatever a peer calls itself
        # A name that two peers claim means neither.
        return [each.id for each in peers.matching(scope, self.source)] == [source]


class Awaited(Subscription):
    """In a wait, `task = { same_as = "offer.id" }` names the task too."""

    task: Label | SameAs | None = None  # type: ignore[assignment]

    def references(self) -> list[str]:
        return super().references() + ([self.task.same_as] if isinstance(self.task, SameAs) else [])

    def bound(self, values: dict[str, Any]) -> Subscription:
        """Raises KeyError with a reference that has no value."""
        task = self.task
        if isinstance(task, SameAs):
            if not isinstance(found := conditions.at(values, task.same_as), str) or not 0 < len(found) <= 64:
                raise KeyError(task.same_as)
            task = found
        where = conditions.bound(self.where, values)
        return Subscription.model_construct(**{**dict(self), "task": task, "where": where})


_ABOUT_RUNS = "events about runs must be asked for by type or stream, and run.skipped wakes nothing"


def wants(scope: Scope, group: str, subscriptions: Sequence[Subscription], event: RawEvent) -> bool:
    is_own = event.type.startswith("run.") and event.data.get("group") == group
    return not is_own and any(each.matches(scope, event) for each in subscriptions)


def raw_event_at(scope: Scope, seq: int) -> RawEvent | None:
    """None if it has been pruned or is damaged."""
    try:
        return _decoded(scope, seq, scope.get(history.EVENTS, number_key(seq)))
    except Damaged:
        return None


def _decoded(scope: Scope, seq: int, stored: bytes | None) -> RawEvent | None:
    try:
        raw = fields_in(scope, seq, stored or b"")
        place = raw["type"], raw["source"], raw["streams"], raw.get("task")
        return RawEvent(seq, raw["time"], *place, raw.get("cause", {}), raw["data"])
    except (cbor2.CBORError, ValueError, TypeError, KeyError):
        return None


def candidates(
    scope: Scope, after: int, wanted: Sequence[Subscription] = ()
) -> Iterator[tuple[int, RawEvent | None]]:
    """Each event after `after` that might be wanted, once and in order. Use it up before the next await."""
    indexes = {Filter(each.type, each.stream, each.task).index for each in wanted}
    seq = after
    try:
        if len(indexes) == 1 and (index := indexes.pop()) is not None:
            for key, _ in scope.scan(history.INDEX, index, after=number_key(after)):
                yield (seq := int.from_bytes(key)), raw_event_at(scope, seq)
        else:
            for key, stored in scope.scan(history.EVENTS, after=number_key(after)):
                yield (seq := int.from_bytes(key)), _decoded(scope, seq, stored)
    except Damaged:  # one by one from here, or a bad page of old events would hold a group up for good
        for later in range(seq + 1, history.head(scope).seq + 1):
            yield later, raw_event_at(scope, later)
