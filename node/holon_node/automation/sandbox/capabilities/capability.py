"""A capability is a typed function of the host, which checks its own grant."""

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
