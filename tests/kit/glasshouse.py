"""The demo's simulated greenhouse as a node's equipment, at its true speed on mock time."""

import math
from contextlib import asynccontextmanager

import trio

from holon_node.core.equipment import MqttMessage, matches
from holon_node.demos import simulated_greenhouse
from tests.kit.cluster import Resident, settle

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
        self.house = house

    async def subscribe(self, filters, refused=None):
        self.filters += filters

    async def publish(self, topic, payload, retain=False, answered=None):
        if answered:
            self.inlet.send_nowait(answered)
        if self.house:
            self.house.hear(topic, payload.decode())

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

    async def live(self, seconds, every_s=30):
        for _ in range(round(seconds / every_s)):
            self.house.report()
            await trio.sleep(every_s)


class Plug:
    """One node's equipment. Once the node is killed, nothing that it sends on its way down arrives."""

    def __init__(self, wired):
        self._wired, self._sessions = wired, []

    @asynccontextmanager
    async def connect(self, login):
        async with self._wired.connect(login) as session:
            self._sessions.append(session)
            yield session

    def kill(self):
        for session in self._sessions:
            session.house = None


class Site:
    """Holons from the shipped templates, all wired to one simulated greenhouse."""

    def __init__(self, cluster, monkeypatch):
        self._cluster = cluster
        self._tickets = []
        self.wired = Wired()
        self.house, self.live = self.wired.house, self.wired.live
        monkeypatch.setattr("tests.kit.cluster.Equipment", lambda *_: Plug(self.wired))

    async def part(self, name, template=None, *, arm=True, beside=None, files=None, **answers):
        """On a machine of its own, unless it is `beside` another holon. With no template it is a person."""
        machine = beside.machine if beside else await self._cluster.machine()
        if template is None:
            created = await machine.node.new(name, human=True)
        else:
            source = {"files": files} if files else {"template": template}
            answers = ANSWERS.get(template, {}) | answers
            created = await machine.node.template.new(name, **source, answers=answers)
        await machine.node.parts.connect(self._tickets)
        self._tickets.append((await machine.node.parts.invite(machines=8)).ticket)
        holon = Resident(machine, name, created.id)
        await settle()
        if arm and await holon.outputs.list():
            await holon.arm()
        return holon

    def watered(self):
        return [round(closed - opened) for opened, closed in self.house.valve.runs]


async def decisions(holon):
    assert not await holon.history("run.failed")
    return [each.data["text"] for each in await holon.history(stream="decisions")]


async def booked(bed):
    return [(each.data["litres"], each.data["measured"]) for each in await bed.history("bed.watered")]
