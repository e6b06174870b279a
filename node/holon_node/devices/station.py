"""One holon's devices at work: its sensors, its guards and its broker, and the one loop that ticks them."""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import trio

from holon_node.core.equipment import Login, Message, matches
from holon_node.core.history import ALERTS
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Scope
from holon_node.core.transaction import Transaction
from holon_node.devices import latch, limits, sysfs
from holon_node.devices.broker import Broker, dead_mans_switch
from holon_node.devices.broker_settings import MQTT
from holon_node.devices.drives import Drive, MqttDrive, PinDrive
from holon_node.devices.fallback import Fallback
from holon_node.devices.guard import Guard
from holon_node.devices.home_assistant import HomeAssistant
from holon_node.devices.output_settings import OUTPUTS, OutputSettings
from holon_node.devices.sensor import LATEST, STREAM, Sensor
from holon_node.devices.sensor_settings import SENSORS
from holon_node.devices.telling import Teller
from holon_node.devices.usage import LEDGERS

OUTAGE_MS = 60_000  # a broker that is gone for longer is an alert

# Trio's clock stands still while the machine sleeps, and a lease does not.
_LONGEST_SLEEP_S = 60.0
_LONGEST_SLEEP_IN_A_LEASE_S = 5.0


class Station:
    def __init__(self, runtime: Runtime, holon: str) -> None:
        self.runtime = runtime
        self.holon = holon
        self._unstarted: list[Callable[[], Awaitable[None]]] = []
        self._client = f"holon-{runtime.random(6).hex()}"  # a clone must not push this one off the broker
        self._teller = Teller(runtime, holon, STREAM, {})
        self.sensors: dict[str, Sensor] = {}
        self.guards: dict[str, Guard] = {}
        self.mqtt = MQTT.of(self._scope())
        self.broker = self._new_broker()
        self.uses_broker = False
        self.is_closing = False
        self.stops = 0  # an `arm` that was decided before the latest of these must not take effect
        self.deciding: Transaction | None = None  # the batch that last decided something for its outputs
        self._fallbacks: dict[str, Fallback] = {}
        self._switches: dict[str, Broker] = {}
        self._polling = trio.CancelScope()
        self._listeners: dict[str, list[Callable[[Message], None]]] = {}
        self._home_assistant: HomeAssistant | None = None
        self._outage_is_told = False

    def _scope(self) -> Scope:
        return Scope(self.runtime, self.runtime.view, self.holon)

    def login(self) -> Login:
        return self.mqtt.login(self._scope(), self._client)

    def _new_broker(self) -> Broker:
        return Broker(self.runtime, self.login, self._hear, self._connection_changed)

    @property
    def is_starting(self) -> bool:
        """The first attempt to reach the broker is still under way."""
        return self.uses_broker and not self.broker.is_up and self.broker.failure is None

    def start_soon(self, work: Callable[..., Awaitable[None]], *arguments: Any) -> None:
        self._unstarted.append(partial(work, *arguments))
        self.stir()

    def stir(self) -> None:
        self.runtime.signals.fire(self)

    async def change(self) -> None:
        """Waits for the next tick."""
        await self.runtime.signals.wait((self, "ticked"))

    def configure(self) -> None:
        """Takes up the stored configuration. Whatever it leaves as it was goes on undisturbed."""
        scope = self._scope()
        earlier, self.mqtt = self.mqtt, MQTT.of(scope)
        if has_moved := earlier.reach != self.mqtt.reach:
            self._leave_broker()
        self._configure_sensors(scope)
        self._configure_outputs(scope, has_moved)
        self._home_assistant = HomeAssistant(self) if self.mqtt.home_assistant else None
        self._listeners = self._gather_listeners()
        wants_broker = self._home_assistant or any(
            isinstance(g.drive, MqttDrive) for g in self.guards.values()
        )
        if not (wants_broker or self._listeners):
            self._leave_broker()
        elif not self.uses_broker:
            self.uses_broker = True
            self.start_soon(self.broker.run)
        self._connection_changed(only_new=True)

    def _leave_broker(self) -> None:
        for each in (self.broker, *self._switches.values()):
            each.leave()
        self.broker, self.uses_broker, self._switches = self._new_broker(), False, {}

    def _configure_sensors(self, scope: Scope) -> None:
        earlier, self.sensors = self.sensors, {}
        for name, settings in SENSORS.of(scope).tables.items():
            sensor = earlier.get(name)
            if sensor is None or sensor.settings.meaning != settings.meaning:
                sensor = Sensor(self.runtime, self.holon, name, settings, scope.get(LATEST, name.encode()))
            sensor.settings, self.sensors[name] = settings, sensor
        self._polling.cancel()
        self._polling = trio.CancelScope()
        self.start_soon(
            sysfs.poll, self.runtime.equipment, list(self.sensors.values()), self.stir, self._polling
        )

    def _configure_outputs(self, scope: Scope, has_moved: bool) -> None:
        earlier, tables = self.guards, OUTPUTS.of(scope).tables
        self.guards = {
            name: guard
            for name, guard in earlier.items()
            if name in tables
            and guard.settings.wiring == tables[name].wiring
            and not (has_moved and isinstance(guard.drive, MqttDrive))
        }
        for name in earlier.keys() - self.guards.keys():
            self._dismiss(earlier[name])
        is_stopped = latch.is_set(self.runtime, self.holon)
        for name, settings in tables.items():
            if (guard := self.guards.pop(name, None)) is None:
                kept = scope.get(LEDGERS, name.encode())
                guard = Guard(self.runtime, self.holon, name, settings, self._drive(settings), kept)
                self._fallbacks[name] = Fallback(self, guard)
                guard.start()
                if scope.holon.hold is not None:
                    guard.let_go()
                elif is_stopped:
                    guard.disarm("stop-all")
            guard.settings, self.guards[name] = settings, guard

    def _dismiss(self, guard: Guard) -> None:
        guard.dismiss()
        del self._fallbacks[guard.name]
        if switch := self._switches.pop(guard.name, None):
            switch.leave()
        if isinstance(guard.drive, PinDrive):
            guard.drive.release()

    def _drive(self, output: OutputSettings) -> Drive:
        if output.gpio is not None:
            return PinDrive(output, self.runtime.equipment, self.runtime.clock)
        return MqttDrive(output, self.mqtt.zigbee2mqtt, self.broker, self.runtime.clock)

    def _gather_listeners(self) -> dict[str, list[Callable[[Message], None]]]:
        listeners: dict[str, list[Callable[[Message], None]]] = defaultdict(list)
        base = self.mqtt.zigbee2mqtt
        for sensor in self.sensors.values():
            for topic in sensor.topics(base):
                listeners[topic].append(partial(sensor.hear, base=base))
        for drive in (guard.drive for guard in self.guards.values()):
            if isinstance(drive, MqttDrive):
                for topic in drive.topics:
                    listeners[topic].append(drive.hear)
        return dict(listeners)

    def _connection_changed(self, only_new: bool = False) -> None:
        assistant = self._home_assistant
        self.broker.subscribe([*self._listeners, *(assistant.topics if assistant else ())])
        for drive in (guard.drive for guard in self.guards.values()):
            if isinstance(drive, MqttDrive) and not (only_new and drive.state is not None):
                drive.connection_changed()
        if assistant:
            assistant.announce()
        self.stir()

    def _hear(self, message: Message) -> None:
        self.stir()
        for listener in self._listeners.get(message.topic, ()):
            listener(message)
        if (assistant := self._home_assistant) and any(matches(t, message.topic) for t in assistant.topics):
            assistant.hear(message)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                due_ms = self._tick()
                while self._unstarted:
                    nursery.start_soon(self._unstarted.pop(0))
                self.runtime.signals.fire((self, "ticked"))
                is_leased = any(guard.lease for guard in self.guards.values())
                longest_s = _LONGEST_SLEEP_IN_A_LEASE_S if is_leased else _LONGEST_SLEEP_S
                left_s = (due_ms - self.runtime.clock.steady_ms()) / 1000
                with trio.move_on_after(min(max(left_s, 0.001), longest_s)):
                    await self.runtime.signals.wait(self)

    def _tick(self) -> float:
        now_ms = self.runtime.clock.steady_ms()
        due_ms = [sensor.tick(now_ms) for sensor in self.sensors.values()]
        for name, guard in self.guards.items():
            if guard.lease and (objection := limits.sensors_object(self, guard, guard.lease.by)):
                guard.end(objection.reason)
            if guard.lease and any(other.is_astray for other in limits.interlocked(self, guard)):
                guard.end("interlock")
            due_ms += guard.tick(), self._fallbacks[name].tick()
            self._hold_switch(guard)
        if self._home_assistant and self.broker.is_up:
            due_ms.append(self._home_assistant.tick(now_ms))
        return min((*due_ms, self._watch_broker(now_ms)))

    def _hold_switch(self, guard: Guard) -> None:
        will = guard.drive.will if isinstance(guard.drive, MqttDrive) else None
        if will is not None and (guard.is_armed or guard.is_owed) and not self.is_closing:
            if guard.name not in self._switches:
                self._switches[guard.name] = dead_mans_switch(self.runtime, self.login, guard.name, will)
                self.start_soon(self._switches[guard.name].run)
        elif not (guard.lease or guard.returning) and (switch := self._switches.pop(guard.name, None)):
            switch.leave()

    def _watch_broker(self, now_ms: int) -> float:
        broker, where = self.broker, "{}:{}".format(*self.mqtt.place)
        if broker.is_up and self._outage_is_told:
            self._outage_is_told = False
            self._teller.tell(self._teller.entry("mqtt.restored", broker=where))
        if broker.is_up or self._outage_is_told or not self.uses_broker:
            return math.inf
        if now_ms < broker.down_since_ms + OUTAGE_MS:
            return broker.down_since_ms + OUTAGE_MS
        self._outage_is_told = True
        self._teller.warn("mqtt.lost", f"The broker {where} is out of reach: {broker.failure}.", broker=where)
        return math.inf

    def arm(self, guards: list[Guard], stops: int) -> None:
        """Once that is on disk."""
        if stops != self.stops:
            for guard in guards:
                guard.save()
            return
        latch.clear(self.runtime, self.holon)
        for guard in guards:
            if not guard.is_armed:
                guard.arm()
        self.stir()

    def stop(self, source: str = NODE, by: str = "the owner") -> None:
        """Makes every output safe, whoever switched it on, and disarms it."""
        armed = [guard.name for guard in self.guards.values() if guard.is_armed]
        for guard in self.guards.values():
            guard.make_safe("stop-all", source=source)
            guard.disarm("stop-all", source=source)
        self.stops += 1
        self.stir()
        if self.guards:
            latch.set_latch(self.runtime, self.holon)
        if armed:
            text = f"Stopped by {by}. Until `holon-node arm`, nothing will switch: {', '.join(armed)}."
            entry = Entry("output.stopped", {"outputs": armed, "text": text}, ("outputs", ALERTS))
            self._teller.tell(entry, source=source)

    def release(self) -> None:
        """The holon is held."""
        self.stops += 1
        for guard in self.guards.values():
            guard.let_go()
        self.stir()

    def make_safe(self, reason: str) -> None:
        """Every output that is ours to command. They stay armed."""
        for guard in self.guards.values():
            if guard.is_armed or guard.is_owed:
                guard.make_safe(reason)
        self.stir()

    async def settle(
        self, patience_s: float, *, only: Guard | None = None, even_out_of_reach: bool = True
    ) -> None:
        """Waits for what was commanded safe to confirm."""

        def is_awaited(guard: Guard) -> bool:
            return guard.returning is not None and (even_out_of_reach or not guard.drive.obstacle)

        with trio.move_on_after(patience_s):
            while any(map(is_awaited, [only] if only else self.guards.values())):
                await self.change()

    async def leave(self) -> None:
        """In good order. An output that is still unconfirmed keeps its will, which the broker then sends."""
        leaving = [switch for name, switch in self._switches.items() if not self.guards[name].returning]
        for each in (leaving := [*leaving, self.broker] if self.uses_broker else leaving):
            each.leave()
        for each in leaving:
            await each.ended.wait()
        for guard in self.guards.values():
            if isinstance(guard.drive, PinDrive):
                guard.drive.release()
