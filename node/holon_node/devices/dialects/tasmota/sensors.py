"""The values in a Tasmota's telemetry, with their units and the identity of their probes."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from pydantic import Field

from holon_node.core.equipment import MqttMessage
from holon_node.core.errors import quoted
from holon_node.core.problems import Problem
from holon_node.devices.dialects.tasmota.device import Device
from holon_node.devices.dialects.tasmota.topics import FullTopic, Prefixes
from holon_node.devices.hubs.fields import FieldPath, Topic, Trimmed
from holon_node.devices.hubs.interface import Reader, Sample, Site
from holon_node.devices.hubs.payloads import Absent, Fault, at, decoded
from holon_node.devices.sensors.settings import NEEDS_FIELD, SensorSettings

ID_LENGTH = 40

# A message names each unit once, at its end, for all the values with these words in their names.
_UNIT_KEYS = {"Temperature|DewPoint|HeatIndex": "TempUnit", "Pressure": "PressureUnit", "Speed": "SpeedUnit"}


class TasmotaSensor(SensorSettings):
    tasmota: Topic
    full_topic: FullTopic | None = None
    prefixes: Prefixes | None = None
    field: FieldPath | None = None
    id: Annotated[str, Field(min_length=1, max_length=ID_LENGTH), Trimmed] | None = None
    sleeps: bool = False

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.field is None:
            yield NEEDS_FIELD
        elif self.id and "." not in self.field:
            yield Problem(("id",), 'this goes with a probe\'s value, like field = "DS18B20.Temperature"')

    def reader(self, site: Site) -> Reader:
        return _Reader(self, site)


def unit_of(said: dict[str, Any], path: str) -> Any:
    value = path.partition(".")[2] or path
    return next((said.get(key) for words, key in _UNIT_KEYS.items() if re.search(words, value)), None)


def ids_in(said: dict[str, Any]) -> dict[str, str]:
    """Of each probe that has one, by the name that the probe has in this message."""
    probes = {name: each.get("Id") for name, each in said.items() if isinstance(each, dict)}
    return {
        name: str(each).upper()[:ID_LENGTH] for name, each in probes.items() if isinstance(each, str | int)
    }


class _Reader(Reader):
    """Its memory is the Id of the probe that it saw first."""

    def __init__(self, sensor: TasmotaSensor, site: Site) -> None:
        self._sensor = sensor
        self._field = (sensor.field or "").removeprefix("$.")
        self._device = Device(sensor.tasmota, sensor.full_topic, sensor.prefixes, site)
        self._unit: Any = None  # the latest that was named, as a rule's own message may leave it out

    @property
    def topics(self) -> Sequence[str]:
        return [f"{self._device.stems.telemetry}SENSOR"]

    @property
    def optional_topics(self) -> Sequence[str]:
        return [*self._device.clues, *(self._device.words_topics if self._sensor.binary else ())]

    @property
    def availability(self) -> Sequence[str]:
        return [] if self._sensor.sleeps else [self._device.will_topic]

    def is_online(self, message: MqttMessage) -> bool | None:
        self._device.is_own(message)
        return super().is_online(message)

    def wants_greeting(self) -> bool:
        return self._device.wants_greeting()

    def greetings(self) -> Sequence[MqttMessage]:
        words = [self._device.order("StateText")] if self._sensor.binary else []
        return [*words, *self._device.probes()]

    def hear(self, message: MqttMessage) -> Sample | None:
        is_own = self._device.is_own(message)
        if why := self._device.misplacement:
            raise Absent(self._field, f"is not heard: {why}")
        if message.retained or not is_own:
            return None
        said = decoded(message.payload)
        if message.topic not in self.topics:
            self._device.learn_words(said)
            return None
        if not isinstance(said, dict):
            return Sample(at(said, self._field))
        value = at(said, self._path_in(said))
        self._unit = unit_of(said, self._field) or self._unit
        if self._sensor.binary and isinstance(value, str):
            value = self._device.state(value)
        return Sample(value, self._unit)

    def _path_in(self, said: dict[str, Any]) -> str:
        """Probes are numbered afresh at each start, and a lone one has no number. Only their Ids last."""
        (name, _, value), ids = self._field.partition("."), ids_in(said)
        self.memory = wanted = (self._sensor.id or "").upper() or self.memory or ids.get(name)
        if wanted is None or ids.get(name) == wanted:
            return self._field
        if len(names := [each for each in ids if ids[each] == wanted]) == 1:
            return f"{names[0]}.{value}"
        lost = f"has lost its probe {quoted(wanted)}"
        if other := ids.get(name) or ids.get(re.sub(r"[-_][^-_]+$", "", name)):
            fix = f"if that one replaces it, set id = {quoted(other)}"
            raise Fault("missing", f"{lost}, and another has taken its name; {fix}")
        raise Absent(self._field, lost)
