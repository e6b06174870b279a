"""A relay board's coil or register as an output. Only reading it back confirms a write."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from holon_node.core.config import WrittenDuration
from holon_node.core.durations import duration_ms
from holon_node.core.equipment import MqttMessage
from holon_node.core.problems import Problem
from holon_node.devices.dialects.modbus.messages import Point, Request, Table, result_of
from holon_node.devices.dialects.modbus.settings import BROADCAST, ModbusKeys, Word
from holon_node.devices.hubs.interface import Heard, Hub, Site, Switch, Tables
from holon_node.devices.outputs.settings import OutputSettings
from holon_protocol.devices import State

_TABLES: tuple[Table, ...] = ("coil", "holding_register")
_REGISTER_KEYS = {"write_on", "write_off", "read_on", "read_off"}


class ModbusOutput(OutputSettings, ModbusKeys):
    write_on: Word = 1
    write_off: Word = 0
    read_on: Word | None = None
    read_off: Word | None = None
    every: WrittenDuration = "5s"

    def problems(self) -> Iterator[Problem]:
        if self.position:
            yield Problem(
                ("position",), "this does not go with modbus; give a vent two relays and an interlock"
            )
        yield from super().problems()
        yield from self.line_problems(_TABLES)
        if self.device_id == 0:
            yield BROADCAST
        for key in sorted(self.model_fields_set & _REGISTER_KEYS) if self.coil is not None else ():
            yield Problem((key,), "this goes only with holding_register; a coil is always 1 for on")
        if len(self.written) < 2:
            yield Problem(("write_on",), "this must differ from `write_off`")
        elif len(self.read) < 2:
            yield Problem(("read_on",), "this must differ from `read_off`")
        if not 1000 <= duration_ms(self.every) <= 60_000:
            yield Problem(("every",), "this must be from 1s to 1m")

    @property
    def written(self) -> dict[int, State]:
        return {self.write_on: "on", self.write_off: "off"}

    @property
    def read(self) -> dict[int, State]:
        on = self.write_on if self.read_on is None else self.read_on
        return {on: "on", self.write_off if self.read_off is None else self.read_off: "off"}

    @property
    def point(self) -> Point:
        return Point(self.device_id, *self.location(_TABLES))

    @property
    def device(self) -> tuple[object, ...]:
        return self.line.place, self.point

    def hub(self, tables: Tables) -> Hub:
        return self.line

    def switch(self, site: Site) -> Switch:
        return ModbusSwitch(self)


class ModbusSwitch(Switch):
    def __init__(self, output: ModbusOutput) -> None:
        self._output = output
        self._read = Request(f"output/{output.point.path}", output.point, output.timeout_ms / 1000)
        self._failure: str | None = None  # of the latest read

    @property
    def topics(self) -> Sequence[str]:
        return (self._read.topic,)

    @property
    def ask_every_ms(self) -> int:
        return duration_ms(self._output.every)

    @property
    def obstacle(self) -> str | None:
        return self._failure

    def reset(self) -> None:
        self._failure = None

    def doubts(self, name: str) -> Sequence[str]:
        return (
            f"If this node dies or loses the Modbus line during a run, {name} stays as it is until "
            "`holon-node make-safe` or the next start reaches it. If its board can switch off when it is "
            "no longer polled, set that up.",
        )

    def advice(self) -> str:
        keys = "`coil`" if self._output.coil is not None else "`holding_register` and its values"
        return f"Check `device_id` and {keys} against the board's data sheet."

    def query(self) -> MqttMessage:
        return self._read.message()

    def command(self, state: State, seconds: float | None) -> MqttMessage:
        value = self._output.write_on if state == "on" else self._output.write_off
        until_ms = None if state == self._output.safe_state else self.lease_until_ms
        return replace(self._read, value=value, until_ms=until_ms).message()

    def hear(self, message: MqttMessage) -> Heard:
        result = result_of(message)
        if result.echo is not None:
            return Heard(echo=self._output.written.get(result.echo))
        self._failure = result.fault
        if result.fault is not None:
            return Heard(fault=result.fault)
        if (state := self._output.read.get(result.values[0])) is None:
            return Heard(
                fault=f"its register holds {result.values[0]}, which is neither `read_on` nor `read_off`"
            )
        return Heard(state)
