"""Shows a holon's sensors and outputs in Home Assistant, by its MQTT discovery. Nothing there can switch."""

import json
from collections.abc import Mapping
from typing import Any

from holon_node.core.equipment import MqttMessage
from holon_node.devices.hubs.connection import HubConnection
from holon_node.devices.hubs.payloads import decoded, is_online
from holon_node.devices.outputs.guard import Guard
from holon_node.devices.sensors.sensor import Sensor

# Home Assistant takes a moment to subscribe to a new entity's topic, and misses what is sent meanwhile.
_REPEAT_MS = (2000, 3000, 60_000)  # and the last of these for ever
_EXPIRE_S = 180  # so that a node that has died does not go on showing its last values
_UNKNOWN = "None"
_CLASSES = {"°C": "temperature", "°F": "temperature", "lx": "illuminance", "hPa": "pressure", "V": "voltage"}
_METER_CLASSES = {"L": "water", "m³": "water", "gal": "water", "Wh": "energy", "kWh": "energy"}


class Discovery:
    def __init__(
        self,
        connection: HubConnection,
        prefix: str,
        holon: tuple[str, str],
        sensors: Mapping[str, Sensor],
        guards: Mapping[str, Guard],
    ) -> None:
        """`holon` is its id and its name."""
        self.connection = connection
        self._node, self._name = f"holon-{holon[0][-12:]}", holon[1]
        self._prefix = prefix
        self._sensors = sensors
        self._guards = guards
        self._units: list[str] = []
        self._shown: dict[str, str] = {}
        self._repeat_ms = self._repeats = 0

    @property
    def topics(self) -> list[str]:
        """Includes the node's own announcements, so that those of removed devices can be withdrawn."""
        return [f"{self._prefix}/status", f"{self._prefix}/+/{self._node}/+/config"]

    def connection_changed(self) -> None:
        for topic, config in self._configs().items():
            self.connection.publish(MqttMessage(topic, json.dumps(config).encode(), retained=True))
        self._repeat_ms = self._repeats = 0
        self._units = [sensor.unit for sensor in self._sensors.values()]

    def hear(self, message: MqttMessage) -> None:
        if message.topic == self.topics[0]:
            if is_online(message.payload) and not message.retained:
                self.connection_changed()
        elif isinstance(decoded(message.payload), dict) and message.topic not in self._configs():
            self.connection.publish(MqttMessage(message.topic, b"", retained=True))

    def _state_topic(self, family: str, name: str) -> str:
        return f"holon/{self._node}/{family}/{name}"

    def _configs(self) -> dict[str, dict[str, Any]]:
        entities = []
        for name, sensor in self._sensors.items():
            entities.append(("sensor", "sensors", name, _measuring(sensor)))
        for name, guard in self._guards.items():
            if guard.settings.position:
                entities.append(("sensor", "outputs", name, {"unit_of_measurement": "%"}))
            else:
                entities.append(
                    ("binary_sensor", "outputs", name, {"payload_on": "on", "payload_off": "off"})
                )
        return {
            f"{self._prefix}/{component}/{self._node}/{family}_{name}/config": {
                "name": name.replace("_", " "),
                "unique_id": f"{self._node}-{family}-{name}",
                "state_topic": self._state_topic(family, name),
                "expire_after": _EXPIRE_S,
                "device": {"identifiers": [self._node], "name": self._name, "model": "holon-node"},
                **more,
            }
            for component, family, name, more in entities
        }

    def tick(self, now_ms: int) -> float:
        """Publishes what has changed, and everything once a minute. Returns when it next needs calling."""
        if self._units != [sensor.unit for sensor in self._sensors.values()]:  # a device has named its own
            self.connection_changed()
        if now_ms >= self._repeat_ms:
            self._repeat_ms = now_ms + _REPEAT_MS[min(self._repeats, len(_REPEAT_MS) - 1)]
            self._repeats += 1
            self._shown.clear()
        states: dict[str, object] = {
            self._state_topic("sensors", n): s.value for n, s in self._sensors.items()
        }
        states |= {self._state_topic("outputs", n): guard.drive.state for n, guard in self._guards.items()}
        for topic, state in states.items():
            if self._shown.get(topic) != (text := _UNKNOWN if state is None else str(state)):
                self._shown[topic] = text
                self.connection.publish(MqttMessage(topic, text.encode()))
        return self._repeat_ms


def _measuring(sensor: Sensor) -> dict[str, str]:
    unit, is_meter = sensor.unit, sensor.settings.is_meter
    described = {
        "state_class": "total_increasing" if is_meter else "measurement",
        "unit_of_measurement": unit,
        "device_class": (_METER_CLASSES if is_meter else _CLASSES).get(unit),
    }
    return {key: value for key, value in described.items() if value}
