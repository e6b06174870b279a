"""Runs a station for each holon that has devices, and makes them safe however the node ends."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import trio

from holon_node.core.atomic_files import sync_folder
from holon_node.core.damage import Damaged, retry_on_damage
from holon_node.core.errors import HolonError, quoted
from holon_node.core.holons import all_holons
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.core.strict_settings import suggest
from holon_node.devices import last_resort, outputs_file
from holon_node.devices.journal import Journal
from holon_node.devices.outputs import latch
from holon_node.devices.outputs.background_files import BackgroundFiles, place
from holon_node.devices.outputs.guard import Guard
from holon_node.devices.outputs.safety import Safety
from holon_node.devices.outputs.usage import LEDGERS
from holon_node.devices.outputs_file import Described
from holon_node.devices.sections import tables_of
from holon_node.devices.sensors.sensor import Sensor
from holon_node.devices.station import Station

STOPPING_S = 5.0  # how long a stopping node waits for its outputs to confirm
_FROM_FILE_S = 600.0  # at the start, when the broker may be starting too


def has_devices(scope: Scope) -> bool:
    return any(tables_of(scope).values.values())


class Stations:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._nursery: trio.Nursery | None = None
        self._scopes: dict[str, trio.CancelScope] = {}
        self._is_open = False
        self.of: dict[str, Station] = {}
        # Holons whose configuration or ledgers are damaged. They have no station, and are only made safe.
        self.unreadable: dict[str, Described] = {}
        if runtime.network is not None:  # here and not in the service, which a first call can overtake
            self._open_all()

    def _open_all(self) -> None:
        runtime, self._is_open, is_whole = self._runtime, True, False
        with suppress(Damaged):
            holons, is_whole = all_holons(runtime.view), True
            for holon in holons:
                try:
                    list(Scope(runtime, runtime.view, holon.id).scan(LEDGERS))  # before any guard is made
                    self.configure(holon.id)
                except Damaged:
                    is_whole = False
        if not is_whole and runtime.home is not None:
            self.unreadable = {
                each.id: each for each in outputs_file.read(runtime.home) if each.id not in self.of
            }

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """Runs the stations, shielded from cancellation: they must make outputs safe as the node ends."""
        async with trio.open_nursery() as self._nursery:
            writing = trio.CancelScope(shield=True)
            try:
                self._nursery.start_soon(self._run, self._runtime.part(BackgroundFiles).run, writing)
                for holon in self.of:
                    self._start(holon)
                for each in self.unreadable.values() if self._runtime.network else ():
                    self._nursery.start_soon(self._make_safe_from_file, each, _FROM_FILE_S, False, {})
                yield
            finally:
                self._nursery = None
                with trio.CancelScope(shield=True):
                    await self.wind_down(is_orderly=False)
                    with trio.move_on_after(STOPPING_S):
                        await self._runtime.part(BackgroundFiles).all_written()
                for scope in (writing, *self._scopes.values()):
                    scope.cancel()

    @asynccontextmanager
    async def at_work(self) -> AsyncIterator[None]:
        """On a stopped node's home, stations work only for the one command, and switch nothing on."""
        if self._runtime.network is not None:
            yield
            return
        self._open_all()
        async with self.working():
            for station in self.of.values():
                station.is_closing = True
            yield
            await self.wind_down(patience_s=0)

    def configure(self, holon: str) -> None:
        if not self._is_open:
            self.describe_stored()
            return
        if holon not in self.of:
            if not has_devices(Scope(self._runtime, self._runtime.view, holon)):
                return
            self.of[holon] = Station(self._runtime, holon, self._describe)
            self._start(holon)
        self.of[holon].configure()

    def _describe(self) -> None:
        if (home := self._runtime.home) is not None:
            described = (
                Described.of(each.holon, each.name, each.board.site.tables, (g.name for g in each.guarded))
                for each in self.of.values()
            )
            others = (each for each in self.unreadable.values() if each.id not in self.of)
            self._runtime.part(BackgroundFiles).want(home.outputs, outputs_file.encode((*described, *others)))

    def describe_stored(self) -> None:
        """Rewrites the `outputs` file after an offline command. It may block, since no guard is running."""
        runtime, described = self._runtime, []
        if runtime.home is None or runtime.network is not None or not runtime.home.outputs.exists():
            return
        for holon in all_holons(runtime.view):
            scope = Scope(runtime, runtime.view, holon.id)
            guarded = (
                key.decode()
                for key, ledger in scope.scan(LEDGERS)
                if ledger.armed_at == runtime.node or ledger.is_running or ledger.is_owed
            )
            described.append(Described.of(holon.id, holon.name, tables_of(scope), guarded))
        try:
            place(runtime.home.outputs, outputs_file.encode(described))
        except OSError:  # what it says of the old wiring could switch something on
            place(runtime.home.outputs, None)
        sync_folder(runtime.home.path)

    def _start(self, holon: str) -> None:
        self._scopes[holon] = trio.CancelScope(shield=True)
        if self._nursery is not None:
            self._nursery.start_soon(self._run, self.of[holon].run, self._scopes[holon])

    async def _run(self, work: Callable[[], Awaitable[None]], scope: trio.CancelScope) -> None:
        with scope:
            await work()

    def dismiss(self, holon: str) -> None:
        """Ends the station of a holon that is leaving this node."""
        if (station := self.of.pop(holon, None)) is not None:
            station.is_closing = True
            station.start_soon(self._see_off, station, self._scopes.pop(holon))

    async def _see_off(self, station: Station, scope: trio.CancelScope) -> None:
        await self._close(station, STOPPING_S, is_orderly=True)
        self._describe()
        scope.cancel()

    async def settle(self, patience_s: float, *, stops: bool) -> dict[str, Safety]:
        """Waits for the outputs to confirm. Those of holons with damaged rows are made safe from the file."""
        outcomes: dict[str, Safety] = {}
        async with trio.open_nursery() as nursery:
            for holon in self.unreadable.values():
                nursery.start_soon(self._make_safe_from_file, holon, patience_s, stops, outcomes)
            with trio.move_on_after(patience_s):
                for station in list(self.of.values()):
                    await station.settle(patience_s)
        return outcomes

    async def _make_safe_from_file(
        self, holon: Described, patience_s: float, stops: bool, outcomes: dict[str, Safety]
    ) -> None:
        runtime = self._runtime
        if stops:
            latch.set_latch(runtime, holon.id)
        if names := holon.outputs(stops=stops):
            ports = runtime.equipment, runtime.clock, runtime.keys.secrets
            outcomes[holon.id] = await last_resort.make_safe(holon, names, *ports, patience_s)

    async def wind_down(self, *, patience_s: float = STOPPING_S, is_orderly: bool = True) -> None:
        """Makes every output safe as the node ends.

        After a failure (`is_orderly` is false) the writer is gone, and unreachable devices are not waited
        for.
        """
        if not self._is_open:
            return
        async with trio.open_nursery() as nursery:
            for station in self.of.values():
                nursery.start_soon(self._close, station, patience_s, is_orderly)
        self._is_open = False
        if is_orderly:
            with trio.move_on_after(STOPPING_S):
                await self._runtime.writer.catch_up()

    @staticmethod
    async def _close(station: Station, patience_s: float, is_orderly: bool) -> None:
        station.is_closing = True
        if patience_s:
            station.make_safe("shutdown")
            await station.settle(patience_s, even_out_of_reach=is_orderly)
        with trio.move_on_after(2):
            await station.leave()


