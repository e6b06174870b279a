"""Probes and relay boards that speak Modbus: over TCP, on a serial line, or as RTU frames over TCP."""

from holon_node.devices.dialects.dialect import Dialect
from holon_node.devices.dialects.modbus.outputs import ModbusOutput
from holon_node.devices.dialects.modbus.sensors import ModbusSensor

DIALECTS = (Dialect("modbus", sensor=ModbusSensor, output=ModbusOutput),)
