"""A sensor whose readings code, a plugin or a program gives to `sensors.record`."""

from collections.abc import Iterator

from holon_node.core.problems import Problem
from holon_node.devices.dialects.dialect import Dialect
from holon_node.devices.hubs.interface import Reader, Site, Tables
from holon_node.devices.sensors.settings import SensorSettings


class RecordedSensor(SensorSettings):
    fix = "Check the code that should call `sensors.record`, and that it has the grant `record:NAME`."

    recorded: bool

    def problems(self) -> Iterator[Problem]:
        if not self.recorded:
            yield Problem(("recorded",), "leave this out, and name the device")
        yield from super().problems()

    def hub(self, tables: Tables) -> None:
        return None

    def reader(self, site: Site) -> Reader:
        return Reader()


DIALECTS = (Dialect("recorded", sensor=RecordedSensor),)
