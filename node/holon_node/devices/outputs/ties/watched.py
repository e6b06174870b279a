"""The end of a tie that is named: answers one holon, and keeps outputs safe while that one's may be on."""

import math
from collections.abc import Callable, Collection, Mapping

from holon_node.core.grants import permits
from holon_node.core.runtime import Runtime
from holon_node.devices.outputs.guard import PAUSE_MS, Guard, Promise
from holon_node.devices.outputs.ties.states import Key, state_of
from holon_node.peering.channels import Link
from holon_protocol import devices
from holon_protocol.devices import (
    INTERLOCK,
    LEASED,
    NOT_ALLOWED,
    SAFE,
    UNKNOWN,
    UNSAFE,
    WANTED,
    WHILE_OPEN,
    Asking,
    TieAnswer,
    WatchContent,
    WatchedContent,
)

_HEARD_MS = 2000  # a pump that has not been heard for longer gets no head start
_REMIND_MS = 30_000
_UNASKED = Asking(question=bytes(16))


def pause_ends_ms(guard: Guard) -> float:
    """When an output that is interlocked with this one may start, after its last run."""
    return -math.inf if guard.rest_from_ms is None else guard.rest_from_ms + PAUSE_MS


class Watched:
    def __init__(
        self, runtime: Runtime, holon: str, peer: str, send: Callable[[WatchedContent, Asking], None]
    ) -> None:
        self._runtime = runtime
        self._holon = holon
        self._peer = peer
        self._send = send
        self.name = ""
        self.allowed: Collection[str] | None = None  # None until the store has been read
        self.mutual: Collection[Key] = ()  # the interlocks that our own tables declare too
        self.told: dict[Key, str] = {}  # the state of its output in each tie
        self._line: object = None
        self._asked_on: object = None
        self._asking = _UNASKED
        self._number = 0
        self._asked_ms = self._reminded_ms = -math.inf
        self._said: WatchedContent | None = None

    def use(self, line: object) -> None:
        if line is not self._line:
            self._line, self._reminded_ms = line, -math.inf

    def hear(self, content: WatchContent, asking: Asking) -> None:
        if asking.question == self._asking.question and content.number <= self._number:
            return
        self._asking, self._number, self._said = asking, content.number, None
        self._asked_on, self._asked_ms = self._line, self._runtime.clock.steady_ms()
        known = SAFE, WANTED, LEASED, UNSAFE
        self.told = {Key.of(each): each.state if each.state in known else UNKNOWN for each in content.ties}

    @property
    def is_in_touch(self) -> bool:
        return self._line is not None and self._asked_on is self._line

    def _permits(self, key: Key) -> bool:
        """Keeping an output safe is more than looking at it, so that takes the owner's further consent."""
        allowed = self.allowed or ()
        may_keep = permits(allowed, "stop") or key in self.mutual
        return permits(allowed, "observe") and (key.rule != INTERLOCK or may_keep)

    def states_at(self, guard: Guard, rule: str) -> dict[str, str]:
        """Those of the peer's outputs that are tied to ours by that rule, with their states."""
        ours = (key for key in self.told if (key.rule, key.output) == (rule, guard.name))
        return {key.by: self.told[key] for key in ours if self._permits(key)}

    def blocking(self, guard: Guard) -> list[str]:
        """The peer's outputs for whose sake ours may not run. One that is only unknown ends no run."""
        unknown = (by for by, state in self.states_at(guard, INTERLOCK).items() if state == UNKNOWN)
        return [*(by for peer, by in guard.kept_for if peer == self._peer), *(() if guard.lease else unknown)]

    def pump_runs_until_ms(self, guard: Guard) -> float:
        """Until when it is worth giving a pump of the peer's a head start, if that valve closes early."""
        if not self.is_in_touch or set(self.states_at(guard, WHILE_OPEN).values()) <= {SAFE, UNKNOWN}:
            return -math.inf
        return self._asked_ms + _HEARD_MS if isinstance(self._line, Link) else math.inf

    def settle_promises(self, guard: Guard) -> list[Promise]:
        """Makes and ends promises to keep that output safe. Returns the new ones, which must be stored."""
        if self.allowed is None:
            return []
        states, made = self.states_at(guard, INTERLOCK), []
        for peer, by in list(guard.kept_for):
            is_over = self._asked_ms > -math.inf and states.get(by, SAFE) == SAFE
            if peer == self._peer and (is_over or not self._permits(Key(INTERLOCK, by, guard.name))):
                del guard.kept_for[peer, by]
                guard.released_ms = guard.now_ms
                guard.save()
        for by, state in states.items():
            if (self._peer, by) in guard.kept_for:
                continue
            if state in (LEASED, UNSAFE) or (state == WANTED and self._gives_way(guard, by)):
                guard.kept_for[self._peer, by] = promise = Promise()
                made.append(promise)
        return made

    def _gives_way(self, guard: Guard, by: str) -> bool:
        has_paused = guard.now_ms >= pause_ends_ms(guard)
        goes_first = (self._holon, guard.name) < (self._peer, by)
        return self.is_in_touch and state_of(guard, shows_wish=goes_first) == SAFE and has_paused

    def speak(self, guards: Mapping[str, Guard]) -> float:
        """Answers if the answer has changed. Returns when it next needs calling."""
        if self.is_in_touch and (content := self._content(guards)) != self._said:
            self._said = content
            self._send(content, self._asking)
        if self._line is None or not any(map(self.blocking, guards.values())):
            return math.inf
        # A peer that has dropped the tie while we were apart would never speak of it again.
        since_ms = max(self._reminded_ms, self._asked_ms if self.is_in_touch else -math.inf)
        if (now_ms := self._runtime.clock.steady_ms()) >= since_ms + _REMIND_MS:
            since_ms = self._reminded_ms = now_ms
            self._send(WatchedContent(), _UNASKED)
        return since_ms + _REMIND_MS

    def _content(self, guards: Mapping[str, Guard]) -> WatchedContent:
        if not permits(self.allowed or (), "observe"):
            return WatchedContent(number=self._number, refused=NOT_ALLOWED)
        answers = (self._answer(key, guards.get(key.output)) for key in self.told)
        return WatchedContent(number=self._number, ties=tuple(answers))

    def _answer(self, key: Key, guard: Guard | None) -> TieAnswer:
        answer = TieAnswer(**key._asdict(), state=UNKNOWN)
        if guard is None:
            return answer.changed(refused=devices.NO_OUTPUT)
        if not self._permits(key) or key.rule not in (INTERLOCK, WHILE_OPEN):
            return answer.changed(refused=NOT_ALLOWED)
        state = state_of(guard, shows_wish=False)
        answer = answer.changed(state=state, presumed=not guard.drive.can_confirm)
        if key.rule == INTERLOCK:
            promise = guard.kept_for.get((self._peer, key.by))
            if promise is not None and not promise.is_stored and self._runtime.writer.failure:
                return answer.changed(refused=devices.CANNOT_STORE)
            return answer.changed(kept=promise is not None and promise.is_stored)
        if not guard.settings.is_safe_when_off:
            return answer.changed(state=UNKNOWN, refused=devices.NOT_A_VALVE)
        return answer.changed(open_ms=int(max(0, guard.open_until_ms - self._asked_ms)))
