"""How each family of MQTT devices is told to switch, and how it answers. Nothing here does I/O."""

import json
import math
from contextlib import suppress
from typing import Any, NamedTuple

from holon_node.core.equipment import Message
from holon_node.devices.output_settings import OutputSettings
from holon_node.devices.payloads import Fault, at, decoded, number, text_of
from holon_node.devices.sensor_settings import SensorSettings
from holon_protocol.devices import State


class Heard(NamedTuple):
    state: State | None = None
    timer: bytes | None = None  # the setting that the device's timer now has
    address: str | None = None


def reading_topic(sensor: SensorSettings, base: str) -> str:
    if sensor.esphome:
        node, _, entity = sensor.esphome.rpartition("/")
        return f"{node}/{'binary_sensor' if sensor.binary else 'sensor'}/{entity}/state"
    if sensor.tasmota:
        return f"tele/{sensor.tasmota}/SENSOR"
    return sensor.topic or f"{base}/{sensor.zigbee2mqtt}"


def availability_topics(device: SensorSettings | OutputSettings, base: str) -> list[str]:
    if device.zigbee2mqtt:
        return [f"{base}/{device.zigbee2mqtt}/availability", f"{base}/bridge/state"]
    if device.esphome:
        return [f"{device.esphome.rpartition('/')[0]}/status"]
    return [f"tele/{device.tasmota}/LWT"] if device.tasmota else []


def _message(topic: str, payload: object) -> Message:
    return Message(topic, (json.dumps(payload) if isinstance(payload, dict) else str(payload)).encode())


class Dialect:
    """Any topics and payloads. The others differ from it."""

    answers_timed_commands = True

    def __init__(self, output: OutputSettings, base: str) -> None:
        self.output = output
        self.base = base

    @property
    def topics(self) -> list[str]:
        """Where it reports. With none, nothing can be confirmed."""
        return [self.output.state_topic] if self.output.state_topic else []

    @property
    def reports_only_changes(self) -> bool:
        """Then a command that changes nothing gets no answer, and its retained state is all there is."""
        return self.output.reports == "changes"

    @property
    def longest_timer_s(self) -> float:
        """0 if the device cannot go back to its safe state by itself."""
        output = self.output
        leaving = output.payload_off if output.safe_state == "on" else output.payload_on
        return math.inf if "{seconds}" in (output.payload_position if output.position else leaving) else 0

    def timer(self, state: State, seconds: float | None) -> Message | None:
        """What must arrive before the command, if the command cannot carry the time itself."""
        return None

    def command(self, state: State, seconds: float | None) -> Message:
        output = self.output
        payload = {"on": output.payload_on, "off": output.payload_off}.get(
            str(state), output.payload_position
        )
        filled = payload.replace("{seconds}", str(math.ceil(seconds or 0))).replace("{position}", str(state))
        return _message(output.topic or "", filled)

    def query(self) -> Message | None:
        return None

    def introduction(self) -> Message | None:
        """Asks for the device's own address."""
        return None

    def hear(self, message: Message) -> Heard:
        field = self.output.field
        return Heard(self._state(decoded(message.payload) if field else text_of(message.payload), field))

    def _state(self, document: Any, field: str | None) -> State | None:
        with suppress(Fault):
            value = at(document, field)
            if self.output.position:
                return position if 0 <= (position := round(number(value))) <= 100 else None
            word = str(value).strip().lower()
            if word in (self.output.state_on.lower(), self.output.state_off.lower()):
                return "on" if word == self.output.state_on.lower() else "off"
        return None


class Zigbee2Mqtt(Dialect):
    answers_timed_commands = False  # after `on_time` the bridge says only what the device volunteers

    @property
    def topics(self) -> list[str]:
        return [f"{self.base}/{self.output.zigbee2mqtt}"]

    @property
    def _field(self) -> str:
        return self.output.field or ("position" if self.output.position else "state")

    @property
    def longest_timer_s(self) -> float:
        # Zigbee counts tenths in 16 bits.
        return 6553 if self.output.timer and self.output.safe_state == "off" else 0

    def command(self, state: State, seconds: float | None) -> Message:
        payload: dict[str, object] = {self._field: state.upper() if isinstance(state, str) else state}
        if seconds is not None:
            payload["on_time"] = math.ceil(seconds)
        return _message(f"{self.topics[0]}/set", payload)

    def query(self) -> Message:
        return _message(f"{self.topics[0]}/get", {self._field: ""})

    def hear(self, message: Message) -> Heard:
        return Heard(self._state(decoded(message.payload), self._field))


