"""Converts a large value, a slice at a time, into packed data, Python objects or JSON."""

import heapq
from collections.abc import Iterator, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import cbor2
from pydantic import BaseModel
from pydantic_core import to_json

from holon_protocol import limits
from holon_protocol.cbor_slices import from_cbor, is_light
from holon_protocol.encoding import ARRAY, MAP, decode, encode, encode_both, head
from holon_protocol.errors import NotAllowed
from holon_protocol.packed import Packed, Unfit
from holon_protocol.slices import SLICE, Branch, Run, Sliced, from_value, weight
from holon_protocol.values import PAYLOAD, Value, check_data

_OUTLINED_LEVELS = 3  # a condition can look this deep into packed data, and step over what is large there


class Fields(NamedTuple):
    """The shape of a map. Each field has a shape of its own: PAYLOAD, Fields, Each, or None for any other."""

    shapes: Mapping[str, Any]
    drops_others: bool = False


class Each(NamedTuple):
    """The shape of a list."""

    shape: Any


class RepeatedKey(Exception):
    """JSON gave a key twice, after its first value had already been packed."""


_FIELDS: dict[type[BaseModel], Fields] = {}


def fields_of(model: type[BaseModel]) -> Fields:
    """Where a model has payloads, and that a Value ignores the keys which it does not know."""
    return _FIELDS.get(model) or _FIELDS.setdefault(model, _fields_of(model))


def _fields_of(model: type[BaseModel]) -> Fields:
    shapes = {
        name: PAYLOAD if PAYLOAD in field.metadata else _shape_of(field.annotation)
        for name, field in model.model_fields.items()
    }
    return Fields(shapes, issubclass(model, Value) and model.model_config.get("extra") == "ignore")


def _shape_of(hint: Any) -> Any:
    origin, inner = get_origin(hint), [each for each in get_args(hint) if each not in (NoneType, ...)]
    if origin is Annotated:
        return PAYLOAD if PAYLOAD in inner[1:] else _shape_of(inner[0])
    if origin in (Union, UnionType) and len(inner) == 1:
        return _shape_of(inner[0])
    if origin in (list, tuple) and len(inner) == 1:
        return (shape := _shape_of(inner[0])) and Each(shape)
    if isinstance(hint, type) and issubclass(hint, BaseModel):
        fields = fields_of(hint)
        return fields if fields.drops_others or any(fields.shapes.values()) else None
    return None


