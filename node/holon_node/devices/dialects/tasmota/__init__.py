"""Tasmota: relays with `PulseTime` as their timer, shutters, and the sensors in its telemetry."""

from holon_node.devices.dialects.dialect import Dialect
from holon_node.devices.dialects.tasmota.outputs import TasmotaOutput
from holon_node.devices.dialects.tasmota.scan import TasmotaScanner
from holon_node.devices.dialects.tasmota.sensors import TasmotaSensor
from holon_node.devices.dialects.tasmota.topics import whole_topic

DIALECTS = (Dialect("tasmota", TasmotaSensor, TasmotaOutput, TasmotaScanner, whole_topic=whole_topic),)
