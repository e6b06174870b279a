"""Finds a time in a history."""

from datetime import datetime

from holon_node.core.events import Filter, older
from holon_node.core.history import head
from holon_node.core.steps import Scope


def first_from(scope: Scope, time: datetime) -> int:
    """The number of the first event at or after that time, by bisection over the events that are kept."""
    low, high = 1, head(scope).seq + 1
    while low < high:
        middle = (low + high) // 2
        if (event := next(older(scope, Filter(), middle + 1), None)) is None or event.time < time:
            low = middle + 1
        else:
            high = event.seq
    return low
