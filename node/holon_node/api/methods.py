"""Turns an operation into a method, with the operation's own signature and types."""

from collections.abc import Callable, Coroutine
from functools import cached_property
from inspect import Signature
from types import SimpleNamespace
from typing import Any, Generic, ParamSpec, TypeVar, get_type_hints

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

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @cached_property
    def _signature(self) -> Signature:
        """Without the validators in its types, which would fill a screen of `help`."""
        whole = self.operation.parameters
        return whole.replace(
            parameters=[each.replace(annotation=_plain(each.annotation)) for each in self.operation.public],
            return_annotation=_plain(whole.return_annotation),
        )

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

        method.__name__, method.__doc__ = self._name, self.operation.summary
        method.__dict__["__signature__"] = self._signature
        return method


def _plain(annotation: Any) -> Any:
    if isinstance(annotation, str):
        return annotation
    return get_type_hints(SimpleNamespace(__annotations__={"it": annotation}))["it"]
