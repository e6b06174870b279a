"""Reads rows backwards from a cursor, and passes over those that are pruned or damaged."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

from holon_node.core import history
from holon_node.core.damage import Damaged
from holon_node.core.errors import HolonError
from holon_node.core.events import kept_event
from holon_node.core.steps import Event, Scope
from holon_node.core.tables import Table, decoded, key_range, number_key
from holon_node.work.tasks import Record, records

T = TypeVar("T")

# The work between two pauses, which is a few milliseconds.
SLICE_ROWS = 100
SLICE_BYTES = 512 * 1024


def keys_before(
    scope: Scope, table: Table[Any], before: bytes | None, prefix: bytes = b""
) -> Iterator[bytes]:
    """Last first. Use it up, or drop it, before the next await."""
    start, stop = key_range(scope.prefix + prefix, None)
    stop = stop if before is None else start + before
    return (key[len(start) :] for key, _ in scope.runtime.store.scan(table.name, start, stop, True))


def seqs_before(scope: Scope, index: bytes, before: int | None) -> Iterator[int]:
    keys = keys_before(scope, history.INDEX, None if before is None else number_key(before), index)
    return map(int.from_bytes, keys)


def seqs_after(scope: Scope, index: bytes, after: int) -> Iterator[int]:
    return (int.from_bytes(key) for key, _ in scope.scan(history.INDEX, index, after=number_key(after)))


def has_type(scope: Scope, seq: int, event_type: str) -> bool:
    """Without reading the event."""
    return scope.get(history.INDEX, history.by_type(event_type) + number_key(seq)) is not None


def event_and_size(scope: Scope, seq: int) -> tuple[Event | None, int]:
    with suppress(HolonError):
        return kept_event(scope, seq), len(scope.get(history.EVENTS, number_key(seq)) or b"")
    return None, 0


def event(scope: Scope, seq: int | None) -> Event | None:
    with suppress(HolonError):
        return kept_event(scope, seq) if seq else None
    return None


def content(scope: Scope, table: Table[T], task: str) -> T | None:
    with suppress(Damaged):
        return scope.get(table, task.encode())
    return None


def task(scope: Scope, key: bytes) -> Record | None:
    """Past the row cache, so that a walk over old tasks does not push the busy ones out of it."""
    with suppress(Damaged):
        raw = scope.runtime.store.get(records.TASKS.name, scope.prefix + key)
        return None if raw is None else decoded(records.TASKS, raw)
    return None
