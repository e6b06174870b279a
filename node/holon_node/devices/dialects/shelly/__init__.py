"""Shelly Gen2 and later, by RPC over MQTT: switches with their own timer, covers, and any value."""

from holon_node.devices.dialects.dialect import Dialect
from holon_node.devices.dialects.shelly.outputs import ShellyOutput
from holon_node.devices.dialects.shelly.scan import ShellyScanner
from holon_node.devices.dialects.shelly.sensors import ShellySensor

DIALECTS = (Dialect("shelly", ShellySensor, ShellyOutput, ShellyScanner),)
