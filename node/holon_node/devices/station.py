"""One holon's devices at work: its sensors, its guards and its hubs, and the one loop that ticks them."""

import math
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from copy import copy
from functools import partial
from itertools import count
from typing import Any

import trio

from holon_node.core.concerns import look_again
from holon_node.core.config import zone_of
from holon_node.core.damage import Damaged
from holon_node.core.errors import HolonError
from holon_node.core.history import ALERTS
from holon_node.core.runtime import Runtime
from holon_node.core.setting_types import Secret
from holon_node.core.steps import NODE, Entry, Scope
from holon_node.core.transaction import Transaction
from holon_node.devices.derived.sensor import DerivedSensor
from holon_node.devices.derived.settings import DerivedSettings, in_order
from holon_node.devices.discovery import Discovery
from holon_node.devices.hubs.broker import MQTT, Broker
from holon_node.devices.hubs.connection import HubConnection
from holon_node.devices.hubs.interface import Hub, Site, Tables
from holon_node.devices.hubs.switchboard import Listener, Switchboard
from holon_node.devices.journal import Recorder
from holon_node.devices.outputs import latch, limits
from holon_node.devices.outputs.background_files import BackgroundFiles
from holon_node.devices.outputs.fallback import Fallback
from holon_node.devices.outputs.guard import Guard
from holon_node.devices.outputs.last_stop import THE_OWNER, LastStop, recorded_stop
from holon_node.devices.outputs.ties.station_ties import Ties
from holon_node.devices.outputs.usage import LEDGERS
from holon_node.devices.sections import OUTPUTS, SENSORS, tables_of
from holon_node.devices.sensors.sensor import LATEST, STREAM, Sensor

OUTAGE_MS = 60_000  # a hub that is gone for longer is an alert

# Trio's clock stands still while the machine sleeps, and a lease does not.
_LONGEST_SLEEP_S = 60.0
_LONGEST_SLEEP_IN_A_LEASE_S = 5.0


