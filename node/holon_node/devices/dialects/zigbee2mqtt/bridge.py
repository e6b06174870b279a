"""What the bridge says of its devices, in its retained messages `bridge/devices` and `bridge/info`.

The list of devices can be megabytes long. It is split once for all of a holon's sensors and outputs, and a
device's own part is decoded only when somebody asks for that device.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct

from holon_node.core.equipment import MqttMessage
from holon_node.devices.hubs.broker import MQTT
from holon_node.devices.hubs.interface import Site
from holon_node.devices.hubs.payloads import Fault

DEVICES = 5000

_EXPOSES = 1000  # of one device
_PUBLISHED, _SETTABLE, _GETTABLE = 1, 2, 4  # the bits of `access`
_UNREADABLE = (msgspec.DecodeError, RecursionError, UnicodeError)
_BYTES_PER_COMMA = 8  # a real list has about 25. With far fewer, its entries would fill the memory


class Expose(Struct, frozen=True):
    """The bridge's word for one value of a device, or for a group of them such as a switch or a cover."""

    type: str = ""
    name: str | None = None
    property: str | None = None  # its key in messages, which is the name and then the endpoint
    endpoint: str | None = None
    access: int = _PUBLISHED | _SETTABLE
    category: str | None = None  # "config" or "diagnostic"
    unit: str | None = None
    value_on: Any = None
    value_off: Any = None
    values: tuple[Any, ...] = ()
    features: tuple[Expose, ...] = ()

    def is_measured(self) -> bool:
        return self.access & (_PUBLISHED | _SETTABLE) == _PUBLISHED

    def is_settable(self) -> bool:
        return bool(self.access & _SETTABLE)

    def is_gettable(self) -> bool:
        return bool(self.access & _GETTABLE)


class _Definition(Struct):
    exposes: list[Raw]
    model: str | None = None


class _Clusters(Struct, frozen=True):
    input: frozenset[str | int] = frozenset()


class _Endpoint(Struct):
    clusters: _Clusters = _Clusters()


class _Device(Struct):
    definition: _Definition | None = None  # the bridge has none while it interviews a device
    model_id: str | None = None
    endpoints: dict[str, _Endpoint] = {}


class Description:
    """One device. A part of it that cannot be understood does no harm to the others."""

    def __init__(self, device: _Device, definition: _Definition) -> None:
        self.model = definition.model  # the bridge's name for it
        self.model_id = device.model_id  # the device's own
        self.clusters = {name for each in device.endpoints.values() for name in each.clusters.input}
        # Each value by its property, after the group that it is in. One that stands alone is its own group.
        self.values: dict[str, tuple[Expose, Expose]] = {}
        self._error: Exception | None = None
        for each in definition.exposes[:_EXPOSES]:
            try:
                group = msgspec.json.decode(each, type=Expose)
            except _UNREADABLE as error:
                self._error = error
                continue
            for value in (group,) if group.property else group.features:
                if value.property:
                    self.values.setdefault(value.property, (group, value))

    def find(self, field: str) -> tuple[Expose, Expose] | None:
        """Raises Fault if the field may be in a part that cannot be understood."""
        if field not in self.values and self._error is not None:
            raise _fault(self._error)
        return self.values.get(field)


def _fault(error: object) -> Fault:
    return Fault("invalid", f"has a description in bridge/devices that cannot be understood ({error!s:.120})")


class _Entry(Struct):
    friendly_name: str


class _Options(Struct):
    friendly_name: str | None = None
    optimistic: bool | msgspec.UnsetType | None = msgspec.UNSET


class _Configuration(Struct):
    device_options: _Options | None = None
    devices: dict[str, Raw] = {}


class _Info(Struct):
    config: _Configuration


