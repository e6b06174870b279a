"""A Modbus line as a hub, and the keys of holon.toml that say which line and which device."""

import re
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from holon_node.core.config import WrittenDuration
from holon_node.core.durations import duration_ms
from holon_node.core.equipment import MqttMessage, MqttSession, SerialPort
from holon_node.core.hooks import Reserved
from holon_node.core.problems import Problem
from holon_node.core.reports import clean_lower
from holon_node.core.strict_settings import Strict
from holon_node.devices.dialects.modbus.messages import Table
from holon_node.devices.dialects.modbus.wiring import Endpoint, Wiring
from holon_node.devices.hubs.fields import Trimmed, Whole
from holon_node.devices.hubs.interface import Hub, Site

_USUAL_PORT = 502
_SERIAL_KEYS = {"baud", "parity", "stop_bits"}
_SERIAL_TIMEOUT_MS, _TCP_TIMEOUT_MS = 500, 1000
_SHORTEST_TIMEOUT_MS, _LONGEST_TIMEOUT_MS = 100, 5000

_HOST_AND_PORT = re.compile(r"(?:([\w.-]{1,253})|\[([0-9a-f:.]{2,45})\])(?::(\d{1,5}))?", re.ASCII)
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_HEXADECIMAL = re.compile(r"0x([0-9a-f]{1,4})|([0-9a-f]{1,4})h")


def _endpoint_of(text: str) -> Endpoint:
    found = _HOST_AND_PORT.fullmatch(text.lower())
    if found is None or not 1 <= (port := int(found[3] or _USUAL_PORT)) <= 65535:
        raise ValueError(
            'give a host, like "192.168.1.50" or "192.168.1.50:502", or a port like "/dev/ttyUSB0"'
        )
    return Endpoint(found[1] or found[2], port)


def _check_place(text: str) -> str:
    if not (text.startswith("/") and text.isprintable()):
        _endpoint_of(text)
    return text


def _read_word(given: Any) -> int:
    if isinstance(given, str) and (found := _HEXADECIMAL.fullmatch(given.strip().lower())):
        return int(found[1] or found[2], 16)
    if type(given) is not int or not 0 <= given <= 0xFFFF:
        raise ValueError(
            'give a number from 0 to 65535 with no quotes, or hexadecimal like 0x0012 or "0012H"'
        )
    return given


def _read_address(first: int, given: Any) -> int | str:
    """Many data sheets call the first holding register 40001 or 400001, and a few mean that very address."""
    for base, most in ((first, 9999), (10 * first - 9, 65536)):
        if type(given) is int and 0 <= given - base < most:
            advice = f"data sheets count from {base} where Modbus counts from 0, so write {given - base}"
            literal = f'. If the address really is {given}, write "0x{given:04X}" in quotes'
            raise ValueError(advice + (literal if given <= 0xFFFF else ""))
    address = _read_word(given)
    # It stays text, so that it is taken again when it is read back from the store.
    return f"0x{address:04X}" if 0 <= address - first < 9999 else address


_WRITTEN = int | str
Word = Annotated[int, PlainValidator(_read_word, json_schema_input_type=_WRITTEN)]
DiscreteInput = Annotated[int | str, BeforeValidator(partial(_read_address, 10001))]
InputRegister = Annotated[int | str, BeforeValidator(partial(_read_address, 30001))]
HoldingRegister = Annotated[int | str, BeforeValidator(partial(_read_address, 40001))]


class LineHub(Wiring, Hub):
    name = "the Modbus line"
    fix = "Check its cable and its power, or correct `modbus` in holon.toml."

    def connect(
        self, site: Site, will: MqttMessage | None = None
    ) -> AbstractAsyncContextManager[MqttSession]:
        from holon_node.devices.dialects.modbus.session import connect  # it imports pymodbus

        return connect(self, site)

    def reserved(self, holon: str) -> Iterator[Reserved]:
        if isinstance(self.target, Endpoint):
            host, port = self.target
            # A gateway's web page and other ports lead to the same relays. This machine's own do not.
            ports = frozenset({port}) if _LOOPBACK.fullmatch(host) else None
            yield Reserved(host, ports, f"the Modbus gateway of {holon}")


class ModbusKeys(Strict):
    """Those that sensors and outputs share."""

    modbus: Annotated[str, Field(max_length=300), Trimmed, AfterValidator(_check_place)]
    framing: Annotated[Literal["tcp", "rtu"], BeforeValidator(clean_lower)] | None = None
    baud: Annotated[Whole, Field(ge=1200, le=921_600)] = 9600
    parity: Annotated[Literal["none", "even", "odd"], BeforeValidator(clean_lower)] = "none"
    stop_bits: Annotated[Whole, Field(ge=1, le=2)] = 1
    device_id: Annotated[Whole, Field(ge=0, le=255)] = 1
    answer_within: WrittenDuration | None = None
    coil: Word | None = None
    holding_register: HoldingRegister | None = None

    @property
    def is_serial(self) -> bool:
        return self.modbus.startswith("/")

    @property
    def line(self) -> LineHub:
        if self.is_serial:
            return LineHub(SerialPort(self.modbus, self.baud, self.parity, self.stop_bits), is_rtu=True)
        return LineHub(_endpoint_of(self.modbus), is_rtu=self.framing == "rtu")

    @property
    def timeout_ms(self) -> int:
        if self.answer_within:
            return duration_ms(self.answer_within)
        return _SERIAL_TIMEOUT_MS if self.is_serial else _TCP_TIMEOUT_MS

    def location(self, tables: tuple[Table, ...]) -> tuple[Table, int]:
        """The table that it names, and the address in that."""
        table = next(each for each in tables if getattr(self, each) is not None)
        return table, _read_word(getattr(self, table))

    def line_problems(self, tables: tuple[Table, ...]) -> Iterator[Problem]:
        if sum(getattr(self, each) is not None for each in tables) != 1:
            yield Problem(
                (), f"give exactly one of {', '.join(tables)}, with its address from the data sheet"
            )
        for key in () if self.is_serial else sorted(self.model_fields_set & _SERIAL_KEYS):
            yield Problem((key,), "this goes only with a serial port; set it on the gateway itself")
        if self.is_serial and self.framing == "tcp":
            yield Problem(("framing",), "a serial port always speaks RTU, so leave this out")
        if not _SHORTEST_TIMEOUT_MS <= self.timeout_ms <= _LONGEST_TIMEOUT_MS:
            yield Problem(("answer_within",), "this must be from 100ms to 5s")


BROADCAST = Problem(("device_id",), "0 addresses every device on a line at once; give this one's own id")
