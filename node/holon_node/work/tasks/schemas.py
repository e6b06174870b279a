"""Checks a task's input or result against a JSON Schema.

The check runs inside the writer, on text that a peer chose. So patterns go to an engine that takes
linear time: with Python's, an innocent one can take years. The library loads when first needed.
"""

import json
from collections.abc import Callable
from functools import cached_property, lru_cache, reduce
from operator import getitem
from typing import TYPE_CHECKING, Any, NoReturn

import msgspec

from holon_node.core.errors import HolonError
from holon_node.work.tasks import schema_cost
from holon_protocol.packed import Packed, unpacked

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_LONGEST = 300
_CHECKED_BYTES = 256 * 1024


def check_schema(schema: Any, of: str = "result") -> None:
    try:
        _compile(schema)
    except ValueError as error:
        raise HolonError(
            "invalid",
            f"The {of} schema is not valid at {_describe(error)}.",
            'Write JSON Schema, like {"type": "object"}, with no look-around or back-reference in a pattern.',
        ) from None


def mismatch(schema: Any, result: Any) -> str | None:
    try:
        _compile(unpacked(schema)).validate(unpacked(result))
    except ValueError as error:
        return _describe(error)
    return None


def checker(schema: Any) -> Callable[[Any], bool]:
    """For a schema of our own that checks many values. Raises ValueError if it is not valid."""
    return _compile(schema).is_valid


def own_input_mismatch(schema: Any, input: Any) -> str | None:
    wrong = [mismatch(schema, each) for each in _readings(schema, input)]
    return wrong[-1] if all(wrong) else None


def _readings(schema: dict[str, Any], input: Any) -> list[Any]:
    """No input stands for an empty object, or for null, though not where null would slip past `required`."""
    if input is None:
        return [{}] if "required" in schema else [None, {}]
    return [unpacked(input)]


class _PeersSchema:
    def __init__(self, encoded: bytes) -> None:
        self._schema = msgspec.json.decode(encoded)
        self.cost = schema_cost.Cost(self._schema)

    @cached_property
    def validator(self) -> "Validator | None":
        """Ask for it only if `cost` allows. None if the schema is broken."""
        from jsonschema_rs import RegexOptions, validator_for

        patterns = RegexOptions(size_limit=schema_cost.PATTERN_BYTES)
        try:
            return validator_for(
                self._schema, retriever=_fetch_nothing, pattern_options=patterns, validate_formats=False
            )
        except ValueError:
            return None


_prepared = lru_cache(maxsize=4)(_PeersSchema)  # few, since the patterns of one may take megabytes


def input_mismatch(schema: dict[str, Any] | None, input: Any) -> str | None:
    """For a schema that a peer wrote. If it is broken, or could take long, it finds nothing wrong."""
    if schema is None or (isinstance(input, Packed) and len(input.stored) > _CHECKED_BYTES):
        return None
    readings, prepared = _readings(schema, input), _prepared(msgspec.json.encode(schema))
    if not all(map(prepared.cost.is_quick, readings)) or (validator := prepared.validator) is None:
        return None
    from jsonschema_rs import ValidationError

    try:
        if not any(map(validator.is_valid, readings)):
            validator.validate(readings[-1])
    except ValidationError as error:
        return _describe(inner := _innermost(error), _titled(schema, inner))
    return None


def _titled(schema: Any, error: Any) -> str | None:
    """If what the value missed has a title like "an integer", that says more than its pattern does."""
    if not error.schema_path or error.schema_path[-1] not in ("pattern", "type"):
        return None
    try:
        title = reduce(getitem, error.schema_path[:-1], schema)["title"]
    except (LookupError, TypeError):
        return None
    is_phrase = isinstance(title, str) and title.startswith(("a ", "an "))
    return f"{json.dumps(error.instance, ensure_ascii=False)} is not {title}" if is_phrase else None


def _innermost(error: Any) -> Any:
    """Of the alternatives that a value missed, the one that got furthest into it has the useful path."""
    missed = [_innermost(each) for branch in getattr(error.kind, "context", ()) for each in branch]
    return max([*missed, error], key=lambda each: len(each.instance_path))


def _compile(schema: Any) -> "Validator":
    from jsonschema_rs import RegexOptions, validator_for

    if not isinstance(schema, dict | bool):
        raise ValueError("it must be an object")
    return validator_for(schema, retriever=_fetch_nothing, pattern_options=RegexOptions())


def _fetch_nothing(uri: str) -> NoReturn:
    raise ValueError("it would not be fetched; put it under $defs")


def _describe(error: ValueError, message: str | None = None) -> str:
    parts = (
        f"[{part}]" if isinstance(part, int) else f".{part}" for part in getattr(error, "instance_path", ())
    )
    message = message or getattr(error, "message", str(error))
    return f"${''.join(parts)[:_LONGEST]}: {message[-_LONGEST:]}"