class Bridge:
    """Get it with `Bridge.of`."""

    def __init__(self, base: str) -> None:
        self.base = base
        self.topics = (f"{base}/bridge/devices", f"{base}/bridge/info")
        self.state_topic = f"{base}/bridge/state"
        self.log_topic = f"{base}/bridge/logging"
        self.has_list = False
        self._digests: dict[str, int] = {}
        self._entries: dict[str, Raw] = {}
        self._descriptions: dict[str, Description | None] = {}
        self._without_echo: set[str] = set()

    @staticmethod
    def of(site: Site) -> Bridge:
        bridges, base = site.shared(_by_base), site.tables.of(MQTT).zigbee2mqtt
        if base not in bridges:
            bridges.clear()
            bridges[base] = Bridge(base)
        return bridges[base]

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    def availability(self, name: str) -> tuple[str, str]:
        return f"{self.base}/{name}/availability", self.state_topic

    def command_topics(self, name: str) -> tuple[str, str]:
        """Where anybody can command the device, or one of its endpoints."""
        return f"{self.base}/{name}/set/#", f"{self.base}/{name}/+/set"

    def is_optimistic(self, name: str) -> bool:
        """Whether the bridge publishes a commanded state by itself. That is its default."""
        return name not in self._without_echo

    def description(self, name: str) -> Description | None:
        """None if the bridge has given none. Raises Fault."""
        if name not in self._entries:
            return None
        if name not in self._descriptions:
            try:
                device = msgspec.json.decode(self._entries[name], type=_Device)
            except _UNREADABLE as error:
                raise _fault(error) from None
            definition = device.definition
            self._descriptions[name] = Description(device, definition) if definition else None
        return self._descriptions[name]

    def hear(self, message: MqttMessage) -> bool:
        """Returns whether the message was one of the bridge's own."""
        if message.topic not in self.topics:
            return False
        # Each listener is handed the same bytes, and those remember their hash.
        if self._digests.get(message.topic) != (digest := hash(message.payload)):
            self._digests[message.topic] = digest
            (self._read_devices if message.topic == self.topics[0] else self._read_info)(message.payload)
        return True

    def _read_devices(self, payload: bytes) -> None:
        """After a list that cannot be read, the last one stands: it has the words that close each valve."""
        if payload.count(b",") > DEVICES + len(payload) // _BYTES_PER_COMMA:
            return
        try:
            entries = msgspec.json.decode(payload, type=list[Raw])
        except _UNREADABLE:
            return
        self.has_list, self._entries, self._descriptions = True, {}, {}
        for entry in entries[:DEVICES]:
            with suppress(*_UNREADABLE):
                self._entries[msgspec.json.decode(entry, type=_Entry).friendly_name] = entry

    def _read_info(self, payload: bytes) -> None:
        """After settings that cannot be read, every device counts as optimistic, which claims the least."""
        self._without_echo = set()
        try:
            settings = msgspec.json.decode(payload, type=_Info).config
        except _UNREADABLE:
            return
        usual = (settings.device_options or _Options()).optimistic
        for entry in list(settings.devices.values())[:DEVICES]:
            with suppress(*_UNREADABLE):
                own = msgspec.json.decode(entry, type=_Options)
                if (
                    own.friendly_name
                    and (usual if own.optimistic is msgspec.UNSET else own.optimistic) is False
                ):
                    self._without_echo.add(own.friendly_name)


def _by_base(site: Site) -> dict[str, Bridge]:
    return {}


def whole_topic(typed: str, document: Mapping[str, Any]) -> dict[str, Any]:
    mqtt = document.get("mqtt")
    base = str(mqtt.get("zigbee2mqtt", "zigbee2mqtt")) if isinstance(mqtt, dict) else "zigbee2mqtt"
    ending = r"(?P<ending>/(?:set|get|availability))?"
    found = re.fullmatch(rf"{re.escape(base)}/(?P<name>.+?){ending}", typed)
    # A name may hold slashes, so under a base such as "garden", "garden/pump" may be the name itself.
    if found and (found["ending"] or re.search("(?i)zigbee|z2m", base)):
        return {"zigbee2mqtt": found["name"]}
    return {}
