"""A Tasmota's relays and shutters."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field

from holon_node.core.equipment import MqttMessage
from holon_node.devices.dialects.tasmota.device import Device
from holon_node.devices.dialects.tasmota.topics import PREFIXES, SWAPPED, USUAL, FullTopic, Layout, Prefixes
from holon_node.devices.hubs.fields import Topic, Whole
from holon_node.devices.hubs.interface import Heard, Site, Switch
from holon_node.devices.hubs.payloads import (
    Absent,
    Fault,
    addresses_in,
    at,
    decoded,
    number,
    state_of,
    text_of,
)
from holon_node.devices.outputs.settings import OutputSettings
from holon_protocol.devices import State


class TasmotaOutput(OutputSettings):
    tasmota: Topic
    full_topic: FullTopic | None = None
    prefixes: Prefixes | None = None
    relay: Annotated[Whole, Field(ge=1, le=8)] | None = None

    @property
    def device(self) -> tuple[object, ...]:
        layout = Layout(self.tasmota, self.full_topic or USUAL, self.prefixes or PREFIXES)
        if layout.stems == layout._replace(full_topic=SWAPPED).stems:  # a table without the key finds it too
            layout = layout._replace(full_topic=USUAL)
        return layout.stems.command, self.relay or 1

    def switch(self, site: Site) -> Switch:
        return _Switch(self, site)


class _Switch(Switch):
    def __init__(self, output: TasmotaOutput, site: Site) -> None:
        self._output = output
        self._device = Device(output.tasmota, output.full_topic, output.prefixes, site)
        self._relay = relay = output.relay or 1
        # A device with one relay leaves out its number.
        self._powers = ["POWER", "POWER1"] if relay == 1 else [f"POWER{relay}"]
        self._lacks_words = False

    @property
    def topics(self) -> Sequence[str]:
        _, status, telemetry = self._device.stems
        if self._output.position:
            ends = ("RESULT", f"SHUTTER{self._relay}", "STATUS5", "STATUS10")
            return [f"{telemetry}SENSOR", *(status + end for end in ends)]
        answers = ("RESULT", "PULSETIME", "STATUS5", "STATUS11", *self._powers)
        return [f"{telemetry}STATE", *(status + end for end in answers)]

    @property
    def optional_topics(self) -> Sequence[str]:
        return [*self._device.clues, *self._device.words_topics]

    @property
    def availability(self) -> Sequence[str]:
        return [self._device.will_topic]

    def is_online(self, message: MqttMessage) -> bool | None:
        self._device.is_own(message)
        return super().is_online(message)

    def wants_greeting(self) -> bool:
        return self._device.wants_greeting()

    @property
    def obstacle(self) -> str | None:
        return self._device.misplacement

    @property
    def longest_timer_s(self) -> float:
        return 64_800 if self._output.safe_state == "off" else 0

    def _order(self, word: str, payload: object) -> MqttMessage:
        return self._device.order(f"{word}{self._output.relay or ''}", payload)

    def timer(self, state: State, seconds: float | None) -> MqttMessage | None:
        if state != "on":
            return None
        if seconds is None:  # the device keeps an earlier PulseTime for ever, and would switch off by it
            return self._order("PulseTime", 0)
        # 1 to 111 are tenths of a second, and from 112 on it is seconds plus 100.
        tenths = max(1, math.ceil(seconds * 10))
        return self._order("PulseTime", tenths if tenths <= 111 else math.ceil(seconds) + 100)

    def command(self, state: State, seconds: float | None) -> MqttMessage:
        if isinstance(state, int):
            return self._order("ShutterPosition", state)
        return self._order("POWER", state.upper())  # StateText changes only what the device says

    def query(self) -> MqttMessage:
        if self._lacks_words:
            return self._device.order("StateText")
        # Never an empty POWER: in many versions that cancels the running PulseTime, and the relay stays on.
        return self._device.order("STATUS", 10 if self._output.position else 11)

    def sent(self, message: MqttMessage) -> None:
        self._lacks_words = self._lacks_words and message != self._device.order("StateText")

    def greetings(self) -> Sequence[MqttMessage]:
        words = [] if self._output.position else [self._device.order("StateText")]
        return [*words, self._device.order("STATUS", 5), *self._device.probes()]  # 5 is for its address

    def hear(self, message: MqttMessage) -> Heard:
        if not self._device.is_own(message):
            return Heard()
        said = decoded(message.payload)
        if not message.retained and self._device.learn_words(said):
            return Heard(ask=True)
        try:
            state = self._state_in(message, said)
        except Fault as fault:
            # Its words may have been changed while nobody listened.
            self._lacks_words = not (self._output.position or message.retained)
            return Heard(ask=self._lacks_words, fault=f"its device {fault.text}")
        timer = None
        with suppress(Fault):
            timer = b"%d" % number(at(said, f"PulseTime{self._relay}.Set"))
        address = addresses_in(said, "StatusNET.IPAddress", "StatusNET.Ethernet.IPAddress")
        return Heard(state, timer=timer, address=address)

    def _state_in(self, message: MqttMessage, said: Any) -> State | None:
        """Raises Fault."""
        if not isinstance(said, dict):
            bare = [f"SHUTTER{self._relay}"] if self._output.position else self._powers
            is_state = message.payload and message.topic.rpartition("/")[2] in bare
            return self._state(text_of(message.payload)) if is_state else None
        status = said.get("StatusSNS", said.get("StatusSTS", said))
        # {"ShutterPosition1": 40} only echoes the target.
        for field in [f"Shutter{self._relay}.Position"] if self._output.position else self._powers:
            with suppress(Absent):
                return self._state(at(status, field))
        return None

    def _state(self, value: Any) -> State:
        return state_of(value, position=True) if self._output.position else self._device.state(value)
