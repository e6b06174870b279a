"""Decides whether checking a value against somebody else's JSON Schema is sure to be quick.

The validator cannot be interrupted, and thirty definitions that each refer twice to the next would keep it
busy for minutes. So this walks every pair of a subschema and a value that the validator could visit, with
no short cuts, and gives up when its allowance is spent. It also gives up on keywords that it cannot follow.
"""

import math
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import msgspec

STEPS = 10_000
PATTERNS = 32
PATTERN_BYTES = 256 * 1024  # compiled

_BYTES_PER_STEP = 256
_STATES_PER_STEP = 200  # of a pattern, each tried on one character
_NESTING = 100
_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
_FOR_ITEMS = ("items", "prefixItems", "additionalItems", "contains")
_LISTINGS = ("enum", "const", "not", "required", "dependentRequired", "dependencies")
_UNFOLLOWED = ("$dynamicRef", "$recursiveRef", "unevaluatedProperties", "unevaluatedItems")


class _TooCostly(Exception):
    pass


class Cost:
    """What is known of one schema before there is a value."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema = schema
        walk = _Walk(schema)
        try:
            walk.compile(schema, frozenset())
        except _TooCostly:
            walk.steps = math.inf
        self._steps, self._steps_per_byte = walk.steps, walk.steps_per_byte

    def is_quick(self, value: Any) -> bool:
        if self._steps + self._steps_per_byte * _size(value) <= STEPS:
            return True
        try:
            _Walk(self._schema, self._steps).check(self._schema, value, 0)
        except _TooCostly:
            return False
        return True


def is_quick(schema: dict[str, Any], value: Any) -> bool:
    return Cost(schema).is_quick(value)


class _Walk:
    def __init__(self, root: dict[str, Any], steps: float = 0.0) -> None:
        self._root = root
        self.steps = steps
        # No less than `check` spends for each byte of a value, which spares small values that walk. Without
        # references, each subschema meets only parts of the value that do not overlap.
        self.steps_per_byte = 0.0
        self._patterns: set[str] = set()

    def _spend(self, steps: float) -> None:
        self.steps += steps
        if self.steps > STEPS:
            raise _TooCostly

    def _target(self, reference: Any) -> Any:
        if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
            raise _TooCostly
        found: Any = self._root
        for part in unquote(reference).split("/")[1:]:
            if (
                not isinstance(found, dict)
                or (key := part.replace("~1", "/").replace("~0", "~")) not in found
            ):
                raise _TooCostly
            found = found[key]
            self._check_base(found)
        return found

    def _check_base(self, schema: Any) -> None:
        """An id changes what the references below it mean."""
        is_inner = isinstance(schema, dict) and schema is not self._root
        if is_inner and any(isinstance(schema.get(key), str) for key in ("$id", "id")):
            raise _TooCostly

    def compile(self, schema: dict[str, Any], within: frozenset[int]) -> None:
        """Compiling visits every branch, whatever the value, and may copy what a reference names."""
        self._spend(1 + _size(schema.get("enum")) / _BYTES_PER_STEP)
        self._check_base(schema)
        self._patterns.update(_patterns(schema))
        if len(within) > _NESTING or len(self._patterns) > PATTERNS or schema.keys() & _UNFOLLOWED:
            raise _TooCostly
        for pattern in _patterns(schema):
            if re.search(r"\(\?[^:<P]", pattern):  # flags: folding the case of a wide class is very slow
                raise _TooCostly
            self._spend(_states(pattern) / 10 + len(pattern) + 100 * pattern.lower().count(r"\p"))
        self.steps_per_byte += (
            2 + _fixed_steps(schema) + sum(map(_states, _patterns(schema))) / _STATES_PER_STEP
        )
        if "$ref" in schema or schema.get("uniqueItems"):
            self.steps_per_byte = math.inf
        inner = [*_schemas(schema, *_IN_PLACE, *_FOR_ITEMS, "additionalProperties", "propertyNames")]
        inner += _named(schema, *_BY_NAME)
        if "$ref" in schema and isinstance(target := self._target(schema["$ref"]), dict):
            inner.append(target)
        within |= {id(schema)}
        for each in inner:
            if id(each) not in within:
                self.compile(each, within)

    def check(self, schema: Any, value: Any, nesting: int) -> None:
        if nesting > _NESTING:  # such as a schema that is only a reference to itself
            raise _TooCostly
        # Any failure may copy the value, and the subschema, into its error.
        self._spend(1 + _size(value) / _BYTES_PER_STEP)
        if not isinstance(schema, dict):
            return
        self._spend(_fixed_steps(schema))
        if schema.get("uniqueItems") and isinstance(value, list):
            self._spend(len(value) * _size(value) / _BYTES_PER_STEP)
        texts = [value] if isinstance(value, str) else value if isinstance(value, dict) else ()
        for pattern in _patterns(schema):
            self._spend(_states(pattern) * sum(len(each) + 1 for each in texts) / _STATES_PER_STEP)
        for inner, part in self._pairs(schema, value):
            self.check(inner, part, nesting + 1)

    def _pairs(self, schema: dict[str, Any], value: Any) -> Iterator[tuple[Any, Any]]:
        if "$ref" in schema:
            yield self._target(schema["$ref"]), value
        for each in (*_schemas(schema, *_IN_PLACE), *_named(schema, "dependentSchemas", "dependencies")):
            yield each, value
        if isinstance(value, list):
            yield from ((each, item) for each in _schemas(schema, *_FOR_ITEMS) for item in value)
        elif isinstance(value, dict):
            self._spend(len(value) / 10)
            known = found if isinstance(found := schema.get("properties"), dict) else {}
            yield from ((known[key], item) for key, item in value.items() if key in known)
            for each in (*_schemas(schema, "additionalProperties"), *_named(schema, "patternProperties")):
                yield from ((each, item) for item in value.values())
            yield from ((each, key) for each in _schemas(schema, "propertyNames") for key in value)


def _fixed_steps(schema: dict[str, Any]) -> float:
    """For each value that meets it. `multipleOf` may be worked out in fractions of any length."""
    return sum(_size(schema[key]) for key in schema.keys() & _LISTINGS) / 100 + 50 * ("multipleOf" in schema)


def _schemas(schema: dict[str, Any], *keywords: str) -> Iterator[dict[str, Any]]:
    for keyword in schema.keys() & keywords:
        for each in given if isinstance(given := schema[keyword], list) else [given]:
            yield each if isinstance(each, dict) else {}


def _named(schema: dict[str, Any], *keywords: str) -> Iterator[dict[str, Any]]:
    for keyword in schema.keys() & keywords:
        for each in given.values() if isinstance(given := schema[keyword], dict) else ():
            yield each if isinstance(each, dict) else {}


def _patterns(schema: dict[str, Any]) -> list[str]:
    named = found if isinstance(found := schema.get("patternProperties"), dict) else ()
    return [each for each in (schema.get("pattern"), *named) if isinstance(each, str)]


def _states(pattern: str) -> int:
    """No fewer than a search can be in at once: counted repeats multiply, up to the compiled size."""
    counts = (max(1, int(each[:6])) for each in re.findall(r"(?<=[{,])\s*(\d+)", pattern))
    return max(len(pattern), min(len(pattern) * math.prod(counts), PATTERN_BYTES // 32))


def _size(value: Any) -> int:
    return len(msgspec.json.encode(value))
