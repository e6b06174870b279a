"""The Python API's methods. Each is written once, and is awaited or blocks, depending on its handle."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import cache, cached_property, partial
from inspect import Signature, signature
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, get_args, overload

from holon_node.api import uploads
from holon_node.api.client_types import Record, is_collection
from holon_node.api.transports import Transport

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

P = ParamSpec("P")
R = TypeVar("R")


class Async:
    """Marks the type of a handle whose methods are awaited."""


class Blocking:
    """Marks the type of a handle whose methods return their results."""


M = TypeVar("M", Async, Blocking)


class Handle(Generic[M]):
    """Calls operations through a transport, as one holon. `acting` is its name or id.

    With a `portal`, its methods run on that portal's event loop, and block the caller meanwhile.
    """

    def __init__(
        self, transport: Transport, acting: str | None, portal: "BlockingPortal | None" = None
    ) -> None:
        self._transport = transport
        self._acting = acting
        self._portal = portal


def parts_of(handle: Handle[Any]) -> tuple[Transport, str | None]:
    return handle._transport, handle._acting  # noqa: SLF001


async def call_by_name(handle: Handle[Async], operation: str, /, **arguments: Any) -> Any:
    return await handle._transport.call(operation, handle._acting, arguments)  # noqa: SLF001


class _Member:
    def __init__(self, function: Callable[..., Any], declared: Callable[..., Any] | None = None) -> None:
        self._function = function
        self._declared = declared or function
        self.__doc__ = self._declared.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @cached_property
    def _signature(self) -> Signature:
        whole = signature(self._declared)
        return whole.replace(parameters=list(whole.parameters.values())[1:])

    def _described(self, bound: Any) -> Any:
        bound.__name__, bound.__doc__, bound.__signature__ = self._name, self.__doc__, self._signature
        return bound


class Method(_Member, Generic[P, R]):
    """An async function as a method. Its first argument is always a handle whose methods are awaited."""

    @overload
    def __get__(self, handle: Handle[Async], owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    @overload
    def __get__(self, handle: Handle[Blocking], owner: type) -> Callable[P, R]: ...
    def __get__(self, handle: Handle[Any] | None, owner: type) -> Any:
        if handle is None:
            return self._declared
        portal = handle._portal  # noqa: SLF001

        async def awaited(*positional: Any, **named: Any) -> Any:
            return await self._function(Handle(*parts_of(handle)) if portal else handle, *positional, **named)

        def blocking(*positional: Any, **named: Any) -> Any:
            assert portal is not None
            return _wait_for(portal, partial(awaited, *positional, **named))

        return self._described(blocking if portal else awaited)


class Generator(_Member, Generic[P, R]):
    """As `Method`, for an async generator. It must hold nothing open between items."""

    @overload
    def __get__(self, handle: Handle[Async], owner: type) -> Callable[P, AsyncIterator[R]]: ...
    @overload
    def __get__(self, handle: Handle[Blocking], owner: type) -> Callable[P, Iterator[R]]: ...
    def __get__(self, handle: Handle[Any] | None, owner: type) -> Any:
        if handle is None:
            return self._declared
        portal = handle._portal  # noqa: SLF001

        def iterate(*positional: Any, **named: Any) -> Any:
            items = self._function(Handle(*parts_of(handle)), *positional, **named)
            return _iterate(portal, items) if portal else items

        return self._described(iterate)


def method(function: Callable[Concatenate[Handle[Async], P], Coroutine[Any, Any, R]]) -> Method[P, R]:
    return Method(function)


def generator(function: Callable[Concatenate[Handle[Async], P], AsyncIterator[R]]) -> Generator[P, R]:
    return Generator(function)


def operation(name: str) -> Callable[[Callable[Concatenate[Any, P], R]], Method[P, R]]:
    """Makes a method that calls the operation. The function gives only its signature and docstring."""

    def declare(declared: Callable[..., Any]) -> Method[P, R]:
        names = declared.__code__.co_varnames[1:]

        @cache
        def with_records() -> set[str]:
            return {key for key, hint in declared.__annotations__.items() if _has_record(hint)}

        async def call(handle: Handle[Async], /, *positional: Any, **named: Any) -> Any:
            declared(handle, *positional, **named)  # its body is empty, but a wrong call is a TypeError
            # Only what was given: the defaults are the node's.
            arguments = dict(zip(names, positional, strict=False), **named)
            for key in with_records().intersection(arguments):
                arguments[key] = await _as_fields(handle, key, arguments[key])
            return await call_by_name(handle, name, **arguments)

        return Method(call, declared)

    return declare


def _has_record(hint: Any) -> bool:
    return Record in getattr(hint, "__mro__", ()) or any(map(_has_record, get_args(hint)))


async def _as_fields(handle: Handle[Async], key: str, value: Any) -> Any:
    """The node has classes of its own, so a record goes as its fields. A new file is uploaded first."""
    if key == "files":
        value = await uploads.references(partial(call_by_name, handle), value)
    if isinstance(value, Record):
        given = value.model_fields_set
        value = {name: each for name, each in vars(value).items() if name in given}
    elif is_collection(value):
        return [await _as_fields(handle, "", each) for each in value]
    if isinstance(value, dict):
        return {
            name: await _as_fields(handle, name, each)
            if name == "files" or isinstance(each, Record)
            else each
            for name, each in value.items()
        }
    return value


def _wait_for(portal: "BlockingPortal", function: Callable[[], Any]) -> Any:
    running = portal.start_task_soon(function)
    try:
        return running.result()
    except CancelledError:
        raise RuntimeError("the node's handle was closed during this call") from None
    finally:
        running.cancel()  # after Ctrl-C it is still running


def _iterate(portal: "BlockingPortal", items: AsyncGenerator[R, None]) -> Iterator[R]:
    async def advance() -> list[R]:
        with suppress(StopAsyncIteration):
            return [await anext(items)]
        return []

    while found := _wait_for(portal, advance):
        yield found[0]
