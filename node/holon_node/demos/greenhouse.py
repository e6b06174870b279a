"""The shipped templates look after a simulated greenhouse. The story only changes the world, and watches."""

import json
import sys
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import trio

from holon_node.api.handles import Holon
from holon_node.demos import simulated_greenhouse
from holon_node.demos.stage import Stage
from holon_node.demos.stand_ins import SPEED, Surroundings

MAX_ON_S = 7

_DRY = 27.0
_BEDS = dict(zip(("bed1", "bed2"), simulated_greenhouse.BEDS, strict=False))
_PLACES = {
    "bed-pi": {"bed1": "irrigation", "bed2": "irrigation", "vents": "ventilation"},
    "shed-pi": {"tank": "water-tank", "pump": "pump", "health": "plant-health"},
    "laptop": {"greenhouse": "greenhouse"},
}


def answers(port: int) -> dict[str, dict[str, Any]]:
    """By template: the simulated devices, and durations in which a second stands for a minute or more."""
    devices = {"port": port, "stale_after": "30s"}
    return {
        "irrigation": devices
        | {
            "soil": simulated_greenhouse.SOIL,
            "valve": simulated_greenhouse.VALVE,
            "flow": SPEED * simulated_greenhouse.LITRES_A_MINUTE,
        }
        | {"seconds": 2, "max_on": f"{MAX_ON_S}s", "max_per_day": "10m", "soak": "1s", "look_every": "1s"},
        "ventilation": devices
        | {
            "air": simulated_greenhouse.AIR,
            "vent": simulated_greenhouse.FAN,
            "timezone": "UTC",
            "day": 26,
            "night": 26,
        }
        | {"look_every": "2s", "least_on": 2, "least_off": "2s", "lease": 30},
        "water-tank": devices | {"level": simulated_greenhouse.LEVEL, "drawn_within": 3},
        "pump": {
            "port": port,
            "pump": simulated_greenhouse.PUMP,
            "valves": "bed1.valve, bed2.valve",
            "gather": 1,
        },
        "plant-health": {"wait": "2s"},
        "greenhouse": {},
    }


