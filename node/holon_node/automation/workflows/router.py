"""Finds who wants an event, in a time that does not grow with the number of those who do not.

Each subscription is indexed in a bucket, by its type and its most selective condition. One that has only
conditions such as `contains` cannot be indexed by them, and is tested against each event of its type.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from holon_node.automation.workflows.conditions import at, is_number
from holon_node.automation.workflows.subscriptions import RawEvent, Subscription

Listener = str | int  # a group by its name, or a run by its id

_By = Literal["task", "value", "upper", "lower", "stream", "type"]
_BOUNDS: dict[str, _By] = {"below": "upper", "at_most": "upper", "above": "lower", "at_least": "lower"}
_TYPES = 1024  # code may make up types without end


class _Label(NamedTuple):
    pattern: str
    by: _By
    path: str = ""


def _places(subscription: Subscription) -> list[tuple[_Label, Hashable]]:
    pattern = subscription.type or "*"
    if subscription.task is not None:
        return [(_Label(pattern, "task"), subscription.task)]
    tests = [
        (path, name, operand)
        for path, wanted in subscription.where.items()
        for name, operand in (wanted.items() if isinstance(wanted, dict) else [("is", wanted)])
    ]
    for path, name, operand in tests:
        values = operand if name == "one_of" else [operand]
        if name in ("is", "one_of") and not any(isinstance(each, dict | list) for each in values):
            return [(_Label(pattern, "value", path), each) for each in values]
    for path, name, operand in tests:
        if name in _BOUNDS:
            return [(_Label(pattern, _BOUNDS[name], path), operand)]
    return [(_Label(pattern, "stream" if subscription.stream else "type"), subscription.stream)]


class _Bucket:
    def __init__(self, label: _Label) -> None:
        self._label = label
        self.listeners: dict[Any, dict[Listener, None]] = {}
        self.bounds: list[float] | None = None  # sorted when next needed

    def keys_for(self, event: RawEvent) -> Sequence[Hashable]:
        _, by, path = self._label
        if by == "stream":
            return event.streams
        if by in ("task", "type"):
            return (event.task if by == "task" else None,)
        value = at(event.data, path)
        if by == "value":
            return () if isinstance(value, (dict, list)) else (value,)
        if not is_number(value):
            return ()
        if self.bounds is None:
            self.bounds = sorted(self.listeners)
        if by == "upper":
            return self.bounds[bisect_left(self.bounds, value) :]
        return self.bounds[: bisect_right(self.bounds, value)]


class Router:
    def __init__(self) -> None:
        self.listeners: dict[Listener, Sequence[Subscription]] = {}
        self._buckets: dict[_Label, _Bucket] = {}
        self._by_type: dict[str, list[_Bucket]] = {}

    def listen(self, listener: Listener, subscriptions: Sequence[Subscription]) -> None:
        """Replaces what it listened for."""
        for label, key in {place for each in self.listeners.pop(listener, ()) for place in _places(each)}:
            bucket = self._buckets[label]
            del bucket.listeners[key][listener]
            if not bucket.listeners[key]:
                del bucket.listeners[key]
                bucket.bounds = None
        for label, key in (place for each in subscriptions for place in _places(each)):
            if label not in self._buckets:
                self._buckets[label] = _Bucket(label)
                self._by_type.clear()
            self._buckets[label].listeners.setdefault(key, {})[listener] = None
            self._buckets[label].bounds = None
        if subscriptions:
            self.listeners[listener] = subscriptions

    def wanting(self, event: RawEvent) -> Iterator[Listener]:
        for bucket in self._buckets_for(event.type):
            for key in bucket.keys_for(event):
                for listener in bucket.listeners.get(key, ()):
                    if any(each.may_match(event) for each in self.listeners[listener]):
                        yield listener

    def _buckets_for(self, event_type: str) -> list[_Bucket]:
        if (found := self._by_type.get(event_type)) is None:
            if len(self._by_type) >= _TYPES:
                self._by_type.clear()
            found = self._by_type[event_type] = [
                bucket
                for (pattern, _, _), bucket in self._buckets.items()
                if pattern == event_type or (pattern[-1] == "*" and event_type.startswith(pattern[:-1]))
            ]
        return found
