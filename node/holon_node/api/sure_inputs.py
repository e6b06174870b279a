"""A JSON Schema that passes only inputs that pydantic is sure to take, so that a node may accept them.

It is the opposite of `accepted_inputs.py`: where it cannot tell, it passes nothing, and the program judges.
So it knows only the plain types, which have no validator and no constraint.
"""

from collections.abc import Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

Schema = dict[str, Any]

_DRAFT = "http://json-schema.org/draft-04/schema#"  # in later ones 1e30 is an integer, which pydantic denies
_NOTHING: Schema = {"not": {}}
_TYPES = (
    (str, "string"),
    (int, "integer"),
    (float, "number"),
    (bool, "boolean"),
    (list, "array"),
    (dict, "object"),
    (None, "null"),
    (NoneType, "null"),
)


def surely_accepted(hints: Mapping[str, Any], required: Sequence[str]) -> Schema | None:
    """For a function with those parameters. None if it would pass no input at all."""
    properties = {name: _schema(hint) for name, hint in hints.items()}
    if any(properties[name] == _NOTHING for name in required):
        return None
    schema = {"$schema": _DRAFT, "type": "object", "properties": properties, "additionalProperties": False}
    return schema | ({"required": list(required)} if required else {})


def _schema(hint: Any) -> Schema:
    origin, inner = get_origin(hint), get_args(hint)
    if hint is Any:
        return {}
    if origin is Union or origin is UnionType:
        choices = [_schema(each) for each in inner]
        return _NOTHING if _NOTHING in choices else {"anyOf": choices}  # a validator in one may raise
    if origin is list and len(inner) == 1:
        return _holding("array", "items", _schema(inner[0]))
    if origin is dict and len(inner) == 2 and inner[0] is str:
        return _holding("object", "additionalProperties", _schema(inner[1]))
    if origin is Literal and all(type(each) is str for each in inner):
        return {"enum": list(inner)}
    return next(({"type": name} for kind, name in _TYPES if hint is kind), _NOTHING)


def _holding(container: str, keyword: str, items: Schema) -> Schema:
    return _NOTHING if items == _NOTHING else {"type": container, keyword: items}
