"""Sensors, and outputs behind a guard that no code, plugin or peer can go around."""

from holon_node.devices import (
    background_files,
    last_resort,
    latch,
    outputs_file,
    readings,
    remote,
    scanning,
    switching,
)
from holon_node.devices.checks import check_devices
from holon_node.devices.feature import DEVICES
from holon_node.devices.outputs_file import Described

__all__ = [
    "DEVICES",
    "Described",
    "background_files",
    "check_devices",
    "last_resort",
    "latch",
    "outputs_file",
    "readings",
    "remote",
    "scanning",
    "switching",
]
