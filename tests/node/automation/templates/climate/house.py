"""Climate templates on machines of their own, with relays that keep a record and gauges that a test sets."""

from datetime import datetime

import trio

from tests.kit.cluster import Resident, settle
from tests.kit.relays import Tasmota
from tests.kit.vents import Vent

ANSWERS = {
    "ventilation": {"air": "topic=air", "vent": Vent.ANSWER, "timezone": "UTC"},
    "heating": {"air": "topic=air", "heater": "tasmota=heater", "timezone": "UTC"},
    "humidity": {"humidity": "topic=humidity"},
    "lights": {"light": "topic=light", "lamps": "tasmota=lamps", "timezone": "UTC"},
    "dosing": {"doser": "tasmota=doser", "timezone": "UTC"},
}


class House:
    def __init__(self, cluster):
        self._cluster = cluster
        self._tickets = []
        self._began = trio.current_time()
        self.starts_at = "12:00"
        self.readings = {}

    async def relay(self, name):
        return await self._cluster.plug(Vent() if name == "vent" else Tasmota(name))

    async def part(self, template, *, arm=True, **answers):
        machine = await self._cluster.machine()
        start = datetime.fromisoformat(f"2027-01-15T{self.starts_at}Z").timestamp()
        machine.clock.set(round((start + trio.current_time() - self._began) * 1000))
        created = await machine.node.template.new(template, template, answers=ANSWERS[template] | answers)
        await machine.node.parts.connect(self._tickets)
        self._tickets.append((await machine.node.parts.invite()).ticket)
        holon = Resident(machine, template, created.id)
        await settle()
        if arm:
            await holon.arm()
        return holon

    async def live(self, minutes, every=1, **readings):
        self.readings |= readings
        for _ in range(max(1, round(minutes / every))):
            for topic, value in self.readings.items():
                self._cluster.broker.publish(topic, value)
            await settle(min(every, minutes) * 60)


async def amend(holon, old, new):
    """As the owner would, with `edit`."""
    text = (await holon.config()).text
    assert old in text
    await holon.apply(text.replace(old, new))


async def decisions(holon):
    assert not [each.data for each in await holon.history("run.failed")]
    return [each.data["text"] for each in await holon.history(stream="decisions")]


async def concerns(holon):
    return " ".join(each.text for each in (await holon.machine.node.health()).concerns)


def overlap_s(one, other):
    """For how long two relays were on together."""
    now = trio.current_time()
    return sum(
        max(0, min(end or now, other_end or now) - max(start, other_start))
        for start, end in one.runs
        for other_start, other_end in other.runs
    )
