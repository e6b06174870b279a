"""What a peer may do here, and the one check of it. Only the owner confers a permission."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from holon_node.core.errors import quoted
from holon_node.core.reports import clean_lower
from holon_protocol import limits
from holon_protocol.charters import check_domain
from holon_protocol.values import check_text

PERMISSIONS = ("message", "task", "introduce", "evidence", "observe", "stop", "mailbox")
_SCOPED = ("task",)


def permits(granted: Collection[str], permission: str, scope: str | None = None) -> bool:
    """`task` covers every domain, and `task:irrigation` only that one."""
    return permission in granted or (scope is not None and f"{permission}:{scope}" in granted)


def _parse(typed: Any) -> Any:
    parts = [typed] if isinstance(typed, str) else typed
    if not isinstance(parts, list | tuple) or not all(isinstance(part, str) for part in parts):
        raise ValueError('write permissions like ["message", "task"]')
    words = [word for part in parts for each in part.split(",") if (word := clean_lower(each))]
    return () if words == ["none"] else tuple(dict.fromkeys(_check(word) for word in words))


def _check(word: str) -> str:
    permission, colon, scope = (part.strip() for part in word.partition(":"))
    if permission not in PERMISSIONS or (colon and permission not in _SCOPED):
        raise ValueError(
            f"{quoted(word)} is not a permission; choose from {', '.join(PERMISSIONS)}, task:DOMAIN or none"
        )
    return f"{permission}:{check_domain(check_text(scope))}" if colon else permission


# A list, or one text with commas.
Permissions = Annotated[
    list[str] | tuple[str, ...],
    Field(max_length=limits.PERMISSIONS),
    BeforeValidator(_parse),
]
