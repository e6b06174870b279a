"""Sensors, and outputs behind a guard.

Each holon with devices has a *station* (`station.py`): one loop that keeps its sensors and its guards up to
date. `sensors/` and `outputs/` hold the rules that all devices share, `dialects/` translates for each family
of devices, and `hubs/` carries the messages.

Unlike the rest of the node, a station acts first and records afterwards, through `journal.py`. That is how
an "off" never waits for the disk, and how a reading that wakes nothing costs no commit of its own.
"""

from holon_node.devices import last_resort, outputs_file, readings, remote, switching
from holon_node.devices.checks import check_devices
from holon_node.devices.feature import DEVICES
from holon_node.devices.outputs import background_files, latch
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
    "switching",
]
