"""`make-safe` and `stop-all` on this machine's real equipment, for a home whose store may be of no use."""

from collections.abc import Mapping
from typing import Any

import trio

from holon_node.adapters.store.keyfiles import KeyFiles
from holon_node.adapters.system.clock import SystemClock
from holon_node.assembly.equipment import RealEquipment
from holon_node.core.atomic_files import sync_folder
from holon_node.core.home import Home
from holon_node.devices import Described, background_files, last_resort, latch, outputs_file


async def make_safe(home: Home, patience_s: float, *, stops: bool) -> list[dict[str, Any]]:
    """Returns each holon's outcome. `stops` is for `stop-all`, which also leaves a file that disarms them."""
    equipment, outcomes = RealEquipment(), []

    def secrets(holon: str) -> Mapping[str, str]:
        return KeyFiles(home.keys, first_use=False).secrets(holon)

    async def one(holon: Described, names: list[str]) -> None:
        safety = await last_resort.make_safe(holon, names, equipment, SystemClock(), secrets, patience_s)
        outcomes.append({"id": holon.id, **safety.model_dump(mode="json")})

    holons = outputs_file.read(home)
    async with trio.open_nursery() as nursery:
        for holon in holons:
            if names := holon.outputs(stops=stops):
                nursery.start_soon(one, holon, names)
    for outcome in outcomes if stops else ():
        path = latch.path_in(home, outcome["id"])
        try:
            await trio.to_thread.run_sync(background_files.place, path, b"")
            await trio.to_thread.run_sync(sync_folder, home.path)
        except OSError as error:
            outcome["warning"] = latch.not_lasting(f"{path} could not be written: {error.strerror}")
    return sorted(outcomes, key=lambda each: each["holon"])
