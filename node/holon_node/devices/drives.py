"""Brings one device to the state that the guard wants, and says what it really is in."""

import math
from abc import ABC, abstractmethod
from contextlib import suppress

from holon_node.core.equipment import Equipment, Message, Pin
from holon_node.core.ports import Clock
from holon_node.devices.broker import Broker
from holon_node.devices.dialects import availability_topics, dialect_of
from holon_node.devices.output_settings import OutputSettings
from holon_node.devices.payloads import is_online
from holon_protocol.devices import State

TOLERANCE = 3  # a vent this near its position is there

_AGAIN_MS = (1000, 1000, 2000, 2000, 4000)  # and the last of these for ever
_TIMER_TRIES = 2
_TIMER_AGAIN_MS = 400
_UNCONTRADICTED_TRIES = 3
_ASK_EVERY_MS = 30_000  # during a lease
_INSIST_EVERY_MS = 60_000


def agree(state: State | None, wanted: State | None) -> bool:
    if isinstance(state, int) and isinstance(wanted, int):
        return abs(state - wanted) <= TOLERANCE
    return state is not None and state == wanted


class Drive(ABC):
    goal: State | None = None
    aimed_ms = 0
    reached = False  # the device has confirmed the goal since it was set
    state: State | None = None  # None is unknown
    reported_ms: int | None = None
    stops_itself = False  # it has a timer of its own
    timer_is_set = False
    confirms_timer = False  # it once did, so from then on no lease begins without that
    is_blind = False  # it never reports, so "reached" means only "sent"
    address: str | None = None

    @property
    @abstractmethod
    def obstacle(self) -> str | None:
        """Why no command can arrive now."""

    @abstractmethod
    def aim(self, goal: State | None, until_ms: int | None = None) -> None:
        """Sends at once, and `pursue` repeats it until it is confirmed. With None it only watches."""

    @abstractmethod
    def pursue(self) -> float:
        """Returns when it next needs calling."""

    def insist(self) -> float:
        """Repeats a safe command that only silence has confirmed. Returns when it next needs calling."""
        return math.inf


class PinDrive(Drive):
    def __init__(self, output: OutputSettings, equipment: Equipment, clock: Clock) -> None:
        self._output = output
        self._equipment = equipment
        self._clock = clock
        self._pin: Pin | None = None
        self._failure: str | None = None
        self._again_ms = math.inf

    @property
    def obstacle(self) -> str | None:
        return self._failure

    def aim(self, goal: State | None, until_ms: int | None = None) -> None:
        self.goal, self.reached, self._again_ms = goal, False, 0 if goal else math.inf
        self.aimed_ms = self._clock.steady_ms()
        self.pursue()

    def pursue(self) -> float:
        output, now_ms, active = self._output, self._clock.steady_ms(), self.goal == "on"
        if now_ms < self._again_ms:
            return self._again_ms
        assert output.gpio is not None
        try:
            self._pin = self._pin or self._equipment.pin(output.chip, output.gpio, output.active_low, active)
            self.state, self.reported_ms = "on" if self._pin.set(active) else "off", now_ms
            self._failure = None
        except OSError as error:
            hint = "; add this user to the group gpio" if isinstance(error, PermissionError) else ""
            self.state, self._failure = None, f"GPIO {output.gpio} cannot be set: {error.strerror}{hint}"
            self.release()
        self.reached = self.state == self.goal
        self._again_ms = math.inf if self.reached else now_ms + _AGAIN_MS[0]
        return self._again_ms

    def release(self) -> None:
        pin, self._pin = self._pin, None
        if pin is not None:
            with suppress(OSError):
                pin.release()


