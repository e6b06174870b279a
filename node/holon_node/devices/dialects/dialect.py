"""How a dialect declares itself. `hubs/interface.py` describes the parts that its settings make."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from holon_node.core.config import Section
from holon_node.devices.hubs.interface import Scanner
from holon_node.devices.outputs.settings import OutputSettings
from holon_node.devices.sensors.settings import SensorSettings


@dataclass(frozen=True)
class Dialect:
    key: str  # the key of a sensor's or an output's table that chooses it
    sensor: type[SensorSettings] | None = None
    output: type[OutputSettings] | None = None
    scanner: type[Scanner] | None = None
    section: Section[Any] | None = None  # a table of its own in holon.toml
    # People paste a whole MQTT topic where the key wants the device's name. Given that text and the whole
    # holon.toml, this returns the keys that it stands for, or nothing if it is no such topic.
    whole_topic: Callable[[str, Mapping[str, Any]], dict[str, Any]] = lambda topic, document: {}
