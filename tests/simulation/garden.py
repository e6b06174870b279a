"""Three guarded outputs, one for each way in which a run can end without the node, and their true record."""

import math

import trio

from tests.kit.relays import EspHome, Tasmota

MAX_ON_S, MAX_PER_DAY_S, REST_S = 6, 10, 2
INTERLOCKED = ("valve", "fan")

_LINE = 17
_LIMITS = f'max_on = "{MAX_ON_S}s"\nmax_per_day = "{MAX_PER_DAY_S}s"\nrest = "{REST_S}s"\n'
CONFIG = f"""
[outputs.valve]
tasmota = "valve"
interlock = ["fan"]
{_LIMITS}
[outputs.fan]
esphome = "fan/relay"
{_LIMITS}
[outputs.pump]
gpio = {_LINE}
{_LIMITS}"""


class Levels(dict):
    """A machine's GPIO lines, which keep a record as the kit's relays do."""

    def __init__(self):
        self.runs = []

    def __setitem__(self, line, high):
        if high and not self.get(line):
            self.runs.append([trio.current_time(), None])
        elif not high and self.get(line):
            self.runs[-1][1] = trio.current_time()
        super().__setitem__(line, high)

    def clear(self):
        self[_LINE] = False


class Garden:
    def __init__(self, world, member):
        self._world, self.member = world, member
        self.relays = {"valve": Tasmota("valve"), "fan": EspHome("fan")}
        self.troubles = []  # [from, until]: when no command could be counted on to reach a relay
        self.unreported_s = []  # the starts of the fan's runs of which the node never heard
        self._levels = member.host.hardware.levels = Levels()
        self._favourite = world.chance.choice(list(self.runs))
        self._trouble = None

    @property
    def runs(self):
        return {name: relay.runs for name, relay in self.relays.items()} | {"pump": self._levels.runs}

    async def set_up(self):
        for relay in self.relays.values():
            await self._world.plug(relay)
        await self.member.api.apply(CONFIG)
        await self.member.api.arm()

    async def switch(self):
        """As a program does that keeps asking for more."""
        for _ in range(self._world.chance.choice([1, 4])):
            if self._world.is_stormy:
                await self._switch_once()
                await trio.sleep(self._world.chance.uniform(0, MAX_ON_S + 2 * REST_S))

    async def _switch_once(self):
        world, chance = self._world, self._world.chance
        name = chance.choice([*self.runs, self._favourite, self._favourite])
        seconds, luck = chance.choice([1, 4, MAX_ON_S, MAX_ON_S, MAX_ON_S + 1]), chance.random()
        if luck < 0.8:
            await world.command(
                self.member, "on", lambda holon: holon.outputs.on(name, seconds), name=name, seconds=seconds
            )
            if "kill" in world.plan.faults and chance.random() < 0.4:
                await self._kill_during(self.runs[name], seconds)
        elif luck < 0.9:
            await world.command(self.member, "off", lambda holon: holon.outputs.off(name), name=name)
        else:
            await world.command(self.member, "arm", lambda holon: holon.arm())

    async def _kill_during(self, runs, seconds):
        """Runs are short, so a kill at any other time seldom meets one."""
        await trio.sleep(self._world.chance.uniform(0, seconds))
        if self._world.is_stormy and runs and runs[-1][1] is None:
            self.member.host.die("fault: killed during a run")

    def forgotten_s(self, on, off):
        """When a restore made the node forget that run of the fan, if one did. The fan has no timer."""
        return next((each for each in self.member.restored_s if on <= each <= (off or math.inf)), None)

    async def arm_if_left_on(self):
        """A restored holon leaves a relay alone until it is armed, since another copy may be in charge."""
        runs = self.runs["fan"]
        if runs and runs[-1][1] is None and self.forgotten_s(*runs[-1]):
            await self._world.command(self.member, "arm", lambda holon: holon.arm())

    async def trouble(self, seconds):
        world, broker = self._world, self._world.broker
        if self._trouble is not None:
            return
        kind = world.chance.choice(["MQTT messages lost", "broker down", "relay off Wi-Fi"])
        relay = world.chance.choice(list(self.relays.values()))
        world.trace.note("", f"fault: {kind}", f"{relay.name} {seconds:.1f} s")
        self.troubles.append([trio.current_time(), math.inf])
        if kind == "broker down":
            broker.stop()
        elif kind == "relay off Wi-Fi":
            relay.lose_wifi()
        else:
            broker.loses = self._loses
        with trio.move_on_after(seconds) as self._trouble:
            await trio.sleep_forever()
        self._trouble, broker.loses = None, lambda topic, text: False
        broker.start()
        relay.find_wifi()
        self.troubles[-1][1] = trio.current_time()

    def _loses(self, topic, text):
        is_lost = self._world.luck.random() < 0.4
        if is_lost and (topic, text) == ("fan/switch/relay/state", "ON"):
            self.unreported_s.append(self.runs["fan"][-1][0])
        return is_lost

    def heal(self):
        if self._trouble is not None:
            self._trouble.cancel()
