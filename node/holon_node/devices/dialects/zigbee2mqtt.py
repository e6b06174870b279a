"""Zigbee devices behind Zigbee2MQTT."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from holon_node.core.equipment import Message
from holon_node.core.problems import Problem
from holon_node.devices.broker_settings import MQTT
from holon_node.devices.dialects.interface import Dialect, Heard, Reader, Sample, Scanner, Site, Switch
from holon_node.devices.fields import FieldPath, Topic
from holon_node.devices.finds import BOOKKEEPING, numbers_in
from holon_node.devices.output_settings import OutputSettings
from holon_node.devices.payloads import Fault, at, decoded, message_of, state_of, time_ms
from holon_node.devices.sensor_settings import NEEDS_FIELD, SensorSettings
from holon_protocol.devices import State

_ONE_REPORT_MS = 2000  # a device sends each value on its own, and `last_seen` may count whole seconds
_DEVICE_LIST_BYTES = 4 * 1024 * 1024


class ZigbeeSensor(SensorSettings):
    zigbee2mqtt: Topic
    field: FieldPath | None = None
    sleeps: bool = False

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.field is None:
            yield NEEDS_FIELD

    def reader(self, site: Site) -> Reader:
        return _Reader(self, site)


class ZigbeeOutput(OutputSettings):
    zigbee2mqtt: Topic
    field: FieldPath | None = None
    timer: bool = True

    @property
    def device(self) -> tuple[object, ...]:
        return self.zigbee2mqtt, self.field or "state"

    def switch(self, site: Site) -> Switch:
        return _Switch(self, site)


def _availability(site: Site, name: str) -> list[str]:
    base = site.tables.of(MQTT).zigbee2mqtt
    return [f"{base}/{name}/availability", f"{base}/bridge/state"]


class _Reader(Reader):
    def __init__(self, sensor: ZigbeeSensor, site: Site) -> None:
        self._sensor = sensor
        self._site = site
        self._news_ms = -math.inf

    @property
    def topics(self) -> Sequence[str]:
        return [f"{self._site.tables.of(MQTT).zigbee2mqtt}/{self._sensor.zigbee2mqtt}"]

    @property
    def availability(self) -> Sequence[str]:
        return [] if self._sensor.sleeps else _availability(self._site, self._sensor.zigbee2mqtt)

    def hear(self, message: Message) -> Sample | None:
        document = decoded(message.payload)
        if message.retained or (isinstance(document, dict) and self._is_repeated(document)):
            return None
        return Sample(at(document, self._sensor.field))

    def _is_repeated(self, document: dict[str, Any]) -> bool:
        """Zigbee2MQTT sends its cache again, as when it starts. Only `last_seen` tells that from news."""
        if document.get("last_seen") is None:
            return False
        earlier, self.memory = self.memory, str(document["last_seen"])[:40]
        now = self._site.clock.stamp()
        if earlier is None and now.synchronised and self._sensor.stale_ms:
            with suppress(ValueError, OverflowError):
                if now.time_ms - time_ms(self.memory) > self._sensor.stale_ms:
                    return True
        if self.memory != earlier:
            self._news_ms = now.steady_ms
        return now.steady_ms - self._news_ms > _ONE_REPORT_MS


class _Switch(Switch):
    def __init__(self, output: ZigbeeOutput, site: Site) -> None:
        self._output = output
        self._site = site
        self._topic = f"{site.tables.of(MQTT).zigbee2mqtt}/{output.zigbee2mqtt}"
        self._field = output.field or ("position" if output.position else "state")

    @property
    def topics(self) -> Sequence[str]:
        return [self._topic]

    @property
    def availability(self) -> Sequence[str]:
        return _availability(self._site, self._output.zigbee2mqtt)

    @property
    def longest_timer_s(self) -> float:
        # Zigbee counts tenths in 16 bits.
        return 6553 if self._output.timer and self._output.safe_state == "off" else 0

    def advice(self) -> str:
        text = 'Some firmware ignores an "on" that has a time: then give the output `timer = false`.'
        return text if self.longest_timer_s else ""

    def command(self, state: State, seconds: float | None) -> Message:
        payload: dict[str, object] = {self._field: state.upper() if isinstance(state, str) else state}
        if seconds is not None:
            payload["on_time"] = math.ceil(seconds)
        return message_of(f"{self._topic}/set", payload)

    def query(self) -> Message:
        return message_of(f"{self._topic}/get", {self._field: ""})

    def hear(self, message: Message) -> Heard:
        with suppress(Fault):
            return Heard(state_of(at(decoded(message.payload), self._field), position=self._output.position))
        return Heard()


class _Scanner(Scanner):
    def look(self, message: Message, ask: Callable[[Message], None]) -> bool:
        base = f"{self.site.tables.of(MQTT).zigbee2mqtt}/"
        if not message.topic.startswith(base):
            return False
        name = message.topic.removeprefix(base)
        if name == "bridge/devices":
            with suppress(TypeError, KeyError, AttributeError):
                self._add_devices(decoded(message.payload, _DEVICE_LIST_BYTES))
        elif not re.search(r"^bridge/|/(set|get|availability)(/|$)", name):
            self._add_state(name, decoded(message.payload), not message.retained)
        return True

    def _add_state(self, name: str, said: Any, live: bool) -> None:
        if not isinstance(said, dict):
            return
        for path, value in numbers_in(said):
            self.finds.add("sensors", f"{name} {path}", value, live, zigbee2mqtt=name, field=path)
        for key, state in said.items():
            if key.startswith("state") and state in ("ON", "OFF"):
                self._add_switch(name, key, state, live)

    def _add_switch(self, name: str, field: str, state: str | None, live: bool) -> None:
        more = {} if field == "state" else {"field": field}
        words = f"{name} {field.removeprefix('state')}"
        self.finds.add("outputs", words, state, live, None, zigbee2mqtt=name, **more)

    def _add_devices(self, devices: Any) -> None:
        """A battery sensor may be silent for an hour, but the bridge keeps a description of it."""
        for device in devices:
            name = device["friendly_name"]
            for exposed in (device.get("definition") or {}).get("exposes", ()):
                field = exposed.get("property", "")
                # Bit 1 of `access` is "published", and bit 2 "can be set", which marks a setting.
                is_measured = exposed["type"] == "numeric" and exposed["access"] & 3 == 1
                if is_measured and not BOOKKEEPING.fullmatch(field):
                    words, unit = f"{name} {field}", exposed.get("unit")
                    self.finds.add("sensors", words, None, False, unit, zigbee2mqtt=name, field=field)
                for feature in exposed.get("features", ()):
                    if exposed["type"] == "switch":
                        self._add_switch(name, feature["property"], None, False)
                    elif (exposed["type"], feature.get("property")) == ("cover", "position"):
                        self.finds.add("outputs", name, None, False, zigbee2mqtt=name, position=True)


DIALECTS = (Dialect("zigbee2mqtt", ZigbeeSensor, ZigbeeOutput, _Scanner),)
