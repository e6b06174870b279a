"""Turns a request's token into a caller, and runs operations and feeds as that caller."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from typing import Any

import trio

from holon_node.automation.sandbox import EVENT_BYTES, Caller, Denied, RateLimit, guarded, permit
from holon_node.core.errors import HolonError, unwrapped
from holon_node.core.holons import NAMES, name_key
from holon_node.core.http.errors import HttpError, too_fast
from holon_node.core.operations import Call, Deliver, Feed, Operation
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.gateways.tokens import grants, records
from holon_node.gateways.tokens.records import Token
from holon_node.work.tasks import records as task_records
from holon_protocol.tasks import Side

BURST_S = 10  # a token may save up its rate for so long


class _TokenCaller(Caller):
    def lacking(self, grant: str, circumstance: str = "") -> Denied:
        fix = self.how_to_grant
        if ":" not in grant and (held := self.scopes(grant)):
            fix = f"It has that only for {', '.join(held)}, so name one in the call. Or else: {fix}"
        return Denied(f"{circumstance}{self.name} lacks the grant {grant}.", fix, wanted=grant)


def _rates(runtime: Runtime) -> dict[bytes, RateLimit]:
    return {}


def forget_rate(runtime: Runtime, token: Token) -> None:
    runtime.part(_rates).pop(token.hash, None)


def _spend(runtime: Runtime, token: Token, size_bytes: int = 0) -> None:
    rates = runtime.part(_rates)
    if token.hash not in rates:
        rates[token.hash] = RateLimit(token.rate * BURST_S, token.rate)
    if wait_s := rates[token.hash].take(size_bytes):
        raise too_fast(f"The token {token.name} may make {token.rate:,} requests a second.", wait_s)


def charge(runtime: Runtime, token: Token, size_bytes: int) -> None:
    """A large request that will be stored counts as several."""
    if size_bytes >= EVENT_BYTES:
        most = (token.rate * BURST_S - 1) * EVENT_BYTES  # so that a low rate delays it, and does not bar it
        _spend(runtime, token, min(size_bytes, most) - EVENT_BYTES)


def _unauthorized(problem: str, fix: str = "The owner makes one with `holon-node token new`.") -> HttpError:
    return HttpError(401, problem, fix, {"www-authenticate": "Bearer"})


def revoked() -> HttpError:
    return _unauthorized("The token was revoked.")


def _as_made(pasted: str) -> str:
    """An env file can keep its quotes, and a form that adds "Bearer" by itself is often given it too."""
    return "".join(pasted.split()).lower().strip("\"'`<>").removeprefix("bearer")


def authenticate(runtime: Runtime, authorization: str | None) -> Token:
    """The token in an Authorization header. The request counts against its rate."""
    scheme, _, secret = (authorization or "").strip().partition(" ")
    if scheme.lower() != "bearer" or not secret:
        fix = "Send `Authorization: Bearer TOKEN`, with one from `holon-node token new`."
        raise _unauthorized("The request has no token.", fix)
    if (token := records.valid(runtime.view, records.hash_of(_as_made(secret)))) is None:
        raise _unauthorized("The token is wrong, or was revoked.")
    _spend(runtime, token)
    return token


@asynccontextmanager
async def until_revoked(runtime: Runtime, token: Token) -> AsyncIterator[None]:
    """Cancels the block when the token is revoked, and then raises a 401."""

    async def watch() -> None:
        while records.valid(runtime.view, token.hash) is not None:
            await runtime.signals.wait(records.TOKENS)
        block.cancel()

    with unwrapped():
        async with trio.open_nursery() as nursery:
            with trio.CancelScope() as block:
                nursery.start_soon(watch)
                yield
            nursery.cancel_scope.cancel()
    if block.cancelled_caught:
        raise revoked()


def caller_for(runtime: Runtime, token: Token, acting: str | None = None) -> Caller:
    """`acting` is the holon that the request named, if it named one."""
    if acting is not None and token.holon not in (
        acting,
        runtime.view.get(NAMES, name_key(acting)[:400] or b" "),
    ):
        raise HttpError(403, f"The token {token.name} belongs to another holon.", "Leave out --as or ?as=.")

    def granted(scope: Scope) -> Collection[str]:
        return grants.with_implied(token.may) if records.valid(scope.view, token.hash) else ()

    return _TokenCaller(
        call=Call(runtime, token.holon, token.source),
        name=f"The token {token.name}",
        saved_namespace=token.source,
        granted=granted,
        how_to_grant="Its owner can make one that has it, with `holon-node token new`.",
    )


def _closed(name: str) -> HttpError:
    return HttpError(403, f"No token can call {name}.", "The owner can, on the control socket with no token.")


@contextmanager
def _forbidding() -> Iterator[None]:
    try:
        yield
    except Denied as denial:
        raise HttpError(403, denial.problem, denial.fix) from None


def _for_task(caller: Caller, token: Token, permission: str, arguments: Mapping[str, Any]) -> Caller:
    """Serving a domain opens the tasks that the holon was offered, and not those that it asked for."""
    if task := arguments.get("id" if permission.startswith("task.") else "task"):
        with suppress(HolonError):
            if task_records.find(caller.call.scope(), task).side is Side.REQUESTER:
                narrower = token.changed(may=tuple(grants.without_serving(token.may)))
                caller = caller_for(caller.call.runtime, narrower)
    return _with_task_thread(caller, permission, arguments)


def _with_task_thread(caller: Caller, permission: str, arguments: Mapping[str, Any]) -> Caller:
    """Whoever may show a task may follow it. That is how a program waits for a question or its answer."""
    if permission == "events" and (task := arguments.get("task")):
        with suppress(HolonError):
            if caller.holds("task.show", task_records.find(caller.call.scope(), task).conditions.domain):
                thread = f"events:{task_records.STREAM}"
                return replace(caller, granted=lambda scope: (*caller.granted(scope), thread))
    return caller


async def _with_own_cursor(list_tasks: Callable[..., Awaitable[Any]]) -> Any:
    """A cursor is a task's id, so the page must end on a task that the caller may see."""
    page = await list_tasks()
    while page.cursor and not page.tasks:
        await trio.lowlevel.checkpoint()
        page = await list_tasks(after=page.cursor)
    return page.model_copy(update={"cursor": page.cursor and page.tasks[-1].id})


