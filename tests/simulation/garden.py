"""Four guarded outputs, their true record, and all that the node has said of them."""

import math
import random
from contextlib import suppress
from typing import NamedTuple
from unittest.mock import patch

import trio

from holon_node.core.errors import HolonError
from holon_node.devices.journal import Recorder
from tests.kit.relays import EspHome, Tasmota, Zigbee
from tests.simulation.hosts import Down

MAX_ON_S, MAX_PER_DAY_S, REST_S = 6, 10, 2
INTERLOCKED = (("valve", "fan"), ("drip", "pump"))

_ZIGBEE_KINDS = {
    "standard": {},
    "standard, never echoed": {"optimistic": False},
    "standard, echoed though lost": {"acknowledges": False},
    "Tuya": {"tuya": True},
    "Tuya, never echoed": {"tuya": True, "optimistic": False},
}
_FRAMES = (("on", "off", "get"), ("report",), ("on", "off", "get", "report"))
_OFFS = {("fan/switch/relay/command", "OFF"): "fan", ("zigbee2mqtt/drip/set", '{"state":"OFF"}'): "drip"}
LINE = 17
_LIMITS = f'max_on = "{MAX_ON_S}s"\nmax_per_day = "{MAX_PER_DAY_S}s"\nrest = "{REST_S}s"\n'
CONFIG = f"""
[outputs.valve]
tasmota = "valve"
interlock = ["fan"]
{_LIMITS}
[outputs.fan]
esphome = "fan/relay"
{_LIMITS}
[outputs.drip]
zigbee2mqtt = "drip"
interlock = ["pump"]
{_LIMITS}
[outputs.pump]
gpio = {LINE}
{_LIMITS}"""


class Trouble(NamedTuple):
    """While no command could be counted on to reach those relays."""

    kind: str
    names: tuple[str, ...]
    start_s: float
    end_s: float = math.inf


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
        self[LINE] = False


