"""What a peer may do here, and the one check of it. Only the owner confers a permission."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from holon_node.core.errors import quoted
from holon_node.core.reports import clean_lower, clean_text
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
    words = [word for part in parts for each in part.split(",") if (word := clean_text(each))]
    is_none = [word.lower() for word in words] == ["none"]
    return () if is_none else tuple(dict.fromkeys(_check(word) for word in words))


def check_label(label: str) -> str:
    """The name of a stream, or of a type of event."""
    if not (0 < len(label) <= 64 and all(c.isalnum() or c in "._-:/" for c in label)):
        raise ValueError("use 1 to 64 letters, digits and . _ - : /, like bed.watered")
    return label


StreamName = Annotated[str, BeforeValidator(clean_text), AfterValidator(check_label)]


def _check(word: str) -> str:
    kind, _, stream = (part.strip() for part in word.partition(":"))
    if kind.lower() == "stream":  # a stream's name keeps its case, and no permission covers every stream
        try:
            return f"stream:{check_label(stream)}"
        except ValueError:
            raise ValueError(
                f"{quoted(word)} does not name one stream; write it like stream:readings"
            ) from None
    word = clean_lower(word)
    permission, colon, scope = (part.strip() for part in word.partition(":"))
    if permission not in PERMISSIONS or (colon and permission not in _SCOPED):
        raise ValueError(
            f"{quoted(word)} is not a permission; "
            f"choose from {', '.join(PERMISSIONS)}, task:DOMAIN, stream:NAME or none"
        )
    return f"{permission}:{check_domain(check_text(scope))}" if colon else permission


# A list, or one text with commas.
Permissions = Annotated[
    list[str] | tuple[str, ...],
    Field(max_length=limits.PERMISSIONS),
    BeforeValidator(_parse),
]
