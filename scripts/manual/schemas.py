"""Says in words what a JSON schema allows."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pydantic import TypeAdapter

from holon_node.core.reports import Duration

Schema = dict[str, Any]

_DURATION = TypeAdapter(Duration).json_schema()["description"]
_PLAIN = {"string": "text", "integer": "whole number", "number": "number", "boolean": "true or false"}
_UNBOUNDED = 10**9  # a maximum from here up only keeps a number in range, and tells the reader nothing


def table(columns: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    head = tuple(columns)
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def in_code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def reference_in(schema: Schema) -> str:
    return schema.get("$ref", "").rpartition("/")[2]


def in_words(schema: Schema, named: Callable[[str], str]) -> str:
    """`named` gives the words for a definition that the schema refers to."""
    if name := reference_in(schema):
        return named(name)
    if schema.get("description") == _DURATION:
        return "duration"
    # Sorted, since the order in a union depends on which equal one Python saw first.
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else ()):
        return " or ".join(
            sorted(f'`"{each}"`' if isinstance(each, str) else f"`{each}`" for each in choices)
        )
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(sorted({in_words(each, named) for each in options} - {""}))
    kind = schema.get("type")
    if kind == "null":
        return ""
    if kind == "array":
        return f"list{_at_most(schema, 'items')} of {in_words(schema.get('items', {}), named)}"
    if kind == "object":
        values = next(values_of(schema), None)
        return f"table of {in_words(values, named)}" if values else "table"
    if kind in ("integer", "number"):
        return _PLAIN[kind] + _range(schema)
    return _PLAIN[kind] + _at_most(schema, "characters") if kind in _PLAIN else "any value"


def values_of(schema: Schema) -> Iterator[Schema]:
    """What a table holds under keys of the user's choosing."""
    found = (schema.get("additionalProperties"), *schema.get("patternProperties", {}).values())
    return (each for each in found if isinstance(each, dict))


def _at_most(schema: Schema, unit: str) -> str:
    most = schema.get("maxItems", schema.get("maxLength"))
    return f" (up to {most:,} {unit})" if most else ""


def _range(schema: Schema) -> str:
    low, high = schema.get("minimum", schema.get("ge")), schema.get("maximum", schema.get("le"))
    words = f" from {low:,}" if low is not None and low > -_UNBOUNDED else ""
    return words + (f" up to {high:,}" if high is not None and high < _UNBOUNDED else "")
