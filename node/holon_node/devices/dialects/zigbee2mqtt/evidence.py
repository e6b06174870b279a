"""Tells a device's own word from everything else that the bridge publishes under its name.

The bridge keeps a cache of each device's values, and publishes all of it whenever it has a reason to. Nothing
in a message says what the reason was. It may be:

- an echo: the bridge has sent a command, and has written the commanded value into the cache itself;
- a report of something else, such as the battery, with the cached state beside it;
- the bridge's restart;
- the device's report of its state, or its answer to a `get`.

Only the last is evidence. So each command, ours or another client's, is expected to cause one message, and so
is a restart. A message in which another value has changed is put down to that value. What is left, while a
question is open, looks like an answer. A battery report that changes nothing looks the same, so a state
counts as the device's word only after two answers in quick succession, the second asked for after the first.
"""

import math
from collections import deque
from typing import Any, NamedTuple

from holon_node.devices.hubs.interface import Heard
from holon_node.devices.outputs.drives import agree
from holon_protocol.devices import State

_ECHO_MS = 60_000  # the bridge echoes once the radio has sent the frame, which may have had to queue
_ANSWER_MS = 10_000  # the bridge itself waits no longer
_NEXT_ANSWER_MS = 8000  # a sleeping device polls about every 7 seconds
_OWN_TARGET_MS = 1500  # for so long after a command, a cover may name its target as if it were there
_AFTERMATH_MS = 1000  # some devices report one command several times
_BURST_MS = 100
_FRESH_MS = 10_000  # the device's word is so recent that one more answer is enough to renew it
_QUESTIONS = 20  # that we ask of our own accord, for each command or change
_EXPECTED = 100

_RADIO = ("linkquality", "last_seen")  # these change only when the device has sent a frame
_BOOKKEEPING = (*_RADIO, "elapsed")


class Traits(NamedTuple):
    is_optimistic: bool
    answers_get: bool | None  # None is unknown


class _Expected:
    """Messages that are due, oldest first, each with the value that it will have if that is known."""

    def __init__(self, lasts_ms: int) -> None:
        self._lasts_ms = lasts_ms
        self._due: deque[tuple[int, State | None]] = deque(maxlen=_EXPECTED)

    def add(self, now_ms: int, value: State | None = None) -> None:
        self._due.append((now_ms + self._lasts_ms, value))

    def any(self, now_ms: int) -> bool:
        while self._due and self._due[0][0] < now_ms:
            self._due.popleft()
        return bool(self._due)

    def take(self, now_ms: int, value: State | None = None) -> bool:
        """They come in order, so those that were due before this one will never come."""
        if not self.any(now_ms) or all(each != value for _, each in self._due):
            return False
        while self._due.popleft()[1] != value:
            pass
        return True


class _Chatter:
    """How often a device sends messages that change nothing, unasked. Answers must stand out from those."""

    def __init__(self) -> None:
        self._any_ms = self._unprompted_ms = -math.inf
        self._forget()

    def _forget(self) -> None:
        self.pause_ms = math.inf  # the shortest between two bursts
        self.longest_burst = self._burst = 1

    @property
    def is_frequent(self) -> bool:
        return self.pause_ms < 2 * _NEXT_ANSWER_MS or self.longest_burst > 1

    def note(self, now_ms: int, *, is_unprompted: bool) -> None:
        if now_ms - self._any_ms > 2 * _NEXT_ANSWER_MS:
            self._forget()
        self._any_ms = now_ms
        if not is_unprompted:
            return
        pause_ms, self._unprompted_ms = now_ms - self._unprompted_ms, now_ms
        if pause_ms < _BURST_MS:
            self._burst += 1
            self.longest_burst = max(self.longest_burst, self._burst)
        else:
            self.pause_ms, self._burst = min(self.pause_ms, pause_ms), 1


