"""Makes the outputs of holons safe before they are removed from the node."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import trio

from holon_node.core.runtime import Runtime
from holon_node.core.steps import OWNER, Scope
from holon_node.devices.sections import OUTPUTS
from holon_node.devices.stations import Stations

PATIENCE_S = 10.0


@dataclass
class Parting:
    safe: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # a sentence for each output that did not confirm
    unarmed: list[str] = field(default_factory=list)  # these only watch, so they were not commanded


def outputs_of(scope: Scope) -> list[str]:
    return list(OUTPUTS.of(scope).named)


@asynccontextmanager
async def made_safe(runtime: Runtime, holons: Collection[str]) -> AsyncIterator[Parting]:
    """Nothing can switch them on inside the block. If it raises, they go on as they were, still armed."""
    stations, parting = runtime.part(Stations), Parting()
    async with stations.at_work():
        ours = {each: each.is_closing for holon, each in stations.of.items() if holon in holons}
        try:
            guarded = [guard for station in ours for guard in station.guarded]
            for station in ours:
                station.is_closing = True
                for guard in station.guarded:
                    guard.make_safe("owner", source=OWNER)
                station.wake()
            with trio.move_on_after(PATIENCE_S):
                for station in ours:
                    await station.settle(PATIENCE_S)
            for guard in (guard for station in ours for guard in station.guards.values()):
                if guard not in guarded:
                    parting.unarmed.append(guard.name)
                elif guard.is_confirmed_safe:
                    parting.safe.append(guard.name)
                else:
                    parting.doubts.append(
                        f"{guard.name} is not confirmed safe: {guard.drive.doubt(guard.name).problem}."
                    )
            for each in (each for holon, each in stations.unreadable.items() if holon in holons):
                parting.doubts += [
                    f"{name} is not confirmed safe: its rows are damaged." for name in each.guarded
                ]
            yield parting
        finally:
            for station, was_closing in ours.items():
                station.is_closing = was_closing
    if runtime.network is None:  # the stations have ended, and must not be told of what follows
        stations.of.clear()


def describe_the_rest(runtime: Runtime) -> None:
    """On a stopped node, takes the removed holons out of the file that `make-safe` reads."""
    runtime.part(Stations).describe_stored()
