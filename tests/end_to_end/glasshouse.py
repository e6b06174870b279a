"""The simulated greenhouse on a real broker. Each line in changes it, and is answered with its state."""

import json
import math
import sys

import trio

from holon_node.adapters.mqtt.session import connect
from holon_node.core.equipment import MqttLogin
from holon_node.demos.simulated_greenhouse import COMMANDS, SimulatedGreenhouse
from holon_node.demos.stand_ins import SPEED


async def main():
    inlet, outlet = trio.open_memory_channel(math.inf)
    house = SimulatedGreenhouse(lambda *message: inlet.send_nowait(message), trio.current_time, SPEED)

    async def speak():
        async for topic, payload in outlet:
            await session.publish(topic, payload.encode())

    async def listen():
        while True:
            message = await session.receive()
            house.hear(message.topic, message.payload.decode())

    async def report():
        while True:
            house.report()
            await trio.sleep(0.25)

    async with connect(MqttLogin("127.0.0.1", 1883, "devices")) as session, trio.open_nursery() as nursery:
        await session.subscribe(list(COMMANDS))
        for each in (speak, listen, report):
            nursery.start_soon(each)
        while line := await trio.to_thread.run_sync(sys.stdin.readline):
            for name, value in json.loads(line).items():
                setattr(house, name, value)
            state = {"open": house.valve.since is not None, "runs": house.valve.runs, "fan": house.fan.state}
            print(json.dumps(state), flush=True)
        nursery.cancel_scope.cancel()


trio.run(main)