class _Story:
    def __init__(self, stage: Stage, around: Surroundings) -> None:
        self.stage, self.around, self.house = stage, around, around.house
        self.house.has_pump = True
        self.holons: dict[str, Holon] = {}
        self._told: Counter[tuple[str, str]] = Counter()

    async def hears(self, who: str, event_type: str) -> Any:
        """The data of the next event of that type that the story has not come to yet."""
        self._told[who, event_type] += 1
        return await self.stage.hears(self.holons[who], event_type, self._told[who, event_type])

    async def says(self, who: str, event_type: str) -> Any:
        data = await self.hears(who, event_type)
        await self.stage.tell(who, data["text"])
        return data

    async def until(self, what: str, look: Callable[[], Any]) -> Any:
        async def looking() -> Any:
            return look()

        return await self.stage.until(what, looking)

    async def phone(self, words: str) -> None:
        told = await self.until(
            f"an alert says {words}", lambda: [x for x in self.around.phone if words in x]
        )
        await self.stage.tell("phone", told[0])

    async def trust(self) -> float:
        return (await self.holons["bed1"].trust("tank", domain="water")).score

    async def set_up(self) -> None:
        stage, web = self.stage, f"http://127.0.0.1:{self.around.web_port}"
        await stage.scene("1. Two Pis and a laptop, each a process, are set up from the shipped templates")
        await stage.tell("", "(The first time on a machine, the sandbox is compiled, which takes a while.)")
        machines = {name: stage.start(name) for name in _PLACES}
        nodes = {name: await stage.node(machine) for name, machine in machines.items()}
        given = answers(self.around.broker_port)
        given["irrigation"] |= {"latitude": 52.5, "longitude": 13.4, "forecast": web}
        for place, parts in _PLACES.items():
            for name, template in parts.items():
                alerts = {} if place == "laptop" else {"ntfy": f"{web}/alerts", "silent_after": "2s"}
                own = _BEDS.get(name, {})
                await nodes[place].template.new(name, template, answers=given[template] | own | alerts)
                self.holons[name] = nodes[place].holon(name)
                await stage.tell(place, f"new {name} --from {template}")
        await nodes["laptop"].new("anna", human=True)
        self.holons["anna"] = nodes["laptop"].holon("anna")
        tickets: list[str] = []
        for node in nodes.values():
            for each in await node.parts.connect(tickets):
                stage.check(each.connected, f"{each.holon} connects with {each.partner} ({each.problem})")
            tickets.append((await node.parts.invite()).ticket)
        partners = ", ".join(each.name for each in await self.holons["bed1"].peers())
        await stage.tell(
            "bed1", f"finds its partners by domain, with one ticket for each machine: {partners}"
        )
        for name in ("bed1", "bed2", "pump", "vents"):
            await self.holons[name].arm()
        await stage.tell("anna", "arms the valves, the pump and the fan, which only watched until now")

    async def dry_beds(self) -> None:
        await self.stage.scene("2. The sun comes out, and both beds dry. They share one pump")
        before = await self.trust()
        self.house.soil, self.house.beds[1].soil, self.house.air = _DRY - 4, _DRY - 8, 29
        for name in _BEDS:
            weighed = await self.says(name, "bed.weighed")
            self.stage.check(weighed["litres"] == 12, "the hot forecast makes it half as much again")
        first = (await self.hears("pump", "task.accepted"))["name"]
        await self.stage.tell("pump", f"gives the first turn to {first}, the driest that has asked")
        for name in sorted(_BEDS, key=lambda each: each != first):
            await self.says(name, "bed.watered")
        await self.says("vents", "vent.opened")
        for _ in _BEDS:
            self.stage.check(
                (await self.says("health", "watering.judged"))["verdict"] == "good", "it does good"
            )
            await self.hears("tank", "task.rated")
        self.stage.check((after := await self.trust()) > before, "a good verdict raises trust")
        await self.stage.tell(
            "bed1", f"rates the tank well, and trusts it at {after:.2f}, up from {before:.2f}"
        )
        await self.says("vents", "vent.closed")

    async def low_tank(self) -> None:
        await self.stage.scene("3. The tank runs low, and they negotiate")
        self.house.tank_litres, self.house.soil = 50, _DRY
        await self.stage.tell(
            "bed1", f"asks for {(await self.hears('bed1', 'bed.weighed'))['litres']:g} litres"
        )
        counter = await self.hears("bed1", "task.countered")
        await self.stage.tell("tank", f'counters with {counter["goal"]}: "{counter["text"]}"')
        self.stage.check((await self.says("bed1", "bed.watered"))["litres"] < 6.5, "the bed takes its ration")
        await self.says("health", "watering.judged")
        await self.hears("tank", "task.rated")
        await self.phone("so that no bed is rationed")

    async def failed_sensor(self) -> None:
        await self.stage.scene("4. A soil sensor fails")
        self.house.probe_works, self.house.soil, self.house.tank_litres = False, _DRY, 180
        await self.hears("bed1", "sensor.fault")
        await self.phone("soil")
        self.stage.check(len(self.house.valve.runs) == 2, "nothing is watered on a failed sensor")
        await self.stage.tell("bed1", "takes that as a fault and not as a reading, and keeps the valve shut")

    async def killed_node(self) -> None:
        stage, valve, pump = self.stage, self.house.valve, self.house.pump
        await stage.scene("5. The sensor is mended, and the beds' Pi is killed while one is watered")
        self.house.probe_works = True
        await self.until("the pump starts", lambda: pump.since or len(pump.runs) > 3)
        stage.machines["bed-pi"].kill()
        await stage.tell("bed-pi", "gets SIGKILL with a valve open")
        started, stopped = (await self.until("the pump stops", lambda: pump.runs[3:]))[0]
        await stage.tell("pump", f"stops after {stopped - started:.1f} s, while the valve is still open")
        opened, closed = (await self.until("the valve closes", lambda: valve.runs[2:]))[0]
        stage.check(stopped <= closed, "the pump stops first")
        await stage.tell(
            "valve", f"closes after {closed - opened:.0f} s by its own timer, which the node had set"
        )
        await self.phone("silent")
        self.house.soil = 41
        await stage.tell("anna", "waters that bed with a can, and starts the Pi again")
        await stage.node(stage.start("bed-pi"))
        await self.says("bed1", "output.interrupted")

        async def settled() -> bool:
            runs = await self.holons["bed1"].run.list(group="water")
            tasks = (await self.holons["bed1"].task.list(open=True)).tasks
            return not tasks and all(each.state in ("completed", "failed") for each in runs)

        await stage.until("the bed's work is settled", settled)
        stage.check(len(valve.runs) == 3 and valve.since is None, "there is no second watering")
        booked = await self.says("bed1", "bed.watered")
        stage.check(booked["litres"] < 12, "only what was pumped is booked")

    async def blocked_pipe(self) -> None:
        await self.stage.scene("6. The tank's outlet clogs: it grants water that never arrives")
        before = await self.trust()
        self.house.pipe_is_clear, self.house.soil = False, _DRY
        await self.says("bed1", "bed.watered")
        await self.phone("pipe blocked")
        self.house.pipe_is_clear, self.house.soil = True, 41

        async def rated_badly() -> bool:
            return any(
                x.data["verdict"] == "bad"
                for x in (await self.holons["tank"].events(type="task.rated")).events
            )

        await self.stage.until("the tank is rated badly", rated_badly)
        self.stage.check((after := await self.trust()) < before, "a bad verdict lowers trust")
        await self.stage.tell(
            "bed1", f"signs a bad verdict, and trusts the tank at {after:.2f}, down from {before:.2f}"
        )

    async def the_whole(self) -> None:
        await self.stage.scene('7. Anna asks the greenhouse: "How are you doing?"')

        async def all_online() -> bool:
            return all(each.online for each in await self.holons["greenhouse"].peers())

        await self.stage.until("the laptop finds the Pi again", all_online)
        await self.holons["anna"].send("greenhouse", "How are you doing?")
        lines = (await self.hears("anna", "message.received"))["text"].split("\n")
        self.stage.check(
            {*_BEDS, "vents", "tank", "pump", "health"} <= {x.partition(":")[0] for x in lines}, "all answer"
        )
        for number, line in enumerate(lines):
            await self.stage.tell("" if number else "greenhouse", line)
        runs = sorted(run for bed in self.house.beds for run in bed.valve.runs)
        longest = max(closed - opened for opened, closed in runs)
        self.stage.check(longest <= MAX_ON_S + 1e-6, "the valves keep their limit")
        self.stage.check(all(one[1] <= other[0] for one, other in pairwise(runs)), "the beds take turns")
        await self.stage.tell(
            "valves",
            f"were never open together, nor for more than {longest:.1f} s. Their limit is {MAX_ON_S} s",
        )

    async def replay(self) -> None:
        await self.stage.scene("8. Would a lower threshold save water? Anna tries it on the readings so far")
        command = ["replay", "--as", "bed1", "--last", "1h", "--set", "dry_below=25"]
        await self.stage.tell("anna", f"holon-node {' '.join(command)}")
        home = ["--home", str(self.stage.machines["bed-pi"].home)]
        done = await trio.run_process(
            [sys.executable, "-P", "-m", "holon_node", *home, *command, "--json"],
            capture_stdout=True,
            capture_stderr=True,
            check=False,
        )
        self.stage.check(done.returncode == 0, f"the replay works ({done.stderr.decode()[-500:].strip()})")
        report = json.loads(done.stdout)
        (now,), (lower,) = report["baseline"]["outputs"], report["outputs"]
        self.stage.check(lower["runs"] < now["runs"], "a lower threshold waters less often")
        for below, valve in ((30, now), (25, lower)):
            told = f"waterings: {valve['runs']}, with about {valve['litres']:.0f} litres"
            await self.stage.tell("replay", f"below {below} %, {told}")
        caveat = "They cannot respond to its water, so it waters more often than the bed did"
        await self.stage.tell("replay", f"took {report['readings']} readings and switched nothing. {caveat}")


async def story(stage: Stage) -> None:
    around = Surroundings()
    await stage.nursery.start(around.run)
    told = _Story(stage, around)
    await told.set_up()
    await told.dry_beds()
    await told.low_tank()
    await told.failed_sensor()
    await told.killed_node()
    await told.blocked_pipe()
    await told.the_whole()
    await told.replay()
    around.house.drying, around.house.sun = 0.2, 0.3  # the weather keeps changing while the demo stays
    stage.people = {"laptop": "anna"}
    stage.to_try = (
        "events --as bed1 --stream decisions --follow",
        "task list --as tank",
        "outputs --as anna --peer bed1",
    )
