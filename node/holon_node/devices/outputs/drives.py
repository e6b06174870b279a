"""Brings one device to the state that the guard wants, and says how much is known of that.

The evidence for a command has three grades. It is *sent* once the hub has taken it, *echoed* once a bridge
has repeated it, and *confirmed* once the device itself has said so. It is repeated until it is confirmed.

Some devices can never confirm, and one that reports only changes says nothing if it is already there. After
a few repeats that nothing contradicts, such a command is *presumed* to have worked. The guard then goes on,
but the evidence stays what it is, and a safe command is still repeated at widening intervals.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Literal

from holon_node.core.equipment import MqttMessage, matches
from holon_node.core.ports import Clock
from holon_node.devices.hubs.connection import HubConnection
from holon_node.devices.hubs.interface import Heard, Switch
from holon_node.devices.hubs.payloads import Fault
from holon_protocol.devices import WORDS, Doubt, State

Evidence = Literal["sent", "echoed", "confirmed"]

TOLERANCE = 3  # a vent this near its position is there

_AGAIN_MS = (1000, 1000, 2000, 2000, 4000)  # pauses between repeats; the last goes on for ever
_WIDENING_MS = (2000, 4000, 8000, 15_000, 30_000, 60_000, 60_000, 120_000, 300_000, 600_000)  # once presumed
_TIMER_TRIES = 2
_TIMER_AGAIN_MS = 400
_UNCONTRADICTED_TRIES = 3
_ASK_EVERY_MS = 30_000  # during a lease
_ASK_VALVE_EVERY_MS = 5000  # during the lease of a valve that a pump relies on
_PUMP_TIMER_S = 6  # renewed halfway, so that a pump soon stops by itself when it is cut off from its node


def agree(state: State | None, wanted: State | None) -> bool:
    if isinstance(state, int) and isinstance(wanted, int):
        return abs(state - wanted) <= TOLERANCE
    return state is not None and state == wanted


def _nth(waits_ms: Sequence[int], number: int) -> int:
    return waits_ms[min(number, len(waits_ms) - 1)]


class Drive(ABC):
    """The defaults suit an output on this machine, which has no hub."""

    connection: HubConnection | None = None
    goal: State | None = None
    aimed_ms = 0
    sent_ms = 0  # the latest try
    evidence: Evidence | None = None  # for the goal, since it was set
    is_presumed = False
    in_doubt = False  # a command was never confirmed, so `state` may be out of date
    state: State | None = None  # the device's own last word. None is unknown
    reported_ms: int | None = None
    refusal: str | None = None  # the hub would not take the latest command
    fault: str | None = None  # what the device sent last cannot be understood
    was_away = False  # the device has been out of reach since somebody last cleared this
    timer_is_set = False
    confirms_timer = False  # once a device has confirmed its timer, every later lease requires that
    has_shown_life = False  # the same, for a sign of life from a device that cannot confirm
    address: str | None = None
    is_pump = False
    feeds_a_pump = False
    was_interrupted = False  # it has been out of reach since the goal was set, so a will may have undone that

    @property
    def reached(self) -> bool:
        return self.evidence == "confirmed"

    @property
    def is_done(self) -> bool:
        """No better evidence can be waited for."""
        return self.reached or self.is_presumed

    @property
    def has_taken_command(self) -> bool:
        """It is confirmed, or cannot be and has been sent a few times."""
        return self.reached

    def is_confirmed_at(self, state: State) -> bool:
        return self.reached and self.goal == state and self.refusal is None

    def doubt(self, name: str) -> Doubt:
        problem = self.shortfall[:WORDS]
        return Doubt(name=name, evidence=self.evidence, final=self.is_presumed, problem=problem)

    @property
    def can_confirm(self) -> bool:
        return True

    @property
    def is_blind(self) -> bool:
        """The device never reports anything."""
        return False

    @property
    def may_be_silent(self) -> bool:
        """The device does not answer a command that changes nothing, and cannot be asked for its state."""
        return False

    @property
    def stops_itself(self) -> bool:
        """The device is known to have a timer of its own."""
        return False

    @property
    def was_sent_untimed(self) -> bool:
        """The command went out with no timer in it, and none confirmed."""
        return False

    @property
    def will(self) -> MqttMessage | None:
        """What the hub must send if the node dies."""
        return None

    @property
    def topics(self) -> Sequence[str]:
        return ()

    @property
    def spare_topics(self) -> set[str]:
        return set()

    @property
    @abstractmethod
    def obstacle(self) -> str | None:
        """Why no command can arrive now, or be confirmed."""

    @property
    def shortfall(self) -> str:
        """Why the goal is not confirmed."""
        return self.obstacle or "its device does not answer"

    def doubts(self, name: str) -> Sequence[str]:
        return ()

    def advice(self) -> str:
        return ""

    @abstractmethod
    def aim(self, goal: State | None, until_ms: int | None = None) -> None:
        """Sends the command at once; `pursue` repeats it until it is confirmed. None sends nothing more."""

    @abstractmethod
    def pursue(self) -> float:
        """Repeats the command or asks for the state, if that is due. Returns when it next needs calling."""

    def insist(self) -> float:
        """Repeats a safe command that is only presumed. Returns when it next needs calling."""
        return math.inf

    def presume_without_life(self) -> bool:
        """Lets a lease stand on an echo alone, if the device has never done better."""
        return False

    def hear(self, message: MqttMessage) -> None:  # noqa: B027
        pass

    def connection_changed(self) -> None:  # noqa: B027
        pass

    def release(self) -> None:  # noqa: B027
        pass


class HubDrive(Drive):
    connection: HubConnection

    def __init__(
        self, switch: Switch, connection: HubConnection, clock: Clock, safe: State, patience_ms: int
    ) -> None:
        self.connection = connection
        self._switch = switch
        self._clock = clock
        self._safe = safe
        self._travels = isinstance(safe, int)
        self._patience_ms = patience_ms
        self._offline: set[str] = set()
        self._until_ms: int | None = None
        self._aims = 0  # counts the commands, so that a late answer to an earlier one is ignored
        self._tries = self._taken = self._timer_tries = self._repeats = 0
        self._timers_sent: set[bytes] = set()
        self._is_alive = False  # since the goal was set
        self._carried_timer = False
        self._rechecks_ms: list[int] = []
        self._send_ms = self._rearm_ms = self._ask_ms = self._silent_ms = self._insist_ms = math.inf

    @property
    def topics(self) -> Sequence[str]:
        return [*self._switch.topics, *self._switch.optional_topics, *self._switch.availability]

    @property
    def spare_topics(self) -> set[str]:
        return self._switch.spare_topics

    @property
    def can_confirm(self) -> bool:
        return self._switch.can_confirm

    @property
    def has_taken_command(self) -> bool:
        is_repeated = self._taken >= _UNCONTRADICTED_TRIES and not self.was_interrupted
        return self.reached or (self.is_presumed and is_repeated)

    @property
    def is_blind(self) -> bool:
        return not self._switch.topics

    @property
    def stops_itself(self) -> bool:
        return self._switch.longest_timer_s > 0

    @property
    def was_sent_untimed(self) -> bool:
        return self._tries > 0 and not (self.timer_is_set or self._carried_timer)

    @property
    def may_be_silent(self) -> bool:
        return (self._switch.reports_only_changes or self._travels) and self._switch.query() is None

    @property
    def will(self) -> MqttMessage | None:
        # Only a timer that is confirmed can stand in for it, and not for a pump, whose valves may have wills.
        is_timed = self.stops_itself and self.confirms_timer and not self.is_pump
        if not self.connection.hub.has_wills or is_timed:
            return None
        return self._switch.command(self._safe, None)

    @property
    def obstacle(self) -> str | None:
        refused = self.connection.refused_subscriptions
        return (
            self.connection.obstacle
            or (self.refusal if self._until_ms is None else None)
            or next((refused[topic] for topic in self._switch.topics if topic in refused), None)
            or self._switch.obstacle
            or ("its device is offline" if self._offline else None)
        )

    @property
    def _objection(self) -> str | None:
        return None if self.goal is None else self._switch.objection(self.goal)

    @property
    def shortfall(self) -> str:
        if why := self.refusal or self.obstacle or self.fault or self._objection:
            return why
        if self.state is not None and not agree(self.state, self.goal):
            return f"its device says that it is {f'at {self.state} %' if self._travels else self.state}"
        if self.evidence is not None and not self.can_confirm:
            return f"the command was {self.evidence}, and this device cannot confirm one"
        if self.evidence == "echoed":
            return "the bridge echoed the command, and the device itself does not answer"
        if self.is_presumed:
            return "the command was sent, and this device reports only changes"
        return "its device does not answer"

    def doubts(self, name: str) -> Sequence[str]:
        return self._switch.doubts(name)

    def advice(self) -> str:
        return self._switch.advice()

    def aim(self, goal: State | None, until_ms: int | None = None) -> None:
        # A safe command that went unanswered cannot have made a safe state less true.
        is_harmless = self.goal == self._safe and agree(self.state, self._safe)
        self.in_doubt = self.in_doubt or (not self.reached and self._tries > 0 and not is_harmless)
        if self.is_done or goal != self.goal:  # asking again earns a silent device no more patience
            self.aimed_ms = self._clock.steady_ms()
        if goal != self.goal:
            self.refusal = None
        self.goal, self._until_ms, self._aims = goal, until_ms, self._aims + 1
        self._switch.lease_until_ms = until_ms
        self.evidence, self.is_presumed, self._is_alive = None, False, False
        self.was_interrupted = False
        self.timer_is_set, self._carried_timer, self._timers_sent = False, False, set()
        self._tries = self._taken = self._timer_tries = self._repeats = 0
        self._send_ms, self._rechecks_ms = math.inf if goal is None else 0, []
        self._rearm_ms = self._insist_ms = math.inf
        self._plan_question()
        self.pursue()

    def connection_changed(self) -> None:
        self.state, self.fault, self._silent_ms, self.was_away = None, None, math.inf, True
        self.was_interrupted = True
        self._offline.clear()
        self._switch.reset()
        self._greet()

    def _greet(self) -> None:
        """After an outage, asks the device for its state, and repeats a command that is unconfirmed."""
        for greeting in self._switch.greetings():  # first, as they may tell how to read its state
            self._publish(greeting)
        self._ask()
        if self.goal is not None and not self.is_done:
            self._send_ms = 0
        elif self.goal == self._safe and (self.may_be_silent or not self.can_confirm):
            self.is_presumed, self._repeats, self._insist_ms = True, 0, 0

    def _ask(self) -> None:
        if query := self._switch.query():
            self._publish(query)
            self._expect_answer()
        self._plan_question()

    def _plan_question(self) -> None:
        now_ms = self._clock.steady_ms()
        self._rechecks_ms = [each for each in self._rechecks_ms if each > now_ms]
        every_ms = self._switch.ask_every_ms or (math.inf if self._until_ms is None else _ASK_EVERY_MS)
        self._ask_ms = min([now_ms + every_ms, *self._rechecks_ms])

    def _publish(self, message: MqttMessage, *, is_command: bool = False) -> None:
        if self.connection.is_up:
            self.connection.publish(message, partial(self._answered, self._aims) if is_command else None)
            self._switch.sent(message)

    def _expect_answer(self) -> None:
        if self.can_confirm and not self.may_be_silent:
            self._silent_ms = min(self._silent_ms, self._clock.steady_ms() + self._patience_ms)

    def pursue(self) -> float:
        now_ms = self._clock.steady_ms()
        if now_ms >= self._silent_ms:
            self.state, self._silent_ms, self.was_away = None, math.inf, True
            if self._switch.recheck_after_ms:  # its last word may have been misheard, so do not rest on it
                self._ask_ms = min(self._ask_ms, now_ms + _ASK_EVERY_MS)
        if not self.connection.is_up:
            return math.inf
        if now_ms >= self._rearm_ms:
            self.aim(self.goal, self._until_ms)
        if now_ms >= self._ask_ms:
            self._ask()
        if now_ms >= self._send_ms:
            self._send(now_ms)
        if self.feeds_a_pump and self._until_ms is not None and now_ms < self._until_ms:
            self._ask_ms = min(self._ask_ms, now_ms + _ASK_VALVE_EVERY_MS)
            if self.is_presumed and self._tries < _UNCONTRADICTED_TRIES:
                self._send_ms = min(self._send_ms, now_ms + _AGAIN_MS[0])
        return min(self._send_ms, self._rearm_ms, self._ask_ms, self._silent_ms)

    def _send(self, now_ms: int) -> None:
        assert self.goal is not None
        switch, seconds, self._send_ms = self._switch, None, math.inf
        if self._until_ms is not None:
            if now_ms >= self._until_ms:
                return
            if self.stops_itself:
                longest_s = min(switch.longest_timer_s, _PUMP_TIMER_S if self.is_pump else math.inf)
                seconds = min((self._until_ms - now_ms) / 1000, longest_s)
                if seconds == longest_s:  # the lease is longer than the device can, or should, count
                    self._rearm_ms = now_ms + seconds * 500
        self._expect_answer()
        timer = switch.timer(self.goal, seconds)
        if timer is not None and (not self.timer_is_set or self._tries):
            self._publish(timer)
            self._timers_sent.add(timer.payload)
            self._timer_tries += 1
            insists = self.confirms_timer and self._until_ms is not None
            if not self.timer_is_set and (insists or self._timer_tries <= _TIMER_TRIES):
                self._send_ms = now_ms + _TIMER_AGAIN_MS
                return
        self._publish(switch.command(self.goal, seconds), is_command=True)
        self.sent_ms, self._carried_timer = now_ms, seconds is not None and timer is None
        if not self.can_confirm:
            self.state = None  # it cannot confirm, so its last report is now out of date
        self._ask_ms = min(self._ask_ms, now_ms + switch.ask_after_ms)
        self._send_ms = now_ms + _nth(_AGAIN_MS, self._tries)
        self._tries += 1
        if self.is_presumed and not self._repeats_a_presumed_lease:
            self._send_ms = math.inf

    def insist(self) -> float:
        if self.connection.is_up and (now_ms := self._clock.steady_ms()) >= self._insist_ms:
            self._insist_ms, self._repeats = now_ms + _nth(_WIDENING_MS, self._repeats + 1), self._repeats + 1
            if self.reached and self._repeats >= _UNCONTRADICTED_TRIES and self.refusal is None:
                self._insist_ms = math.inf
            self._publish(self._switch.command(self._safe, None), is_command=True)
            if self._travels and not self.reached and not self.can_confirm:
                self.state = None  # as in `_send`
        return self._insist_ms if self.connection.is_up else math.inf

    def _answered(self, aim: int, refusal: str | None) -> None:
        if aim != self._aims:
            return
        self.refusal = refusal
        if refusal is None:
            self._taken += 1
            self.evidence = self.evidence or "sent"
            self._weigh_silence()
        elif self.is_done and self.goal == self._safe:  # only another try can tell when that is mended
            self._insist_ms = min(self._insist_ms, self._clock.steady_ms() + _AGAIN_MS[-1])

    def _weigh_silence(self) -> None:
        """The hub has taken the command, and the device has not confirmed it."""
        if self.is_done or self._offline or not self._taken or self._objection:
            return
        is_safe, stands = self.goal == self._safe, agree(self.state, self.goal)
        if not self.can_confirm:
            if is_safe:
                is_enough = self._taken >= _UNCONTRADICTED_TRIES
            else:
                is_enough = self._is_alive or not self._switch.shows_life
            if is_enough:
                self._presume()
        elif stands and not self.in_doubt and (self.may_be_silent or (self._travels and not is_safe)):
            self._confirm()
        elif self.may_be_silent and self._taken >= _UNCONTRADICTED_TRIES:
            is_unheard = self.state is None and is_safe and self._switch.reports_only_changes
            if stands or (is_unheard and self.fault is None):
                self._presume()

    def presume_without_life(self) -> bool:
        if not self.can_confirm and self.evidence == "echoed" and not self.has_shown_life:
            self._presume()
            self.fault = "the bridge echoed the command, and the device itself has never been heard"
        return self.is_presumed

    @property
    def _repeats_a_presumed_lease(self) -> bool:
        """A sign of life does not show that the command arrived, so it is sent a few times."""
        is_lease = self.goal != self._safe and not self._travels
        return is_lease and self._switch.shows_life and self._tries < _UNCONTRADICTED_TRIES

    def _presume(self) -> None:
        self.is_presumed = True
        if not self._repeats_a_presumed_lease:
            self._send_ms = math.inf
        if self.goal == self._safe:
            self._insist_ms = self._clock.steady_ms() + _WIDENING_MS[0]

    def _confirm(self) -> None:
        now_ms = self._clock.steady_ms()
        self.evidence, self.is_presumed, self.in_doubt = "confirmed", False, False
        self.timer_is_set = self.timer_is_set or (self._carried_timer and self.stops_itself)
        self._send_ms = self._insist_ms = math.inf
        if self.goal == self._safe and (self._switch.repeats_when_confirmed or self.refusal):
            self._repeats, self._insist_ms = 0, now_ms + _WIDENING_MS[0]
        self._rechecks_ms = [now_ms + each for each in self._switch.recheck_after_ms]
        self._plan_question()

    def hear(self, message: MqttMessage) -> None:
        if any(matches(each, message.topic) for each in self._switch.availability):
            self._hear_availability(message)
            return
        try:
            heard = self._switch.hear(message)
        except Fault as fault:
            heard = Heard(fault=f"its device {fault.text}")
        if self._switch.wants_greeting():
            self._offline.clear()
            self._greet()
        self.address = heard.address or self.address
        if heard.ask:
            self._ask_ms = 0
        if not message.retained:
            self._hear_news(heard)
        elif self.state is None and self._switch.reports_only_changes and not self._offline:
            self.state, self.reported_ms = heard.state, self._clock.steady_ms()
            self._weigh_silence()

    def _hear_news(self, heard: Heard) -> None:
        if heard.fault is not None or heard.is_moving:
            self.state, self.fault = None, heard.fault
        if heard.timer in self._timers_sent and not self.timer_is_set:
            self.timer_is_set = self.confirms_timer = True
            if not self._tries:
                self._send_ms = 0
        if self._tries and not self.reached and agree(heard.echo, self.goal):
            self.evidence = "echoed"
        elif heard.echo is not None and self.is_presumed and self.goal == self._safe and self._objection:
            self.evidence, self._repeats, self._insist_ms = "sent", 0, 0  # somebody else has commanded it
        if heard.is_alive and not self.can_confirm:
            self._is_alive = self.has_shown_life = True
            self.fault = heard.fault
        if heard.state is None:
            self._weigh_silence()
            return
        self._offline.clear()
        if self._travels and heard.state != self.state and not self.can_confirm:
            # It is on its way. A repeat would be echoed, and that would hide its arrival.
            pause_ms = self._clock.steady_ms() + _AGAIN_MS[-1]
            self._send_ms, self._insist_ms = max(self._send_ms, pause_ms), max(self._insist_ms, pause_ms)
        self.state, self.reported_ms, self._silent_ms = heard.state, self._clock.steady_ms(), math.inf
        self.fault, self.in_doubt = None, self.in_doubt and not self.is_done
        if not agree(self.state, self.goal):
            self._taken = 0
        elif self._tries and not self.reached:
            self._confirm()

    def _hear_availability(self, message: MqttMessage) -> None:
        online = self._switch.is_online(message)
        if online is False:
            self._offline.add(message.topic)
            self.state, self._taken, self.was_away = None, 0, True
            self.was_interrupted = True
        elif online:
            self._offline.discard(message.topic)
            if not message.retained:
                self.was_away = True
                self._greet()
