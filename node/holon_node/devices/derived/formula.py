"""What a derived sensor asks of its formula."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from holon_node.core.errors import quoted
from holon_node.core.typed import units
from holon_node.devices.hubs.interface import Sample
from holon_node.devices.hubs.payloads import Fault
from holon_protocol.expiry import Stamp


class Input(NamedTuple):
    name: str
    unit: str
    value: float = math.nan  # while only the units are checked
    age_ms: int = 0  # of the newest reading behind the inputs
    is_counter: bool = False

    def conversion(self, wanted: str, what: str) -> units.Conversion:
        """An input with no unit is taken to be in the wanted one. Raises Fault."""
        if (way := units.conversion(self.unit or wanted, wanted)) is None:
            raise Fault("unit", f"needs {what}, and its input {self.name} is in {quoted(self.unit)}")
        return way


class Context(NamedTuple):
    """What a formula may use beside its inputs."""

    wanted: str | None = None  # the table's `unit`
    over_ms: int = 0
    zone: Callable[[], str] = lambda: "UTC"
    # Takes a span in wall time, and the amount in each of its seconds, or None if that is not known.
    add_to_meter: Callable[[int, int, float | None], None] = lambda start_ms, end_ms, per_second: None


class Formula(ABC):
    inputs: ClassVar[tuple[int, int]] = (1, 1)  # the fewest and the most
    takes: ClassVar[str] = "one sensor"
    follows_time: ClassVar[bool] = False  # its value moves even while its input holds still

    def __init__(self, context: Context, memory: str | None = None) -> None:
        self.context = context
        self.memory = memory  # outlasts a restart

    @abstractmethod
    def unit(self, inputs: Sequence[Input]) -> str:
        """That of its samples. Raises Fault if the inputs' units do not suit it."""

    @abstractmethod
    def compute(self, inputs: Sequence[Input], now: Stamp) -> Sample | None:
        """For inputs that have a new reading. None while it has too few. Raises Fault."""

    def resume(self, inputs: Sequence[Input], now: Stamp) -> Sample | None:
        """For inputs whose values are older than the formula, as after a restart."""
        return self.compute(inputs, now)

    def interrupt(self) -> None:  # noqa: B027
        """An input has failed, so nothing is known of the time since its last reading."""

    def tick(self, now: Stamp) -> tuple[Sample | None, float]:
        """A sample that the clock alone calls for, and the steady time at which to ask again."""
        return None, math.inf
