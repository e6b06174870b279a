"""What the node makes of a description, held against the converters of every switch in the package."""

import trio

from holon_node.core.equipment import MqttLogin, MqttMessage
from holon_node.devices.dialects.zigbee2mqtt.outputs import ZigbeeOutput
from holon_node.devices.hubs.interface import Site, Tables
from tests.kit.mosquitto import until
from tests.kit.ports import Clock
from tests.zigbee import bridges

LOG = "zigbee2mqtt/bridge/logging"


async def test_each_switch_takes_the_on_time_and_the_get_that_the_node_sends_it(installed, mosquitto):
    models = {f"d{number}": each for number, each in enumerate(bridges.models("switches"))}
    site, errors = Site(Tables({}), None, Clock(), None, "test"), []
    # A device is tried on its last channel, since a converter is likeliest to be wrong about that one.
    switches = {
        name: ZigbeeOutput(zigbee2mqtt=name, field=each["fields"][-1]).switch(site)
        for name, each in models.items()
    }
    devices = {name: each["model"] for name, each in models.items()}
    with bridges.Bridge(mosquitto.port, devices, advanced={"log_level": "error"}) as bridge:
        described = MqttMessage(
            "zigbee2mqtt/bridge/devices", bridge.order("describe")["payload"].encode(), True
        )
        for switch in switches.values():
            switch.hear(described)
        timed = {name for name, switch in switches.items() if switch.longest_timer_s}
        asked = {name for name, switch in switches.items() if switch.can_confirm}
        login = MqttLogin(client="test", **mosquitto.login)
        async with mosquitto.connect(login) as session, trio.open_nursery() as nursery:

            async def hear_errors():
                while not errors or "the end" not in errors[-1]:
                    errors.append((await session.receive()).payload.decode())

            await session.subscribe([LOG])
            nursery.start_soon(hear_errors)  # all along, since a session pings only while it receives
            for name, switch in switches.items():
                for message in [switch.command("on", 600)] * (name in timed) + [switch.query()] * (
                    name in asked
                ):
                    await session.publish(message.topic, message.payload)

            def has_reached_all():
                return all(bridge.order("show", name)["received"] for name in asked)

            await until(
                lambda: trio.to_thread.run_sync(has_reached_all), "each device that was asked has had a frame"
            )
            await session.publish("zigbee2mqtt/the end/get", b"{}")
        mistaken = {name for name in timed if "onWithTimedOff" not in bridge.order("show", name)["received"]}
    assert len(timed) > 750 and len(asked) > 800 and len(mistaken) < 10
    assert not [each for each in errors if "No converter available for 'get'" in each]
    assert not [each for each in errors if "on_time" in each and "failed" in each]
    for name in mistaken:
        for error in errors:
            switches[name].hear(MqttMessage(LOG, error.encode()))
    assert not [devices[name] for name in mistaken if switches[name].longest_timer_s]
