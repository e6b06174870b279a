"""ESPHome over MQTT. It retains each state, and its switches and binary sensors report only changes."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from holon_node.core.equipment import MqttMessage
from holon_node.devices.dialects.dialect import Dialect
from holon_node.devices.hubs.fields import Topic
from holon_node.devices.hubs.finds import numbers_in
from holon_node.devices.hubs.interface import Heard, Reader, Sample, Scanner, Site, Switch
from holon_node.devices.hubs.payloads import decoded, message_of, state_of, text_of
from holon_node.devices.outputs.settings import OutputSettings
from holon_node.devices.sensors.settings import SensorSettings
from holon_protocol.devices import State

_KINDS: dict[str, tuple[Literal["sensors", "outputs"], dict[str, Any]]] = {
    "sensor": ("sensors", {}),
    "binary_sensor": ("sensors", {"binary": True}),
    "switch": ("outputs", {}),
    "cover": ("outputs", {"position": True}),
}
_STATE_TOPIC = re.compile(f"(.+)/({'|'.join(_KINDS)})/([^/]+)(/position)?/state")


def _whole_topic(typed: str, document: Mapping[str, Any]) -> dict[str, Any]:
    found = _STATE_TOPIC.fullmatch(re.sub("/command$", "/state", typed))
    return {"esphome": f"{found[1]}/{found[3]}", **_KINDS[found[2]][1]} if found else {}


def _check_entity(entity: str) -> str:
    if not re.fullmatch(r".+/[^/]+", entity):
        raise ValueError('give the node and the id, like "bed1/soil"; `holon-node sensors --scan` lists them')
    return entity


Entity = Annotated[Topic, AfterValidator(_check_entity)]


class EspHomeSensor(SensorSettings):
    esphome: Entity
    sleeps: bool = False
    reports: Literal["always", "changes"] | None = None

    def reader(self, site: Site) -> Reader:
        return _Reader(self)


class EspHomeOutput(OutputSettings):
    esphome: Entity

    @property
    def device(self) -> tuple[object, ...]:
        return (self.esphome,)

    def switch(self, site: Site) -> Switch:
        return _Switch(self)


class _Reader(Reader):
    def __init__(self, sensor: EspHomeSensor) -> None:
        self._sensor = sensor
        self._node, _, self._id = sensor.esphome.rpartition("/")

    @property
    def topics(self) -> Sequence[str]:
        return [f"{self._node}/{'binary_sensor' if self._sensor.binary else 'sensor'}/{self._id}/state"]

    @property
    def availability(self) -> Sequence[str]:
        # A device that sleeps between readings is "offline" most of the time.
        return [] if self._sensor.sleeps else [f"{self._node}/status"]

    @property
    def reports_only_changes(self) -> bool:
        return self._sensor.reports == "changes" if self._sensor.reports else self._sensor.binary

    def hear(self, message: MqttMessage) -> Sample:
        return Sample(decoded(message.payload))


class _Switch(Switch):
    reports_only_changes = True

    def __init__(self, output: EspHomeOutput) -> None:
        self._position = output.position
        self._node, _, entity = output.esphome.rpartition("/")
        self._stem = f"{self._node}/{f'cover/{entity}/position' if output.position else f'switch/{entity}'}"

    @property
    def topics(self) -> Sequence[str]:
        return [f"{self._stem}/state"]

    @property
    def availability(self) -> Sequence[str]:
        return [f"{self._node}/status"]

    def command(self, state: State, seconds: float | None) -> MqttMessage:
        return message_of(f"{self._stem}/command", str(state).upper())

    def hear(self, message: MqttMessage) -> Heard:
        return Heard(state_of(text_of(message.payload), position=self._position))


class _Scanner(Scanner):
    def look(self, message: MqttMessage, ask: Callable[[MqttMessage], None]) -> bool:
        found = _STATE_TOPIC.fullmatch(message.topic)
        if found is None or (found[2] == "cover") != bool(found[4]):
            return False
        entity, (table, more), said = f"{found[1]}/{found[3]}", _KINDS[found[2]], decoded(message.payload)
        value = next((value for _, value in numbers_in(said)), str(said)[:20])
        self.finds.add(table, entity, value, not message.retained, esphome=entity, **more)
        return True


DIALECTS = (Dialect("esphome", EspHomeSensor, EspHomeOutput, _Scanner, whole_topic=_whole_topic),)
