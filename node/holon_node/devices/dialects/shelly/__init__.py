"""Shelly Gen2 and later, by RPC over MQTT: switches with their own timer, covers, and any value."""

import re
from collections.abc import Mapping
from typing import Any

from holon_node.devices.dialects.dialect import Dialect
from holon_node.devices.dialects.shelly.outputs import ShellyOutput
from holon_node.devices.dialects.shelly.scan import ShellyScanner
from holon_node.devices.dialects.shelly.sensors import ShellySensor

_WHOLE_TOPIC = re.compile(
    r"(?P<prefix>.+?)/(?:(?:events/)?rpc|online|(?:status|command)(?:/(?P<kind>\w+):(?P<channel>\d{1,3}))?)"
)


def _whole_topic(typed: str, document: Mapping[str, Any]) -> dict[str, Any]:
    if (found := _WHOLE_TOPIC.fullmatch(typed)) is None:
        return {}
    channel = {"channel": int(found["channel"])} if found["channel"] else {}
    return {"shelly": found["prefix"], **channel, **({"position": True} if found["kind"] == "cover" else {})}


DIALECTS = (Dialect("shelly", ShellySensor, ShellyOutput, ShellyScanner, whole_topic=_whole_topic),)
