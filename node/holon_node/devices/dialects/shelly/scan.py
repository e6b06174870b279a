"""Finds Shellys by what they publish, and asks each for all of its components."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from holon_node.core.equipment import MqttMessage
from holon_node.devices.dialects.shelly.rpc import COMPONENT, Channel, frame_in
from holon_node.devices.dialects.shelly.sensors import unit_of
from holon_node.devices.hubs.finds import FINDS, Finds, numbers_in
from holon_node.devices.hubs.interface import Scanner, Site
from holon_node.devices.hubs.payloads import Fault, at, decoded, number

_STATUS_TOPIC = re.compile(r"(.+)/status/([a-z][a-z0-9_]*:\d{1,3})", re.ASCII)
_WORTH_READING = re.compile(r"value|x?percent|xvoltage|counts\.x?total|xfreq")  # beside those with a unit
_FLAGS = ("state", "alarm", "value")


class ShellyScanner(Scanner):
    def __init__(self, site: Site, finds: Finds) -> None:
        super().__init__(site, finds)
        self._sleepers: dict[str, dict[str, Any]] = {}

    def look(self, message: MqttMessage, ask: Callable[[MqttMessage], None]) -> bool:
        topic, live = message.topic, not message.retained
        if topic.endswith("/online") and message.payload == b"true":
            ask(Channel(topic.removesuffix("/online"), self.site.client).device_status())
            return False
        components: dict[str, Any] = {}
        if (found := _STATUS_TOPIC.fullmatch(topic)) and isinstance(said := decoded(message.payload), dict):
            components = {found[2]: said}
        elif found := re.fullmatch(f"(.+)/(events|{re.escape(self.site.client)})/rpc", topic):
            with suppress(Fault):
                components = frame_in(message).components
        if found is None or not components:
            # Requests, and the answers to others, hold numbers that are no readings.
            return topic.endswith("/rpc") and b'"src"' in message.payload
        ask(Channel(found[1], self.site.client).device_status())
        if (sleep := self._sleep(components)) and len(self._sleepers) < FINDS:
            self._sleepers[found[1]] = sleep
        keys = {"shelly": found[1], **self._sleepers.get(found[1], {})}
        for component, status in components.items():
            if (parts := COMPONENT.fullmatch(component)) and parts[2] and isinstance(status, dict):
                self._add_output(found[1], parts[1], int(parts[2]), status, live)
                self._add_values(keys, component, status, live)
        return True

    def _sleep(self, components: dict[str, Any]) -> dict[str, Any]:
        """A battery device says how often it wakes. One report may go missing before it is stale."""
        with suppress(Fault):
            if 0 < (period_s := number(at(components, "sys.wakeup_period"))) <= 7 * 86_400:
                return {"sleeps": True, "stale_after": f"{math.ceil(2.5 * period_s / 3600)}h"}
        return {}

    def _add_output(self, prefix: str, kind: str, channel: int, status: dict[str, Any], live: bool) -> None:
        words = f"{prefix} {kind} {channel}"
        keys: dict[str, Any] = {"shelly": prefix, **({"channel": channel} if channel else {})}
        if kind == "switch" and isinstance(is_on := status.get("output"), bool):
            self.finds.add("outputs", words, "ON" if is_on else "OFF", live, **keys)
        elif kind == "cover":
            position = dict(numbers_in(status)).get("current_pos")
            self.finds.add("outputs", words, position, live, **keys, position=True)

    def _add_values(self, keys: dict[str, Any], component: str, status: dict[str, Any], live: bool) -> None:
        def add(path: str, value: float | str, **more: Any) -> None:
            field = f"{component}.{path}"
            words = f"{keys['shelly']} {field}"
            self.finds.add("sensors", words, value, live, unit_of(path), **keys, field=field, **more)

        for path, value in numbers_in(status):
            if (unit_of(path) or _WORTH_READING.fullmatch(path)) and not path.endswith("tF"):
                add(path, value)
        for flag in _FLAGS:
            if isinstance(status.get(flag), bool):
                add(flag, "ON" if status[flag] else "OFF", binary=True)
