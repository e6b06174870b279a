"""Makes outputs safe from the `outputs` file alone: with no node, no store, and nothing written."""

import os
from collections.abc import Awaitable, Callable, Mapping

import trio

from holon_node.core.equipment import Equipment
from holon_node.core.ports import Clock
from holon_node.core.setting_types import Secret
from holon_node.core.signals import Signals
from holon_node.devices.hubs.interface import Site, Tables
from holon_node.devices.hubs.switchboard import Switchboard
from holon_node.devices.outputs.safety import Safety
from holon_node.devices.outputs_file import Described
from holon_node.devices.sections import OUTPUTS

_LEAVING_S = 2


async def make_safe(
    holon: Described,
    names: list[str],
    equipment: Equipment,
    clock: Clock,
    secrets: Callable[[str], Mapping[str, str]],
    patience_s: float,
) -> Safety:
    def reveal(secret: Secret) -> str:
        return secret.among(secrets(holon.id), holon.name)

    def start_soon(work: Callable[[], Awaitable[None]]) -> None:
        nursery.start_soon(work)

    tables, signals = Tables(holon.tables), Signals()
    outputs = {name: tables.of(OUTPUTS).named[name] for name in names}
    async with trio.open_nursery() as nursery:
        site = Site(tables, equipment, clock, reveal, f"holon-{os.urandom(6).hex()}")
        board = Switchboard(site, start_soon, lambda: signals.fire("stirred"))
        drives = {name: output.drive(board) for name, output in outputs.items()}
        board.attach(list(drives.values()))
        for name, drive in drives.items():
            drive.aim(outputs[name].safe_state)
        with trio.move_on_after(patience_s):
            while True:
                due_ms = min(drive.pursue() for drive in drives.values())
                if all(drive.is_done for drive in drives.values()):
                    break
                with trio.move_on_after(max(due_ms - clock.steady_ms(), 1) / 1000):
                    await signals.wait("stirred")
        safe = tuple(
            name for name, drive in drives.items() if drive.is_confirmed_at(outputs[name].safe_state)
        )
        doubts = tuple(drive.doubt(name) for name, drive in drives.items() if name not in safe)
        for drive in drives.values():
            drive.release()
        board.attach([])
        nursery.cancel_scope.deadline = trio.current_time() + _LEAVING_S
    return Safety(holon=holon.name, safe=safe, unconfirmed=tuple(each.name for each in doubts), doubts=doubts)
