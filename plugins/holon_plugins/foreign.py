"""Builds a typed Function from a JSON Schema that comes from outside, such as an MCP tool's.

What a Shape cannot say is left out, so a type here is never stricter than its schema.
"""

import keyword
import re
from collections.abc import Collection
from typing import Any

from holon_plugins.manifests import Effect, Function, Parameter
from holon_plugins.shapes import Shape

PARTS = 300  # of one type; the rest is Any

_DEPTH = 6
_PARAMETERS = 32
_TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")


def identifier(name: str, taken: Collection[str]) -> str:
    """Turns a name into a Python identifier that is not yet taken."""
    word = re.sub(r"\W", "_", name, flags=re.ASCII).lstrip("_")[:56]
    word = f"{word}_" if keyword.iskeyword(word) else word if word[:1].isalpha() else f"x{word}"
    spellings = (word if number == 1 else f"{word}_{number}" for number in range(1, len(taken) + 2))
    return next(each for each in spellings if each not in taken)


def function_of(
    name: str, doc: str, effect: Effect, takes: Any, gives: Any
) -> tuple[Function, dict[str, str]]:
    """Also returns each parameter's original name, by the identifier that code writes."""
    properties, required = _part(takes, "properties", dict), _part(takes, "required", list)
    names: dict[str, str] = {}
    parameters, lines = [], [doc.strip()[:2500]]
    for given in sorted(properties, key=lambda each: each not in required)[:_PARAMETERS]:
        names[word := identifier(given, names)] = given
        schema = properties[given]
        default = schema.get("default") if isinstance(schema, dict) else None
        shape = _Reader(takes).shape(schema)
        parameters.append(
            Parameter(name=word, type=shape, required=given in required, default=_small(default))
        )
        if about := _part(schema, "description", str):
            lines.append(f"{word}: {about[:300]}")
    doc = "\n".join(lines).strip()[:4000]
    result = _Reader(gives).shape(gives["properties"]["result"] if is_wrapped(gives) else gives)
    return Function(name=name, effect=effect, doc=doc, parameters=tuple(parameters), result=result), names


def is_wrapped(schema: Any) -> bool:
    """A result that had to be an object, and so holds the real one under `result`."""
    return list(_part(schema, "properties", dict)) == ["result"] == _part(schema, "required", list)


def _part(schema: Any, key: str, kind: type) -> Any:
    found = schema.get(key) if isinstance(schema, dict) else None
    return found if isinstance(found, kind) else kind()


def _small(default: Any) -> Any:
    return default if isinstance(default, str | int | float) and len(str(default)) <= 100 else None


class _Reader:
    def __init__(self, root: Any) -> None:
        self._root = root
        self._parts = 0

    def shape(self, schema: Any, depth: int = 0) -> Shape:
        self._parts += 1
        if not isinstance(schema, dict) or depth > _DEPTH or self._parts > PARTS:
            return Shape()
        if found := re.fullmatch(r"#/(\$defs|definitions)/(.+)", _part(schema, "$ref", str)):
            return self.shape(_part(self._root, found[1], dict).get(found[2]), depth + 1)
        options = [schema["const"]] if "const" in schema else _part(schema, "enum", list)
        if 0 < len(options) <= 50 and all(isinstance(each, str | int | None) for each in options):
            return Shape(enum=options)
        kind = schema.get("type")
        members = [schema | {"type": each} for each in kind] if isinstance(kind, list) else None
        if members := members or _part(schema, "anyOf", list) or _part(schema, "oneOf", list):
            return (
                Shape(anyOf=[self.shape(each, depth + 1) for each in members])
                if len(members) <= 16
                else Shape()
            )
        if kind == "array" and "items" in schema and "prefixItems" not in schema:
            return Shape(type="array", items=self.shape(schema["items"], depth + 1))
        if kind == "object" and 0 < len(properties := _part(schema, "properties", dict)) <= 64:
            inner = {key: self.shape(each, depth + 1) for key, each in properties.items()}
            required = [key for key in inner if key in _part(schema, "required", list)]
            return Shape(type="object", properties=inner, required=required)
        return Shape.model_validate({"type": kind}) if kind in _TYPES else Shape()
