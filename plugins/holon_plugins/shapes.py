"""The types of arguments and results: a closed part of JSON Schema.

A plugin writes its own schemas, so there are no references to follow and no patterns to match, and
each check has a budget.
"""

from __future__ import annotations

import json
import math
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

STEPS = 500_000

_PYTHON_NAMES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_CLASSES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "array": (list,),
    "object": (dict,),
}


class Shape(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, defer_build=True)

    type: Literal["string", "integer", "number", "boolean", "null", "array", "object"] | None = None
    enum: list[str | int | bool | None] | None = None
    anyOf: list[Shape] | None = None
    minimum: int | float | None = None
    maximum: int | float | None = None
    minLength: int | None = None
    maxLength: int | None = None
    items: Shape | None = None
    prefixItems: list[Shape] | None = None
    minItems: int | None = None
    maxItems: int | None = None
    properties: dict[str, Shape] | None = None
    required: list[str] | None = None
    additionalProperties: Shape | Literal[False] | None = None

    def __str__(self) -> str:
        """As a Python programmer would write it."""
        if self.enum is not None:
            return " | ".join(map(repr, self.enum))
        if self.anyOf is not None:
            return " | ".join(map(str, self.anyOf))
        if self.prefixItems is not None:
            return f"tuple[{', '.join(map(str, self.prefixItems))}]"
        if self.type == "array":
            return f"list[{self.items or 'Any'}]"
        if self.properties is not None:
            required = self.required or ()
            fields = (f"{k}{'' if k in required else '?'}: {each}" for k, each in self.properties.items())
            return f"{{{', '.join(fields)}}}"
        if self.type == "object":
            return f"dict[str, {self.additionalProperties or 'Any'}]"
        return _PYTHON_NAMES.get(self.type or "", "Any")


class Mismatch(ValueError):
    pass


class _TooMuch(Exception):
    pass


def check(shape: Shape, value: Any, place: str) -> None:
    """Raises Mismatch, which names the part of `place` that does not fit."""
    try:
        _Check().of(shape, value, place)
    except _TooMuch:
        raise Mismatch(f"{place} has too many parts to check ({STEPS:,}); pass it in pieces") from None


class _Check:
    def __init__(self) -> None:
        self._steps = 0

    def of(self, shape: Shape, value: Any, place: str) -> None:
        self._steps += 1 + len(shape.enum or ()) // 8 + len(shape.required or ()) // 8
        if self._steps > STEPS:
            raise _TooMuch
        # By class and not isinstance, because True is not an integer here.
        if (shape.type is not None and type(value) not in _CLASSES[shape.type]) or (
            shape.enum is not None and not any(type(e) is type(value) and e == value for e in shape.enum)
        ):
            raise _Unlike(shape, value, place)
        if shape.anyOf is not None:
            self._any_of(shape, shape.anyOf, value, place)
        if type(value) in (int, float):
            if type(value) is float and not math.isfinite(value):
                raise Mismatch(f"{place} must be a finite number, not {value}")
            _within(value, shape.minimum, shape.maximum, place)
        elif isinstance(value, str):
            _within(len(value), shape.minLength, shape.maxLength, f"the length of {place}")
        elif isinstance(value, list):
            self._list(shape, value, place)
        elif isinstance(value, dict):
            self._dict(shape, value, place)

    def _any_of(self, shape: Shape, members: list[Shape], value: Any, place: str) -> None:
        nearest: list[Mismatch] = []
        for member in members:
            try:
                return self.of(member, value, place)
            except Mismatch as mismatch:
                if not (isinstance(mismatch, _Unlike) and mismatch.place == place):
                    nearest.append(mismatch)
        raise nearest[0] if len(nearest) == 1 else _Unlike(shape, value, place)

    def _list(self, shape: Shape, value: list[Any], place: str) -> None:
        _within(len(value), shape.minItems, shape.maxItems, f"the length of {place}")
        first = shape.prefixItems or []
        for index, item in enumerate(value if shape.items else value[: len(first)]):
            if (inner := first[index] if index < len(first) else shape.items) is not None:
                self.of(inner, item, f"{place}[{index}]")

    def _dict(self, shape: Shape, value: dict[str, Any], place: str) -> None:
        known = shape.properties or {}
        for key in shape.required or ():
            if key not in value:
                raise Mismatch(f"{place} lacks the key {key!r}")
        if not known and shape.additionalProperties is None:
            return
        for key, item in value.items():
            inner = known.get(key, shape.additionalProperties)
            if inner is False:
                raise Mismatch(f"{place} has the unknown key {key[:40]!r}")
            self.of(inner or _ANY, item, f"{place}.{key[:40]}")


class _Unlike(Mismatch):
    """Worded only if it is shown, since a union discards most of them."""

    def __init__(self, shape: Shape, value: Any, place: str) -> None:
        self.shape, self.value, self.place = shape, value, place

    def __str__(self) -> str:
        given = json.dumps(self.value, ensure_ascii=False)
        return f"{self.place} must be {self.shape}, not {given if len(given) <= 60 else given[:57] + '...'}"


def _within(number: float, least: float | None, most: float | None, what: str) -> None:
    if least is not None and number < least:
        raise Mismatch(f"{what} must be at least {least}, not {number}")
    if most is not None and number > most:
        raise Mismatch(f"{what} must be at most {most}, not {number}")


_ANY = Shape.model_construct()
