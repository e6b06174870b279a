"""How a dialect declares itself. `hubs/interface.py` describes the parts that its settings make."""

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
