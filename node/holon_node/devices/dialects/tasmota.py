"""Tasmota: relays with `PulseTime` as their timer, shutters, and the sensors in its telemetry."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field

from holon_node.core.equipment import Message
from holon_node.core.problems import Problem
from holon_node.devices.dialects.interface import Dialect, Heard, Reader, Sample, Scanner, Site, Switch
from holon_node.devices.fields import FieldPath, Topic, Whole
from holon_node.devices.finds import numbers_in
from holon_node.devices.output_settings import OutputSettings
from holon_node.devices.payloads import Fault, at, decoded, is_online, message_of, number, state_of
from holon_node.devices.sensor_settings import NEEDS_FIELD, SensorSettings
from holon_protocol.devices import State


class TasmotaSensor(SensorSettings):
    tasmota: Topic
    field: FieldPath | None = None
    sleeps: bool = False

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.field is None:
            yield NEEDS_FIELD

    def reader(self, site: Site) -> Reader:
        return _Reader(self)


class TasmotaOutput(OutputSettings):
    tasmota: Topic
    relay: Annotated[Whole, Field(ge=1, le=8)] | None = None

    @property
    def device(self) -> tuple[object, ...]:
        return self.tasmota, self.relay or 1

    def switch(self, site: Site) -> Switch:
        return TasmotaSwitch(self)


class _Reader(Reader):
    def __init__(self, sensor: TasmotaSensor) -> None:
        self._sensor = sensor

    @property
    def topics(self) -> Sequence[str]:
        return [f"tele/{self._sensor.tasmota}/SENSOR"]

    @property
    def availability(self) -> Sequence[str]:
        return [] if self._sensor.sleeps else [f"tele/{self._sensor.tasmota}/LWT"]

    def hear(self, message: Message) -> Sample:
        return Sample(at(decoded(message.payload), self._sensor.field))


class TasmotaSwitch(Switch):
    def __init__(self, output: TasmotaOutput) -> None:
        self._output = output

    @property
    def topics(self) -> Sequence[str]:
        name, relay = self._output.tasmota, self._output.relay or 1
        if self._output.position:
            ends = ("RESULT", f"SHUTTER{relay}", "STATUS5", "STATUS10")
            return [f"tele/{name}/SENSOR", *(f"stat/{name}/{end}" for end in ends)]
        answers = ("RESULT", "PULSETIME", "STATUS5", "STATUS11", *self._powers)
        return [f"tele/{name}/STATE", *(f"stat/{name}/{end}" for end in answers)]

    @property
    def availability(self) -> Sequence[str]:
        return [f"tele/{self._output.tasmota}/LWT"]

    @property
    def _powers(self) -> list[str]:
        """A device with one relay leaves out its number."""
        relay = self._output.relay or 1
        return ["POWER", "POWER1"] if relay == 1 else [f"POWER{relay}"]

    @property
    def longest_timer_s(self) -> float:
        return 64_800 if self._output.safe_state == "off" else 0

    def _order(self, word: str, payload: object) -> Message:
        return message_of(f"cmnd/{self._output.tasmota}/{word}{self._output.relay or ''}", payload)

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
        return message_of(f"cmnd/{self._output.tasmota}/STATUS", 10 if self._output.position else 11)

    def greetings(self) -> Sequence[Message]:
        return [message_of(f"cmnd/{self._output.tasmota}/STATUS", 5)]  # for its address

    def _state(self, document: Any, field: str | None) -> State | None:
        with suppress(Fault):
            return state_of(at(document, field), position=self._output.position)
        return None

    def hear(self, message: Message) -> Heard:
        said, relay = decoded(message.payload), self._output.relay or 1
        if not isinstance(said, dict):
            is_bare = message.topic.rpartition("/")[2] in (*self._powers, f"SHUTTER{relay}")
            return Heard(self._state(said, None) if is_bare else None)
        # {"ShutterPosition1": 40} only echoes the target.
        fields = [f"Shutter{relay}.Position"] if self._output.position else self._powers
        status = said.get("StatusSNS", said.get("StatusSTS", said))
        states = (state for field in fields if (state := self._state(status, field)) is not None)
        timer = address = None
        with suppress(Fault):
            timer = b"%d" % number(at(said, f"PulseTime{relay}.Set"))
        with suppress(Fault):
            address = str(at(said, "StatusNET.IPAddress"))[:45]
        return Heard(next(states, None), timer=timer, address=address)


class _Scanner(Scanner):
    def look(self, message: Message, ask: Callable[[Message], None]) -> bool:
        topic, said = message.topic, decoded(message.payload)
        # Tasmota reports only every five minutes, unless it is asked. These two change nothing.
        if (found := re.fullmatch(r"tele/(.+)/LWT", topic)) and is_online(message.payload):
            for number_asked in (10, 11):
                ask(message_of(f"cmnd/{found[1]}/STATUS", number_asked))
        found = re.fullmatch(r"(?:tele|stat)/(.+)/(SENSOR|STATUS10|STATE|STATUS11)", topic)
        if found and isinstance(said, dict):
            status = said.get("StatusSNS", said.get("StatusSTS", said))
            if isinstance(status, dict):
                self._add(found[1], status, found[2], not message.retained)
        return topic.startswith(("tele/", "stat/", "cmnd/", "tasmota/"))

    def _add(self, name: str, said: dict[str, Any], end: str, live: bool) -> None:
        add = self.finds.add
        for path, value in numbers_in(said) if end in ("SENSOR", "STATUS10") else ():
            unit = f"°{said['TempUnit']}" if path.endswith("Temperature") and "TempUnit" in said else None
            add("sensors", f"{name} {path}", value, live, unit, tasmota=name, field=path)
            if shutter := re.fullmatch(r"Shutter([1-8])\.Position", path):
                words = f"{name} shutter {shutter[1]}"
                add("outputs", words, value, live, tasmota=name, relay=int(shutter[1]), position=True)
        for key, state in said.items():
            if (relay := re.fullmatch(r"POWER([1-8]?)", key)) and state in ("ON", "OFF"):
                more = {"relay": int(relay[1])} if relay[1] else {}
                add("outputs", f"{name} {relay[1]}", state, live, tasmota=name, **more)


DIALECTS = (Dialect("tasmota", TasmotaSensor, TasmotaOutput, _Scanner),)