class Station:
    """Only `configure` reads the store. All else works from memory, so no damage there can delay an "off"."""

    def __init__(self, runtime: Runtime, holon: str, update_outputs_file: Callable[[], None]) -> None:
        """`update_outputs_file` brings the `outputs` file up to date."""
        self.update_outputs_file = update_outputs_file
        self._guarded: list[str] = []
        self.runtime = runtime
        self.holon = holon
        self.name = ""
        self._unstarted: list[Callable[[], Awaitable[None]]] = []
        self._recorder = Recorder(runtime, holon, STREAM, {})
        client = f"holon-{runtime.random(6).hex()}"
        site = Site(Tables({}), runtime.equipment, runtime.clock, self._reveal, client)
        self.board = Switchboard(site, self.start_soon, self.wake)
        self.sensors: dict[str, Sensor] = {}
        self._inputs_first: list[Sensor] = []  # the order in which the sensors are ticked
        self.guards: dict[str, Guard] = {}
        self.ties = Ties(self)
        self.ticked = (self, "ticked")  # the signal that follows each tick
        self.is_closing = False
        self.is_stopped = False  # by `stop-all`, until an output is armed
        self.last_stop: LastStop | None = None  # while it is stopped, if that is still known
        self.stops = 0  # counts the stops, so that an `arm` decided before the latest one has no effect
        self.deciding: Transaction | None = None  # the batch that last decided something for its outputs
        self._fallbacks: dict[str, Fallback] = {}
        self._wills: dict[str, HubConnection] = {}
        self._will_numbers = count()
        self._polling = trio.CancelScope()
        self._discovery: Discovery | None = None
        self._outages: set[Hub] = set()  # the hubs whose outage has been recorded
        self._secrets: Mapping[str, str] = {}

    def _reveal(self, secret: Secret) -> str:
        if secret.secret not in self._secrets:
            self._secrets = self.runtime.keys.secrets(self.holon)
        return secret.among(self._secrets, self.name)

    def forget_secrets(self) -> None:
        self._secrets = {}
        for connection in (*self.board.connections.values(), *self._wills.values()):
            connection.retry()

    @property
    def is_starting(self) -> bool:
        """The first attempt to reach a hub is still under way."""
        return any(each.is_starting for each in self.board.connections.values())

    def start_soon(self, work: Callable[..., Awaitable[None]], *arguments: Any) -> None:
        self._unstarted.append(partial(work, *arguments))
        self.wake()

    def wake(self) -> None:
        self.runtime.signals.fire(self)

    async def change(self) -> None:
        """Waits for the next tick."""
        await self.runtime.signals.wait(self.ticked)

    def configure(self) -> None:
        """Applies the stored configuration. Sensors and outputs whose tables are unchanged keep running."""
        scope, site = Scope(self.runtime, self.runtime.view, self.holon), self.board.site
        self.name, site.tables = scope.holon.name, tables_of(scope)
        self._configure_sensors(scope)
        self._configure_outputs(scope)
        self.ties.look_up()
        listeners: list[Listener] = [*self.sensors.values(), *(each.drive for each in self.guards.values())]
        self._discovery = None
        if (mqtt := site.tables.of(MQTT)).home_assistant:
            broker, holon = self.board.connection(Broker.of(site.tables)), (self.holon, self.name)
            self._discovery = Discovery(broker, mqtt.discovery_prefix, holon, self.sensors, self.guards)
            listeners.append(self._discovery)
        self.board.attach(listeners)
        self.runtime.signals.fire(Station)
        self.update_outputs_file()

    @property
    def guarded(self) -> list[Guard]:
        """The outputs that this node commands: the armed ones, and those whose run is not confirmed over."""
        return [guard for guard in self.guards.values() if guard.is_armed or guard.is_owed]

    def _configure_sensors(self, scope: Scope) -> None:
        earlier, self.sensors = self.sensors, {}
        for name, settings in SENSORS.of(scope).named.items():
            sensor = earlier.get(name)
            if sensor is None or sensor.settings.meaning != settings.meaning:
                latest = None
                with suppress(Damaged):  # it then waits for its next reading
                    latest = scope.get(LATEST, name.encode())
                if isinstance(settings, DerivedSettings):
                    sensor = DerivedSensor(self.runtime, self.holon, name, settings, latest)
                else:
                    sensor = Sensor(self.runtime, self.holon, name, settings, latest)
            sensor.wire(settings, self.board)
            self.sensors[name] = sensor
        self._inputs_first = [self.sensors[name] for name in in_order(SENSORS.of(scope).named)]
        for sensor in self._inputs_first:
            if isinstance(sensor, DerivedSensor):
                sensor.follow(self.sensors, zone_of(scope))
        self._polling.cancel()
        self._polling = trio.CancelScope()
        self.start_soon(self._poll, list(self.sensors.values()), self._polling)

    async def _poll(self, sensors: list[Sensor], scope: trio.CancelScope) -> None:
        with scope:
            async with trio.open_nursery() as nursery:
                for sensor in sensors:
                    nursery.start_soon(sensor.poll, self.wake)

    def _configure_outputs(self, scope: Scope) -> None:
        earlier, outputs = self.guards, OUTPUTS.of(scope).named

        def is_unchanged(guard: Guard) -> bool:
            settings, connection = outputs.get(guard.name), guard.drive.connection
            if settings is None or settings.wiring != guard.settings.wiring:
                return False
            return settings.hub(self.board.site.tables) == (connection and connection.hub)

        self.guards = {name: guard for name, guard in earlier.items() if is_unchanged(guard)}
        for name in earlier.keys() - self.guards.keys():
            self._dismiss(earlier[name])
        is_stopped = latch.is_set(self.runtime, self.holon)
        self.is_stopped |= is_stopped
        if self.is_stopped and self.last_stop is None:
            self.last_stop = recorded_stop(scope)
        for name, settings in outputs.items():
            if (guard := self.guards.pop(name, None)) is None:
                kept = scope.get(LEDGERS, name.encode())
                guard = Guard(self.runtime, self.holon, name, settings, settings.drive(self.board), kept)
                self._fallbacks[name] = Fallback(self, guard)
                guard.start()
                if scope.holon.hold is not None:
                    guard.let_go()
                elif is_stopped:
                    guard.disarm("stop-all")
            if guard.settings.while_open and not settings.while_open:
                guard.end("while_open")  # the run began under that guard, and must not outlast it
            guard.settings, self.guards[name] = settings, guard
            guard.drive.is_pump = bool(settings.while_open)

    def _dismiss(self, guard: Guard) -> None:
        guard.dismiss()
        del self._fallbacks[guard.name]
        if will := self._wills.pop(guard.name, None):
            will.leave()
        guard.drive.release()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                due_ms = self._tick()
                while self._unstarted:
                    nursery.start_soon(self._unstarted.pop(0))
                self.runtime.signals.fire(self.ticked)
                is_leased = any(guard.lease for guard in self.guards.values())
                longest_s = _LONGEST_SLEEP_IN_A_LEASE_S if is_leased else _LONGEST_SLEEP_S
                left_s = (due_ms - self.runtime.clock.steady_ms()) / 1000
                with trio.move_on_after(min(max(left_s, 0.001), self.runtime.longest_sleep(longest_s))):
                    await self.runtime.signals.wait(self)

    def _tick(self) -> float:
        now_ms = self.runtime.clock.steady_ms()
        due_ms = [sensor.tick(now_ms) for sensor in self._inputs_first]
        self.ties.enforce()
        for name, guard in self.guards.items():
            if guard.lease and (objection := limits.sensors_object(self, guard, guard.lease.by)):
                guard.end(objection.reason)
            if guard.lease and any(other.may_be_unsafe for other in limits.interlocked(self, guard)):
                guard.end("interlock")
            due_ms += guard.tick(), self._fallbacks[name].tick()
            self._hold_will(guard)
        due_ms.append(self.ties.speak())
        if self._guarded != (guarded := [guard.name for guard in self.guarded]):
            self._guarded = guarded
            self.update_outputs_file()
        if self._discovery and self._discovery.connection.is_up:
            due_ms.append(self._discovery.tick(now_ms))
        due_ms += (self._watch_hub(each, now_ms) for each in self.board.connections.values())
        return min(due_ms, default=math.inf)

    def _hold_will(self, guard: Guard) -> None:
        """Keeps a connection open whose MQTT will is the output's "off", in case the node dies."""
        will, held, connection = guard.drive.will, self._wills.get(guard.name), guard.drive.connection
        if will and connection and (guard.is_armed or guard.is_owed) and not self.is_closing:
            if held is not None and held.will == will:
                return
            site = copy(self.board.site)  # a broker takes one session for each client name
            site.client += f"-{next(self._will_numbers)}-{guard.name}"
            self._wills[guard.name] = HubConnection(connection.hub, site, will)
            self.start_soon(self._wills[guard.name].run)
        elif guard.lease or guard.returning:
            return
        else:
            self._wills.pop(guard.name, None)
        if held is not None:
            held.leave()

    def _watch_hub(self, connection: HubConnection, now_ms: int) -> float:
        hub = connection.hub
        # The broker's events are older than the other hubs, and keep their names.
        family, key = ("mqtt.", "broker") if isinstance(hub, Broker) else ("sensor.hub_", "hub")
        where: dict[str, Any] = {key: hub.place}
        if connection.is_up and hub in self._outages:
            self._outages.remove(hub)
            self._recorder.note(self._recorder.entry(f"{family}restored", **where))
        if connection.is_up or connection.ended.is_set() or hub in self._outages:  # leaving is no outage
            return math.inf
        if now_ms < connection.down_since_ms + OUTAGE_MS:
            return connection.down_since_ms + OUTAGE_MS
        self._outages.add(hub)
        why = connection.failure or "it is being dialled"
        text = f"{hub.name[0].upper()}{hub.name[1:]} {hub.place} is out of reach: {why}."
        self._recorder.warn(f"{family}lost", text, **where)
        return math.inf

    async def wait_until_described(self) -> None:
        """No output leaves its safe state before `make-safe` could find it without the store."""
        if (home := self.runtime.home) is not None:
            self.update_outputs_file()
            if cause := await self.runtime.part(BackgroundFiles).written(home.outputs):
                raise HolonError("storage", f"{cause}.", "Free some space or mend the disk, and try again.")

    def arm(self, guards: list[Guard], stops: int) -> None:
        """Arms the outputs after that was committed, unless a `stop-all` came in between."""
        if stops != self.stops:
            for guard in guards:
                guard.save()
            return
        latch.clear(self.runtime, self.holon)
        self.is_stopped, self.last_stop = False, None
        for guard in guards:
            if not guard.is_armed:
                guard.arm()
        self.wake()

    def stop(self, source: str = NODE, by: str = THE_OWNER, *, person: str | None = None) -> None:
        """Makes every output safe, whoever switched it on, and disarms it."""
        armed = [guard.name for guard in self.guards.values() if guard.is_armed]
        for guard in self.guards.values():
            guard.make_safe("stop-all", source=source, person=person)
            guard.disarm("stop-all", source=source, person=person)
        self.stops += 1
        self.wake()
        if self.guards:
            latch.set_latch(self.runtime, self.holon)
            self.is_stopped = True
            if armed or self.last_stop is None:  # a repeat does not take the first one's place
                self.last_stop = LastStop(by, self.runtime.clock.time_ms(), tuple(armed))
            look_again(self.runtime, self.holon)
        if armed:
            text = f"Stopped by {by}. Until `holon-node arm`, nothing will switch: {', '.join(armed)}."
            data = {"outputs": armed, "by": by, "text": text} | ({"person": person} if person else {})
            entry = Entry("output.stopped", data, ("outputs", ALERTS))
            self._recorder.note(entry, source=source)

    def release(self) -> None:
        """Gives up every output, because the holon is held for a move or after a restore."""
        self.stops += 1
        for guard in self.guards.values():
            guard.let_go()
        self.wake()

    def make_safe(self, reason: str) -> None:
        """Commands the safe state of every guarded output, and leaves them armed."""
        for guard in self.guarded:
            guard.make_safe(reason)
        self.wake()

    async def settle(
        self, patience_s: float, *, only: Guard | None = None, even_out_of_reach: bool = True
    ) -> None:
        """Waits until the outputs that were commanded safe have confirmed it, or `patience_s` is over."""

        def is_awaited(guard: Guard) -> bool:
            return guard.returning is not None and (even_out_of_reach or not guard.drive.obstacle)

        with trio.move_on_after(patience_s):
            while any(map(is_awaited, [only] if only else self.guards.values())):
                await self.change()

    async def leave(self) -> None:
        """Disconnects from every hub. An unconfirmed output keeps its will, which the broker then sends."""
        self.ties.leave()
        leaving = [will for name, will in self._wills.items() if not self.guards[name].returning]
        leaving += self.board.connections.values()
        for each in leaving:
            each.leave()
        for each in leaving:
            await each.ended.wait()
        for guard in self.guards.values():
            guard.drive.release()
