"""A probe's register, or a board's input, as a sensor."""

import math
import struct
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from pydantic import BeforeValidator

from holon_node.core.equipment import MqttMessage
from holon_node.core.problems import Problem
from holon_node.core.reports import clean_lower
from holon_node.devices.dialects.modbus.messages import Point, Request, Table, result_of
from holon_node.devices.dialects.modbus.settings import BROADCAST, DiscreteInput, InputRegister, ModbusKeys
from holon_node.devices.hubs.interface import Hub, Reader, Sample, Site, Tables
from holon_node.devices.hubs.payloads import Fault
from holon_node.devices.sensors.settings import PolledSettings

_TABLES: tuple[Table, ...] = ("holding_register", "input_register", "coil", "discrete_input")
_FORMATS = {"int16": ">h", "uint16": ">H", "int32": ">i", "uint32": ">I", "float32": ">f"}

NumberType = Literal["int16", "uint16", "int32", "uint32", "float32"]
WordOrder = Literal["abcd", "cdab", "badc", "dcba"]  # the bytes as they arrive. The highest is a


class ModbusSensor(PolledSettings, ModbusKeys):
    names_its_hub = True
    fix = "Check its power and wiring, and its table against the data sheet."

    input_register: InputRegister | None = None
    discrete_input: DiscreteInput | None = None
    # Signed, or a frost of -0.1 °C would read as 6553.5.
    type: Annotated[NumberType, BeforeValidator(clean_lower)] = "int16"
    word_order: Annotated[WordOrder, BeforeValidator(clean_lower)] = "abcd"

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from (problems := list(self.line_problems(_TABLES)))
        if problems:
            return
        point = self.point
        if self.device_id == 0 and self.line.is_rtu:
            yield BROADCAST
        if "type" in self.model_fields_set and not point.table.endswith("register"):
            yield Problem(("type",), f"a {point.table} is always 0 or 1, so leave this out")
        if "word_order" in self.model_fields_set and point.width == 1:
            yield Problem(("word_order",), "this goes only with a `type` of int32, uint32 or float32")
        if point.address + point.width > 0x10000:
            yield Problem((point.table,), f"a {self.type} takes two registers, and this is the last one")

    @property
    def point(self) -> Point:
        return Point(self.device_id, *self.location(_TABLES), struct.calcsize(_FORMATS[self.type]) // 2)

    def hub(self, tables: Tables) -> Hub:
        return self.line

    def reader(self, site: Site) -> Reader:
        return ModbusReader(self)


class ModbusReader(Reader):
    def __init__(self, sensor: ModbusSensor) -> None:
        self._sensor = sensor
        self._request = Request(f"sensor/{sensor.point.path}", sensor.point, sensor.timeout_ms / 1000)

    @property
    def topics(self) -> Sequence[str]:
        return (self._request.topic,)

    @property
    def ask_every_ms(self) -> int:
        return self._sensor.every_ms

    def query(self) -> MqttMessage:
        return self._request.message()

    def hear(self, message: MqttMessage) -> Sample:
        result, sensor = result_of(message), self._sensor
        if result.fault is not None:
            raise Fault("unreadable", f"cannot be read: {result.fault}")
        data = b"".join(each.to_bytes(2, "big") for each in result.values)
        ordered = bytes(byte for _, byte in sorted(zip(sensor.word_order, data, strict=False)))
        (value,) = struct.unpack(_FORMATS[sensor.type], ordered)
        if not math.isfinite(value):
            raise Fault("invalid", f"sent {value}, which is not a number")
        # A float32 has seven digits, and the rest would show 21.3 as 21.299999237.
        return Sample(float(f"{value:.7g}") if sensor.type == "float32" else value)
