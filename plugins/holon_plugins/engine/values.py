"""Converts between JSON data and WIT values.

wasmtime-py wraps an integer that is out of range, and refuses an int for a float. So each WIT type also
gives a shape, and only a value that was checked against it is lowered.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from wasmtime import component as wit

from holon_plugins.errors import Failure

_F32_MAX = 3.4028234663852886e38
_INTEGERS: dict[type, tuple[int, int]] = {
    **{kind: (0, 2**bits - 1) for kind, bits in {wit.U8: 8, wit.U16: 16, wit.U32: 32, wit.U64: 64}.items()},
    **{
        k: (-(2**bits), 2**bits - 1) for k, bits in {wit.S8: 7, wit.S16: 15, wit.S32: 31, wit.S64: 63}.items()
    },
}
_PLAIN: dict[type, dict[str, Any]] = {
    wit.Bool: {"type": "boolean"},
    wit.String: {"type": "string"},
    wit.Char: {"type": "string", "minLength": 1, "maxLength": 1},
    **{kind: {"type": "integer", "minimum": a, "maximum": b} for kind, (a, b) in _INTEGERS.items()},
}
# Types can share their parts, so a small component can name one that is huge when written out.
_PARTS = 2000


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Codec:
    shape: dict[str, Any]
    lower: Callable[[Any], Any] = _same
    lift: Callable[[Any], Any] = _same


def python_name(name: str) -> str:
    return name.replace("-", "_")


def _object(fields: dict[str, Codec]) -> dict[str, Any]:
    properties = {python_name(name): each.shape for name, each in fields.items()}
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


class Codecs:
    """Makes the codecs of one component."""

    def __init__(self) -> None:
        self._parts = 0

    def result(self, kind: wit.ValType | None) -> Codec:
        """A function's own `result` gives its value, or fails with its error."""
        if not isinstance(kind, wit.ResultType):
            return self.of(kind)
        ok, err = self.of(kind.ok), self.of(kind.err)

        def lift(result: wit.Variant) -> Any:
            if result.tag == "err":
                raise Failure("exception", f"It returned the error {str(err.lift(result.payload))[:2000]}")
            return ok.lift(result.payload)

        return Codec(ok.shape, lift=lift)

    def of(self, kind: wit.ValType | None) -> Codec:
        self._parts += 1
        if self._parts > _PARTS:
            raise Failure("invalid", f"Its types have more than {_PARTS:,} parts. Simplify them.")
        match kind:
            case None:
                return Codec({"type": "null"})
            case _ if type(kind) in _PLAIN:
                return Codec(_PLAIN[type(kind)])
            case wit.F32() | wit.F64():
                most = _F32_MAX if isinstance(kind, wit.F32) else sys.float_info.max
                return Codec({"type": "number", "minimum": -most, "maximum": most}, float)
            case wit.EnumType():
                return Codec({"enum": kind.names})
            case wit.FlagsType():
                return Codec({"type": "array", "items": {"enum": kind.names}}, set, sorted)
            case wit.ListType():
                return self._list(kind.element)
            case wit.TupleType():
                return self._tuple([self.of(each) for each in kind.elements])
            case wit.RecordType():
                return self._record({name: self.of(each) for name, each in kind.fields})
            case wit.OptionType() if not isinstance(kind.payload, wit.OptionType):
                return self._option(self.of(kind.payload))
            case wit.ResultType():
                return self._variant({"ok": self.of(kind.ok), "err": self.of(kind.err)})
            case wit.VariantType():
                return self._variant({name: self.of(each) for name, each in kind.cases})
        fix = "Resources, streams, futures and an option of an option have no JSON form."
        raise Failure("invalid", f"One of its functions uses a {type(kind).__name__}. {fix}")

    def _list(self, element: wit.ValType) -> Codec:
        item = self.of(element)
        collect: Callable[[Any], Any] = bytes if isinstance(element, wit.U8) else list
        return Codec(
            {"type": "array", "items": item.shape},
            lambda value: collect(map(item.lower, value)),
            lambda value: list(map(item.lift, value)),
        )

    def _tuple(self, items: list[Codec]) -> Codec:
        size = {"minItems": len(items), "maxItems": len(items)}
        return Codec(
            {"type": "array", "prefixItems": [each.shape for each in items], **size},
            lambda value: tuple(item.lower(each) for item, each in zip(items, value, strict=True)),
            lambda value: [item.lift(each) for item, each in zip(items, value, strict=True)],
        )

    def _record(self, fields: dict[str, Codec]) -> Codec:
        return Codec(
            _object(fields),
            lambda value: SimpleNamespace(**{k: f.lower(value[python_name(k)]) for k, f in fields.items()}),
            lambda value: {python_name(k): f.lift(getattr(value, k)) for k, f in fields.items()},
        )

    def _option(self, some: Codec) -> Codec:
        return Codec(
            {"anyOf": [some.shape, {"type": "null"}]},
            lambda value: wit.Variant("none") if value is None else wit.Variant("some", some.lower(value)),
            lambda value: None if value.tag == "none" else some.lift(value.payload),
        )

    def _variant(self, cases: dict[str, Codec]) -> Codec:
        def lower(value: dict[str, Any]) -> wit.Variant:
            tag = next(tag for tag in cases if python_name(tag) in value)
            return wit.Variant(tag, cases[tag].lower(value[python_name(tag)]))

        return Codec(
            {"anyOf": [_object({tag: each}) for tag, each in cases.items()]},
            lower,
            lambda value: {python_name(value.tag): cases[value.tag].lift(value.payload)},
        )