class MqttDrive(Drive):
    def __init__(self, output: OutputSettings, base: str, broker: Broker, clock: Clock) -> None:
        self._dialect = dialect = dialect_of(output, base)
        # A vent that is where it is told to go may not answer either.
        self._may_be_silent = dialect.reports_only_changes or output.position
        self._patience_ms = output.patience_ms
        self._broker = broker
        self._clock = clock
        self._availability = availability_topics(output, base)
        self._offline: set[str] = set()
        self._until_ms: int | None = None
        self._tries = self._timer_tries = 0
        self._timers_sent: set[bytes] = set()
        self._in_doubt = False  # an earlier command was never confirmed, and may yet take effect
        self._send_ms = self._rearm_ms = self._ask_ms = self._silent_ms = self._insist_ms = math.inf
        self.topics = [*dialect.topics, *self._availability]
        self.stops_itself = dialect.longest_timer_s > 0
        self.is_blind = not dialect.topics

    @property
    def will(self) -> Message | None:
        """What the broker must send if the node dies. Only a timer that is confirmed can stand in for it."""
        if self.stops_itself and self.confirms_timer:
            return None
        return self._dialect.command(self._dialect.output.safe_state, None)

    @property
    def obstacle(self) -> str | None:
        return self._broker.obstacle or ("its device is offline" if self._offline else None)

    def aim(self, goal: State | None, until_ms: int | None = None) -> None:
        self._in_doubt = not self.reached and (self._in_doubt or self._tries > 0)
        if self.reached or goal != self.goal:  # asking again earns a silent device no more patience
            self.aimed_ms = self._clock.steady_ms()
        self.goal, self._until_ms, self.reached, self.timer_is_set = goal, until_ms, False, False
        self._tries, self._timer_tries, self._timers_sent, self._insist_ms = 0, 0, set(), math.inf
        self._send_ms, self._rearm_ms, self._ask_ms = math.inf if goal is None else 0, math.inf, math.inf
        self.pursue()

    def connection_changed(self) -> None:
        self.state, self._silent_ms = None, math.inf
        self._offline.clear()
        self._greet()

    def _greet(self) -> None:
        """Whatever happened while it was out of reach is unknown, so ask, and repeat what is unconfirmed."""
        self._ask()
        if introduction := self._dialect.introduction():
            self._broker.publish(introduction)
        if self.goal is not None and (not self.reached or (self.is_blind and self._until_ms is None)):
            self._send_ms = 0

    def _ask(self) -> None:
        if query := self._dialect.query():
            self._publish(query)

    def _publish(self, message: Message) -> None:
        self._broker.publish(message)
        if not self._may_be_silent:
            self._silent_ms = min(self._silent_ms, self._clock.steady_ms() + self._patience_ms)

    def pursue(self) -> float:
        now_ms = self._clock.steady_ms()
        if now_ms >= self._silent_ms:
            self.state, self._silent_ms = None, math.inf
        if not self._broker.is_up:
            return math.inf
        if now_ms >= self._rearm_ms:
            self.aim(self.goal, self._until_ms)
        if now_ms >= self._send_ms:
            self._send(now_ms)
        if now_ms >= self._ask_ms:
            self._ask_ms = now_ms + _ASK_EVERY_MS
            self._ask()
        return min(self._send_ms, self._rearm_ms, self._ask_ms, self._silent_ms)

    def _send(self, now_ms: int) -> None:
        assert self.goal is not None
        dialect, seconds, self._send_ms = self._dialect, None, math.inf
        if self._until_ms is not None:
            if now_ms >= self._until_ms:
                return
            self._ask_ms = now_ms + _ASK_EVERY_MS
            if self.stops_itself:
                seconds = min((self._until_ms - now_ms) / 1000, dialect.longest_timer_s)
                if seconds == dialect.longest_timer_s:  # the lease is longer than the device can count
                    self._rearm_ms = now_ms + seconds * 500
        timer = dialect.timer(self.goal, seconds)
        if timer is not None and (not self.timer_is_set or self._tries):
            self._publish(timer)
            self._timers_sent.add(timer.payload)
            self._timer_tries += 1
            insists = self.confirms_timer and self._until_ms is not None
            if not self.timer_is_set and (insists or self._timer_tries <= _TIMER_TRIES):
                self._send_ms = now_ms + _TIMER_AGAIN_MS
                return
        self._publish(dialect.command(self.goal, seconds))
        if self._tries and seconds is not None and not dialect.answers_timed_commands:
            self._ask()
        self._send_ms = now_ms + _AGAIN_MS[min(self._tries, len(_AGAIN_MS) - 1)]
        self._tries += 1
        stands = self._may_be_silent and agree(self.state, self.goal)
        if self.is_blind or (stands and (not self._in_doubt or self._tries >= _UNCONTRADICTED_TRIES)):
            self._confirm()
            if dialect.reports_only_changes and self._until_ms is None:
                self._insist_ms = now_ms + _INSIST_EVERY_MS

    def insist(self) -> float:
        """Its report of an "on" may have been lost, and then every "off" so far."""
        if self.goal is not None and (now_ms := self._clock.steady_ms()) >= self._insist_ms:
            self._insist_ms = now_ms + _INSIST_EVERY_MS
            self._broker.publish(self._dialect.command(self.goal, None))
        return self._insist_ms

    def _confirm(self) -> None:
        self.reached, self._in_doubt = True, False
        if self._until_ms is not None and self.stops_itself and not self._timers_sent:
            self.timer_is_set = True  # it went with the command
        # With no answer to go by, the safe command is sent a few times.
        if not (self.is_blind and self._until_ms is None and self._tries < _UNCONTRADICTED_TRIES):
            self._send_ms = math.inf

    def hear(self, message: Message) -> None:
        if message.topic in self._availability:
            self._hear_availability(message)
            return
        if message.retained and not self._dialect.reports_only_changes:
            return
        heard = self._dialect.hear(message)
        self.address = heard.address or self.address
        if heard.timer in self._timers_sent and not self.timer_is_set:
            self.timer_is_set = self.confirms_timer = True
            if not self._tries:
                self._send_ms = 0
        if heard.state is None or (message.retained and self._offline):
            return
        if not message.retained:
            self._offline.clear()
            self._insist_ms = math.inf
        self.state, self.reported_ms, self._silent_ms = heard.state, self._clock.steady_ms(), math.inf
        if self._tries and not self.reached and agree(self.state, self.goal) and not message.retained:
            self._confirm()

    def _hear_availability(self, message: Message) -> None:
        online = is_online(message.payload)
        if online is False:
            self._offline.add(message.topic)
            self.state = None
        elif online:
            self._offline.discard(message.topic)
            if not message.retained:
                self._greet()
