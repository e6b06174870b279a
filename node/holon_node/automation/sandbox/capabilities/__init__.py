"""The functions that only sandboxed code has, beside the node's operations: HTTP, files, sockets and so on.

Each module holds one family. A capability works out the grant that its arguments need, and asks its
`Caller` for it before it acts. specs/plugins.md lists them for the authors of guests.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from holon_node.core.operations import Signature
from holon_plugins import Effect


class Capability(Signature):
    def __init__(self, name: str, effect: Effect, function: Callable[..., Awaitable[Any]]) -> None:
        super().__init__(name, function, given=1)
        self.effect: Effect = effect
        self.answer = function


def capability(name: str, effect: Effect) -> Callable[[Callable[..., Awaitable[Any]]], Capability]:
    """The function takes a Caller first. If its effect is `once`, it acts through `Caller.perform`."""
    return lambda function: Capability(name, effect, function)
