"""Shows a holon's sensors and outputs in Home Assistant, by its MQTT discovery. Nothing there can switch."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from holon_node.core.equipment import Message
from holon_node.core.steps import Scope
from holon_node.devices.payloads import decoded, is_online
from holon_node.devices.sensor import Sensor

if TYPE_CHECKING:
    from holon_node.devices.station import Station

_REPEAT_MS = 60_000
_EXPIRE_S = 180  # so that a node that has died does not go on showing its last values
_UNKNOWN = "None"
_CLASSES = {"°C": "temperature", "°F": "temperature", "lx": "illuminance", "hPa": "pressure", "V": "voltage"}


class HomeAssistant:
    def __init__(self, station: Station) -> None:
        self._station = station
        self._node = f"holon-{station.holon[-12:]}"
        self._prefix = station.mqtt.discovery_prefix
        self._shown: dict[str, str] = {}
        self._repeat_ms = 0

    @property
    def topics(self) -> list[str]:
        """Its own announcements come back too, which is how those of removed devices are found."""
        return [f"{self._prefix}/status", f"{self._prefix}/+/{self._node}/+/config"]

    def announce(self) -> None:
        for topic, config in self._configs().items():
            self._station.broker.publish(Message(topic, json.dumps(config).encode(), retained=True))
        self._shown.clear()

    def hear(self, message: Message) -> None:
        if message.topic == self.topics[0]:
            if is_online(message.payload) and not message.retained:
                self.announce()
        elif isinstance(decoded(message.payload), dict) and message.topic not in self._configs():
            self._station.broker.publish(Message(message.topic, b"", retained=True))

    def _state_topic(self, family: str, name: str) -> str:
        return f"holon/{self._node}/{family}/{name}"

    def _configs(self) -> dict[str, dict[str, Any]]:
        station, entities = self._station, []
        for name, sensor in station.sensors.items():
            entities.append(("sensor", "sensors", name, _measuring(sensor)))
        for name, guard in station.guards.items():
            if guard.settings.position:
                entities.append(("sensor", "outputs", name, {"unit_of_measurement": "%"}))
            else:
                entities.append(
                    ("binary_sensor", "outputs", name, {"payload_on": "on", "payload_off": "off"})
                )
        holon = Scope(station.runtime, station.runtime.view, station.holon).holon
        return {
            f"{self._prefix}/{component}/{self._node}/{family}_{name}/config": {
                "name": name.replace("_", " "),
                "unique_id": f"{self._node}-{family}-{name}",
                "state_topic": self._state_topic(family, name),
                "expire_after": _EXPIRE_S,
                "device": {"identifiers": [self._node], "name": holon.name, "model": "holon-node"},
                **more,
            }
            for component, family, name, more in entities
        }

    def tick(self, now_ms: int) -> float:
        """Publishes what has changed, and everything once a minute. Returns when it next needs calling."""
        station = self._station
        if now_ms >= self._repeat_ms:
            self._repeat_ms = now_ms + _REPEAT_MS
            self._shown.clear()
        states: dict[str, object] = {
            self._state_topic("sensors", n): s.value for n, s in station.sensors.items()
        }
        states |= {self._state_topic("outputs", n): guard.drive.state for n, guard in station.guards.items()}
        for topic, state in states.items():
            if self._shown.get(topic) != (text := _UNKNOWN if state is None else str(state)):
                self._shown[topic] = text
                station.broker.publish(Message(topic, text.encode()))
        return self._repeat_ms


def _measuring(sensor: Sensor) -> dict[str, str]:
    unit = sensor.settings.shown_unit
    described = {
        "state_class": "measurement",
        "unit_of_measurement": unit,
        "device_class": _CLASSES.get(unit),
    }
    return {key: value for key, value in described.items() if value}
