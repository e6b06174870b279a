"""What sensors and outputs say to a Modbus line, and hear from it, as the payloads of a Session."""

from typing import Literal, NamedTuple

import msgspec

from holon_node.core.equipment import MqttMessage

Table = Literal["coil", "discrete_input", "holding_register", "input_register"]


class Point(NamedTuple):
    """Where a value is."""

    device_id: int
    table: Table
    address: int
    width: int = 1  # in registers

    @property
    def path(self) -> str:
        return "/".join(map(str, self))


class Request(msgspec.Struct, frozen=True):
    topic: str  # where the results go
    point: Point
    timeout_s: float
    value: int | None = None  # to write. None reads
    until_ms: int | None = None  # the end of a write's lease. A write without one commands the safe state

    @property
    def is_write(self) -> bool:
        return self.value is not None

    def message(self) -> MqttMessage:
        return MqttMessage(f"{self.topic}/{'set' if self.is_write else 'get'}", msgspec.json.encode(self))


class Result(msgspec.Struct, frozen=True):
    values: tuple[int, ...] = ()  # that were read
    echo: int | None = None  # the value of a write, as the device repeated it
    fault: str | None = None  # like "device 3 does not answer"

    def message(self, topic: str) -> MqttMessage:
        return MqttMessage(topic, msgspec.json.encode(self))


def request_of(payload: bytes) -> Request:
    return msgspec.json.decode(payload, type=Request)


def result_of(message: MqttMessage) -> Result:
    return msgspec.json.decode(message.payload, type=Result)
