"""The file `outputs` in the home: all that it takes to make this node's outputs safe without its store.

It has two equal lines, so that a flipped bit costs nothing. Each is a CRC-32 in hexadecimal, a space, and a
JSON list with one `Described` for each holon that has outputs. Secrets are in it only by name.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple
from zlib import crc32

from holon_node.core.home import Home
from holon_node.devices.hubs.interface import Tables
from holon_node.devices.sections import SENSORS

_COPIES = 2


class Described(NamedTuple):
    id: str
    name: str
    tables: dict[str, Any]  # as in holon.toml
    guarded: list[str]  # the outputs that are armed, or whose last run is not known to be over

    def outputs(self, *, stops: bool) -> list[str]:
        """The outputs to make safe. `stop-all` includes the disarmed ones."""
        return list(self.tables["outputs"]) if stops else self.guarded

    @classmethod
    def of(cls, holon: str, name: str, tables: Tables, guarded: Iterable[str]) -> "Described":
        needed = {key: table for key, table in tables.values.items() if key != SENSORS.name}
        return cls(holon, name, needed, list(guarded))


def encode(holons: Iterable[Described]) -> bytes | None:
    """None if there is nothing to describe."""
    if not (listed := [each._asdict() for each in holons if each.tables.get("outputs")]):
        return None
    text = json.dumps(sorted(listed, key=lambda each: each["id"])).encode()
    return b"%08x %s\n" % (crc32(text), text) * _COPIES


def read(home: Home) -> list[Described]:
    """Empty if it is missing or damaged."""
    with suppress(OSError):
        whole = home.outputs.read_bytes()
        size = len(whole) // _COPIES  # not by line, since the damage may be to a line's end
        for copy in (whole[:size], whole[size:], whole.partition(b"\n")[0] + b"\n"):
            if copy[:8] == b"%08x" % crc32(text := copy[9:-1]) and text:
                return [Described(*(each[key] for key in Described._fields)) for each in json.loads(text)]
    return []
