"""A ceiling is the most that any code of a holon may do, whatever its groups are granted.

A holon that code created has one, so that code cannot gain a permission by creating a holon that has it.
"""

from collections.abc import Collection, Iterable
from pathlib import PurePath
from typing import Any

from holon_node.automation.sandbox.grant_syntax import covers, permissions
from holon_node.core.config import CONFIGS
from holon_node.core.errors import HolonError
from holon_node.core.steps import OWNER, Scope, Step
from holon_node.core.tables import table_of
from holon_protocol.values import Items, Value


class Ceiling(Value):
    most: Items[str]  # the grants that its code may hold
    given: Items[str] = ()  # grants that each of its groups gets, beside their own
    plugins_of: str | None = None  # the holon whose plugins it calls, having none itself


CEILINGS = table_of("ceilings", Ceiling)


def includes(wide: str, narrow: str) -> bool:
    """Whether the first grant allows all that the second does."""
    (family, _, outer), (permission, _, inner) = wide.partition(":"), narrow.partition(":")
    if not covers((family,), permission):
        return False
    if outer and permission.startswith(("files", "workspace")):
        return PurePath(inner).is_relative_to(outer)
    return outer in ("", inner)


def _leaves(grants: Iterable[str]) -> list[str]:
    """`task` becomes each of its functions, so that one of them can be taken away."""
    found = []
    for grant in grants:
        permission, colon, scope = grant.partition(":")
        below = [each for each in permissions() if each.startswith(f"{permission}.")]
        found += [f"{each}{colon}{scope}" for each in below or [permission]]
    return found


def common(some: Collection[str], others: Collection[str]) -> list[str]:
    """The intersection of two sets of grants."""
    first, second = _leaves(some), _leaves(others)
    both = [each for each in first if any(includes(wide, each) for wide in others)]
    both += [each for each in second if any(includes(wide, each) for wide in some)]
    return list(dict.fromkeys(both))


def beyond(wanted: Collection[str], held: Collection[str]) -> list[str]:
    """The wanted grants that those held do not include."""
    return [
        each for each in wanted if not all(any(includes(w, leaf) for w in held) for leaf in _leaves([each]))
    ]


def without(grants: Collection[str], forbidden: Collection[str]) -> list[str]:
    """A grant cannot have a hole, so one that includes anything forbidden goes whole."""
    banned = _leaves(forbidden)
    return [
        each for each in _leaves(grants) if not any(includes(no, each) or includes(each, no) for no in banned)
    ]


def under_ceiling(scope: Scope, source: str, granted: Collection[str]) -> Collection[str]:
    if source == OWNER or (ceiling := scope.get(CEILINGS)) is None:
        return granted
    return common((*granted, *(ceiling.given if source.startswith("group:") else ())), ceiling.most)


def lift(step: Step, changes: Iterable[dict[str, Any]]) -> None:
    """Removes the ceiling when the owner applies a configuration, since its grants are then the owner's.

    It refuses one that still lists a withheld grant, or an unrelated edit would give that grant unnoticed.
    """
    if (ceiling := step.get(CEILINGS)) is None or (config := step.get(CONFIGS)) is None:
        return
    before = {each["key"]: each["old"] or () for each in changes}
    for name, group in config.values.get("groups", {}).items():
        listed = group.get("may", ())
        kept = [each for each in listed if each in before.get(f"groups.{name}.may", listed)]
        if withheld := beyond(kept, ceiling.most):
            problem = f"The group {name} lists {', '.join(withheld)}, which its maker did not pass on."
            fix = (
                "Applying this would grant that. Take it out of `may`, and add it back later if you mean to."
            )
            raise HolonError("refused", problem, fix)
    step.put(CEILINGS, b"", None)
