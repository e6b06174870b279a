"""Finds who wants an event, in a time that does not grow with the number of those who do not."""

from collections.abc import Hashable, Iterator, Sequence

from holon_node.workflows.conditions import at
from holon_node.workflows.subscriptions import Seen, Subscription

Listener = str | int  # a group by its name, or a run by its id

_Shelf = tuple[str, str]  # a type or a prefix, and the field that tells its subscriptions apart
_TASK, _STREAM, _NOTHING = "\0task", "\0stream", "\0"


def _place(subscription: Subscription) -> tuple[_Shelf, Hashable]:
    pattern = subscription.type or "*"
    if subscription.task is not None:
        return (pattern, _TASK), subscription.task
    for path, wanted in subscription.where.items():
        if not isinstance(wanted, dict):
            return (pattern, path), wanted
    return ((pattern, _STREAM), subscription.stream) if subscription.stream else ((pattern, _NOTHING), None)


class Router:
    def __init__(self) -> None:
        self.listeners: dict[Listener, Sequence[Subscription]] = {}
        self._shelves: dict[_Shelf, dict[Hashable, dict[Listener, None]]] = {}
        self._by_type: dict[str, list[_Shelf]] = {}

    def listen(self, listener: Listener, subscriptions: Sequence[Subscription]) -> None:
        """Replaces what it listened for."""
        for shelf, value in set(map(_place, self.listeners.pop(listener, ()))):
            del self._shelves[shelf][value][listener]
            if not self._shelves[shelf][value]:
                del self._shelves[shelf][value]
        for shelf, value in map(_place, subscriptions):
            if shelf not in self._shelves:
                self._by_type.clear()
            self._shelves.setdefault(shelf, {}).setdefault(value, {})[listener] = None
        if subscriptions:
            self.listeners[listener] = subscriptions

    def wanting(self, event: Seen) -> Iterator[Listener]:
        for shelf in self._shelves_for(event.type):
            for value in _values(event, shelf[1]):
                for listener in self._shelves[shelf].get(value, ()):
                    if any(each.may_match(event) for each in self.listeners[listener]):
                        yield listener

    def _shelves_for(self, event_type: str) -> list[_Shelf]:
        if (found := self._by_type.get(event_type)) is None:
            if len(self._by_type) >= 1024:  # code may make up types without end
                self._by_type.clear()
            found = self._by_type[event_type] = [
                (pattern, field)
                for pattern, field in self._shelves
                if pattern == event_type or (pattern[-1] == "*" and event_type.startswith(pattern[:-1]))
            ]
        return found


def _values(event: Seen, field: str) -> Sequence[Hashable]:
    if field == _STREAM:
        return event.streams
    value = None if field == _NOTHING else event.task if field == _TASK else at(event.data, field)
    return () if isinstance(value, dict | list) else (value,)
