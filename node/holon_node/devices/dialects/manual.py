"""A sensor that is a person with a test strip: its readings come from `sensors add`."""

from collections.abc import Iterator
from functools import cached_property

from holon_node.core.durations import duration_ms
from holon_node.core.problems import Problem
from holon_node.devices.dialects.dialect import Dialect
from holon_node.devices.hubs.interface import Reader, Site, Tables
from holon_node.devices.sensors.settings import SensorSettings


class ManualSensor(SensorSettings):
    manual: bool

    def problems(self) -> Iterator[Problem]:
        if not self.manual:
            yield Problem(("manual",), "leave this out, and name the device")
        yield from super().problems()

    @cached_property
    def stale_ms(self) -> int | None:
        return duration_ms(self.stale_after) if self.stale_after else None

    def hub(self, tables: Tables) -> None:
        return None

    def reader(self, site: Site) -> Reader:
        return Reader()


DIALECTS = (Dialect("manual", sensor=ManualSensor),)
