"""Reads large CBOR in slices. It only finds where entries end: `decode` still validates each run of them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import cbor2

from holon_protocol import limits
from holon_protocol.encoding import ARRAY, MAP, TEXT, decode_loosely, decode_part, head
from holon_protocol.errors import Invalid
from holon_protocol.slices import SLICE, Branch, Run, descend

_BYTES, _TAG = 2, 6  # major types
_FEW_ITEMS = 32


def _fixed(first: int) -> tuple[int, int] | None:
    """The size of an item's head, or of all of a scalar, and by how many it changes the items still due."""
    major, low = first >> 5, first & 31
    if low < 24 and major != _TAG:
        return (1 + low, -1) if major in (_BYTES, TEXT) else (1, {ARRAY: low, MAP: 2 * low}.get(major, 0) - 1)
    return (1 + (1 << low - 24), -1) if major in (0, 1, 7) and low < 28 else None


_FIXED = tuple(map(_fixed, range(256)))


def is_light(data: bytes) -> bool:
    """Whether it is quickly decoded in one go: it is short, or it has few items, however long."""
    if len(data) <= SLICE:
        return True
    at = 0
    with suppress(Invalid):
        for _ in range(_FEW_ITEMS):
            if (at := _step_over(data, at)) >= len(data):
                return True
    return False


def from_cbor(data: bytes, *, strict: bool = True) -> Branch | None:
    """None unless it holds a list or a map.

    Reading it raises Invalid wherever `decode` would. If not `strict`, it does so wherever `decode_loosely`
    would, and also for what `cbor2.dumps` never writes, such as a length that is left open.
    """
    return _Reader(data, strict).whole() if data and data[0] >> 5 in (ARRAY, MAP) else None


def _head(data: bytes, at: int) -> tuple[int, int, int]:
    """An item's major type, its number, and where its head ends."""
    if at >= len(data):
        raise Invalid("malformed", "not strict CBOR: it ends too soon")
    major, low = divmod(data[at], 32)
    if major == _TAG or low >= 28:
        raise Invalid("malformed", "not strict CBOR: a tag, or an item of no stated length")
    if low < 24:
        return major, low, at + 1
    end = at + 1 + (1 << low - 24)
    return major, int.from_bytes(data[at + 1 : end]), end


def _step_over(data: bytes, at: int) -> int:
    """Past a scalar, or past the head of a container."""
    major, number, end = _head(data, at)
    return end + number if major in (_BYTES, TEXT) else end


def _small_entries(data: bytes, at: int, wanted: int, width: int) -> tuple[int, int]:
    """How many whole entries of `width` items lie within a slice, and where they end."""
    stop = min(at + SLICE, len(data))
    count, end, due = 0, at, width
    while at < stop:
        if fixed := _FIXED[data[at]]:
            at += fixed[0]
            due += fixed[1]
        else:
            major, number, at = _head(data, at)
            if major in (ARRAY, MAP):
                due += (number if major == ARRAY else 2 * number) - 1
            else:
                at, due = at + number, due - 1
        if not due and at <= stop:
            count, end, due = count + 1, at, width
            if count == wanted:
                break
    return count, end


class _Keys:
    """Checks the keys of a map from one run to the next. The decoder has checked them within each."""

    def __init__(self, strict: bool) -> None:
        self._strict, self._last, self._seen = strict, b"", set[Any]()

    def take(self, keys: list[Any]) -> None:
        if not self._strict:
            if not self._seen.isdisjoint(keys):
                raise Invalid("malformed", "a key comes twice")
            self._seen.update(keys)
        elif cbor2.dumps(keys[0]) > self._last:  # for text, the order of the bytes is the canonical one
            self._last = cbor2.dumps(keys[-1])
        else:
            raise Invalid("malformed", "not in deterministic encoding")


class _Reader:
    def __init__(self, data: bytes, strict: bool) -> None:
        self._data, self._strict, self._at = data, strict, 0

    def whole(self) -> Branch:
        branch = self._branch(None, limits.DEPTH)
        return branch._replace(parts=chain(branch.parts, self._end()))

    def _end(self) -> Iterator[Run]:
        if self._at != len(self._data):
            raise Invalid("malformed", "not in deterministic encoding")
        yield from ()

    def _branch(self, key: str | None, levels: int) -> Branch:
        start = self._at
        major, count, self._at = _head(self._data, start)
        if self._data[start : self._at] != head(major, count):
            raise Invalid("malformed", "not in deterministic encoding")
        if count and not levels:
            raise Invalid("over-deep", "not strict CBOR: it is nested too deeply")
        kind = list if major == ARRAY else dict
        return Branch(kind, self._parts(major, count, levels), key, is_sorted=self._strict)

    def _parts(self, major: int, left: int, levels: int) -> Iterator[Run | Branch]:
        keys = _Keys(self._strict)
        while left:
            count, end = _small_entries(self._data, self._at, left, 2 if major == MAP else 1)
            part = self._run(major, count, end, levels) if count else self._large_entry(major, levels)
            left -= count or 1
            if major == MAP:
                keys.take(list(part.values) if isinstance(part, Run) else [part.key])
            yield from [part] if isinstance(part, Run) else descend(list if major == ARRAY else dict, part)

    def _large_entry(self, major: int, levels: int) -> Run | Branch:
        data, value_at = self._data, self._at
        if major == MAP:
            if _head(data, value_at)[0] != TEXT:
                raise Invalid("malformed", "a map key is not text")
            value_at = _step_over(data, value_at)
        if _head(data, value_at)[0] not in (ARRAY, MAP):
            return self._run(major, 1, _step_over(data, value_at), levels)
        key = self._run(ARRAY, 1, value_at, 1).values[0] if major == MAP else None
        return self._branch(key, levels - 1)

    def _run(self, major: int, count: int, end: int, levels: int) -> Run:
        entries, self._at = self._data[self._at : end], end
        if not self._strict:
            return Run(decode_loosely(head(major, count) + entries))
        values, is_plain = decode_part(head(major, count) + entries, levels)
        return Run(values, entries if is_plain else None)
