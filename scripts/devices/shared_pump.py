"""Three beds on two nodes share a pump through partitions and kills, on three hosts in network namespaces.

    sudo uv run python -m scripts.devices.shared_pump

The hosts are north (the pump and bed1), south (bed2 and bed3) and a hub (a real Mosquitto, and simulated
relays). The holons are the shipped templates, with soil that stays dry. Each fault strikes while the pump
runs for a southern bed. That valve is then shut, and every bed and the pump are asked to run by hand.
It exits 1 if, by the relays' own records, two valves were open together or the pump outlasted its bound.
"""

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from itertools import permutations
from pathlib import Path

import trio

from holon_node.adapters.mqtt.session import connect
from tests.end_to_end.namespaces import Lan, LanHost
from tests.end_to_end.processes import Node
from tests.kit.relays import EspHome, Tasmota
from tests.needs import REPOSITORY
from tests.simulation.oracles.pumps import SILENCE_S, TIMER_S, dry_spells, overlaps

BEDS = {"bed1": "tasmota=bed1", "bed2": "tasmota=bed2", "bed3": "esphome=bed3/relay"}
FAULT_S = 20
PATIENCE_S = 240
SLACK_S = 0.5  # for the command to reach the relay

_CLONE_NEWNET = 0x40000000


async def aside(function: Callable[..., object], *arguments: object, **named: object) -> object:
    """In a thread, so that the relays go on answering."""
    return await trio.to_thread.run_sync(partial(function, *arguments, **named))


class Site:
    def __init__(self, stack: ExitStack, folder: Path) -> None:
        lan = stack.enter_context(Lan())
        self.hub, north, south = lan.host(), lan.host(), lan.host()
        self.north = stack.enter_context(Node(folder / "north", namespace=north))
        self.south = stack.enter_context(Node(folder / "south", namespace=south))
        self.nodes = {"pump": self.north, "bed1": self.north, "bed2": self.south, "bed3": self.south}
        self.relays = {name: (EspHome if name == "bed3" else Tasmota)(name) for name in self.nodes}
        (settings := folder / "mosquitto.conf").write_text(
            f"user root\nset_tcp_nodelay true\nlistener 1883 {self.hub.ip}\nallow_anonymous true\n"
        )
        command = [*self.hub.enter, "mosquitto", "-c", str(settings)]
        broker = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        stack.callback(broker.kill)
        enter(self.hub)

    def set_up(self) -> None:
        valves = ", ".join(f"{bed}.valve" for bed in BEDS)
        for name, node in self.nodes.items():
            if name == "pump":
                answers = {"pump": "tasmota=pump", "valves": valves, "gather": 1}
            else:
                answers = {"valve": BEDS[name], "soil": f"topic={name}/soil", "interlock": valves}
                answers |= {"seconds": 15, "soak": "20s", "look_every": "5s", "turn_within": "1m"}
            answers["broker"] = self.hub.ip
            settings = (f"--set={key}={value}" for key, value in answers.items())
            node.run("new", name, "--from", "pump" if name == "pump" else "irrigation", *settings)
        self.north.start()
        self.south.start()
        self.south.run("parts", "connect", self.north.json("parts", "invite")["ticket"])
        self.arm()

    def arm(self) -> None:
        for node in (self.north, self.south):
            node.run("arm", "--all")

    async def report_dry_soil(self) -> None:
        while True:
            for bed in BEDS:
                self.relays[bed].say(f"{bed}/soil", 20)
            await trio.sleep(3)

    def ask(self, name: str, operation: str, **arguments: object) -> None:
        """By hand. The guard may refuse, and the node may be dead."""
        with suppress(AssertionError, OSError):
            self.nodes[name].call(operation, name, name="pump" if name == "pump" else "valve", **arguments)

    async def southern_turn(self) -> str:
        """Waits until the templates have started the pump for a southern bed."""
        with trio.fail_after(PATIENCE_S):
            while True:
                await trio.sleep(0.1)
                pump = self.relays["pump"]
                for bed in ("bed2", "bed3"):
                    if self.relays[bed].is_on and pump.is_on and 1 < pump.lengths()[-1] < 3:
                        return bed

    def part(self, *, are_apart: bool = True) -> None:
        """Both nodes still reach the broker."""
        for one, other in permutations((self.north.namespace, self.south.namespace)):
            one.configure(f"route {'add' if are_apart else 'del'} blackhole {other.ip}/32")


def enter(host: LanHost) -> None:
    with Path(f"/proc/{host.pid}/ns/net").open() as namespace:
        if ctypes.CDLL(None).setns(namespace.fileno(), _CLONE_NEWNET):
            raise OSError("could not enter the hub's network namespace")


def faults(site: Site) -> dict[str, tuple[Callable[[], object], Callable[[], object], float]]:
    """How each begins and ends, and for how long the pump may outlast its valve."""
    north, south = site.north, site.south
    return {
        "none": (lambda: None, lambda: None, 0),
        "stop-all in the south": (lambda: south.call("stop_all"), site.arm, 0),
        "the nodes lose each other": (site.part, partial(site.part, are_apart=False), SILENCE_S),
        "south is cut off": (south.namespace.cut_off, south.namespace.plug_in, SILENCE_S),
        "south is killed": (south.kill, south.start, SILENCE_S),
        "south hangs": (
            lambda: south.process.send_signal(signal.SIGSTOP),
            lambda: south.process.send_signal(signal.SIGCONT),
            SILENCE_S,
        ),
        "north is cut off": (north.namespace.cut_off, north.namespace.plug_in, TIMER_S),
        "north is killed": (north.kill, north.start, TIMER_S),
    }


async def play(site: Site) -> bool:
    is_well, pump = True, site.relays["pump"].runs
    valves = {bed: site.relays[bed].runs for bed in BEDS}
    async with trio.open_nursery() as nursery:
        for relay in site.relays.values():
            await nursery.start(relay.run, connect, {"host": site.hub.ip, "port": 1883})
        nursery.start_soon(site.report_dry_soil)
        await aside(site.set_up)
        bed = await site.southern_turn()
        for fault, (begin, end, bound_s) in faults(site).items():
            began_s = trio.current_time()
            await aside(begin)
            if fault.startswith("south"):  # its node cannot be told
                site.relays[bed].switch(False)
            else:
                await aside(site.ask, bed, "outputs.off")
            async with trio.open_nursery() as by_hand:
                for name in site.nodes:
                    by_hand.start_soon(partial(aside, site.ask, name, "outputs.on", seconds=8))
                await trio.sleep(FAULT_S)
                await aside(end)
            mended_s, bed = trio.current_time(), await site.southern_turn()
            spells = [end_s - shut_s for shut_s, end_s in dry_spells(pump, valves) if end_s >= began_s]
            dry_s, again_s = max(spells, default=0), trio.current_time() - mended_s
            is_well &= dry_s <= (bound_s and bound_s + SLACK_S)
            print(
                f"{fault:26} dry {dry_s:4.2f} s of {bound_s}; a southern turn after {again_s:.0f} s",
                flush=True,
            )
        nursery.cancel_scope.cancel()
    together = list(overlaps(valves))
    print(f"{len(pump)} runs of the pump; of the valves", {bed: len(runs) for bed, runs in valves.items()})
    print(f"{len(together)} times two valves were open together")
    return is_well and not together


def main() -> int:
    os.environ.setdefault("HOLON_CACHE", str(REPOSITORY / ".sandbox_cache"))  # the tests' compiled sandbox
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        return 0 if trio.run(play, Site(stack, Path(folder))) else 1


if __name__ == "__main__":
    sys.exit(main())
