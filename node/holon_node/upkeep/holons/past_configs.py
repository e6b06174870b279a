"""What a holon's configuration was at an earlier time.

Each `config.changed` event lists the old and the new value of each key, and is never pruned. So undoing those
changes, the newest first, gives each earlier configuration with no need to parse its text.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from holon_node.core.config import config_of
from holon_node.core.damage import Damaged
from holon_node.core.events import Filter, older
from holon_node.core.setting_values import SettingValues
from holon_node.core.steps import Scope
from holon_node.upkeep.holons.configuration import flatten
from holon_protocol.packed import unpacked

CHANGES = 100  # that are undone. What came before them counts as unknown
_TEXT_CHARACTERS = 1 << 22  # of their files together, since each event holds its whole file

_SETTING = re.compile(r"settings\.([\w-]+)(?:\[(\d+)\]\.(from|value|ramp)(\.setting)?)?")


@dataclass(frozen=True)
class PastConfig:
    since_ms: int
    values: dict[str, Any]  # by whole keys, such as `groups.water.on[0].where.sensor`

    @cached_property
    def settings(self) -> SettingValues:
        """Those that are single values or steps."""
        written: dict[str, Any] = {}
        steps: dict[str, dict[int, dict[str, Any]]] = {}
        for key, value in self.values.items():
            if (found := _SETTING.fullmatch(key)) and found[2] is None:
                written[found[1]] = value
            elif found:
                step = steps.setdefault(found[1], {}).setdefault(int(found[2]), {})
                step[found[3]] = {"setting": value} if found[4] else value
        written |= {name: [each[number] for number in sorted(each)] for name, each in steps.items()}
        controls = {
            name: {"type": kind} for name in written if (kind := self.values.get(f"controls.{name}.type"))
        }
        place = {key: self.values.get(f"location.{key}") for key in ("latitude", "longitude")}
        zone = self.values.get("timezone", "UTC")
        return SettingValues({"settings": written, "controls": controls, "timezone": zone, "location": place})


class _Walk:
    """How far back the changes have been undone. It is kept with the configuration, and ends with it."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.found: list[PastConfig] = []  # the newest first
        self._values: dict[str, Any] | None = _given(dict(flatten(values)))
        self._seq: int | None = None
        self._characters = 0

    def go_back_to(self, scope: Scope, time_ms: int) -> None:
        while self._values and (not self.found or self.found[-1].since_ms > time_ms):
            values, self._values = self._values, None
            try:
                event = next(older(scope, Filter("config.changed"), self._seq), None)
            except Damaged:
                event = None
            data = unpacked(event.data) if event else {}
            changes = unpacked(data.get("changes", ()))
            if event is None or any(values.get(each["key"]) != each["new"] for each in changes):
                # An event was lost, so nobody knows since when these values held.
                self.found = self.found or [PastConfig(scope.time_ms, values)]
                return
            since_ms = round(event.time.timestamp() * 1000)
            if self.found:  # the clock may have been set back between two changes
                since_ms = min(since_ms, self.found[-1].since_ms)
            self.found.append(PastConfig(since_ms, values))
            self._seq, self._characters = event.seq, self._characters + len(data.get("text", ""))
            if len(self.found) < CHANGES and self._characters < _TEXT_CHARACTERS:
                self._values = _given(values | {each["key"]: each["old"] for each in changes})


def _given(values: dict[str, Any]) -> dict[str, Any]:
    """A change does not tell a missing key from one with no value."""
    return {key: value for key, value in values.items() if value is not None}


def configs_since(scope: Scope, time_ms: int) -> list[PastConfig]:
    """Those in force from then on, oldest first. The first begins later if no earlier one is known."""
    config = config_of(scope)
    if "past" not in config.validated:
        config.validated["past"] = _Walk(config.values)
    walk: _Walk = config.validated["past"]
    walk.go_back_to(scope, time_ms)
    later = sum(each.since_ms > time_ms for each in walk.found)
    found, now_ms = reversed(walk.found[: later + 1]), scope.time_ms
    return [each if each.since_ms <= now_ms else PastConfig(now_ms, each.values) for each in found]
