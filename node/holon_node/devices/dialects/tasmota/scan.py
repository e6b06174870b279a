"""Finds Tasmotas under any `FullTopic`, with their relays, shutters and values."""

import re
from collections.abc import Callable
from typing import Any

from holon_node.core.equipment import MqttMessage, matches
from holon_node.core.typed import units
from holon_node.devices.dialects.tasmota.sensors import ids_in, unit_of
from holon_node.devices.dialects.tasmota.topics import ANNOUNCEMENTS, Layout, announced
from holon_node.devices.hubs.finds import FINDS, Finds, numbers_in
from holon_node.devices.hubs.interface import Scanner, Site
from holon_node.devices.hubs.payloads import decoded, is_online, message_of

_REPORTS = re.compile(r"LWT|SENSOR|STATE|RESULT|INFO\d|(STATUS|POWER)\d*")


def _layout_of(stem: str) -> Layout | None:
    """Which level is its `Topic` cannot be seen, but any choice leads to the same topics."""
    levels = stem.removesuffix("/").split("/")
    prefix = next((index for index, level in enumerate(levels) if level in ("tele", "stat")), None)
    if prefix is None or len(levels) < 2 or "%" in stem:
        return None
    if prefix == 0:
        return Layout("/".join(levels[1:]))
    own = len(levels) - 1 if prefix < len(levels) - 1 else prefix - 1
    topic, levels[own], levels[prefix] = levels[own], "%topic%", "%prefix%"
    return Layout(topic, "/".join(levels) + "/") if topic else None


class TasmotaScanner(Scanner):
    def __init__(self, site: Site, finds: Finds) -> None:
        super().__init__(site, finds)
        self._announced: dict[str, Layout] = {}  # by stem, for devices with prefixes of their own or none

    def look(self, message: MqttMessage, ask: Callable[[MqttMessage], None]) -> bool:
        stem, _, end = message.topic.rpartition("/")
        if matches(ANNOUNCEMENTS, message.topic) and (layout := announced(message)):
            stems = layout.stems
            guess = _layout_of(stems.telemetry)
            if (guess is None or guess.stems != stems) and len(self._announced) < FINDS:
                self._announced |= {stems.status: layout, stems.telemetry: layout}
                self._ask_for_reports(layout, ask)
        layout = self._announced.get(f"{stem}/") or _layout_of(stem)
        if layout is None or not _REPORTS.fullmatch(end):
            return message.topic.startswith(("tele/", "stat/", "cmnd/", "tasmota/"))
        said = decoded(message.payload)
        status = said.get("StatusSNS", said.get("StatusSTS", said)) if isinstance(said, dict) else None
        if end == "LWT" and is_online(message.payload):
            self._ask_for_reports(layout, ask)
        elif isinstance(status, dict) and end in ("SENSOR", "STATUS10"):
            self._add_values(layout, status, not message.retained)
        elif isinstance(status, dict) and end in ("STATE", "STATUS11"):
            self._add_relays(layout, status, not message.retained)
        return True

    def _ask_for_reports(self, layout: Layout, ask: Callable[[MqttMessage], None]) -> None:
        """It reports only every five minutes, unless it is asked. These two change nothing."""
        for status in (10, 11):
            ask(message_of(f"{layout.stems.command}STATUS", status))

    def _add_values(self, layout: Layout, said: dict[str, Any], live: bool) -> None:
        add, name, ids = self.finds.add, layout.topic, ids_in(said)
        for path, value in numbers_in(said):
            unit = units.usual_spelling(named) if isinstance(named := unit_of(said, path), str) else None
            probe = {"id": found} if (found := ids.get(path.partition(".")[0])) else {}
            add("sensors", f"{name} {path}", value, live, unit, **layout.keys, field=path, **probe)
            if shutter := re.fullmatch(r"Shutter([1-8])\.Position", path):
                words = f"{name} shutter {shutter[1]}"
                add("outputs", words, value, live, **layout.keys, relay=int(shutter[1]), position=True)
        for key, word in said.items():
            if re.fullmatch(r"Switch\d+", key) and isinstance(word, str):
                add("sensors", f"{name} {key}", word[:20], live, **layout.keys, field=key, binary=True)

    def _add_relays(self, layout: Layout, said: dict[str, Any], live: bool) -> None:
        for key, word in said.items():
            if (relay := re.fullmatch(r"POWER([1-8]?)", key)) and isinstance(word, str):
                more = {"relay": int(relay[1])} if relay[1] else {}
                self.finds.add(
                    "outputs", f"{layout.topic} {relay[1]}", word[:20], live, **layout.keys, **more
                )
