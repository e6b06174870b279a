"""Runs every water valve that zigbee-herdsman-converters defines, and prints what each does as Markdown.

    uv run python -m scripts.devices.zigbee_valves

The node's own code drives the real Zigbee2MQTT on a real Mosquitto. Only the radio and the valves are
simulated, as tests/zigbee/README.md describes, and each result is judged by the valve's physical state. It
needs node, npm and mosquitto, and exits 1 if a valve fails or the node claims what is not so.
"""

import argparse
import logging
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import trio

from holon_node import HolonError
from tests.kit import npm
from tests.kit.cluster import Cluster
from tests.kit.mosquitto import Mosquitto
from tests.zigbee import bridges

LEASE_S = 4
LATE_S = 0.5  # a run that is no longer than the lease and this has ended on time
REPEAT_S = 1  # the node's wait before it repeats an "off"
SETTLE_S = 4
AT_ONCE = 12


class Result(NamedTuple):
    opens: bool
    closes_on_time: bool
    closes_through_a_lost_off: bool
    has_timer: bool
    confirms: bool
    is_truthful: bool


async def attempt(machine, bridge, table, name, field):
    config = f'{table}[outputs.valve]\nzigbee2mqtt = "{name}"\nfield = "{field}"\n'
    holon = await machine.holon(name, config=config)
    await holon.arm()
    await trio.sleep(SETTLE_S)
    lies = []

    async def run(*loss):
        """Returns the node's first and last word of the run, and how long the valve was open if it closed."""
        runs = len(bridge.lengths_s(name))
        try:
            began = await holon.outputs.on("valve", LEASE_S)
        except HolonError:
            return None, None, None
        if loss:
            bridge.order("lose", name, *loss)
        with trio.move_on_after(LEASE_S + SETTLE_S):
            while True:
                status = await holon.outputs.status("valve")
                if status.confirmed == "off" and bridge.is_open(name):
                    lies.append(status)
                await trio.sleep(0.1)
        lengths = bridge.lengths_s(name)[runs:]
        bridge.order("mend", name)
        return began, status, lengths[0] if len(lengths) == 1 else None

    began, ended, plain_s = await run()
    *_, lossy_s = await run("off", 1)
    *_, cut_off_s = await run("commands", "all")
    await holon.outputs.off("valve")
    await holon.disarm()
    has_timer = cut_off_s is not None and cut_off_s <= LEASE_S + LATE_S
    return Result(
        opens=began is not None and plain_s is not None and plain_s >= LEASE_S - LATE_S,
        closes_on_time=plain_s is not None and plain_s <= LEASE_S + LATE_S,
        closes_through_a_lost_off=lossy_s is not None and lossy_s <= LEASE_S + REPEAT_S + LATE_S,
        has_timer=has_timer,
        confirms=ended is not None and ended.evidence == "confirmed",
        is_truthful=not lies and began is not None and began.timer == has_timer,
    )


async def survey(broker, valves, options):
    """Each channel is tried on a device of its own. A model has only what all its channels have."""
    channels = [(valve["model"], field) for valve in valves for field in valve["fields"]]
    devices = {f"valve{number}": model + options for number, (model, _) in enumerate(channels)}
    results, limiter = defaultdict(list), trio.CapacityLimiter(AT_ONCE)

    async def one(name, model, field):
        async with limiter:
            results[model].append(await attempt(machine, bridge, broker.table, name, field))

    with bridges.Bridge(broker.port, devices) as bridge:
        async with trio.open_nursery() as nodes:
            cluster = Cluster(nodes)
            cluster.broker = broker
            machine = await cluster.machine()
            async with trio.open_nursery() as attempts:
                for name, channel in zip(devices, channels, strict=True):
                    attempts.start_soon(one, name, *channel)
            await machine.stop()
    return {model: Result(*map(all, zip(*each, strict=True))) for model, each in results.items()}


def main():
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter).parse_args()
    logging.disable(logging.WARNING)
    npm.install(bridges.FOLDER)
    valves = bridges.models("valves")
    with tempfile.TemporaryDirectory() as folder, Mosquitto(Path(folder) / "mosquitto") as broker:
        usual = trio.run(survey, broker, valves, "")
        without_echo = trio.run(survey, broker, valves, ",optimistic=false")
    print(f"| of {len(valves)} models | on the defaults | with `optimistic: false` |\n|---|---|---|")
    for field in Result._fields:
        counts = (sum(getattr(each, field) for each in found.values()) for found in (usual, without_echo))
        print(f"| {field.replace('_', ' ')} | {' | '.join(map(str, counts))} |")
    kinds = defaultdict(list)
    for valve in valves:
        model = valve["model"]
        traits = usual[model].has_timer, usual[model].confirms, without_echo[model].confirms
        kinds[traits].append(f"{valve['vendor']} {model}")
    print("\n| timer | confirms | confirms with `optimistic: false` | models |\n|---|---|---|---|")
    for traits, names in sorted(kinds.items(), reverse=True):
        print(f"| {' | '.join('yes' if each else 'no' for each in traits)} | {', '.join(sorted(names))} |")
    failures = [
        f"{model}: {each}"
        for found in (usual, without_echo)
        for model, each in found.items()
        if not (each.opens and each.closes_on_time and each.closes_through_a_lost_off and each.is_truthful)
    ]
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
