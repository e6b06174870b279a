"""Reads arguments that a model wrote as JSON text, where it should have written the object or list itself."""

import json
from contextlib import suppress
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from holon_node.core.operations import Signature
from holon_protocol.values import check_data


def decoded(value: Any) -> Any:
    """The object or list that a model wrote as JSON text, even more than once over. Else the value itself."""
    inner = value
    with suppress(ValueError, RecursionError):
        while isinstance(inner, str):
            inner = json.loads(inner)
        if isinstance(inner, dict | list):
            return check_data(inner, depth=1)
    return value


def decoded_for(signature: Signature, arguments: dict[str, Any]) -> dict[str, Any]:
    """An argument that is meant to be text, such as a goal, stays text whatever it looks like."""
    return {
        name: value if _is_text(signature.hints.get(name)) else decoded(value)
        for name, value in arguments.items()
    }


def _is_text(hint: Any) -> bool:
    return hint is str or (
        get_origin(hint) in (Annotated, Union, UnionType) and any(map(_is_text, get_args(hint)))
    )
