"""Keeps each sensor with a `peer` in step with its source. `shared_sensors.py` is the other end.

It follows the source's present state, not its events. So a reading costs neither node a commit, comes with
its true age, and a fault that began during an outage is known as soon as that ends.
"""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence

import trio

from holon_node.core import history
from holon_node.core.errors import HolonError, quoted
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.devices import remote
from holon_node.devices.dialects.peer import PeerSensor
from holon_node.devices.hubs.interface import Sample
from holon_node.devices.hubs.payloads import Fault
from holon_node.devices.sensors.sensor import Sensor
from holon_node.devices.station import Station
from holon_node.devices.stations import Stations
from holon_node.peering.connections import peers
from holon_node.peering.streams import long_polls
from holon_protocol import limits, streams
from holon_protocol.devices import SensorStatus
from holon_protocol.streams import SensorsAskContent, SensorState

POLL_S = 15.0  # of a node that cannot be followed

_KINDS = streams.SENSORS_ASK, streams.SENSORS_TELL
_PACE_S = 1.0  # at least, between two questions
_JITTER_MS = 2000  # two accounts of one reading's age may differ by this much

log = logging.getLogger(__name__)


class _Source:
    """One peer, for all of a station's sensors that name it."""

    def __init__(self, station: Station, reference: str, sensors: Mapping[Sensor, str]) -> None:
        self._station = station
        self._call = Call(station.runtime, station.holon)
        self._reference = reference
        self._name = quoted(reference)
        self._sensors = sensors  # each with its name at the source
        self._asker: long_polls.Asker | None = None
        self._seen: bytes | None = None

    async def run(self, running: trio.CancelScope) -> None:
        station = self._station
        with running:
            while station.runtime.part(Stations).of.get(station.holon) is station:
                began = trio.current_time()
                try:
                    await self._ask()
                except Exception as error:  # the sensors go stale by themselves
                    if not isinstance(error, HolonError):
                        log.exception("The sensors of %s could not be followed", self._name)
                    await trio.sleep(POLL_S)
                await trio.sleep_until(began + _PACE_S)

    async def _ask(self) -> None:
        runtime, scope = self._station.runtime, self._call.scope()
        if len(found := peers.matching(scope, self._reference)) != 1:
            self._fail(f"is read from {self._name}, which is not the name of exactly one peer")
            await runtime.signals.wait(history.topic(scope.id))
            return
        if self._asker is None or self._asker.peer != found[0].id:
            self._asker = long_polls.Asker(runtime, scope.id, found[0].id)
        asker = self._asker
        if (obstacle := asker.obstacle) == "unsupported":
            await self._poll(asker.peer)
            await asker.change(within_s=min(POLL_S, self._longest_wait_ms / 1000))
        elif obstacle:
            if obstacle == "disconnected":
                self._fail(f"is read from {self._name}, which is not connected")
            await asker.change()
        else:
            await self._follow(asker)

    @property
    def _longest_wait_ms(self) -> int:
        """A source that reports only changes has to be heard again before its reading goes stale here."""
        return min(
            streams.WAIT_MS, *((each.settings.stale_ms or limits.COUNT) // 3 for each in self._sensors)
        )

    async def _follow(self, asker: long_polls.Asker) -> None:
        clock, wait_ms = self._station.runtime.clock, self._longest_wait_ms if asker.is_in_touch else 0
        names = tuple(dict.fromkeys(self._sensors.values()))
        asked_ms = clock.steady_ms()
        answer = await asker.ask(
            _KINDS, SensorsAskContent(sensors=names, seen=self._seen, wait=wait_ms), wait_ms
        )
        if answer is None:
            return
        if answer.content.refused:
            self._fail(f"is read from {self._name}, whose owner has not allowed stream:readings")
            await asker.back_off()
            return
        # It may have waited on a slow link, though not since before the question.
        sent_ms = answer.envelope.header.time + answer.origin.shift_ms
        delay_ms = min(max(clock.time_ms() - sent_ms, 0), clock.steady_ms() - asked_ms)
        self._seen = answer.content.version
        self._take(answer.content.sensors or (), delay_ms)

    async def _poll(self, peer: str) -> None:
        clock = self._station.runtime.clock
        asked_ms = clock.steady_ms()
        try:
            sight = await remote.observe.run(self._call, {"peer": peer})
        except HolonError as error:
            if error.code == "refused":
                self._fail(
                    f"is read from {self._name}, which runs an earlier version and so must allow observe"
                )
            return
        self._take([SensorState(status=each) for each in sight.sensors], clock.steady_ms() - asked_ms)

    def _take(self, states: Sequence[SensorState], delay_ms: int) -> None:
        by_name = {each.status.name: each for each in states}
        for sensor, name in self._sensors.items():
            if (state := by_name.get(name)) is None:
                sensor.fail(Fault("unreadable", f"is read from {self._name}, which has no sensor {name}"))
            elif (status := state.status).state == "ok" and None not in (status.value, status.age_s):
                age_ms = round(min((status.age_s or 0) * 1000, limits.TIME_MS)) + delay_ms
                _take_reading(sensor, Sample(status.value, status.unit or None, age_ms), state.reading)
            elif status.state != "waiting" or sensor.value is not None or sensor.has_failed:
                sensor.fail(self._fault(status))
        self._station.wake()

    def _fault(self, status: SensorStatus) -> Fault:
        why = status.fault if status.fault and status.state != "waiting" else f"{status.name} has no value"
        return Fault("stale" if status.state == "stale" else "source", f"has failed at {self._name}: {why}")

    def _fail(self, text: str) -> None:
        for sensor in self._sensors:
            sensor.fail(Fault("unreadable", text))
        self._station.wake()


def _take_reading(sensor: Sensor, sample: Sample, reading: int | None) -> None:
    """A reading that is told again is not recorded again, but it can end a fault, or prove still to hold."""
    is_younger = sensor.age_ms is None or sample.age_ms + _JITTER_MS < sensor.age_ms
    # An earlier version does not number its readings, so only the value and the age can tell them apart.
    mark = f"={sample.value}" if reading is None else str(reading)
    if mark != sensor.memory or (reading is None and is_younger):
        sensor.memory = mark
        sensor.receive(sample)
    elif is_younger or sensor.has_failed:
        try:
            sensor.adopt(sensor.checked(sample), age_ms=sample.age_ms, is_new=False)
        except Fault as fault:
            if not (sensor.has_failed and fault.reason == "stale"):
                sensor.fail(fault)


async def run_peer_sensors(runtime: Runtime) -> None:
    running: dict[tuple[Station, str, tuple[Sensor, ...]], trio.CancelScope] = {}
    async with trio.open_nursery() as nursery:
        while True:
            sources: dict[tuple[Station, str], dict[Sensor, str]] = defaultdict(dict)
            for station in runtime.part(Stations).of.values():
                for sensor in station.sensors.values():
                    if isinstance(sensor.settings, PeerSensor):
                        sources[station, sensor.settings.peer][sensor] = sensor.settings.sensor
            wanted = {(*source, tuple(sensors)): sensors for source, sensors in sources.items()}
            for key in [each for each in running if each not in wanted]:
                running.pop(key).cancel()
            for key, sensors in wanted.items():
                if key not in running:
                    running[key] = trio.CancelScope()
                    nursery.start_soon(_Source(key[0], key[1], sensors).run, running[key])
            await runtime.signals.wait(Station)
