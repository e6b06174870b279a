"""The end of a tie that declared it: asks one holon about its outputs, and weighs the answer."""

import math
from collections.abc import Callable, Mapping

import trio

from holon_node.core.runtime import Runtime
from holon_node.devices.outputs.ties.states import Key
from holon_node.peering.channels import Link
from holon_protocol.devices import (
    LEASED,
    SAFE,
    UNKNOWN,
    WANTED,
    WHILE_OPEN,
    Asking,
    Tie,
    TieAnswer,
    WatchContent,
    WatchedContent,
)

SILENCE_MS = 4000  # a pump stops this long after the latest question that was answered
LOST_MS = 15_000  # a holon that leaves a question unanswered for so long is out of reach

_PUMPING_BEAT_MS = 1000
_BEAT_MS = 10_000
_IDLE_BEAT_MS = 60_000
_OUTSTANDING = 32  # questions whose answers are still taken


class Watcher:
    def __init__(self, runtime: Runtime, send: Callable[[WatchContent, Asking], None]) -> None:
        self._clock = runtime.clock
        self._send = send
        self._asking = Asking(question=runtime.random(16))
        self._line: object = None
        self.told: Mapping[Key, str] = {}  # the state of our output in each tie, as last sent
        self._number = 0
        self._asked_ms: dict[int, int] = {}  # by number, from the latest answered question on
        self._last_asked_ms = -math.inf
        self._active_from: dict[Key, int] = {}  # the first question since our output was last safe
        self._answers: dict[Key, TieAnswer] = {}
        self._answered = 0
        self._heard_ms = -math.inf  # when the latest answered question was asked
        self._waiting_since_ms = math.inf
        self.refusal: str | None = None  # of the whole question

    def use(self, line: object) -> None:
        """`line` is the link, the holon's ties if it is on this node, or None if it cannot be reached."""
        if line is not self._line:
            self._line, self._last_asked_ms = line, -math.inf
            if line is None:
                self._answers, self._asked_ms, self.refusal = {}, {}, None
                self._waiting_since_ms = math.inf

    def speak(self, states: Mapping[Key, str]) -> float:
        """Asks if a state has changed or a heartbeat is due. Returns when it next needs calling."""
        now_ms, is_news = self._clock.steady_ms(), states != self.told
        self.told = states
        self._active_from = {
            key: self._active_from.get(key, self._number + 1)
            for key, state in states.items()
            if state != SAFE and (state != UNKNOWN or key.rule != WHILE_OPEN)
        }
        if self._line is None:
            return math.inf
        if is_news or self._last_asked_ms == -math.inf or now_ms >= self._last_asked_ms + self._beat_ms:
            self._ask(now_ms)
        timeouts_ms = (self._waiting_since_ms + each for each in (SILENCE_MS, LOST_MS))
        return min([self._last_asked_ms + self._beat_ms, *(each for each in timeouts_ms if each > now_ms)])

    @property
    def _beat_ms(self) -> float:
        if not isinstance(self._line, Link):
            return math.inf
        if any(s == WANTED or (s == LEASED and key.rule == WHILE_OPEN) for key, s in self.told.items()):
            return _PUMPING_BEAT_MS
        is_well = self._waiting_since_ms == math.inf and not self.refusal
        is_well = is_well and not any(each.refused for each in self._answers.values())
        return _IDLE_BEAT_MS if is_well and not self._active_from else _BEAT_MS

    def _ask(self, now_ms: int) -> None:
        self._number += 1
        self._asked_ms[self._number] = self._last_asked_ms = now_ms
        self._asked_ms.pop(self._number - _OUTSTANDING, None)
        self._waiting_since_ms = min(self._waiting_since_ms, now_ms)
        ties = tuple(Tie(**key._asdict(), state=state) for key, state in self.told.items())
        self._send(WatchContent(number=self._number, ties=ties), self._asking)

    def hear(self, content: WatchedContent, asking: Asking) -> None:
        if asking.question != self._asking.question or content.number not in self._asked_ms:
            return
        self._answered, self._heard_ms = content.number, self._asked_ms[content.number]
        self._asked_ms = {n: at_ms for n, at_ms in self._asked_ms.items() if n >= content.number}
        self._waiting_since_ms = self._asked_ms.get(content.number + 1, math.inf)
        self.refusal = content.refused
        self._answers = {} if content.refused else {Key.of(each): each for each in content.ties}

    @property
    def is_lost(self) -> bool:
        return self._clock.steady_ms() >= self._waiting_since_ms + LOST_MS

    @property
    def is_silent(self) -> bool:
        """Its latest answer may be out of date."""
        if isinstance(self._line, Link) and trio.current_time() >= self._line.quiet_at:
            return True
        return self._clock.steady_ms() >= self._waiting_since_ms + SILENCE_MS

    def answer(self, key: Key) -> TieAnswer | None:
        return self._answers.get(key)

    def is_informed(self, key: Key) -> bool:
        """The answer was given in the knowledge that our output is, or wants to be, running."""
        return self._answered >= self._active_from.get(key, math.inf)

    def open_until_ms(self, key: Key) -> float:
        """No later than the end of that valve's lease, on our clock."""
        answer = self._answers.get(key)
        return self._heard_ms + answer.open_ms if answer and answer.open_ms else -math.inf

    @property
    def trusted_until_ms(self) -> float:
        """For how long a pump may go by the latest answer."""
        return self._heard_ms + SILENCE_MS if isinstance(self._line, Link) else math.inf
