"""A real Mosquitto that denies the node something, and the CLI."""

from tests.end_to_end.processes import Node
from tests.end_to_end.test_devices import aside
from tests.kit.mosquitto import Mosquitto, until
from tests.kit.relays import Tasmota
from tests.kit.shelly import Shelly

CONFIG = """
[mqtt]
port = %d

[sensors]
air = { topic = "air" }
soil = { topic = "soil" }

[outputs]
valve = { tasmota = "valve1", confirm_within = "2s" }
fan = { shelly = "fan", confirm_within = "1m" }
"""


async def says(node, text, *command, status=1):
    done = await aside(node.run, *command, status=status)
    assert text in " ".join((done.stdout + done.stderr).split())


async def growing(node, mosquitto, nursery):
    relays = [await mosquitto.plug(nursery, each) for each in (Tasmota("valve1"), Shelly("fan"))]
    await aside(node.start)
    await aside(node.call, "new", name="bed", config=CONFIG % mosquitto.ruled_port)
    await aside(node.call, "arm")
    return relays


async def test_when_the_broker_denies_publishing_on_stop_all_and_doctor_say_so(tmp_path, nursery):
    """A denied publish that went unnoticed, as reported at
    https://github.com/eclipse-paho/paho.mqtt.python/issues/895
    """
    with Mosquitto(tmp_path / "broker", unwritable=["cmnd/#"]) as mosquitto, Node(tmp_path / "bed") as node:
        valve, fan = await growing(node, mosquitto, nursery)
        why = "the broker does not let this user publish to cmnd/valve1/"
        await says(node, why, "output", "valve", "on", "--for", "1m")
        await aside(node.call, "outputs.on", name="fan", seconds=300)
        assert fan.is_on
        await says(node, why, "doctor")
        await says(node, why, "stop-all")
        assert not fan.is_on and valve.heard == []


async def test_a_denied_subscription_is_the_fault_of_only_that_sensor_or_output(tmp_path, nursery):
    denied = ["soil", "stat/#", "tasmota/#"]
    with Mosquitto(tmp_path / "broker", unreadable=denied) as mosquitto, Node(tmp_path / "bed") as node:
        valve, fan = await growing(node, mosquitto, nursery)

        async def states():
            await mosquitto.publish("air", "5")
            found = {each["name"]: each for each in await aside(node.call, "sensors.list")}
            return (found["air"]["state"], found["soil"]["state"]) == ("ok", "fault") and found

        found = await until(states, "one sensor reads and the other has failed")
        assert "the broker does not let this user subscribe to soil" in found["soil"]["fault"]
        await says(
            node, "does not let this user subscribe to stat/valve1/", "output", "valve", "on", "--for", "1m"
        )
        await aside(node.call, "outputs.on", name="fan", seconds=300)
        assert fan.is_on and not valve.runs
