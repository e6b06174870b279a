"""Following a peer's stream of events, or its sensors. These envelopes are unnumbered."""

from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from holon_protocol.devices import SENSORS, Asking, DeviceName, SensorStatus
from holon_protocol.encoding import MAP
from holon_protocol.packed import Packed
from holon_protocol.values import PAYLOAD, Count, Items, Ordinal, Text, Value, Word

EXTENSION = "streams"  # in a node's hello

ASK = "stream.ask"
TELL = "stream.tell"
SENSORS_ASK = "sensors.ask"
SENSORS_TELL = "sensors.tell"

NOT_ALLOWED = "not-allowed"

EVENTS = 256  # in one answer
BODY_BYTES = 256 * 1024
WAIT_MS = 60_000

Label = Annotated[Text, Field(min_length=1, max_length=64)]
Opaque = Annotated[bytes, Field(min_length=1, max_length=128)]


def _check_map(data: Any) -> Any:
    if not (data.stored[0] >> 5 == MAP if type(data) is Packed else isinstance(data, dict)):
        raise ValueError("an event's data must be a map")
    return data


class AskContent(Value):
    stream: Label
    cursor: Opaque | None = None
    back: Count = 0  # without a cursor: how many milliseconds ago to start
    wait: Count = 0


class SharedEvent(Value):
    seq: Ordinal
    type: Label
    age: Count = 0
    data: Annotated[Any, PAYLOAD, AfterValidator(_check_map), Field(default_factory=dict)]
    omitted: bool | None = None
    chain: Annotated[bytes, Field(min_length=8, max_length=8)] | None = None
    depth: Ordinal | None = None


class TellContent(Value):
    refused: Word | None = None
    cursor: Opaque | None = None
    events: Annotated[Items[SharedEvent], Field(max_length=EVENTS)] | None = None
    more: bool | None = None
    gap: Word | None = None

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.refused is not None:
            return self
        if self.cursor is None:
            raise ValueError("an answer must refuse, or have a cursor")
        if any(one.seq >= other.seq for one, other in pairwise(self.events or ())):
            raise ValueError("the events must be in order")
        return self


class SensorsAskContent(Value):
    sensors: Annotated[Items[DeviceName], Field(max_length=SENSORS)]
    seen: Opaque | None = None
    wait: Count = 0


class SensorState(Value):
    status: SensorStatus
    reading: Count | None = None  # it changes with each new reading


class SensorsTellContent(Value):
    refused: Word | None = None
    version: Opaque | None = None
    sensors: Annotated[Items[SensorState], Field(max_length=SENSORS)] | None = None


SHAPES: dict[str, tuple[type[Value], type[Value]]] = {
    ASK: (Asking, AskContent),
    TELL: (Asking, TellContent),
    SENSORS_ASK: (Asking, SensorsAskContent),
    SENSORS_TELL: (Asking, SensorsTellContent),
}
