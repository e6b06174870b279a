"""One value of a Zigbee device: its keys in holon.toml, and which of the bridge's messages are readings."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

from holon_node.core.equipment import MqttMessage
from holon_node.core.problems import Problem
from holon_node.devices.dialects.zigbee2mqtt.bridge import Bridge, Expose
from holon_node.devices.hubs.fields import FieldPath, Topic
from holon_node.devices.hubs.interface import Reader, Sample, Site
from holon_node.devices.hubs.payloads import Fault, at, decoded, message_of, time_ms
from holon_node.devices.sensors.settings import NEEDS_FIELD, SensorSettings

_ONE_REPORT_MS = 2000  # a device sends each value on its own, and `last_seen` may count whole seconds
_ECHO_MS = 2000
_REPLAY_MS = 10_000  # from the bridge's start until it has published its cache


class ZigbeeSensor(SensorSettings):
    zigbee2mqtt: Topic
    field: FieldPath | None = None
    sleeps: bool = False
    reports: Literal["always", "changes"] | None = None

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.field is None:
            yield NEEDS_FIELD

    def reader(self, site: Site) -> Reader:
        return _Reader(self, site)


class _Reader(Reader):
    def __init__(self, sensor: ZigbeeSensor, site: Site) -> None:
        self._sensor = sensor
        self._clock = site.clock
        self._bridge = Bridge.of(site)
        self._topic = f"{self._bridge.base}/{sensor.zigbee2mqtt}"
        self._value: Any = None
        self._news_ms = self._echo_until_ms = self._replay_until_ms = -math.inf

    def _expose(self) -> Expose | None:
        """Raises Fault."""
        description = self._bridge.description(self._sensor.zigbee2mqtt)
        found = description and description.find(self._sensor.field or "")
        return found[1] if found else None

    @property
    def topics(self) -> Sequence[str]:
        return [self._topic]

    @property
    def optional_topics(self) -> Sequence[str]:
        return [self._bridge.topics[0], *self._bridge.command_topics(self._sensor.zigbee2mqtt)]

    @property
    def availability(self) -> Sequence[str]:
        return [] if self._sensor.sleeps else self._bridge.availability(self._sensor.zigbee2mqtt)

    @property
    def reports_only_changes(self) -> bool:
        sensor = self._sensor
        if sensor.reports is not None:
            return sensor.reports == "changes"
        # The bridge calls a battery device online for 25 hours of silence, so the owner's own limit wins.
        return sensor.binary and sensor.stale_after is None

    def query(self) -> MqttMessage | None:
        with suppress(Fault):
            if self.reports_only_changes and (expose := self._expose()) and expose.is_gettable():
                return message_of(f"{self._topic}/get", {expose.property: ""})
        return None

    def is_online(self, message: MqttMessage) -> bool | None:
        online = super().is_online(message)
        if online and message.topic == self._bridge.state_topic and not message.retained:
            self._replay_until_ms = self._clock.steady_ms() + _REPLAY_MS
        return online

    def hear(self, message: MqttMessage) -> Sample | None:
        if self._bridge.hear(message):
            self._expose()  # so that a description that cannot be understood is a fault at once
            return None
        if message.topic != self._topic:
            self._echo_until_ms = self._clock.steady_ms() + _ECHO_MS
            return None
        document = decoded(message.payload)
        if not message.retained and isinstance(document, dict) and self._is_cached(document):
            return None
        value, expose = at(document, self._sensor.field), self._expose()
        earlier, self._value = self._value, value
        now_ms, replay_until_ms, self._replay_until_ms = (
            self._clock.steady_ms(),
            self._replay_until_ms,
            -math.inf,
        )
        # A bridge that has just started publishes its cache, and has not measured a link quality yet.
        if now_ms < replay_until_ms and earlier in (None, value) and "linkquality" not in document:
            return None
        if value == earlier and now_ms < self._echo_until_ms:
            return None  # the bridge's echo of a command carries the cached value, even of a dead device
        if expose is None:
            return Sample(value)
        # A flag stays as it is: `contact` is described as on when it is false.
        if self._sensor.binary and isinstance(value, str) and value in (expose.value_on, expose.value_off):
            return Sample(value == expose.value_on)
        return Sample(value, expose.unit or None)

    def _is_cached(self, document: dict[str, Any]) -> bool:
        """`last_seen` tells the bridge's cache from news, if that option is on."""
        if document.get("last_seen") is None:
            return False
        now = self._clock.stamp()
        earlier, self.memory = self.memory, str(document["last_seen"])[:40]
        if earlier is None and now.synchronised and self._sensor.stale_ms:
            with suppress(ValueError, OverflowError):
                if now.time_ms - time_ms(self.memory) > self._sensor.stale_ms:
                    return True
        if self.memory != earlier:
            self._news_ms = now.steady_ms
        return now.steady_ms - self._news_ms > _ONE_REPORT_MS
