"""Checks a login against the role that an operation declares. The default is the role `own`."""

from typing import Any

from holon_node.core.errors import HolonError
from holon_node.core.holons import Holon
from holon_node.core.operations import Operation
from holon_node.dashboard.logins import Login, is_person


def is_shared_with(login: Login, holon: Holon) -> bool:
    return login.has("own") or holon.id == login.person or not is_person(holon)


def refusal(login: Login, operation: Operation[..., Any], holon: Holon) -> HolonError | None:
    if login.has("own"):
        return None
    if not login.has(operation.role):
        problem = f"This needs the role {operation.role}, and your login has {login.role}."
        return HolonError("refused", problem, "Ask the node's owner.")
    is_shared = operation.holons == "shared" and not is_person(holon)
    if holon.id == login.person or operation.holons == "any" or is_shared:
        return None
    return HolonError("refused", f"That is for {holon.name} alone, or for the node's owner.")
