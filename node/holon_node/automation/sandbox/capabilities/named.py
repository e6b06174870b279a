"""Operations that code calls on a thing by its name: `outputs.valve.on(60)` is `outputs.on("valve", 60)`."""

from collections.abc import Iterator

from holon_node.core.config import CONFIGS
from holon_node.core.operations import EXPOSED
from holon_node.core.steps import Scope


def resolve(function: str) -> tuple[str, str] | None:
    """The operation and the thing's name, if it is such a call."""
    family, *rest = function.split(".")
    if len(rest) == 2 and (exposure := EXPOSED.get(operation := f"{family}.{rest[1]}")) and exposure.by_name:
        return operation, rest[0]
    return None


def spellings(scope: Scope, operation: str) -> Iterator[str]:
    """One for each thing, which is a table of its family in holon.toml."""
    family, _, action = operation.partition(".")
    config = scope.get(CONFIGS)
    return (f"{family}.{name}.{action}" for name in (config.values.get(family, ()) if config else ()))
