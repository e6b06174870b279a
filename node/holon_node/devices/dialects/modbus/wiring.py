"""Where a Modbus line is, and which framing it uses."""

from dataclasses import dataclass
from typing import NamedTuple

from holon_node.core.equipment import SerialPort


class Endpoint(NamedTuple):
    host: str
    port: int


@dataclass(frozen=True)
class Wiring:
    target: Endpoint | SerialPort
    is_rtu: bool

    @property
    def place(self) -> str:
        if isinstance(self.target, SerialPort):
            return self.target.path
        host, port = self.target
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
