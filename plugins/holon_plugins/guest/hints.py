"""Turns Python annotations into the manifest's types, and checked JSON back into what they name."""

import dataclasses
import types
import typing
from typing import Any, Literal, get_args, get_origin, get_type_hints

_SIMPLE = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_UNIONS = (typing.Union, types.UnionType)


def shape_of(hint: Any, within: tuple[Any, ...] = ()) -> dict[str, Any]:
    origin, members = get_origin(hint) or hint, get_args(hint)
    if hint in within:
        raise TypeError(f"{hint.__name__} contains itself; use Any for the inner part")
    if hint is Any or hint is object:
        return {}
    if hint is None or (isinstance(hint, type) and hint in _SIMPLE):
        return {"type": _SIMPLE[hint or type(None)]}
    if hasattr(hint, "__value__"):  # a `type` statement
        return shape_of(hint.__value__, (*within, hint))
    if origin is Literal:
        return {"enum": list(members)}
    if origin in _UNIONS:
        return {"anyOf": [shape_of(each, within) for each in members]}
    if origin is tuple and members and members[-1] is not ...:
        items = [shape_of(each, within) for each in members]
        return {"type": "array", "prefixItems": items, "minItems": len(items), "maxItems": len(items)}
    if origin in (list, tuple):
        return {"type": "array", "items": shape_of(members[0], within) if members else {}}
    if origin is dict and (not members or members[0] is str):
        return {"type": "object", "additionalProperties": shape_of(members[1], within) if members else {}}
    if typing.is_typeddict(hint) or dataclasses.is_dataclass(hint):
        fields = {name: shape_of(each, (*within, hint)) for name, each in get_type_hints(hint).items()}
        required = [name for name in fields if _is_required(hint, name)]
        return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}
    raise TypeError(
        f"{getattr(hint, '__name__', hint)} cannot cross as JSON; use str, int, float, bool, None, Any, "
        "Literal, list, tuple, dict[str, ...], a TypedDict, a dataclass, or a union of them"
    )


def _is_required(record: Any, name: str) -> bool:
    if dataclasses.is_dataclass(record):
        field = record.__dataclass_fields__[name]
        return field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
    # Under `from __future__ import annotations`, __required_keys__ overlooks both marks.
    mark = get_origin(get_type_hints(record, include_extras=True)[name])
    return mark is typing.Required or (mark is not typing.NotRequired and name in record.__required_keys__)


def revive(hint: Any, value: Any) -> Any:
    """The host has already checked that the value fits."""
    hint = getattr(hint, "__value__", hint)
    origin, members = get_origin(hint) or hint, get_args(hint)
    if origin in _UNIONS:
        return next((revive(each, value) for each in members if _resembles(each, value)), value)
    if hint is float:
        return float(value)
    if origin is tuple and members and members[-1] is not ...:
        return tuple(map(revive, members, value))
    if origin in (list, tuple):
        return origin(revive(members[0], each) for each in value) if members else origin(value)
    if origin is dict and members:
        return {key: revive(members[1], each) for key, each in value.items()}
    if typing.is_typeddict(hint) or dataclasses.is_dataclass(hint):
        hints = get_type_hints(hint)
        return hint(**{key: revive(hints[key], each) for key, each in value.items()})
    return value


def _resembles(hint: Any, value: Any) -> bool:
    """Only lists and dicts are rebuilt, so only they need to find their member of a union."""
    shape = shape_of(hint)
    if isinstance(value, list):
        return shape.get("type") == "array" and shape.get("minItems", len(value)) == len(value)
    if not isinstance(value, dict) or shape.get("type") != "object":
        return False
    return set(shape.get("required", ())) <= set(value) <= set(shape.get("properties", value))
