"""Checks a result against the JSON Schema that its requester gave. jsonschema loads when first needed."""

from typing import Any

from holon_node.core.errors import HolonError, quoted

_LONGEST = 300


def check_schema(schema: Any) -> None:
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise HolonError(
            "invalid",
            f"The result schema is not valid at {error.json_path}: {error.message[:_LONGEST]}.",
            'Write JSON Schema 2020-12, like {"type": "object", "required": ["litres"]}.',
        ) from None
    for reference in _references(schema):
        if not reference.startswith("#"):
            raise HolonError(
                "invalid",
                f"The result schema refers to {quoted(reference)}, which would not be fetched.",
                "Put the definition under $defs.",
            )


def mismatch(schema: Any, result: Any) -> str | None:
    from jsonschema import Draft202012Validator
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        # With no registry of its own, jsonschema would fetch a remote $ref.
        error = next(Draft202012Validator(schema, registry=Registry()).iter_errors(result), None)
    except (Unresolvable, RecursionError, ArithmeticError) as failure:
        return f"the schema could not be applied: {str(failure)[:_LONGEST]}"
    return None if error is None else f"{error.json_path[:_LONGEST]}: {error.message[-_LONGEST:]}"


def _references(schema: Any) -> list[str]:
    if isinstance(schema, list):
        return [found for each in schema for found in _references(each)]
    if not isinstance(schema, dict):
        return []
    own = [schema[key] for key in ("$ref", "$dynamicRef") if isinstance(schema.get(key), str)]
    return own + _references(list(schema.values()))
