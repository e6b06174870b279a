"""Where a Tasmota listens and reports, by its `Topic`, its `FullTopic` and its three prefixes."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, TypeAdapter

from holon_node.core.equipment import MqttMessage
from holon_node.devices.hubs.fields import Topic
from holon_node.devices.hubs.payloads import decoded

USUAL = "%prefix%/%topic%/"
SWAPPED = "%topic%/%prefix%/"
PREFIXES = "cmnd,stat,tele"
ANNOUNCEMENTS = "tasmota/discovery/+/config"


def _check_full_topic(full_topic: str) -> str:
    if token := re.search(r"%(?!(prefix|topic)%)\w+%", re.sub("%prefix%|%topic%", "-", full_topic)):
        raise ValueError(f"write out what {token[0]} stands for; `holon-node sensors --scan` does that")
    return full_topic


def _check_prefixes(prefixes: str) -> str:
    if not re.fullmatch(r"[^, ]+,[^, ]+,[^, ]+", prefixes := prefixes.replace(", ", ",")):
        raise ValueError(f'give Prefix1, Prefix2 and Prefix3, like "{PREFIXES}"')
    return prefixes


FullTopic = Annotated[Topic, AfterValidator(_check_full_topic)]
Prefixes = Annotated[Topic, AfterValidator(_check_prefixes)]


class Stems(NamedTuple):
    """Each ends in a slash, and a command's or a report's name follows."""

    command: str
    status: str
    telemetry: str


class Layout(NamedTuple):
    topic: str
    full_topic: str = USUAL
    prefixes: str = PREFIXES

    @property
    def stems(self) -> Stems:
        def stem(pattern: str, prefix: str) -> str:
            filled = pattern.replace("%prefix%", prefix).replace("%topic%", self.topic)
            return filled.replace("//", "/").removesuffix("/") + "/"

        pattern, (command, status, telemetry) = self.full_topic, self.prefixes.split(",")
        # Commands always get a prefix, or the device would obey its own reports.
        for_commands = pattern if "%prefix%" in pattern else f"{pattern}/%prefix%"
        return Stems(stem(for_commands, command), stem(pattern, status), stem(pattern, telemetry))

    @property
    def keys(self) -> dict[str, str]:
        """For holon.toml."""
        given = {"tasmota": self.topic, "full_topic": self.full_topic, "prefixes": self.prefixes}
        return {key: value for key, value in given.items() if key == "tasmota" or value not in _DEFAULTS}

    @property
    def more_keys(self) -> str:
        keys = self.keys | {"full_topic": self.full_topic}
        return " and ".join(f"{key} = {json.dumps(keys[key])}" for key in keys if key != "tasmota")


_DEFAULTS = (USUAL, PREFIXES)
_CHECKED = TypeAdapter(tuple[Topic, FullTopic, Prefixes])


_LAST = r"(?:/(?i:POWER(?P<relay>[1-8])?|RESULT|SENSOR|STATE|LWT|STATUS\d{0,2})?)?"
_WHOLE_TOPICS = {
    USUAL: re.compile(rf"(?:cmnd|stat|tele)/(?P<topic>.+?){_LAST}"),
    SWAPPED: re.compile(rf"(?P<topic>.+?)/(?:cmnd|stat|tele){_LAST}"),
}


def whole_topic(typed: str, document: Mapping[str, Any]) -> dict[str, Any]:
    for full_topic, pattern in _WHOLE_TOPICS.items():
        if found := pattern.fullmatch(typed):
            relay = {"relay": int(found["relay"])} if found["relay"] else {}
            return {**Layout(found["topic"], full_topic).keys, **relay}
    return {}


def announced(message: MqttMessage) -> Layout | None:
    """What a device's discovery message says, if that can be used."""
    said = decoded(message.payload)
    with suppress(TypeError, KeyError, AttributeError, ValueError):
        full_topic = said["ft"].replace("%hostname%", said.get("hn", "%hostname%"))
        full_topic = full_topic.replace("%id%", said.get("mac", "%id%"))
        return Layout(*_CHECKED.validate_python((said["t"], full_topic, ",".join(said["tp"]))))
    return None
