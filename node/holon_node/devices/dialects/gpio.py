"""A relay on one of this machine's GPIO lines. The line is read back, and the relay behind it cannot be."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

from pydantic import Field

from holon_node.core.equipment import Pin
from holon_node.core.problems import Problem
from holon_node.devices.dialects.dialect import Dialect
from holon_node.devices.hubs.fields import FieldPath, Whole
from holon_node.devices.hubs.interface import Site, Tables
from holon_node.devices.hubs.switchboard import Switchboard
from holon_node.devices.outputs.drives import Drive
from holon_node.devices.outputs.settings import OutputSettings
from holon_protocol.devices import State

_AGAIN_MS = 1000


class GpioOutput(OutputSettings):
    gpio: Annotated[Whole, Field(ge=0, le=1023)]
    active_low: bool = False
    chip: FieldPath | None = None

    def problems(self) -> Iterator[Problem]:
        for key in sorted(self.model_fields_set & {"position", "address"}):
            yield Problem((key,), "this does not go with gpio")
        yield from super().problems()

    @property
    def device(self) -> tuple[object, ...]:
        return self.gpio, self.chip

    def hub(self, tables: Tables) -> None:
        return None

    def drive(self, board: Switchboard) -> Drive:
        return PinDrive(self, board.site)


class PinDrive(Drive):
    def __init__(self, output: GpioOutput, site: Site) -> None:
        self._output = output
        self._site = site
        self._pin: Pin | None = None
        self._failure: str | None = None
        self._again_ms = math.inf
        self.was_away = True

    @property
    def obstacle(self) -> str | None:
        return self._failure

    def aim(self, goal: State | None, until_ms: int | None = None) -> None:
        self.goal, self.evidence, self._again_ms = goal, None, 0 if goal else math.inf
        self.aimed_ms = self._site.clock.steady_ms()
        self.pursue()

    def pursue(self) -> float:
        output, now_ms, active = self._output, self._site.clock.steady_ms(), self.goal == "on"
        if now_ms < self._again_ms:
            return self._again_ms
        try:
            equipment = self._site.equipment
            self._pin = self._pin or equipment.pin(output.chip, output.gpio, output.active_low, active)
            self.state, self.reported_ms = "on" if self._pin.set(active) else "off", now_ms
            self._failure = None
        except OSError as error:
            hint = "; add this user to the group gpio" if isinstance(error, PermissionError) else ""
            self.state, self._failure = None, f"GPIO {output.gpio} cannot be set: {error.strerror}{hint}"
            self.was_away = True
            self.release()
        self.evidence = "confirmed" if self.state == self.goal else None
        self._again_ms = math.inf if self.reached else now_ms + _AGAIN_MS
        return self._again_ms

    def release(self) -> None:
        pin, self._pin = self._pin, None
        if pin is not None:
            with suppress(OSError):
                pin.release()


DIALECTS = (Dialect("gpio", output=GpioOutput),)
