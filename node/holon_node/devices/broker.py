"""Keeps one holon connected to its broker. What is published while it is not is dropped, never queued."""

import logging
import math
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import trio

from holon_node.core.equipment import Login, Message, Session
from holon_node.core.errors import HolonError, unwrapped
from holon_node.core.ports import Unreachable
from holon_node.core.runtime import Runtime

LOGIN_CHANGED = "mqtt login"

_FIRST_WAIT_S = 0.25
_LONGEST_WAIT_S = 5.0
_UNSENT = 2000

log = logging.getLogger(__name__)


class Broker:
    def __init__(
        self,
        runtime: Runtime,
        login: Callable[[], Login],
        hear: Callable[[Message], None],
        changed: Callable[[], None],
    ) -> None:
        self._runtime = runtime
        self._login = login
        self._hear = hear
        self._changed = changed
        self._unsent: deque[Callable[[Session], Awaitable[None]]] = deque()
        self._leaving = False
        self._scope = trio.CancelScope()
        self.ended = trio.Event()
        self.is_up = False
        self.failure: str | None = None  # why the latest attempt or connection ended
        self.down_since_ms = runtime.clock.steady_ms()

    @property
    def obstacle(self) -> str | None:
        if self.is_up:
            return None
        return (
            f"the broker is out of reach: {self.failure}" if self.failure else "the broker is being dialled"
        )

    def subscribe(self, topics: list[str]) -> None:
        if topics:
            self._post(lambda session: session.subscribe(topics))

    def publish(self, message: Message) -> None:
        self._post(lambda session: session.publish(*message))

    def _post(self, send: Callable[[Session], Awaitable[None]]) -> None:
        if self.is_up and len(self._unsent) < _UNSENT:
            self._unsent.append(send)
            self._runtime.signals.fire(self)

    def leave(self) -> None:
        """Sends what is left, and ends in good order."""
        self._leaving = True
        self._runtime.signals.fire(self)
        self._scope.deadline = trio.current_time() + 1 if self.is_up else -math.inf

    async def run(self) -> None:
        wait_s = _FIRST_WAIT_S
        with self._scope:
            while not self._leaving:
                began = trio.current_time()
                try:
                    with unwrapped():
                        await self._stay()
                except Unreachable as error:
                    self._down(str(error))
                except HolonError as error:
                    self._down(str(error).rstrip("."))
                else:
                    break
                is_brief = trio.current_time() - began < _LONGEST_WAIT_S
                wait_s = min(2 * wait_s, _LONGEST_WAIT_S) if is_brief else _FIRST_WAIT_S
                with trio.move_on_after(wait_s):
                    await self._runtime.signals.wait(LOGIN_CHANGED)
        self.is_up = False
        self.ended.set()

    def _down(self, why: str) -> None:
        if self.is_up:
            self.down_since_ms = self._runtime.clock.steady_ms()
        self.is_up, self.failure = False, why
        self._unsent.clear()
        self._changed()

    async def _stay(self) -> None:
        failures: list[Unreachable] = []

        async def until_broken(work: Callable[[], Awaitable[None]]) -> None:
            try:
                await work()
            except Unreachable as error:
                failures.append(error)
            nursery.cancel_scope.cancel()

        async with self._runtime.equipment.connect(self._login()) as session:
            self.is_up, self.failure = True, None
            self._changed()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(until_broken, partial(self._receive, session))
                nursery.start_soon(until_broken, partial(self._send, session))
            if failures:
                raise failures[0]

    async def _send(self, session: Session) -> None:
        while self._unsent or not self._leaving:
            await (self._unsent.popleft()(session) if self._unsent else self._runtime.signals.wait(self))

    async def _receive(self, session: Session) -> None:
        while True:
            message = await session.receive()
            try:
                self._hear(message)
            except Exception:  # no message may end the guard
                log.exception("A message on %r could not be handled", message.topic)


def dead_mans_switch(runtime: Runtime, login: Callable[[], Login], name: str, off: Message) -> Broker:
    """A connection that does nothing. If the node dies, the broker sends its will: the output's "off"."""

    def with_will() -> Login:
        usual = login()
        return replace(usual, client=f"{usual.client}-{name}", will=off)

    return Broker(runtime, with_will, lambda _: None, lambda: None)
