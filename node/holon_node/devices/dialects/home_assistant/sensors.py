"""Any entity, or one of its attributes, as a sensor."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from holon_node.core.equipment import MqttMessage
from holon_node.devices.dialects.home_assistant.entities import UNKNOWN, Entity, EntityId, domain_of
from holon_node.devices.dialects.home_assistant.hub import InHomeAssistant
from holon_node.devices.dialects.home_assistant.session import Value
from holon_node.devices.hubs.fields import FieldPath
from holon_node.devices.hubs.interface import Reader, Sample, Site
from holon_node.devices.hubs.payloads import Absent, Fault, at, number
from holon_node.devices.sensors.settings import SensorSettings

# Elsewhere a word counts only with `binary = true`, since a thermometer that says "off" does not mean 0 °C.
BINARY_DOMAINS = {
    *("binary_sensor", "switch", "input_boolean", "light", "fan", "siren", "humidifier"),
    *("valve", "cover", "schedule", "sun"),
}
_WORDS = {
    **dict.fromkeys(("on", "open", "opening", "closing", "above_horizon"), 1),
    **dict.fromkeys(("off", "closed", "below_horizon"), 0),
}
# A weather entity names the unit of `pressure` in `pressure_unit`, and so on. These borrow another's.
_UNIT_OF = {
    "dew_point": "temperature",
    "apparent_temperature": "temperature",
    "wind_gust_speed": "wind_speed",
}

_ASK_EVERY_MS = 60_000
_SAME_S = 0.001  # Home Assistant rounds its times in some answers and not in others
_SETTLING_S = 10  # an integration that starts may write the state that it restores several times


class HomeAssistantSensor(InHomeAssistant, SensorSettings):
    home_assistant: EntityId
    field: FieldPath | None = None
    reports: Literal["always", "changes"] = "changes"

    def reader(self, site: Site) -> Reader:
        return _ChangeReader(self) if self.reports == "changes" else _TimedReader(self)


def sample_of(entity_id: str, entity: Entity, field: str | None, *, binary: bool = False) -> Sample:
    """Raises Fault."""
    if entity.state is None:
        raise Fault("missing", f"cannot be read: Home Assistant has no entity {entity_id}")
    if not entity.is_available:
        raise Fault("offline", "is unavailable in Home Assistant")
    value: Any
    if field is None:
        value, unit = entity.state, entity.attributes.get("unit_of_measurement")
        binary = binary or domain_of(entity_id) in BINARY_DOMAINS
    else:
        try:
            value, unit = (
                at(entity.attributes, field),
                entity.attributes.get(f"{_UNIT_OF.get(field, field)}_unit"),
            )
        except Absent:  # Home Assistant tells the whole state, so an attribute that is left out is gone
            raise Fault("missing", f"cannot be read: {entity_id} has no attribute {field}") from None
    if value in (UNKNOWN, None):
        raise Fault("invalid", "is unknown to Home Assistant")
    if isinstance(value, bool):
        value = int(value)
    elif binary and isinstance(value, str):
        value = _WORDS.get(value.lower(), value)
    return Sample(number(value, binary=binary), unit)


class _EntityReader(Reader):
    def __init__(self, sensor: HomeAssistantSensor) -> None:
        self._sensor = sensor
        self._has_failed = False

    @property
    def topics(self) -> Sequence[str]:
        return [f"{self._sensor.home_assistant}/value"]

    @property
    def availability(self) -> Sequence[str]:
        return [f"{self._sensor.home_assistant}/availability"]

    def _read(self, entity: Entity) -> Sample:
        sensor = self._sensor
        try:
            return sample_of(sensor.home_assistant, entity, sensor.field, binary=sensor.binary)
        except Fault:
            self._has_failed = True
            raise


class _ChangeReader(_EntityReader):
    reports_only_changes = True
    _given: Sample | None = None

    def reset(self) -> None:
        self._given = None

    def hear(self, message: MqttMessage) -> Sample | None:
        sample = self._read(msgspec.json.decode(message.payload, type=Value).entity)
        if sample == self._given and not self._has_failed:  # some other attribute has changed
            return None
        self._given, self._has_failed = sample, False
        return sample


class _TimedReader(_EntityReader):
    """A reading is as old as Home Assistant says. `memory` has the latest, and when it was reported."""

    @property
    def ask_every_ms(self) -> int:
        return max(1000, min(_ASK_EVERY_MS, (self._sensor.stale_ms or 0) // 3))

    def query(self) -> MqttMessage:
        return MqttMessage(f"{self._sensor.home_assistant}/age", b"")

    def hear(self, message: MqttMessage) -> Sample | None:
        heard = msgspec.json.decode(message.payload, type=Value)
        sample, reported_s = self._read(heard.entity), heard.reported_s
        if heard.now_s is None or heard.now_s < reported_s - _SAME_S:
            return None
        if self.memory is not None and not heard.follows_value:
            value, known_s = msgspec.json.decode(self.memory, type=tuple[float, float])
            # A state that is restored, or available again, is stamped as if it had just been measured.
            is_set_anew = known_s + _SAME_S < heard.entity.changed_s > reported_s - _SETTLING_S
            if value == sample.value and (is_set_anew or abs(reported_s - known_s) <= _SAME_S):
                if not self._has_failed:
                    return None
                reported_s = known_s
        self.memory, self._has_failed = msgspec.json.encode((sample.value, reported_s)).decode(), False
        return sample._replace(age_ms=max(0, round((heard.now_s - reported_s) * 1000)))