class Tasmota(Dialect):
    @property
    def topics(self) -> list[str]:
        name, relay = self.output.tasmota, self.output.relay or 1
        if self.output.position:
            ends = ("RESULT", f"SHUTTER{relay}", "STATUS5", "STATUS10")
            return [f"tele/{name}/SENSOR", *(f"stat/{name}/{end}" for end in ends)]
        answers = ("RESULT", "PULSETIME", "STATUS5", "STATUS11", *self._powers)
        return [f"tele/{name}/STATE", *(f"stat/{name}/{end}" for end in answers)]

    @property
    def _powers(self) -> list[str]:
        """A device with one relay leaves out its number."""
        relay = self.output.relay or 1
        return ["POWER", "POWER1"] if relay == 1 else [f"POWER{relay}"]

    @property
    def longest_timer_s(self) -> float:
        return 64_800 if self.output.safe_state == "off" else 0

    def _order(self, word: str, payload: object) -> Message:
        return _message(f"cmnd/{self.output.tasmota}/{word}{self.output.relay or ''}", payload)

    def timer(self, state: State, seconds: float | None) -> Message | None:
        if state != "on":
            return None
        if seconds is None:  # the device keeps an earlier PulseTime for ever, and would switch off by it
            return self._order("PulseTime", 0)
        # 1 to 111 are tenths of a second, and from 112 on it is seconds plus 100.
        tenths = max(1, math.ceil(seconds * 10))
        return self._order("PulseTime", tenths if tenths <= 111 else math.ceil(seconds) + 100)

    def command(self, state: State, seconds: float | None) -> Message:
        if isinstance(state, int):
            return self._order("ShutterPosition", state)
        return self._order("POWER", state.upper())

    def query(self) -> Message:
        # Never an empty POWER: in many versions that cancels the running PulseTime, and the relay stays on.
        return _message(f"cmnd/{self.output.tasmota}/STATUS", 10 if self.output.position else 11)

    def introduction(self) -> Message:
        return _message(f"cmnd/{self.output.tasmota}/STATUS", 5)

    def hear(self, message: Message) -> Heard:
        said, relay = decoded(message.payload), self.output.relay or 1
        if not isinstance(said, dict):
            is_bare = message.topic.rpartition("/")[2] in (*self._powers, f"SHUTTER{relay}")
            return Heard(self._state(said, None) if is_bare else None)
        # {"ShutterPosition1": 40} only echoes the target.
        fields = [f"Shutter{relay}.Position"] if self.output.position else self._powers
        status = said.get("StatusSNS", said.get("StatusSTS", said))
        states = (state for field in fields if (state := self._state(status, field)) is not None)
        timer = address = None
        with suppress(Fault):
            timer = b"%d" % number(at(said, f"PulseTime{relay}.Set"))
        with suppress(Fault):
            address = str(at(said, "StatusNET.IPAddress"))[:45]
        return Heard(next(states, None), timer, address)


class EspHome(Dialect):
    @property
    def _stem(self) -> str:
        node, _, entity = (self.output.esphome or "").rpartition("/")
        return f"{node}/cover/{entity}/position" if self.output.position else f"{node}/switch/{entity}"

    @property
    def topics(self) -> list[str]:
        return [f"{self._stem}/state"]

    @property
    def reports_only_changes(self) -> bool:
        return True

    def command(self, state: State, seconds: float | None) -> Message:
        return _message(f"{self._stem}/command", str(state).upper())


def dialect_of(output: OutputSettings, base: str) -> Dialect:
    kinds = {"zigbee2mqtt": Zigbee2Mqtt, "tasmota": Tasmota, "esphome": EspHome, "topic": Dialect}
    return kinds[output.source](output, base)
