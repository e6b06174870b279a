"""The hand-written types that the generated `results.py` and `methods.py` build on."""

import os
from collections.abc import AsyncIterable, Iterable, Mapping
from typing import IO, TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict
from typing_extensions import TypeAliasType


class Record(BaseModel):
    # Fields that it does not know are ignored, so that a client works with a newer node.
    model_config = ConfigDict(frozen=True, defer_build=True)


def is_collection(value: object) -> bool:
    """Whether the node's validation would take it for a list."""
    return isinstance(value, Iterable) and not isinstance(
        value, str | bytes | bytearray | Mapping | BaseModel
    )


if TYPE_CHECKING:
    Content = bytes | bytearray | os.PathLike[str] | IO[bytes] | Iterable[bytes] | AsyncIterable[bytes]
    # Never a plain str, which names a file that the holon has. So a peer's text cannot pass for a path.
    NewFile = os.PathLike[str] | IO[bytes] | tuple[str, Content]
else:  # `help` shows these by name, and pydantic leaves them to `uploads.py`
    Content = TypeAliasType("Content", Any)
    NewFile = TypeAliasType("NewFile", Any)
