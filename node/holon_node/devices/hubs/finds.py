"""What a scan has found, each with its table for holon.toml."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

from holon_node.core.reports import Report
from holon_node.devices.hubs.payloads import Fault, number

FINDS = 500
BOOKKEEPING = re.compile(r"linkquality|last_seen|elapsed|update\..*|.*\.Id|Time", re.IGNORECASE)

_DEPTH = 4


class Find(Report):
    table: Literal["sensors", "outputs"]
    name: str  # a suggestion
    keys: dict[str, str | int | bool]
    value: float | str | None  # None where only its description was seen
    live: bool  # else the broker had kept the value, from who knows when
    toml: str


class Finds:
    def __init__(self) -> None:
        self.found: dict[str, Find] = {}
        self.problems: list[str] = []  # whole sentences, each with the next step
        self.sightings = 0

    def add(self, table: Any, words: str, value: Any, live: bool, unit: Any = None, **keys: Any) -> None:
        """`keys` tell one find from another, and a later sight of it only adds to the first."""
        if not all(str(each).isprintable() and len(str(each)) <= 200 for each in keys.values()):
            return
        identity = json.dumps([table, keys])
        earlier = self.found.get(identity)
        if earlier is None and len(self.found) >= FINDS:
            return
        self.sightings += 1
        if earlier is not None and value is None:
            value, live = earlier.value, earlier.live
        unit = unit or (earlier.keys.get("unit") if earlier else None)
        if isinstance(unit, str) and unit.isprintable() and len(unit) <= 16:
            keys["unit"] = unit
        name = earlier.name if earlier else self._name(words)
        lines = [f"{key} = {json.dumps(each, ensure_ascii=False)}" for key, each in keys.items()]
        toml = "\n".join([f"[{table}.{name}]", *lines, *(['max_on = "10m"'] if table == "outputs" else [])])
        self.found[identity] = Find(table=table, name=name, keys=keys, value=value, live=live, toml=toml)

    def _name(self, words: str) -> str:
        stem = re.sub(r"[^a-z0-9]+", "_", words.lower()).strip("_")[-34:].strip("_")
        stem = stem if re.fullmatch(r"[a-z].*_.*", stem) else f"my_{stem}".rstrip("_")
        taken = {each.name for each in self.found.values()}
        return next(name for n in range(1, FINDS + 2) if (name := stem + (f"_{n}" * (n > 1))) not in taken)


def numbers_in(document: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, float]]:
    if isinstance(document, dict | list):
        inside = document.items() if isinstance(document, dict) else enumerate(document[:8])
        for key, value in inside if depth < _DEPTH else ():
            yield from numbers_in(value, f"{path}.{key}".lstrip("."), depth + 1)
    elif not BOOKKEEPING.fullmatch(path):
        with suppress(Fault):
            yield path, number(document)
