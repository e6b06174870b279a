"""Turns operations into methods with the operations' own signatures. It imports no feature."""

from collections.abc import Callable, Coroutine, Iterable
from functools import cached_property
from inspect import Signature
from types import SimpleNamespace
from typing import Any, Generic, ParamSpec, TypeVar, get_type_hints

from holon_node.api.transports import Transport
from holon_node.core.operations import Operation

P = ParamSpec("P")
R = TypeVar("R")


class Handle:
    """Calls operations through a transport, as one holon. `acting` is its name or id."""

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
    def signature(self) -> Signature:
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
        method.__dict__["__signature__"] = self.signature
        return method


class CommandGroup(property):
    """An attribute like `holon.task`, which holds the methods of a command with subcommands."""

    def __init__(self, methods: type[Handle]) -> None:
        super().__init__(lambda handle: methods(handle._transport, handle._acting))  # noqa: SLF001
        self.methods = methods


def methods_class(owner: str, operations: Iterable[Operation[..., Any]]) -> type[Handle]:
    """A class with a method for each operation. `task.offer` becomes `offer` in the group `task`."""
    groups: dict[str, dict[str, Any]] = {"": {}}
    for operation in operations:
        if operation.method is not None:
            group, _, name = operation.method.rpartition(".")
            groups.setdefault(group, {})[name] = Method(operation)
    members = groups.pop("")
    for group, methods in groups.items():
        assert group not in members, f"{group} is both a method and a group of methods"
        members[group] = CommandGroup(type(f"{owner}{group.title()}Methods", (Handle,), methods))
    return type(f"{owner}Methods", (Handle,), members)


def _plain(annotation: Any) -> Any:
    if isinstance(annotation, str):
        return annotation
    return get_type_hints(SimpleNamespace(__annotations__={"it": annotation}))["it"]
