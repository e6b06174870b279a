"""Any value in the status of a Shelly's components."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from holon_node.core.equipment import MqttMessage
from holon_node.core.errors import quoted
from holon_node.core.problems import Problem
from holon_node.devices.dialects.shelly.rpc import COMPONENT, COMPONENT_STATUS, Channel, errors_in, frame_in
from holon_node.devices.hubs.fields import FieldPath, Topic
from holon_node.devices.hubs.interface import Reader, Sample, Site
from holon_node.devices.hubs.payloads import Absent, Fault, at, number
from holon_node.devices.sensors.settings import NEEDS_FIELD, PolledSettings

_UNITS = {
    r"(.*\.)?tC|.*_C": "°C",
    r"(.*\.)?tF": "°F",
    r"rh|(battery\.)?percent|current_pos|battery": "%",
    r"lux": "lx",
    r"apower|(.*_)?act_power": "W",
    r"(.*_)?aprt_power": "VA",
    r"(.*_)?voltage|battery\.V": "V",
    r"(.*_)?current": "A",
    r"(.*_)?freq": "Hz",
    r"(ret_)?aenergy\.total|.*total_act(_ret)?(_energy)?": "Wh",
}
_UNREADABLE = {"read", "out_of_range"}  # other errors, such as overpower, leave the values true


def unit_of(path: str) -> str | None:
    return next((unit for pattern, unit in _UNITS.items() if re.fullmatch(pattern, path)), None)


class ShellySensor(PolledSettings):
    shelly: Topic
    field: FieldPath | None = None
    sleeps: bool = False

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        component, _, path = (self.field or "").partition(".")
        if self.field is None:
            yield NEEDS_FIELD
        elif not COMPONENT.fullmatch(component) or not re.fullmatch(r"[\w.]+", path):
            yield Problem(("field",), 'give the component and its value, like "temperature:100.tC"')
        if self.sleeps and "every" in self.model_fields_set:
            yield Problem(("every",), "a device that sleeps cannot be asked; leave this out")

    @cached_property
    def is_ds18b20(self) -> bool:
        """An add-on's probes are numbered from 100."""
        return re.match(r"temperature:1\d\d\.", self.field or "") is not None

    def reader(self, site: Site) -> Reader:
        return _Reader(self, site)


class _Reader(Reader):
    """A Shelly announces only changes, and small ones not at all. So it is also asked, unless it sleeps."""

    def __init__(self, sensor: ShellySensor, site: Site) -> None:
        self._sensor = sensor
        component, _, self._path = (sensor.field or "").partition(".")
        # Sensors of one component must not hear each other's answers, or each would read too often.
        self._channel = Channel(sensor.shelly, f"{site.client}/{self._path}", component)
        self._clock = site.clock
        self._measured_s: float | None = None

    def reset(self) -> None:
        self._measured_s = None

    @property
    def topics(self) -> Sequence[str]:
        return [self._channel.notifications, *([] if self._sensor.sleeps else [self._channel.answers])]

    @property
    def availability(self) -> Sequence[str]:
        return [] if self._sensor.sleeps else [self._channel.online_topic]

    @property
    def ask_every_ms(self) -> int:
        return self._sensor.every_ms

    def query(self) -> MqttMessage | None:
        return None if self._sensor.sleeps else self._channel.call(COMPONENT_STATUS, "GetStatus")

    def hear(self, message: MqttMessage) -> Sample | None:
        frame = frame_in(message, self._channel.component)
        if frame.error:
            raise Fault("unreadable", frame.error)
        status = frame.components.get(self._channel.component, {})
        if errors := _UNREADABLE.intersection(errors_in(status)):
            raise Fault("unreadable", f"cannot be read: its Shelly reports {quoted(min(errors))}")
        try:
            value = at(status, self._path)
        except Absent:
            if frame.is_whole:
                raise Fault("missing", f"has no field {self._sensor.field}") from None
            return None
        if value is None:
            raise Fault("invalid", "has no value on its Shelly; see that it is connected and enabled there")
        age_ms = self._age_ms(status) if frame.is_whole else 0
        return None if age_ms is None else Sample(value, unit_of(self._path), age_ms)

    def _age_ms(self, status: dict[str, Any]) -> int | None:
        """For a Bluetooth sensor a Shelly repeats the last value that it heard. None if that is no news."""
        if "last_updated_ts" not in status:
            return 0
        now, measured_s = self._clock.stamp(), number(status["last_updated_ts"])
        earlier_s, self._measured_s = self._measured_s, measured_s
        if measured_s == earlier_s:
            return None
        if not now.synchronised:  # then only a change since the last question shows that it is recent
            return None if earlier_s is None else 0
        return round(min(max(0, now.time_ms - measured_s * 1000), now.time_ms))
