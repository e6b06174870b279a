"""Who may call each operation, as one table for review."""

from typing import Any

from holon_node.assembly.features import FEATURES
from holon_node.core.operations import Exposure, Operation
from holon_node.dashboard import VIEWS


def permission_table() -> list[dict[str, Any]]:
    """A row for each operation and each of the dashboard's views. The owner may call them all."""
    operations = [each for feature in FEATURES for each in feature.operations]
    guarded = {name for feature in FEATURES for name in feature.guards}
    in_order = sorted((*operations, *VIEWS), key=lambda each: each.name)
    return [_row(each, is_guarded=each.name in guarded) for each in in_order]


def _row(operation: Operation[..., Any], *, is_guarded: bool) -> dict[str, Any]:
    return {
        "operation": operation.name,
        "role": operation.role,
        "holons": "any" if operation.role == "own" else operation.holons,
        "grant": _grant(operation.name, operation.code),
        "effect": operation.code and operation.code.effect,
        "guarded": is_guarded,
        "offline": operation.offline,
        "token": _grant(operation.name, operation.token),
    }


def _grant(operation: str, exposure: Exposure | None) -> str | None:
    """The narrowest grant that opens it, with a placeholder in capitals for what varies."""
    if exposure is None:
        return None
    if exposure.by_name:
        return operation.replace(".", ".NAME.")
    scope = f"[:{exposure.scope.noun.upper()}]" if exposure.scope else ""
    return exposure.grant + scope
