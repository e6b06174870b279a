"""Questions that a peer may hold until it has something to tell. They need no disk at either end."""

import logging
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import trio

from holon_node.core.envelope_kinds import Arrival
from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.peering.channels import Link, Patience, direct, links, routes
from holon_node.peering.connections import peers
from holon_protocol import streams
from holon_protocol.connections import State
from holon_protocol.devices import Asking
from holon_protocol.values import Value

C = TypeVar("C", bound=Value)

Obstacle = Literal["held", "disconnected", "unreachable", "unsupported"]

_FIRST_PATIENCE_S = 5.0
_LONGEST_PATIENCE_S = 60.0

log = logging.getLogger(__name__)


class LongPolls:
    def __init__(self, runtime: Runtime) -> None:
        # By the answer's kind, the asker, the peer and the question.
        self.answers: dict[tuple[str, str, str, bytes], Arrival[Asking, Any] | None] = {}
        self.held: dict[Hashable, Question[Any]] = {}
        self.nursery: trio.Nursery | None = None


def _send(scope: Scope, peer: str, kind: str, content: Value, asking: Asking) -> None:
    """What cannot go now is dropped, and the asker asks again."""
    if (link := direct.link_to(scope, peer)) and not link.is_congested:
        direct.send(scope, peer, kind, content, asking)


class Asker:
    """Asks one peer, again and again, with one question open at a time."""

    def __init__(self, runtime: Runtime, holon: str, peer: str) -> None:
        self._runtime = runtime
        self._holon = holon
        self.peer = peer
        self._patience_s = _FIRST_PATIENCE_S
        self._answered_on: Link | None = None

    @property
    def scope(self) -> Scope:
        return Scope(self._runtime, self._runtime.view, self._holon)

    @property
    def obstacle(self) -> Obstacle | None:
        """Why the peer cannot be asked now."""
        scope = self.scope
        if scope.holon.hold is not None:
            return "held"
        if peers.peer_or_new(scope, self.peer).state is not State.CONNECTED:
            return "disconnected"
        if (link := direct.link_to(scope, self.peer)) is None:
            return "unreachable"
        return None if link.hello and streams.EXTENSION in (link.hello.extensions or ()) else "unsupported"

    @property
    def is_in_touch(self) -> bool:
        """The latest question was answered on the present link, so the next may wait."""
        return self._answered_on is not None and self._answered_on is direct.link_to(self.scope, self.peer)

    async def change(self, *more: Hashable, within_s: float = _LONGEST_PATIENCE_S) -> None:
        """Waits until the obstacle, or what the peer allows, may be different."""
        with trio.move_on_after(within_s):
            record = peers.PEERS, self._holon, self.peer
            await self._runtime.signals.wait(links.CHANGED, routes.CHANGED, record, *more)

    async def ask(self, kinds: tuple[str, str], content: Value, wait_ms: int) -> Arrival[Asking, Any] | None:
        """None if the link ends, or no answer comes in time."""
        asking, link = Asking(question=self._runtime.random(16)), direct.link_to(self.scope, self.peer)
        answers = self._runtime.part(LongPolls).answers
        answers[key := (kinds[1], self._holon, self.peer, asking.question)] = None
        try:
            _send(self.scope, self.peer, kinds[0], content, asking)
            patience, is_late = Patience(link, wait_ms / 1000 + self._patience_s), False
            while (
                answers[key] is None and link is direct.link_to(self.scope, self.peer) and not self.obstacle
            ):
                if is_late := not patience.lasts():
                    break
                with trio.move_on_at(patience.deadline):
                    await self.change(key)
            answer = answers[key]
        finally:
            del answers[key]
        is_taken = answer is not None and not answer.content.refused
        self._answered_on = link if is_taken else None
        if is_taken:
            self._patience_s = _FIRST_PATIENCE_S
        elif is_late:
            self._patience_s = min(2 * self._patience_s, _LONGEST_PATIENCE_S)
        return answer

    async def back_off(self) -> None:
        """After a refusal. A new permission ends the wait."""
        await self.change(within_s=self._patience_s)
        self._patience_s = min(2 * self._patience_s, _LONGEST_PATIENCE_S)


def answered(scope: Scope, arrival: Arrival[Asking, Any]) -> None:
    """The handler of both kinds of answer."""
    answers = scope.runtime.part(LongPolls).answers
    key = arrival.envelope.header.kind, scope.id, arrival.sender, arrival.fields.question
    if key in answers and answers[key] is None and len(arrival.envelope.body or b"") <= streams.BODY_BYTES:
        answers[key] = arrival
        scope.runtime.signals.fire(key)


@dataclass(eq=False)
class Question(Generic[C]):
    """A peer's question, from its arrival to its answer."""

    runtime: Runtime
    holon: str
    peer: str
    content: C
    permissions: tuple[str, ...]  # any one will do
    asking: Asking
    deadline: float
    working: trio.CancelScope

    @property
    def scope(self) -> Scope:
        return Scope(self.runtime, self.runtime.view, self.holon)

    @property
    def is_allowed(self) -> bool:
        peer = peers.peer_or_new(self.scope, self.peer)
        return peer.state is State.CONNECTED and any(each in peer.allowed for each in self.permissions)

    @property
    def must_end(self) -> bool:
        is_gone = self.runtime.view.get(HOLONS, self.holon.encode()) is None
        return is_gone or trio.current_time() >= self.deadline or not self.is_allowed

    async def wait(self, *topics: Hashable, within_s: float = float("inf")) -> None:
        """Until one of the topics fires, or the question may have to end."""
        with trio.move_on_at(min(self.deadline, trio.current_time() + within_s)):
            await self.runtime.signals.wait(self, (peers.PEERS, self.holon, self.peer), *topics)


def hold(
    scope: Scope,
    arrival: Arrival[Asking, Any],
    subject: str,
    permissions: tuple[str, ...],
    answer: Callable[[Question[Any]], Awaitable[Value]],
    *,
    kind: str,
    refusal: Value,
) -> None:
    """Has `answer` work on a question. A peer has at most one for each subject that it is allowed."""
    polls, content, sender = scope.runtime.part(LongPolls), arrival.content, arrival.sender
    if polls.nursery is None or peers.peer_or_new(scope, sender).state is State.REQUESTED:
        return
    deadline = trio.current_time() + min(content.wait, streams.WAIT_MS) / 1000
    question = Question(
        scope.runtime, scope.id, sender, content, permissions, arrival.fields, deadline, trio.CancelScope()
    )
    if not question.is_allowed:
        _send(scope, sender, kind, refusal, arrival.fields)
        return
    if (earlier := polls.held.get(key := (kind, scope.id, sender, subject))) is not None:
        # The asker has lost patience. Starting over might never end a long search.
        if earlier.content.changed(wait=content.wait) == content:
            earlier.asking, earlier.deadline = arrival.fields, deadline
            scope.runtime.signals.fire(earlier)
            return
        earlier.working.cancel()

    async def work() -> None:
        try:
            with question.working:
                told = await answer(question)
                _send(question.scope, sender, kind, told if question.is_allowed else refusal, question.asking)
        except HolonError as error:  # the asker will ask again
            log.debug("No %s went to %s: %s", kind, sender, error)
        except Exception:
            log.exception("Could not send %s to %s", kind, sender)
        finally:
            if polls.held.get(key) is question:
                del polls.held[key]

    polls.held[key] = question
    polls.nursery.start_soon(work)


async def run_answers(runtime: Runtime) -> None:
    polls = runtime.part(LongPolls)
    async with trio.open_nursery() as polls.nursery:
        try:
            await trio.sleep_forever()
        finally:
            polls.nursery = None
