"""Reads a large list or map a few kilobytes at a time, so that the caller can do other work in between.

The decoders are written in C and Rust and hold the GIL, so a thread would not help. Instead a large value is
read as a Branch, whose parts are runs of small entries and further branches. Each run goes through the same
decoder as a small value does, so the rules are written once. The sources are `from_value` here,
`cbor_slices.py` and `json_slices.py`, and `payloads.py` consumes the parts.
"""

from collections.abc import Generator, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

# In encoded bytes, or in items, since an item takes at least one byte. It is about 5 ms of work at worst.
SLICE = 4096

# Work that pauses now and then. It yields how much it has done since the last pause, in the units of SLICE.
Sliced = Generator[int, None, T]


class Run(NamedTuple):
    values: Any  # a list or a dict, as its branch is
    encoded: bytes | None = None  # its entries, if they are known to be both canonical and in stored form


class Branch(NamedTuple):
    """Its parts can be read once, in order, and a branch among them only until the next part is taken."""

    kind: type
    parts: Iterator["Run | Branch"]
    key: Any = None  # in the map above
    length: int = 0  # how many entries it has at least
    is_sorted: bool = False  # its keys come in canonical order


def at_once(work: Sliced[T]) -> T:
    try:
        while True:
            next(work)
    except StopIteration as end:
        result: T = end.value
        return result


def descend(kind: type, branch: Branch) -> Iterator[Run | Branch]:
    yield branch
    for _ in branch.parts:  # what the consumer has left of it must still be well-formed
        yield Run(kind())


def weight(value: Any, limit: int = SLICE) -> int:
    """Roughly the work of encoding it. Counting stops above `limit`."""
    total, waiting = 1, [value]
    for each in waiting:
        if isinstance(each, str):
            total += len(each) >> 6
        elif isinstance(each, list | dict) and each:
            total += len(each)
            if total <= limit:
                waiting += each if isinstance(each, list) else chain(each, each.values())
        if total > limit:
            break
    return total


def from_value(value: list[Any] | dict[Any, Any], key: Any = None) -> Branch:
    # A copy, because its owner may change it between two slices.
    if isinstance(value, list):
        return Branch(list, _entries_of(list, value[:]), key, len(value))
    return Branch(dict, _entries_of(dict, dict(value).items()), key, len(value))


def _entries_of(kind: type, entries: Iterable[Any]) -> Iterator[Run | Branch]:
    run, total = [], 0
    for entry in entries:
        key, value = entry if kind is dict else (None, entry)
        size = weight(value) if value and isinstance(value, list | dict | str) else 1
        is_branch = size > SLICE and not isinstance(value, str)
        if not is_branch:
            run.append(entry)
            total += size + (len(key) >> 6) + 2 if isinstance(key, str) else size
        if is_branch or total >= SLICE:
            yield Run(kind(run))
            run, total = [], 0
        if is_branch:
            yield from_value(value, key)
    yield Run(kind(run))
