"""Sensors, and outputs behind a guard.

Each holon with devices has a *station* (`station.py`): one loop that keeps its sensors and its guards up to
date. `sensors/` and `outputs/` hold the rules that all devices share, `dialects/` translates for each family
of devices, and `hubs/` carries the messages. `derived/` computes sensors from others, and `statistics/`
says what is kept of them all for good.

Unlike the rest of the node, a station acts first and records afterwards, through `journal.py`. That is how
an "off" never waits for the disk, and how a reading that wakes nothing costs no commit of its own.
"""

from holon_node.devices import last_resort as last_resort
from holon_node.devices import outputs_file as outputs_file
from holon_node.devices import parting as parting
from holon_node.devices import readings as readings
from holon_node.devices import remote as remote
from holon_node.devices import replayed as replayed
from holon_node.devices import series as series
from holon_node.devices import span_statistics as span_statistics
from holon_node.devices import switching as switching
from holon_node.devices.feature import DEVICES as DEVICES
from holon_node.devices.hubs.fields import in_unit as in_unit
from holon_node.devices.hubs.fields import unit_of_sensor as unit_of_sensor
from holon_node.devices.outputs import background_files as background_files
from holon_node.devices.outputs import last_stop as last_stop
from holon_node.devices.outputs import latch as latch
from holon_node.devices.outputs_file import Described as Described
from holon_node.devices.stations import station_of as station_of
from holon_node.devices.wording import length as length
from holon_node.devices.wording import state_in_words as state_in_words
