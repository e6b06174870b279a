"""Who may call each operation, as one table for review."""

from typing import Any

from holon_node.assembly.features import FEATURES
from holon_node.core.operations import Operation
from holon_node.dashboard import VIEWS


def permission_table() -> list[dict[str, Any]]:
    """A row for each operation and each of the dashboard's views. The owner may call them all."""
    operations = [each for feature in FEATURES for each in feature.operations]
    return [_row(each) for each in sorted((*operations, *VIEWS), key=lambda each: each.name)]


def _row(operation: Operation[..., Any]) -> dict[str, Any]:
    return {
        "operation": operation.name,
        "role": operation.role,
        "holons": "any" if operation.role == "own" else operation.holons,
        "grant": _grant(operation),
        "effect": operation.code and operation.code.effect,
        "offline": operation.offline,
    }


def _grant(operation: Operation[..., Any]) -> str | None:
    """The narrowest grant that lets code call it, with a placeholder in capitals for what varies."""
    if (exposure := operation.code) is None:
        return None
    if exposure.by_name:
        return operation.name.replace(".", ".NAME.")
    scope = f"[:{exposure.scope.noun.upper()}]" if exposure.scope else ""
    return (exposure.grant or operation.name) + scope
