"""Turns an operation into a method, with the operation's own signature and types."""

from collections.abc import Callable, Coroutine
from typing import Any, Generic, ParamSpec, TypeVar

from holon_node.api.transports import Transport
from holon_node.core.operations import Operation

P = ParamSpec("P")
R = TypeVar("R")


class Handle:
    def __init__(self, transport: Transport, acting: str | None) -> None:
        self._transport = transport
        self._acting = acting


class Method(Generic[P, R]):
    def __init__(self, operation: Operation[P, R]) -> None:
        self.operation = operation
        self.__doc__ = operation.summary
        self._names = tuple(operation.parameters.parameters)
        self._fitting: set[tuple[object, ...]] = set()

    def _bind(self, positional: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        """`bind` raises as a plain function would, and is slow, so it sees each form of call once."""
        if (form := (len(positional), *named)) not in self._fitting:
            self.operation.parameters.bind(*positional, **named)
            self._fitting.add(form)
        return dict(zip(self._names, positional, strict=False), **named)

    def __get__(self, handle: Handle, owner: type) -> Callable[P, Coroutine[Any, Any, R]]:
        async def method(*positional: P.args, **named: P.kwargs) -> R:
            arguments = self._bind(positional, named)
            return await handle._transport.call(self.operation, handle._acting, arguments)  # noqa: SLF001

        method.__doc__ = self.operation.summary
        method.__dict__["__signature__"] = self.operation.parameters
        return method
