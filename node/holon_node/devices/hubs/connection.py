"""Keeps one holon connected to one hub. What is published while it is not is dropped, never queued."""

import logging
import math
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial

import trio

from holon_node.core.equipment import Answer, MqttMessage, MqttSession
from holon_node.core.errors import HolonError, unwrapped
from holon_node.core.ports import Unreachable
from holon_node.core.signals import Signals
from holon_node.devices.hubs.interface import Hub, Site

_FIRST_WAIT_S = 0.25
_LONGEST_WAIT_S = 5.0
_UNSENT = 2000

log = logging.getLogger(__name__)


class HubConnection:
    """One session with a hub. Given a `will`, it only stays open: the hub sends that if the node dies."""

    def __init__(self, hub: Hub, site: Site, will: MqttMessage | None = None) -> None:
        self.hub = hub
        self.will = will
        self._site = site
        self._signals = Signals()
        self._unsent: deque[Callable[[MqttSession], Awaitable[None]]] = deque()
        self._leaving = False
        self._scope = trio.CancelScope()
        self.on_message: Callable[[MqttMessage], None] = lambda message: None
        self.on_change: Callable[[], None] = lambda: None  # it has come up, or gone down
        self.on_answer: Callable[[], None] = lambda: None
        self.ended = trio.Event()
        self.is_up = False
        self.failure: str | None = None  # why the latest attempt or connection ended
        self.down_since_ms = site.clock.steady_ms()
        self.refused_publishes: dict[str, str] = {}  # the reasons, by topic
        self.refused_subscriptions: dict[str, str] = {}

    @property
    def is_starting(self) -> bool:
        return not self.is_up and self.failure is None

    @property
    def obstacle(self) -> str | None:
        if self.is_up:
            return None
        name = self.hub.name
        return f"{name} is out of reach: {self.failure}" if self.failure else f"{name} is being dialled"

    def subscribe(self, topics: list[str]) -> None:
        def refused(topic: str, why: str) -> None:
            self.refused_subscriptions[topic] = why
            self.on_answer()

        self.refused_subscriptions.clear()
        if topics:
            self._post(lambda session: session.subscribe(topics, refused))

    def publish(self, message: MqttMessage, answered: Answer | None = None) -> None:
        def note(refusal: str | None) -> None:
            if refusal is None:
                self.refused_publishes.pop(message.topic, None)
            else:
                self.refused_publishes[message.topic] = refusal
            if answered is not None:
                answered(refusal)
            self.on_answer()

        # A message that asks for an answer also expires, and a retained one is meant to stay.
        self._post(lambda session: session.publish(*message, None if message.retained else note))

    def _post(self, send: Callable[[MqttSession], Awaitable[None]]) -> None:
        if self.is_up and len(self._unsent) < _UNSENT:
            self._unsent.append(send)
            self._signals.fire("send")

    def retry(self) -> None:
        """A secret has changed, so the next attempt may work."""
        self._signals.fire("retry")

    def leave(self) -> None:
        """Sends what is left, and ends in good order."""
        self._leaving = True
        self._signals.fire("send")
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
                except Exception:  # one hub's surprise must not end the guards of all
                    log.exception("The connection to %s failed", self.hub.place)
                    self._down("it answered in a way that is not understood")
                else:
                    break
                is_brief = trio.current_time() - began < _LONGEST_WAIT_S
                wait_s = min(2 * wait_s, _LONGEST_WAIT_S) if is_brief else _FIRST_WAIT_S
                with trio.move_on_after(wait_s):
                    await self._signals.wait("retry")
        self.is_up = False
        self.ended.set()

    def _down(self, why: str) -> None:
        if self.is_up:
            self.down_since_ms = self._site.clock.steady_ms()
        self.is_up, self.failure = False, why
        self._unsent.clear()
        self.refused_publishes.clear()
        self.on_change()

    async def _stay(self) -> None:
        failures: list[Unreachable] = []

        async def until_broken(work: Callable[[], Awaitable[None]]) -> None:
            try:
                await work()
            except Unreachable as error:
                failures.append(error)
            nursery.cancel_scope.cancel()

        async with self.hub.connect(self._site, self.will) as session:
            self.is_up, self.failure = True, None
            self.on_change()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(until_broken, partial(self._receive, session))
                nursery.start_soon(until_broken, partial(self._send, session))
            if failures:
                raise failures[0]

    async def _send(self, session: MqttSession) -> None:
        while self._unsent or not self._leaving:
            await (self._unsent.popleft()(session) if self._unsent else self._signals.wait("send"))

    async def _receive(self, session: MqttSession) -> None:
        while True:
            self.on_message(await session.receive())
