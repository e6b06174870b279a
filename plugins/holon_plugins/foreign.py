"""Builds a typed Function from a JSON Schema that comes from outside, such as an MCP tool's.

What a Shape cannot say is left out, for the server to check. A schema may be anything, even invalid: the part
that cannot be read becomes Any.
"""

import keyword
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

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


def identifiers(names: Sequence[str]) -> list[str]:
    """One for each name. A name that is an identifier already keeps its spelling, wherever it stands."""
    unchanged = {each for each in names if identifier(each, ()) == each}
    words: list[str] = []
    for name in names:
        keeps = name in unchanged and name not in words
        words.append(name if keeps else identifier(name, {*unchanged, *words}))
    return words


def function_of(
    name: str, doc: str, effect: Effect, takes: Any, gives: Any
) -> tuple[Function, dict[str, str]]:
    """Also returns each parameter's original name, by the identifier that code writes."""
    found = _Reader(takes).fields(takes)
    properties, required = found.properties or {}, found.required
    listed = sorted(properties, key=lambda each: each not in required)[:_PARAMETERS]
    names = dict(zip(identifiers(listed), listed, strict=True))
    parameters, lines = [], [doc.strip()[:2500]]
    for word, given in names.items():
        schema = properties[given]
        default = schema.get("default") if isinstance(schema, dict) else None
        shape = _Reader(takes).shape(schema)
        parameters.append(
            Parameter(name=word, type=shape, required=given in required, default=_small(default))
        )
        if about := _part(schema, "description", str):
            lines.append(f"{word}: {about[:300]}")
    if unlisted := [each for each in properties if each not in listed]:
        lines.insert(1, f"It also takes: {', '.join(unlisted)[:1000]}")
    doc = "\n".join(lines).strip()[:4000]
    result = _Reader(gives).shape(gives["properties"]["result"] if is_wrapped(gives) else gives)
    function = Function(name=name, effect=effect, doc=doc, parameters=tuple(parameters), result=result)
    if unlisted or found.open or (found.properties is None and not found.closed):
        function = function.model_copy(update={"open": True})
    return function, names


def is_wrapped(schema: Any) -> bool:
    """A result that had to be an object, and so holds the real one under `result`."""
    return list(_part(schema, "properties", dict)) == ["result"] == _part(schema, "required", list)


def _part(schema: Any, key: str, kind: type) -> Any:
    found = schema.get(key) if isinstance(schema, dict) else None
    return found if isinstance(found, kind) else kind()


def _small(default: Any) -> Any:
    return default if isinstance(default, str | int | float) and len(str(default)) <= 100 else None


@dataclass
class _Fields:
    """The keys of an object, gathered from all the schemas that it is composed of."""

    properties: dict[str, Any] | None = None  # None if no schema lists any
    required: set[str] = field(default_factory=set)
    open: bool = False  # a schema invites other keys, or could not be read
    closed: bool = False  # a schema forbids them

    def include(self, other: "_Fields") -> None:
        if other.properties is not None:
            self.properties = self.properties or {}
            for key, schema in other.properties.items():
                known = self.properties.get(key)
                both = isinstance(known, dict) and isinstance(schema, dict)
                self.properties[key] = schema | known if both else known or schema
        self.required |= other.required
        self.open |= other.open
        self.closed |= other.closed


def _either(branches: Sequence[_Fields]) -> _Fields:
    """Every key of any branch, with any type that a branch gives it. It is required if all require it."""
    schemas: dict[str, list[Any]] = {}
    for branch in branches:
        for key, schema in (branch.properties or {}).items():
            if schema not in (known := schemas.setdefault(key, [])):
                known.append(schema)
    return _Fields(
        {key: each[0] if len(each) == 1 else {"anyOf": each} for key, each in schemas.items()} or None,
        set.intersection(*(each.required for each in branches)),
        open=any(each.open for each in branches),
    )


class _Reader:
    def __init__(self, root: Any) -> None:
        self._root = root
        self._parts = 0

    def _spent(self, depth: int) -> bool:
        self._parts += 1
        return depth > _DEPTH or self._parts > PARTS

    def _referred(self, reference: str) -> Any:
        """Follows a JSON Pointer within the schema. Nothing is ever fetched."""
        start, *steps = unquote(reference).split("/")
        found = self._root if start == "#" else None
        for step in steps:
            if isinstance(found, list):
                found = {str(index): each for index, each in enumerate(found)}
            found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
        return found

    def fields(self, schema: Any, depth: int = 0) -> _Fields:
        if self._spent(depth) or not isinstance(schema, dict):
            return _Fields(open=True)
        others = schema.get("additionalProperties", schema.get("unevaluatedProperties"))
        found = _Fields(
            dict(schema["properties"]) if isinstance(schema.get("properties"), dict) else None,
            open=others not in (None, False) or "patternProperties" in schema,
            closed=others is False,
        )
        if reference := _part(schema, "$ref", str):
            found.include(self.fields(self._referred(reference), depth + 1))
        for each in _part(schema, "allOf", list):
            found.include(self.fields(each, depth + 1))
        for key in ("anyOf", "oneOf"):
            if branches := _part(schema, key, list):
                either = _either([self.fields(each, depth + 1) for each in branches])
                # What one branch says of a key must not narrow the type that holds in all of them.
                for name, known in (found.properties or {}).items():
                    if known and either.properties:
                        either.properties.pop(name, None)
                found.include(either)
        conditional = [schema[key] for key in ("then", "else") if key in schema]
        for each in (*conditional, *_part(schema, "dependentSchemas", dict).values()):
            sometimes = self.fields(each, depth + 1)
            found.include(_Fields(dict.fromkeys(sometimes.properties or ()) or None, open=sometimes.open))
        if required := [each for each in _part(schema, "required", list) if isinstance(each, str)]:
            found.open |= depth == 0 and found.properties is None  # it names only what must be given
            found.include(_Fields(dict.fromkeys(required), set(required)))
        return found

    def shape(self, schema: Any, depth: int = 0) -> Shape:
        if self._spent(depth) or not isinstance(schema, dict):
            return Shape()
        if schema.get("nullable") is True:  # as OpenAPI spells it
            return Shape(anyOf=[self.shape(schema | {"nullable": False}, depth), Shape(type="null")])
        if reference := _part(schema, "$ref", str):
            return self.shape(self._referred(reference), depth + 1)
        if parts := _part(schema, "allOf", list):
            # A value fits every part, so any one of them is a true type for it. Objects add up.
            own = self.shape(schema | {"allOf": []}, depth + 1)
            shapes = (own, *(self.shape(each, depth + 1) for each in parts[:16]))
            first = next((each for each in shapes if each != Shape()), own)
            return self._object(schema, depth) if first.type == "object" else first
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
        if kind == "object":
            return self._object(schema, depth)
        return Shape.model_validate({"type": kind}) if kind in _TYPES else Shape()

    def _object(self, schema: Any, depth: int) -> Shape:
        found = self.fields(schema, depth)
        if not found.properties or len(found.properties) > 64:
            return Shape(type="object")
        inner = {key: self.shape(each, depth + 1) for key, each in found.properties.items()}
        return Shape(
            type="object", properties=inner, required=[key for key in inner if key in found.required]
        )
