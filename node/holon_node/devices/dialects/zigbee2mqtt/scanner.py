"""Finds Zigbee devices in the bridge's list, which also has those that are asleep, and in their messages."""

import re
from collections.abc import Callable
from typing import Any

from holon_node.core.equipment import MqttMessage
from holon_node.core.errors import quoted
from holon_node.devices.dialects.zigbee2mqtt.abilities import outputs_of
from holon_node.devices.dialects.zigbee2mqtt.bridge import Bridge, Description
from holon_node.devices.hubs.finds import BOOKKEEPING, FINDS, Finds, numbers_in
from holon_node.devices.hubs.interface import Scanner, Site
from holon_node.devices.hubs.payloads import Fault, decoded

_NO_STATE = re.compile(r"^bridge/|/(set|get|availability)(/|$)")
_PROBLEMS = 10


class ZigbeeScanner(Scanner):
    def __init__(self, site: Site, finds: Finds) -> None:
        super().__init__(site, finds)
        self._bridge = Bridge.of(site)
        self._unreadable: set[str] = set()

    def look(self, message: MqttMessage, ask: Callable[[MqttMessage], None]) -> bool:
        if (name := message.topic.removeprefix(f"{self._bridge.base}/")) == message.topic:
            return False
        if name == "bridge/devices":
            self._bridge.hear(message)
            for each in self._bridge.names:
                if len(self.finds.found) < FINDS and (description := self._description(each)):
                    self._add_described(each, description, {}, False)
        elif not _NO_STATE.search(name) and isinstance(said := decoded(message.payload), dict):
            self._add_state(name, said, not message.retained)
        return True

    def _description(self, name: str) -> Description | None:
        try:
            return self._bridge.description(name)
        except Fault as fault:
            if name not in self._unreadable and len(self._unreadable) < _PROBLEMS:
                self._unreadable.add(name)
                self.finds.problems.append(f"{quoted(name)} {fault.text}. Interview it again in Zigbee2MQTT.")
            return None

    def _add_described(self, name: str, description: Description, said: dict[str, Any], live: bool) -> None:
        for field, is_position in outputs_of(description).items():
            self._add_output(name, field, said.get(field), live, is_position)
        for field, (group, value) in description.values.items():
            if group is not value or not value.is_measured() or BOOKKEEPING.fullmatch(field):
                continue
            words, keys = f"{name} {field}", {"zigbee2mqtt": name, "field": field}
            if value.type == "numeric":
                self.finds.add("sensors", words, None, False, value.unit, **keys)
            elif value.type == "binary" and not value.category:
                now = said.get(field)
                flag = now if isinstance(now, bool | None) else now == value.value_on
                seen = None if flag is None else float(flag)
                self.finds.add("sensors", words, seen, live and seen is not None, **keys, binary=True)

    def _add_state(self, name: str, said: dict[str, Any], live: bool) -> None:
        for path, value in numbers_in(said):
            self.finds.add("sensors", f"{name} {path}", value, live, zigbee2mqtt=name, field=path)
        if description := self._description(name):
            self._add_described(name, description, said, live)
            return
        for key, state in said.items():
            if key.startswith("state") and state in ("ON", "OFF"):
                self._add_output(name, key, state, live, False)

    def _add_output(self, name: str, field: str, state: Any, live: bool, is_position: bool) -> None:
        usual = "position" if is_position else "state"
        keys: dict[str, Any] = {"zigbee2mqtt": name} | ({} if field == usual else {"field": field})
        seen = str(state)[:40] if isinstance(state, str | bool) else state if type(state) is int else None
        words = f"{name} {field.removeprefix(usual)}"
        more = {"position": True} if is_position else {}
        self.finds.add("outputs", words, seen, live and seen is not None, None, **keys, **more)
