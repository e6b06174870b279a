"""The errors that a host call can end with, as data, so that one can be recorded and raised again."""

from typing import Any

from holon_node.automation.sandbox.policy import Denied
from holon_node.core.errors import HolonError
from holon_plugins import Failure

KNOWN = (HolonError, Failure)


def plain(error: HolonError | Failure) -> dict[str, Any]:
    if isinstance(error, Failure):
        return {"kind": error.kind, "message": error.message, "line": error.line}
    return {**error.plain(), "denied": isinstance(error, Denied)}


def revived(error: dict[str, Any]) -> Exception:
    if "kind" in error:
        return Failure(error["kind"], error["message"], line=error["line"])
    if error["denied"]:
        return Denied(error["problem"], error["fix"])
    return HolonError(error["code"], error["problem"], error["fix"])
