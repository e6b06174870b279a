"""Tells a peer of each change in the sensors that it follows. `peer_sensors.py` is the other end."""

import hashlib

from holon_node.core import history
from holon_node.core.envelope_kinds import Arrival, unstored_kind
from holon_node.core.steps import Scope
from holon_node.devices.sensors.sensor import Sensor
from holon_node.devices.stations import station_of
from holon_node.peering.streams import long_polls
from holon_protocol import streams
from holon_protocol.devices import Asking
from holon_protocol.streams import SensorsAskContent, SensorState, SensorsTellContent

_PERMISSIONS = ("stream:readings", "observe")  # `observe` shows the same, and more


def _asked(scope: Scope, arrival: Arrival[Asking, SensorsAskContent]) -> None:
    refusal = SensorsTellContent(refused=streams.NOT_ALLOWED)
    long_polls.hold(scope, arrival, "", _PERMISSIONS, _answer, kind=streams.SENSORS_TELL, refusal=refusal)


async def _answer(question: long_polls.Question[SensorsAskContent]) -> SensorsTellContent:
    while True:
        station, names = station_of(question.scope), question.content.sensors
        sensors = [each for name, each in station.sensors.items() if name in names] if station else []
        if (version := _version(sensors)) != question.content.seen or question.must_end:
            states = tuple(SensorState(status=each.status(), reading=each.reading_id) for each in sensors)
            return SensorsTellContent(version=version, sensors=states)
        await question.wait(station.ticked if station else history.topic(question.holon))


def _version(sensors: list[Sensor]) -> bytes:
    states = [(each.name, each.reading_id, each.value, each.has_failed and each.trouble) for each in sensors]
    return hashlib.sha256(repr(states).encode()).digest()[:16]


KINDS = (
    unstored_kind(streams.SENSORS_ASK, Asking, SensorsAskContent, _asked),
    unstored_kind(streams.SENSORS_TELL, Asking, SensorsTellContent, long_polls.answered),
)
