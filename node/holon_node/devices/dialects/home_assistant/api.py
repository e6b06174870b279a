"""Home Assistant's WebSocket API: a login, numbered commands with their results, and subscriptions."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

import msgspec
import trio

from holon_node.core.equipment import WebSocket
from holon_node.core.ports import Unreachable

ANSWER_S = 10.0
UNANSWERED = 1000  # an integration that hangs answers no call, and "off" is repeated for ever

T = TypeVar("T")


class TokenRefused(Unreachable):
    pass


class Error(msgspec.Struct):
    code: str = ""
    message: str = ""


class Reply(msgspec.Struct):
    """Its result and its event stay undecoded until somebody knows their shape."""

    type: str
    id: int | None = None
    success: bool = False
    error: Error | None = None
    result: msgspec.Raw = msgspec.Raw(b"null")
    event: msgspec.Raw = msgspec.Raw(b"null")


Handler = Callable[[Reply], Awaitable[None]]


class _Waiting(NamedTuple):
    handle: Handler
    is_subscription: bool


def parsed(text: str | bytes | msgspec.Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Unreachable("it does not answer as Home Assistant does") from None


async def log_in(websocket: WebSocket, token: str) -> None:
    with trio.move_on_after(ANSWER_S):
        kind = parsed(await websocket.receive(), Reply).type
        if kind == "auth_required":
            await websocket.send(msgspec.json.encode({"type": "auth", "access_token": token}).decode())
            kind = parsed(await websocket.receive(), Reply).type
            if kind == "auth_ok":
                return
        if kind == "auth_invalid":
            raise TokenRefused("it refused the token")
        raise Unreachable("it does not answer as Home Assistant does")
    raise Unreachable("it does not answer")


class Api:
    """A connection that has logged in. Nothing is answered unless a task is in `listen`."""

    def __init__(self, websocket: WebSocket) -> None:
        self._websocket = websocket
        self._sending = trio.StrictFIFOLock()  # Home Assistant insists that the numbers rise
        self._number = 0
        self._waiting: dict[int, _Waiting] = {}

    async def listen(self) -> None:
        """Hands each reply to its handler, in order, until it raises Unreachable."""
        while True:
            reply = parsed(await self._websocket.receive(), Reply)
            if reply.id is not None and (waiting := self._waiting.get(reply.id)):
                if not waiting.is_subscription:
                    del self._waiting[reply.id]
                await waiting.handle(reply)

    async def send(self, command: dict[str, Any], handle: Handler, *, is_subscription: bool = False) -> int:
        """Returns the command's number. `handle` gets its result, and each event of a subscription."""
        async with self._sending:
            if len(self._waiting) >= UNANSWERED:
                calls = (number for number, each in self._waiting.items() if not each.is_subscription)
                self._waiting.pop(next(calls, 0), None)
            self._number += 1
            self._waiting[self._number] = _Waiting(handle, is_subscription)
            await self._websocket.send(msgspec.json.encode({"id": self._number, **command}).decode())
            return self._number

    async def unsubscribe(self, number: int) -> None:
        self._waiting.pop(number, None)
        await self.send({"type": "unsubscribe_events", "subscription": number}, ignore)

    async def ask(self, command: dict[str, Any], *, is_subscription: bool = False) -> Reply:
        """Waits for the result, or for a subscription's first event. A handler must not call this."""
        replies: list[Reply] = []
        answered = trio.Event()

        async def keep(reply: Reply) -> None:
            if not (is_subscription and reply.success):
                replies.append(reply)
                answered.set()

        number = await self.send(command, keep, is_subscription=is_subscription)
        with trio.move_on_after(ANSWER_S):
            await answered.wait()
        if not replies:
            raise Unreachable("it does not answer")
        if replies[0].type == "event":
            await self.unsubscribe(number)
        self._waiting.pop(number, None)
        return replies[0]


async def ignore(reply: Reply) -> None:
    pass