class Garden:
    def __init__(self, world, member):
        self._world, self.member = world, member
        self._luck = random.Random(world.chance.random())
        kind = world.chance.choice([*_ZIGBEE_KINDS, "Tuya"])
        world.trace.note("", f"Zigbee relay: {kind}")
        self._drip = Zigbee("drip", **_ZIGBEE_KINDS[kind])
        self.relays = {"valve": Tasmota("valve"), "fan": EspHome("fan"), "drip": self._drip}
        # Since when each can end a run by itself. A Tasmota must first be told a time.
        self.timed_s = {} if self._drip.tuya else {"drip": 0}
        self.only_echoed = ("drip",) if kind == "Tuya" else ()
        self.troubles = []
        self.unreported_s = []  # the starts of the fan's runs of which the node never heard
        self.offs_s = {name: [] for name in _OFFS.values()}  # when the broker took an "off"
        self.statuses = []  # (when, status)
        self.called_safe = []  # (when, output, by what)
        self._levels = member.host.hardware.levels = Levels()
        self._favourite = world.chance.choice([*self.runs, "drip", "drip"])
        self._trouble, self._mqtt_loss = None, 0

    @property
    def runs(self):
        return {name: relay.runs for name, relay in self.relays.items()} | {"pump": self._levels.runs}

    async def set_up(self):
        world = self._world
        world.broker.loses = self._loses
        for relay in self.relays.values():
            await world.plug(relay)
        await world.nursery.start(self._overhear)
        await self.member.configure(CONFIG)
        await self.member.api.arm()
        world.nursery.start_soon(self._watch)
        world.nursery.start_soon(self._chatter)
        if "trouble_device" in world.plan.faults:
            await self._lose_one_off()

    async def _lose_one_off(self):
        """Before the storm, in which some later command soon makes up for an "off" that was lost."""
        chance = self._world.chance
        await trio.sleep(3)
        await self._on("drip", 1)
        async with trio.open_nursery() as meanwhile:
            meanwhile.start_soon(self.trouble, chance.uniform(3, 10), "drip")
            await trio.sleep(chance.uniform(1, 3))
            await (self._stop() if chance.random() < 0.5 else self._on("pump", 1))
        await trio.sleep(30)

    async def _overhear(self, task_status):
        """An event's own time is on a clock that jumps, so it is taken down as it is told."""
        note = Recorder.note

        def overheard(recorder, entry, **options):
            if entry.type == "output.confirmed":
                self._note_safe([entry.data["output"]], entry.type)
            note(recorder, entry, **options)

        with patch.object(Recorder, "note", overheard):
            task_status.started()
            await trio.sleep_forever()

    def _note_safe(self, names, by):
        for name in names:
            self._world.trace.note(name, f"called safe by {by}")
            self.called_safe.append((trio.current_time(), name, by))

    async def _watch(self):
        while True:
            is_eventful = self._trouble or any(relay.is_on for relay in self.relays.values())
            await trio.sleep(self._luck.uniform(0, 1 if is_eventful else 8))
            with suppress(Down, HolonError):
                statuses = await self.member.api.outputs.list()
                self.statuses += [(trio.current_time(), each) for each in statuses]

    async def _chatter(self):
        """With each report of something else, even an unchanged one, the bridge repeats its cached state."""
        battery, longest_s = 100, self._luck.choice([3, 15, 60])
        while True:
            await trio.sleep(self._luck.uniform(0, longest_s))
            battery -= self._luck.random() < 0.5
            self._drip.tell(battery=battery)

    async def switch(self):
        """As a program does that keeps asking for more."""
        for _ in range(self._world.chance.choice([1, 4])):
            if self._world.is_stormy:
                await self._switch_once()
                await trio.sleep(self._world.chance.uniform(0, MAX_ON_S + 2 * REST_S))

    async def _switch_once(self):
        world, chance, luck = self._world, self._world.chance, self._world.chance.random()
        name = chance.choice([*self.runs, self._favourite, self._favourite])
        if luck < 0.75:
            await self._run(name, chance.choice([1, 4, MAX_ON_S, MAX_ON_S, MAX_ON_S + 1]))
        elif luck < 0.83:
            await world.command(self.member, "off", lambda holon: holon.outputs.off(name), name=name)
        elif luck < 0.92:
            await self._stop()
        else:
            await self._arm()

    async def _run(self, name, seconds):
        """Runs are short, so a fault at any other time seldom meets one."""
        world, chance = self._world, self._world.chance
        async with trio.open_nursery() as meanwhile:
            if "trouble_device" in world.plan.faults and chance.random() < 0.4:
                meanwhile.start_soon(
                    self._trouble_during, name, chance.choice([0, chance.uniform(0, seconds)])
                )
                await trio.sleep(0.001)
            await self._on(name, seconds)
            if "kill" in world.plan.faults and chance.random() < 0.4:
                meanwhile.start_soon(self._kill_during, self.runs[name], seconds)
            if (luck := chance.random()) < 0.4:
                await trio.sleep(chance.uniform(0, seconds + 3))
                (other,) = next({*pair} - {name} for pair in INTERLOCKED if name in pair)
                await (self._stop() if luck < 0.15 else self._on(other, 1))
            elif luck > 0.75:  # a renewal
                await trio.sleep(seconds * 0.8)
                await self._on(name, MAX_ON_S - 2)

    async def _on(self, name, seconds):
        await self._world.command(
            self.member, "on", lambda holon: holon.outputs.on(name, seconds), name=name, seconds=seconds
        )

    async def _arm(self):
        await self._world.command(self.member, "arm", lambda holon: holon.arm())

    async def _stop(self):
        world, node = self._world, self.member.host.node
        verb = world.chance.choice(["stop-all", "make-safe"])
        call = node.stop_all if verb == "stop-all" else node.make_safe
        if reply := (await world.command(self.member, verb, lambda _: call())).reply:
            for each in reply.holons if verb == "stop-all" else reply:
                self._note_safe(each.safe, verb)
        if verb == "stop-all" and world.chance.random() < 0.8:
            await self._arm()

    async def _kill_during(self, runs, seconds):
        await trio.sleep(self._world.chance.uniform(0, seconds + 4))
        if self._world.is_stormy and runs and runs[-1][1] is None:
            self.member.host.die("fault: killed during a run")

    async def _trouble_during(self, name, after_s):
        await trio.sleep(after_s)
        if self._world.is_stormy and name in self.relays:
            await self.trouble(self._world.chance.uniform(1, 25), name)

    def is_timed(self, name, on):
        return on >= self.timed_s.get(name, math.inf)

    def forgotten_s(self, name, on, off):
        """When a restore made the node forget that run of a relay with no timer, if one did."""
        restored_s = () if name == "pump" or self.is_timed(name, on) else self.member.restored_s
        return next((each for each in restored_s if on <= each <= (off or math.inf)), None)

    async def arm_if_left_on(self):
        """A restored holon leaves a relay alone until it is armed, since another copy may be in charge."""
        if any(each.is_on and self.forgotten_s(name, *each.runs[-1]) for name, each in self.relays.items()):
            await self._arm()

    async def trouble(self, seconds, name=None):
        world, broker, chance = self._world, self._world.broker, self._world.chance
        if self._trouble is not None:
            return
        relay = self.relays[name or chance.choice(list(self.relays))]
        kinds = ["MQTT messages lost", "MQTT messages lost", "broker down", "relay off Wi-Fi"]
        kind = chance.choice(kinds + ["radio frames lost", "dead battery"] * 3 * (relay is self._drip))
        world.trace.note("", f"fault: {kind}", f"{relay.name} {seconds:.1f} s")
        names = tuple(self.relays) if kind in ("MQTT messages lost", "broker down") else (relay.name,)
        self.troubles.append(Trouble(kind, names, trio.current_time()))
        if kind == "broker down":
            broker.stop()
        elif kind == "relay off Wi-Fi":
            relay.lose_wifi()
        elif kind == "dead battery":
            relay.loses = lambda frame: True
        elif kind == "radio frames lost":
            frames, share = chance.choice(_FRAMES), chance.choice([0.4, 0.8])
            relay.loses = lambda frame: frame in frames and self._luck.random() < share
        else:
            self._mqtt_loss = chance.choice([0.4, 0.7])
        with trio.move_on_after(seconds) as self._trouble:
            await trio.sleep_forever()
        self._trouble, self._mqtt_loss, self._drip.loses = None, 0, lambda frame: False
        broker.start()
        relay.find_wifi()
        self.troubles[-1] = self.troubles[-1]._replace(end_s=trio.current_time())

    def _loses(self, topic, text):
        is_lost = self._luck.random() < self._mqtt_loss
        if name := _OFFS.get((topic, text.replace(" ", ""))):
            self.offs_s[name].append(trio.current_time())
        if topic == "cmnd/valve/PulseTime" and not is_lost and self.relays["valve"].is_connected:
            self.timed_s.setdefault("valve", trio.current_time())
        if is_lost and (topic, text) == ("fan/switch/relay/state", "ON"):
            self.unreported_s.append(self.runs["fan"][-1][0])
        if self._world.trace.show and "/bridge/" not in topic:
            self._world.trace.show(f"{trio.current_time():9.3f} {'lost' * is_lost:8}   {topic} {text}")
        return is_lost

    def heal(self):
        if self._trouble is not None:
            self._trouble.cancel()