async def run_stations(runtime: Runtime) -> None:
    async with runtime.part(Stations).working():
        await retry_on_damage(runtime.part(Journal).run)  # the guards must not end with it


async def wind_down(runtime: Runtime) -> None:
    await runtime.part(Stations).wind_down()


def station_of(scope: Scope) -> Station | None:
    return scope.runtime.part(Stations).of.get(scope.id)


def find_guard(scope: Scope, name: str) -> tuple[Station, Guard]:
    station = station_of(scope)
    if station is None or name not in station.guards:
        raise unknown_device(scope, "output", name, list(station.guards if station else ()))
    return station, station.guards[name]


def guard_for(call: Call, name: str) -> tuple[Station, Guard]:
    """Like `find_guard`, but from memory where the holon is named, or the store cannot say who is meant."""
    having = [each for each in call.runtime.part(Stations).of.values() if name in each.guards]
    acting = call.acting and call.acting.casefold()
    if named := [each for each in having if call.acting == each.holon or acting == each.name.casefold()]:
        return named[0], named[0].guards[name]
    try:
        return find_guard(call.scope(), name)
    except Damaged:
        if call.acting is not None or len(having) != 1:
            raise
        return having[0], having[0].guards[name]


def find_sensor(scope: Scope, name: str) -> tuple[Station, Sensor]:
    station = station_of(scope)
    if station is None or name not in station.sensors:
        raise unknown_device(scope, "sensor", name, list(station.sensors if station else ()))
    return station, station.sensors[name]


def unknown_device(scope: Scope, what: str, name: str, known: list[str]) -> HolonError:
    fix = suggest(name, known, f"{what}s") if known else f"Add an [{what}s.NAME] table to its holon.toml."
    return HolonError("unknown", f"{scope.holon.name} has no {what} called {quoted(name)}.", fix)
