"""The demo's simulated greenhouse as a node's equipment, at its true speed on mock time."""

import math
from contextlib import asynccontextmanager

import trio

from holon_node.core.equipment import MqttMessage, matches
from holon_node.demos import simulated_greenhouse

# All that the templates have no default for.
ANSWERS = {
    "irrigation": {"soil": simulated_greenhouse.SOIL, "valve": simulated_greenhouse.VALVE},
    "ventilation": {
        "air": simulated_greenhouse.AIR,
        "vent": simulated_greenhouse.FAN,
        "timezone": "Europe/Berlin",
    },
    "water-tank": {"level": simulated_greenhouse.LEVEL},
    "plant-health": {},
    "greenhouse": {},
}


class Session:
    def __init__(self, house):
        self.filters = []
        self.inlet, self._outlet = trio.open_memory_channel(math.inf)
        self._house = house

    async def subscribe(self, filters, refused=None):
        self.filters += filters

    async def publish(self, topic, payload, retain=False, answered=None):
        if answered:
            self.inlet.send_nowait(answered)
        self._house.hear(topic, payload.decode())

    async def receive(self):
        while not isinstance(arrival := await self._outlet.receive(), MqttMessage):
            arrival(None)
        return arrival


class Wired:
    def __init__(self):
        self.house = simulated_greenhouse.SimulatedGreenhouse(self.publish, trio.current_time, speed=1)
        self._sessions = []

    def publish(self, topic, payload):
        for session in self._sessions:
            if any(matches(each, topic) for each in session.filters):
                session.inlet.send_nowait(MqttMessage(topic, payload.encode()))

    @asynccontextmanager
    async def connect(self, login):
        self._sessions.append(session := Session(self.house))
        try:
            yield session
        finally:
            self._sessions.remove(session)

    def kill(self):
        """A crashed node's session ends with its task."""

    async def live(self, seconds, every_s=30):
        for _ in range(round(seconds / every_s)):
            self.house.report()
            await trio.sleep(every_s)
