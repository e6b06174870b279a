"""A sensor that is another holon's. `devices/peer_sensors.py` fetches its readings."""

from collections.abc import Iterator
from typing import ClassVar

from holon_node.core.problems import Problem
from holon_node.core.reports import Reference
from holon_node.devices.dialects.dialect import Dialect
from holon_node.devices.hubs.fields import Named, name_problems
from holon_node.devices.hubs.interface import Reader, Site, Tables
from holon_node.devices.sensors.settings import SensorSettings


class PeerSensor(SensorSettings):
    fix: ClassVar[str] = (
        "`holon-node sensors --peer PEER` shows that holon's sensors, and `holon-node peers` its link."
    )

    peer: Reference
    sensor: Named

    def problems(self) -> Iterator[Problem]:
        yield from (Problem(("sensor",), each.text) for each in name_problems({self.sensor: None}, 1))
        yield from super().problems()

    def hub(self, tables: Tables) -> None:
        return None

    def reader(self, site: Site) -> Reader:
        return Reader()


DIALECTS = (Dialect("peer", sensor=PeerSensor),)
