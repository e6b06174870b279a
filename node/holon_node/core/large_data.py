"""Runs the work on large data in slices, so that timers, and with them each timed "off", stay on time."""

import secrets
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import trio
from pydantic import BaseModel

from holon_node.core.errors import HolonError
from holon_protocol import payloads
from holon_protocol.errors import NotAllowed
from holon_protocol.packed import Packed, any_is_packed
from holon_protocol.slices import SLICE, Sliced

T = TypeVar("T")

_SCALARS = frozenset({str, int, float, bool, type(None)})
_Path = tuple[str | int, ...]


async def in_slices(work: Sliced[T]) -> T:
    """Every other task gets a turn after each slice. Work of less than one slice never pauses."""
    done = 0
    try:
        while True:
            done += next(work)
            if done >= SLICE:
                done = 0
                await trio.lowlevel.checkpoint()
    except StopIteration as end:
        result: T = end.value
        return result


def packing(work: Sliced[T]) -> Sliced[T]:
    """Wraps the packing of an operation's arguments, so that the caller is told when they are too large."""
    try:
        return (yield from work)
    except NotAllowed as error:
        raise HolonError(
            "invalid", f"That is too large to send or to record: {error}.", "Split it."
        ) from None


def unpacking(result: T, maps: int = 1) -> Sliced[T]:
    """Turns what is packed in a report into plain values, in place. It looks `maps` plain maps deep."""
    for holder, path in list(_packed_in(result, (), maps)) if any_is_packed() else ():
        holder[path[-1]] = yield from payloads.unpack(holder[path[-1]])
    return result


def as_data(report: BaseModel) -> dict[str, Any]:
    """Dumps a report as JSON-compatible data, and leaves its Packed values as they are."""
    data = report.model_dump(mode="json", context=lambda _: None)
    for holder, path in _packed_in(report, (), 1) if any_is_packed() else ():
        copy: Any = data
        for key in path[:-1]:
            copy = copy[key]
        copy[path[-1]] = holder[path[-1]]
    return data


def _packed_in(value: Any, path: _Path, maps: int) -> Iterator[tuple[dict[Any, Any], _Path]]:
    """Packed data lies in a report's field or among an event's data, and never inside other data."""
    if isinstance(value, list | tuple) and value and isinstance(value[0], BaseModel):
        for index, each in enumerate(value):
            yield from _packed_in(each, (*path, index), maps)
    elif (is_report := isinstance(value, BaseModel)) or (type(value) is dict and maps):
        holder: Any = vars(value) if is_report else value
        for key, each in holder.items():
            if type(each) is Packed:
                yield holder, (*path, key)
            elif type(each) not in _SCALARS:
                yield from _packed_in(each, (*path, key), maps if is_report else maps - 1)


async def write_json(dump: Callable[..., bytes]) -> bytes:
    """`dump` writes JSON. Like pydantic's, it takes a `context`, which it calls for each packed part."""
    if not any_is_packed():
        return dump()
    mark, found = secrets.token_hex(16), list[Packed]()  # no text in the answer can have guessed it

    def stand_in(packed: Packed) -> str:
        found.append(packed)
        return mark

    return await in_slices(_spliced(dump(context=stand_in).split(f'"{mark}"'.encode()), found))


def _spliced(around: list[bytes], found: list[Packed]) -> Sliced[bytes]:
    whole = bytearray(around[0])
    for packed, after in zip(found, around[1:], strict=True):
        for piece in payloads.as_json(packed):
            whole += piece
            yield len(piece)
        whole += after
    return bytes(whole)
