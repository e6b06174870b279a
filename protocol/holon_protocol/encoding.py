"""Deterministic CBOR: each value has one encoding, and every other is refused."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

import cbor2

from holon_protocol import limits
from holon_protocol.errors import Invalid
from holon_protocol.packed import Packed

TEXT, ARRAY, MAP = 3, 4, 5  # major types

_SCALARS = frozenset({str, bytes, int, bool, type(None)})
_LOOSE_DEPTH = 400
# The same few maps make up nearly all traffic.
_ordered_keys: set[tuple[str, ...]] = set()


class _NoTags(Mapping[int, Any]):
    """Claims every tag. cbor2's `tag_hook` would miss its built-in ones, such as regexes."""

    def __getitem__(self, tag: int) -> Any:
        raise ValueError(f"tag {tag} is not allowed")

    def __iter__(self) -> Iterator[int]:
        return iter(())

    def __len__(self) -> int:
        return 0


class _BlankTags(_NoTags):
    """Reads every tagged item as None."""

    def __getitem__(self, tag: int) -> Any:
        return lambda *_: None


_NO_TAGS = _NoTags()
_BLANK_TAGS = _BlankTags()


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def encode(value: object) -> bytes:
    # cbor2 sorts keys length-first, which is RFC 8949's order as long as all keys are text. Sorting
    # takes it four times as long, so the busiest maps are built in order and skip that.
    if _is_in_order((value,)):
        return cbor2.dumps(value)
    return cbor2.dumps(value, canonical=True, default=_splice)


def _splice(encoder: cbor2.CBOREncoder, value: object) -> None:
    if type(value) is not Packed:
        raise cbor2.CBOREncodeError(f"cannot encode type {type(value).__name__}")
    encoder.write(value.canonical)


def encode_both(value: object) -> tuple[bytes, bytes]:
    """The stored encoding, with keys in their given order, and the deterministic one."""
    stored = cbor2.dumps(value)
    return stored, stored if _is_in_order((value,)) else cbor2.dumps(value, canonical=True)


def head(major: int, count: int) -> bytes:
    """What starts a text, an array or a map of that length."""
    number = cbor2.dumps(count)
    return bytes([major << 5 | number[0]]) + number[1:]


def decode(data: bytes) -> Any:
    return decode_part(data, limits.DEPTH)[0]


def decode_part(data: bytes, levels: int) -> tuple[Any, bool]:
    """A value that nests at most `levels` deep, and whether `cbor2.dumps` writes just these bytes for it."""
    try:
        value = cbor2.loads(
            data,
            allow_duplicate_keys=False,
            allow_indefinite=False,
            max_depth=levels,
            semantic_decoders=_NO_TAGS,
        )
    except (cbor2.CBORError, ValueError) as error:
        # Only the start is cbor2's own: the rest can quote the peer's bytes.
        reason = "over-deep" if str(error).startswith("maximum container nesting") else "malformed"
        raise Invalid(reason, f"not strict CBOR: {error}") from None
    in_order = _is_in_order((value,))
    if not in_order:
        _check_types((value,))
    # Catches trailing bytes, unsorted keys and numbers that are longer than they need be.
    if cbor2.dumps(value, canonical=not in_order) != data:
        raise Invalid("malformed", "not in deterministic encoding")
    return value, in_order


def first_item(data: bytes) -> bytes:
    """The encoded item that `data` starts with, whatever follows it."""
    try:
        value = cbor2.loads(data, allow_indefinite=False, max_depth=limits.DEPTH, semantic_decoders=_NO_TAGS)
        item = data[: len(cbor2.dumps(value))]
    except (cbor2.CBORError, ValueError):
        raise Invalid("malformed", "it does not start with strict CBOR") from None
    decode(item)
    return item


def decode_loosely(data: bytes) -> Any:
    """One item in any encoding, with no key twice. For events, which are hashed as they are."""
    # cbor2 ignores what follows an item. Nothing can hold its own hash, so that marks the true end.
    end = digest(data)
    try:
        value, following = cbor2.loads(
            b"\x82" + data + cbor2.dumps(end),
            allow_duplicate_keys=False,
            max_depth=_LOOSE_DEPTH + 1,
            semantic_decoders=_BLANK_TAGS,
        )
    except (cbor2.CBORError, ValueError):
        raise Invalid("malformed", "the event cannot be read") from None
    if following != end:
        raise Invalid("malformed", "bytes follow the event")
    return value


def _is_in_order(values: Any) -> bool:
    """True only if all are plain types whose plain encoding is already the deterministic one."""
    for value in values:
        kind = type(value)
        if kind in _SCALARS:
            continue
        if kind is dict:
            keys = tuple(value)
            if not ((keys in _ordered_keys or _are_in_order(keys)) and _is_in_order(value.values())):
                return False
        elif kind is not list or (value and not _is_in_order(value)):
            return False
    return True


def _are_in_order(keys: tuple[Any, ...]) -> bool:
    previous = -1, ""
    for key in keys:
        if type(key) is not str or not key.isascii() or (len(key), key) < previous:
            return False
        previous = len(key), key
    if len(keys) <= 16 and previous[0] <= 32:
        if len(_ordered_keys) >= 256:
            _ordered_keys.clear()
        _ordered_keys.add(keys)
    return True


def _check_types(values: Any) -> None:
    for value in values:
        kind = type(value)
        if kind in _SCALARS:
            continue
        if kind is dict:
            for key in value:
                if type(key) is not str:
                    raise Invalid("malformed", "a map key is not text")
            _check_types(value.values())
        elif kind is list:
            _check_types(value)
        elif kind is not float or not math.isfinite(value):
            raise Invalid("malformed", "a value is neither a finite number nor a plain type")
