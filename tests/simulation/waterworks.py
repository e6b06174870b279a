"""Three beds on two nodes share a pump. Their owners keep to no turns, so all rests on the guard."""

import math
from itertools import combinations

import trio

from tests.kit.relays import EspHome, Tasmota, Zigbee
from tests.simulation.faults import Faults
from tests.simulation.garden import LINE, Levels
from tests.simulation.oracles import pumps
from tests.simulation.world import ACKNOWLEDGED, Member

BEDS = ("bed1", "bed2", "bed3")

_WIRINGS = {Tasmota: 'tasmota = "{}"', Zigbee: 'zigbee2mqtt = "{}"', EspHome: 'esphome = "{}/relay"'}
_FAULTS = (
    "lose",
    "delay",
    "reset",
    "partition",
    "kill",
    "crash_at_commit",
    "stop",
    "fill_disk",
    "jump_clock",
)
_HEALING_S = 120  # the longest waits to dial a node and a broker, with some to spare


class Waterworks:
    def __init__(self, world):
        self._world, self._chance = world, world.chance
        kinds = {name: self._chance.choice(list(_WIRINGS)) for name in ("pump", *BEDS)}
        self.relays = {name: kind(name) for name, kind in kinds.items()}
        self.has_timer = kinds["pump"] is not EspHome
        self.storm_s = math.inf  # when the faults began
        self.pump_troubles = []  # [from, until] in which no command reached the pump
        self._members, self._lines = {}, {}
        self._is_troubled = False

    @property
    def runs(self):
        return {name: each.runs for name, each in (self.relays | self._lines).items()}

    async def set_up(self):
        world, chance = self._world, self._chance
        first, second = await world.add_host(), await world.add_host()
        for name, host in (("bed1", first), ("bed2", second)):
            if chance.random() < 0.5:  # a line stays as it is while its node is dead
                self._lines[name] = host.hardware.levels = Levels()
                del self.relays[name]
        for relay in self.relays.values():
            await world.plug(relay)
        is_mutual = chance.random() < 0.5
        world.trace.note("", "interlocks declared by " + ("both" if is_mutual else "one"))
        for name, host in {"pump": first, "bed1": first, "bed2": second, "bed3": second}.items():
            wiring = (
                f"gpio = {LINE}" if name in self._lines else _WIRINGS[type(self.relays[name])].format(name)
            )
            if name == "pump":
                config = f"[outputs.pump]\n{wiring}\nwhile_open = {[f'{bed}.valve' for bed in BEDS]}"
            else:
                others = [f"{bed}.valve" for bed in BEDS if is_mutual or bed > name]
                config = f"[outputs.valve]\n{wiring}\ninterlock = {others}"
            self._members[name] = Member(name, (await host.node.new(name, config=config)).id, host)
        allow = "observe" if is_mutual else "observe,stop"
        for one, other in combinations(self._members.values(), 2):
            await one.api.join((await other.api.invite(allow=allow)).ticket, allow=allow)
        await self._arm()
        await trio.sleep(10)

    async def _do(self, name, verb, call, **details):
        command = await self._world.command(self._members[name], verb, call, **details)
        return command.outcome == ACKNOWLEDGED

    async def _arm(self):
        for name in self._members:
            await self._do(name, "arm", lambda holon: holon.arm())

    async def _open(self, bed, seconds):
        return await self._do(
            bed, "valve on", lambda holon: holon.outputs.on("valve", seconds), seconds=seconds
        )

    async def _pump(self, seconds):
        return await self._do(
            "pump", "pump on", lambda holon: holon.outputs.on("pump", seconds), seconds=seconds
        )

    async def water(self, bed, faults):
        """The pump is asked for whatever came of the valve, and for longer than that."""
        chance, seconds = self._chance, self._chance.choice([3, 10, 30, 30])
        async with trio.open_nursery() as meanwhile:
            meanwhile.start_soon(self._open, bed, seconds)
            await trio.sleep(chance.choice([0, 1, 2]))
            is_pumping = await self._pump(chance.choice([5, 60, 60]))
        await trio.sleep(chance.uniform(0, seconds / 2))
        # At any other time, a fault seldom meets an open valve.
        if is_pumping and faults and chance.random() < 0.15:
            await self._strand(bed)
        elif is_pumping and faults and chance.random() < 0.6:
            self._world.nursery.start_soon(chance.choice(faults))
            await trio.sleep(chance.choice([0, 0.5, 3, 8]) * chance.random())
        luck, node = chance.random(), self._members[bed].host.node
        if luck < 0.5:
            await self._do(bed, "valve off", lambda holon: holon.outputs.off("valve"))
        elif luck < 0.6:
            await self._do(bed, "stop-all", lambda _: node.stop_all(timeout=2))
            await self._arm()
        elif luck < 0.75:
            await self._open(bed, chance.choice([0.5, 20]))
            await self._pump(60)

    async def play(self, rounds, faults):
        chance = self._chance
        async with trio.open_nursery() as steps:
            for _ in range(rounds):
                for bed in chance.sample(BEDS, chance.choice([1, 1, 2, 3])):
                    steps.start_soon(self.water, bed, faults)
                for _ in range(chance.choice([0, 0, 1]) if faults else 0):
                    await trio.sleep(chance.choice([0, 0.3, 4, 4, 8]) * chance.random())
                    steps.start_soon(chance.choice(faults))
                await trio.sleep(chance.uniform(2, 30))

    async def _strand(self, bed):
        """Its node dies with the valve open. The other node may restart, and then asks for water."""
        world, chance, host = self._world, self._chance, self._members[bed].host
        host.die("fault: killed during a run", power_cut=False, down_s=20)
        (other,) = (each for each in world.hosts if each is not host)
        if chance.random() < 0.5:
            other.die("fault: killed", down_s=1)
        await trio.sleep(chance.uniform(2, 10))
        await self._open(chance.choice([each for each in BEDS if self._members[each].host is other]), 5)

    async def shut_by_hand(self):
        for bed in BEDS:
            if bed in self.relays and self.relays[bed].is_on:
                self._world.trace.note(bed, "fault: valve shut by its button")
                self.relays[bed].switch(False)

    async def trouble_device(self):
        """Nothing can stop a pump with no timer that is out of reach, so that one is spared."""
        if self._is_troubled:
            return
        world, chance, self._is_troubled = self._world, self._chance, True
        name = chance.choice(
            [*(bed for bed in BEDS if bed in self.relays), *["pump", "pump", "broker"] * self.has_timer]
        )
        seconds, relay = chance.uniform(1, 40), self.relays.get(name)
        is_deaf = relay is not None and chance.random() < 0.5
        kind = "broker down" if relay is None else "relay deaf" if is_deaf else "relay off Wi-Fi"
        world.trace.note(name, f"fault: {kind}", f"{seconds:.1f} s")
        if name not in BEDS:
            self.pump_troubles.append(
                (trio.current_time(), trio.current_time() + seconds + pumps.REJOINING_S)
            )
        if relay is None:
            world.broker.stop()
        elif is_deaf:  # to "on" only, if a lost "off" could not be told from a silent one
            relay.ignores = lambda topic, text: text != "OFF" or not isinstance(relay, EspHome)
        else:
            relay.lose_wifi()
        await trio.sleep(seconds)
        world.broker.start()
        if relay is not None:
            relay.ignores = lambda topic, text: False
            relay.find_wifi()
        self._is_troubled = False

    async def check_recovery(self):
        await trio.sleep(_HEALING_S)
        await self._arm()
        await trio.sleep(5)
        for bed in BEDS:
            if not (await self._open(bed, 6) and await self._pump(6)):
                self._world.violate("settling", f"{bed} cannot water once the faults have stopped")
            await trio.sleep(8)


async def story(world):
    """Some rounds in fair weather, then some in a storm."""
    works, faults = Waterworks(world), Faults(world)
    await works.set_up()
    await works.play(3, [])
    await trio.sleep(35)
    every = [
        *(getattr(faults, name) for name in _FAULTS),
        works.shut_by_hand,
        works.trouble_device,
    ]
    chosen = [each for each in every if world.chance.random() < 0.4]
    world.is_stormy, works.storm_s = True, trio.current_time()
    await works.play(
        10,
        [
            faults.partition,
            faults.kill,
            *chosen,
            *[works.trouble_device] * chosen.count(works.trouble_device),
        ],
    )
    world.is_stormy = False
    world.trace.note("", "the faults stop")
    for each in (world.lan, *world.hosts):
        each.heal()
    await works.check_recovery()
    for problem in pumps.check(works, world.trace.counts):
        world.violate(*problem)
