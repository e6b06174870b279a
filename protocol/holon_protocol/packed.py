"""Large data that stays encoded while it passes through a node.

Two megabytes of CBOR can hold two million lists, which take 150 MB as Python objects and seconds to check or
copy. A node seldom looks inside the data that it carries, so it checks that once, in slices, and then keeps
the bytes. `payloads.py` makes a Packed. Code that does look inside calls `unpacked`.
"""

from collections.abc import ItemsView, KeysView, Sequence
from typing import Any
from weakref import WeakValueDictionary

import cbor2
from pydantic_core import SchemaSerializer, core_schema

# Where a list or a map lies in the bytes of what holds it: its start, its end, and the spans within it.
Span = Sequence[Any]

_STAND_IN = 65_000  # a tag that no data has
_alive: "WeakValueDictionary[int, Packed]" = WeakValueDictionary()


def _serialize(packed: "Packed", info: core_schema.SerializationInfo) -> Any:
    """A writer that will splice the data in by itself passes a function as the context."""
    return packed.unpack() if info.context is None else info.context(packed)


class Packed:
    """A list or a map that has passed `check_data`."""

    __slots__ = ("__weakref__", "_canonical", "_outline", "_unpacked", "spans", "stored")
    # So pydantic writes the data itself, wherever it meets one in a field of any type.
    __pydantic_serializer__ = SchemaSerializer(
        core_schema.any_schema(
            serialization=core_schema.plain_serializer_function_ser_schema(_serialize, info_arg=True)
        )
    )

    def __init__(self, stored: bytes, canonical: bytes | None = None, spans: Sequence[Span] = ()) -> None:
        self.stored = stored  # as `cbor2.dumps` writes it: keys in their given order, and floats in full
        self._canonical = canonical
        self.spans = spans  # of the large lists and maps in it
        self._unpacked: Any = None
        self._outline: Any = None
        _alive[id(self)] = self

    def __eq__(self, other: object) -> bool:
        return type(other) is Packed and other.stored == self.stored

    def unpack(self) -> Any:
        """A new copy, made in one go. `payloads.unpack` makes it in slices."""
        return cbor2.loads(self.stored)

    @property
    def canonical(self) -> bytes:
        if self._canonical is None:
            self._canonical = cbor2.dumps(self.unpack(), canonical=True)
        return self._canonical

    @property
    def shared(self) -> Any:
        """Unpacked once for all who only read it."""
        if self._unpacked is None:
            self._unpacked = self.unpack()
        return self._unpacked

    @property
    def outline(self) -> Any:
        """As `shared`, but the large lists and maps in it are still packed."""
        if self._outline is None:
            self._outline = load_around(self.stored, self.spans) if self.spans else self.shared
        return self._outline

    # All the data of an event can be one packed map, which its readers use as they would a dict.

    def get(self, key: str, default: Any = None) -> Any:
        return unpacked(self.outline.get(key, default)) if self.may_have_key(key) else default

    def keys(self) -> KeysView[str]:
        return dict.keys(self.outline)

    def items(self) -> ItemsView[str, Any]:
        return dict.items(self.shared)

    def __getitem__(self, key: str) -> Any:
        return unpacked(self.outline[key])

    def __contains__(self, key: str) -> bool:
        return self.may_have_key(key) and key in self.outline

    def may_have_key(self, key: str) -> bool:
        """At any depth. It unpacks nothing."""
        return cbor2.dumps(key) in self.stored


class Unfit:
    """Stands in for large data that `check_data` refused, so that validation reports it in the usual way."""

    def __init__(self, problem: str) -> None:
        self.problem = problem


def load_around(encoded: bytes, spans: Sequence[Span]) -> Any:
    """Decodes all but what lies in the spans, which becomes packed."""
    pieces, at = [], 0
    for number, (start, end, _) in enumerate(spans):
        pieces += [encoded[at:start], cbor2.dumps(cbor2.CBORTag(_STAND_IN, number))]
        at = end

    def packed(tag: cbor2.CBORTag, _: bool) -> Packed:
        start, end, within = spans[tag.value]
        return Packed(encoded[start:end], spans=within)

    return cbor2.loads(b"".join([*pieces, encoded[at:]]), tag_hook=packed)


def unpacked(value: Any) -> Any:
    """The value itself, unless it is packed. The caller must not alter the result."""
    return value.shared if type(value) is Packed else value


def any_is_packed() -> bool:
    """Nearly always False, and then no value needs to be searched for packed parts."""
    return bool(_alive)