async def run_operation(
    runtime: Runtime,
    token: Token,
    acting: str | None,
    operation: Operation[..., Any],
    arguments: Mapping[str, Any],
    size_bytes: int,
) -> Any:
    """Leaves large data in the result packed."""
    caller = caller_for(runtime, token, acting)
    if (exposure := operation.token) is None:
        raise _closed(operation.name)
    if exposure.effect == "once":  # files are bounded by their own quota
        charge(runtime, token, size_bytes)
    packed = await operation.packed(arguments)
    checked = operation.check(packed)
    called = operation.name.replace(".", f".{next(iter(checked.values()))}.") if exposure.by_name else None
    with _forbidding():
        narrow = permit(_for_task(caller, token, exposure.permission, checked), exposure, checked, called)

        async def run(**changed: Any) -> Any:
            return narrow(
                await operation.run_packed(caller.call, guarded(caller, operation, packed) | changed)
            )

        if operation.name == "task.list" and not caller.holds(exposure.permission):
            return await _with_own_cursor(run)
        return await run()


async def run_feed(
    runtime: Runtime,
    token: Token,
    acting: str | None,
    feed: Feed[..., Any],
    arguments: Mapping[str, Any],
    deliver: Deliver[Any],
) -> None:
    caller = caller_for(runtime, token, acting)
    if (exposure := feed.token) is None:
        raise _closed(feed.name)
    checked = feed.check(arguments)
    with _forbidding():
        narrow = permit(_for_task(caller, token, exposure.permission, checked), exposure, checked)

    async def deliver_permitted(item: Any) -> None:
        if item is None or narrow(item) is not None:
            await deliver(item)

    await feed.run_packed(caller.call, arguments, deliver_permitted)