def payload_weight(value: Any, shape: Any) -> int:
    """The weight of all list and map payloads in a value. Counting stops soon after a slice."""
    if shape is PAYLOAD:
        return weight(value) if isinstance(value, (list, dict)) else 0
    total = 0
    if type(shape) is Fields and type(value) is dict:
        for name, inner in shape.shapes.items():
            if inner and (field := value.get(name)) is not None:
                total += payload_weight(field, inner)
    elif type(shape) is Each and type(value) in (list, tuple):
        for item in value[:SLICE]:
            size = payload_weight(item, shape.shape)
            # Packing a batch of small payloads costs more than it saves, until they add up to many slices.
            if (total := total + (size if size > SLICE else size // 8)) > SLICE:
                break
    return total


def decode_shaped(data: bytes, shape: Any) -> Sliced[Any]:
    """As `decode`, but with its payloads packed, and without what the shape ignores."""
    branch = None if is_light(data) else from_cbor(data)
    yield min(len(data), SLICE)
    return (yield from gather(decode(data) if branch is None else branch, shape))


def gather(source: Any, shape: Any) -> Sliced[Any]:
    """The value that a branch holds, with its payloads packed. `source` may also be a plain value."""
    if shape is PAYLOAD and isinstance(source, Branch | list | dict):
        return (yield from pack(source))
    if type(source) is Branch:
        kind, parts = source.kind, source.parts
    elif (type(source), type(shape)) in ((list, Each), (tuple, Each), (dict, Fields)):
        kind = dict if type(source) is dict else list
        parts = iter([Run(kind(source))])
    else:
        return source
    whole = kind()
    for part in parts:
        if kind is list:
            yield from _gather_items(whole, part, shape.shape if type(shape) is Each else None)
        else:
            yield from _gather_fields(whole, part, shape if type(shape) is Fields else Fields({}))
        yield SLICE if type(source) is Branch else 1
    return whole


def _gather_items(whole: list[Any], part: Run | Branch, shape: Any) -> Sliced[None]:
    if isinstance(part, Run) and shape is None:
        whole += part.values
    else:
        for item in part.values if isinstance(part, Run) else [part]:
            whole.append((yield from gather(item, shape)))


def _gather_fields(whole: dict[Any, Any], part: Run | Branch, fields: Fields) -> Sliced[None]:
    for key, value in part.values.items() if isinstance(part, Run) else [(part.key, part)]:
        if (shape := fields.shapes.get(key)) is not None or type(value) is Branch:
            if key in fields.shapes or not fields.drops_others:
                whole[key] = yield from gather(value, shape)
        elif key in fields.shapes or not fields.drops_others:
            whole[key] = value


def pack(source: Branch | list[Any] | dict[Any, Any]) -> Sliced[Packed | Unfit]:
    """Raises NotAllowed as soon as it is clear that no envelope or event could hold the data."""
    try:
        if not isinstance(source, Branch):
            if (size := weight(source)) <= SLICE:
                yield size
                return Packed(*encode_both(check_data(source)))
            check_size(size - 1)
            source = from_value(source)
        return (yield from _pack(source, 0, 0))
    except ValueError as error:
        return Unfit(str(error))


def check_size(least_bytes: int) -> None:
    if least_bytes > limits.BODY_BYTES:
        raise NotAllowed(f"it takes at least {least_bytes:,} bytes, and {limits.BODY_BYTES:,} is the limit")


def _pack(branch: Branch, depth: int, earlier_bytes: int) -> Sliced[Packed]:
    major, count = ARRAY if branch.kind is list else MAP, 0
    check_data(branch.kind(), depth)
    check_size(earlier_bytes + branch.length)
    stored, canonical, size = bytearray(), list[bytes](), earlier_bytes
    unsorted: list[list[bytes]] = []  # the entries of a map, by runs that are each in order
    spans = []
    for part in branch.parts:
        if isinstance(part, Branch):
            key = b"" if major == ARRAY else encode(check_data({part.key: 0}, depth))[1:-1]
            inner = yield from _pack(part, depth + 1, size)
            entries, plain, wire = 1, key + inner.stored, key + inner.canonical
            spans.append((len(stored) + len(key), len(stored) + len(plain), inner.spans))
            sorted_run = [wire]
        else:
            values = check_data(part.values, depth)
            entries, start = len(values), len(head(major, len(values)))
            if part.encoded is None:
                plain, wire = (each[start:] for each in encode_both(values))
            else:
                plain = wire = part.encoded
            if major == MAP and not branch.is_sorted:
                sorted_run = sorted(encode({key: value})[1:] for key, value in values.items())
        count, size = count + entries, size + len(wire)
        check_size(size)
        stored += plain
        if major == MAP and not branch.is_sorted:
            unsorted.append(sorted_run)
        else:
            canonical.append(wire)
        yield SLICE
    merged = yield from _merge(unsorted)
    first = head(major, count)
    plain, wire = first + stored, b"".join([first, *canonical, merged])
    kept = spans if depth < _OUTLINED_LEVELS else []
    shifted = [(len(first) + start, len(first) + end, within) for start, end, within in kept]
    return Packed(plain, plain if wire == plain else wire, shifted)


def _merge(runs: list[list[bytes]]) -> Sliced[bytearray]:
    """An entry starts with its key, and for text the order of the encoded bytes is the canonical one."""
    merged, last_key = bytearray(), b"\xff"
    for number, entry in enumerate(heapq.merge(*runs), start=1):
        if entry.startswith(last_key):
            raise RepeatedKey
        last_key = cbor2.dumps(cbor2.loads(entry))  # which reads only the first item
        merged += entry
        if number % (SLICE // 4) == 0:
            yield SLICE
    return merged


def unpack(packed: Packed) -> Sliced[Any]:
    if is_light(packed.stored):
        yield min(len(packed.stored), SLICE)
        return packed.unpack()
    return (yield from gather(from_cbor(packed.stored, strict=False), None))


def as_json(packed: Packed) -> Iterator[bytes]:
    """Each piece is at most a slice of work."""
    branch = None if is_light(packed.stored) else from_cbor(packed.stored, strict=False)
    return iter([to_json(packed.unpack())]) if branch is None else _as_json(branch)


def _as_json(branch: Branch) -> Iterator[bytes]:
    separator, closing = (b"[", b"]") if branch.kind is list else (b"{", b"}")
    for part in branch.parts:
        if isinstance(part, Branch):
            yield separator + (b"" if branch.kind is list else to_json(part.key) + b":")
            yield from _as_json(part)
        else:
            yield separator + to_json(part.values)[1:-1]
        separator = b","
    yield closing if separator == b"," else separator + closing