class Witness:
    """Follows one field of one device."""

    def __init__(self, field: str, safe: State) -> None:
        self._field = field
        self._safe = safe
        self._travels = isinstance(safe, int)
        self._commanded: State | None = None
        self._commanded_ms = -math.inf
        self._echoes = _Expected(_ECHO_MS)
        self._others = _Expected(_ANSWER_MS)  # caused by another client, or by the bridge's restart
        self._others_answers = _Expected(_AFTERMATH_MS)
        self._questions = _Expected(_ANSWER_MS)
        self._chatter = _Chatter()
        self._document: dict[str, Any] | None = None
        self._heard_ms = self._word_ms = -math.inf
        self.has_answered_gets = False  # though the bridge has not said that it can
        self.forget()

    def forget(self) -> None:
        """Messages may have been missed, so a value that differs from the last one need not be a change."""
        self._cached: State | None = None
        self._document = None
        self._doubt()

    def _doubt(self) -> None:
        self._word: State | None = None
        self._answers, self._answer_ms = 0, -math.inf  # in a row
        self._has_asked_again = self._is_under_way = False
        self._questions_left = _QUESTIONS

    def commanded(self, state: State, now_ms: int, traits: Traits) -> None:
        if state != self._commanded:
            self._doubt()
        elif now_ms - self._word_ms > _FRESH_MS:
            self._word = None
        self._commanded, self._commanded_ms, self._questions_left = state, now_ms, _QUESTIONS
        self._is_under_way = False
        if traits.is_optimistic or (self._travels and not traits.answers_get):
            self._echoes.add(now_ms, state)
        if traits.answers_get is False and not traits.is_optimistic:
            self.asked(now_ms)  # such a device answers the command itself
        elif traits.answers_get is None and not self.has_answered_gets:
            self._answers = 0  # or its reports of two commands would pass for answers
        elif self._document and "last_seen" in self._document:
            self._others.add(now_ms)  # with that option, the bridge also publishes at an acknowledgement

    def asked(self, now_ms: int) -> None:
        self._questions.add(now_ms)
        self._has_asked_again = True

    def another_commanded(self, now_ms: int) -> None:
        self._others.add(now_ms)

    def another_asked(self, now_ms: int) -> None:
        self._others_answers.add(now_ms)

    def bridge_started(self, now_ms: int) -> None:
        """It will publish the cache that it saved last, which may be minutes old."""
        self.forget()
        self._others.add(now_ms)

    def hear(self, document: dict[str, Any], value: State | None, now_ms: int, traits: Traits) -> Heard:
        heard = self._weigh(document, value, now_ms, traits)
        # What it reports of an earlier command does not show that it was alive for this one.
        is_in_step = value == self._commanded or (self._travels and heard.state is not None)
        return heard._replace(is_alive=heard.is_alive and is_in_step)

    def _weigh(self, document: dict[str, Any], value: State | None, now_ms: int, traits: Traits) -> Heard:
        earlier, self._document = self._document, document
        differing = {key for key in document if earlier is not None and document[key] != earlier.get(key)}
        # Some converters never echo, so all their reports pass for echoes. Only the radio then shows life.
        is_recent = value == self._cached and now_ms - self._heard_ms < _ANSWER_MS
        has_spoken, self._heard_ms = is_recent and not differing.isdisjoint(_RADIO), now_ms
        if value is None:
            self._others.take(now_ms)
            return Heard()
        is_change = self._cached is not None and value != self._cached
        is_explained = not is_change and bool(differing - {self._field, *_BOOKKEEPING})
        self._cached = value
        if is_change:
            was_under_way = self._is_under_way
            self._doubt()
            self._is_under_way = was_under_way
        if not is_explained and self._echoes.take(now_ms, value):
            self._is_under_way = False
            return Heard(echo=value, is_alive=has_spoken, ask=self._wants_answer(now_ms, traits))
        is_alarming = not (agree(value, self._safe) or agree(value, self._commanded))
        if self._others.take(now_ms) and not (is_change and is_alarming):
            return Heard(is_alive=has_spoken, ask=self._wants_answer(now_ms, traits))
        if self._travels and not is_alarming and _says_that_it_moves(document):
            return Heard(is_alive=True)
        if is_change:
            return self._weigh_change(value, is_alarming, now_ms, traits)
        if is_explained or earlier is None:
            return Heard(is_alive=True, ask=self._wants_answer(now_ms, traits))
        if self._others_answers.take(now_ms):
            return Heard(is_alive=True)
        return self._weigh_repeat(value, is_alarming, now_ms, traits)

    def _weigh_change(self, value: State, is_alarming: bool, now_ms: int, traits: Traits) -> Heard:
        """No command that we saw explains it. But a group's command causes an echo too, and is not seen."""
        self._questions.take(now_ms)
        if is_alarming:
            self._is_under_way = True
            return self._believe(value)
        if traits.answers_get or self.has_answered_gets:
            if traits.is_optimistic or self._travels:
                return self._count_answer(now_ms, traits)
            return self._believe(value)
        if self._travels:
            has_arrived = self._is_under_way and now_ms - self._commanded_ms > _OWN_TARGET_MS
            return self._believe(value) if has_arrived else Heard(is_alive=True)
        if traits.is_optimistic and value == self._commanded:
            return Heard(is_alive=True, ask=self._wants_answer(now_ms, traits))
        return self._believe(value)

    def _weigh_repeat(self, value: State, is_alarming: bool, now_ms: int, traits: Traits) -> Heard:
        """Nothing in it has changed."""
        chatter, is_asked = self._chatter, self._questions.take(now_ms)
        chatter.note(now_ms, is_unprompted=not is_asked and now_ms - self._commanded_ms > _AFTERMATH_MS)
        if chatter.is_frequent and traits.answers_get is None:
            self.has_answered_gets = False  # what passed for answers may have been none
            return Heard(is_alive=True)
        if not is_asked or (self._travels and traits.answers_get is False):
            return Heard(is_alive=True)
        if (is_alarming and traits.answers_get is not None) or (
            value == self._word and not chatter.is_frequent
        ):
            return self._believe(value)
        if now_ms - self._answer_ms > min(_NEXT_ANSWER_MS, chatter.pause_ms / 2):
            self._answers = 0
        if self._answers and not self._has_asked_again:
            return Heard(is_alive=True)
        if self._answers < chatter.longest_burst:
            return self._count_answer(now_ms, traits)
        self.has_answered_gets = self.has_answered_gets or traits.answers_get is None
        return self._believe(value)

    def _count_answer(self, now_ms: int, traits: Traits) -> Heard:
        self._word, self._has_asked_again = None, False
        self._answers, self._answer_ms = self._answers + 1, now_ms
        return Heard(is_alive=True, ask=self._wants_answer(now_ms, traits))

    def _believe(self, value: State) -> Heard:
        self._word, self._word_ms, self._answers = value, self._heard_ms, 0
        return Heard(state=value, is_alive=True)

    def _wants_answer(self, now_ms: int, traits: Traits) -> bool:
        is_settled = self._word is not None and not self._questions.any(now_ms)
        if is_settled or traits.answers_get is False or not self._questions_left:
            return False
        self._questions_left -= 1
        return True


def _says_that_it_moves(document: dict[str, Any]) -> bool:
    """Some covers give their target as their position while they travel."""
    words = (str(document.get(key)).lower() for key in ("running", "moving", "motor_state"))
    return any(word in ("true", "up", "down", "opening", "closing") for word in words)
