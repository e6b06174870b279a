"""Checks a result against the JSON Schema that its requester gave.

The check runs inside the writer, on text that a peer chose. So patterns go to an engine that takes
linear time: with Python's, an innocent one can take years. The library loads when first needed.
"""

from typing import TYPE_CHECKING, Any, NoReturn

from holon_node.core.errors import HolonError
from holon_protocol.packed import unpacked

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_LONGEST = 300


def check_schema(schema: Any) -> None:
    try:
        _compile(schema)
    except ValueError as error:
        raise HolonError(
            "invalid",
            f"The result schema is not valid at {_describe(error)}.",
            'Write JSON Schema, like {"type": "object"}, with no look-around or back-reference in a pattern.',
        ) from None


def mismatch(schema: Any, result: Any) -> str | None:
    try:
        _compile(unpacked(schema)).validate(unpacked(result))
    except ValueError as error:
        return _describe(error)
    return None


def _compile(schema: Any) -> "Validator":
    from jsonschema_rs import RegexOptions, validator_for

    if not isinstance(schema, dict | bool):
        raise ValueError("it must be an object")
    return validator_for(schema, retriever=_fetch_nothing, pattern_options=RegexOptions())


def _fetch_nothing(uri: str) -> NoReturn:
    raise ValueError("it would not be fetched; put it under $defs")


def _describe(error: ValueError) -> str:
    parts = (
        f"[{part}]" if isinstance(part, int) else f".{part}" for part in getattr(error, "instance_path", ())
    )
    return f"${''.join(parts)[:_LONGEST]}: {getattr(error, 'message', str(error))[-_LONGEST:]}"
