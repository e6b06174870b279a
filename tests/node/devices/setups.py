"""What the tests of devices share."""

import json

import pytest

from holon_node import HolonError
from holon_node.core.features import features_of
from holon_node.core.operations import Call
from tests.kit.cluster import settle
from tests.kit.relays import EspHome, HomeMade, Tasmota, Zigbee
from tests.kit.shelly import Shelly

HOUR = 3600
WIRINGS = {
    Tasmota: 'tasmota = "valve1"',
    Zigbee: 'zigbee2mqtt = "valve1"',
    Shelly: 'shelly = "valve1"',
    EspHome: 'esphome = "valve1/relay"',
    HomeMade: """topic = "valve1/do"
payload_on = "open {seconds}"
payload_off = "shut"
state_topic = "valve1/is"
field = "valve.open"
state_on = "true"
state_off = "false"
""",
}
SOIL = '[sensors.soil]\nzigbee2mqtt = "bed1"\nfield = "soil_moisture"\nrange = [0, 100]\nunit = "%"\n'

each_dialect = pytest.mark.parametrize("kind", WIRINGS, ids=lambda kind: kind.__name__)


def valve(kind=Tasmota, more=""):
    return f"[outputs.valve]\n{WIRINGS[kind]}\n{more}\n"


async def armed(cluster, kind=Tasmota, more="", name="bed"):
    relay = await cluster.plug(kind("valve1"))
    holon = await cluster.holon(name, config=valve(kind, more))
    await settle()
    await holon.arm()
    await settle(5)
    return holon, relay


async def report(cluster, topic, payload, retain=False):
    cluster.broker.publish(topic, json.dumps(payload) if isinstance(payload, dict) else payload, retain)
    await settle(0.1)


async def data(holon, event_type, key):
    return [event.data.get(key) for event in await holon.history(event_type)]


async def alerts(holon):
    return [event.type for event in await holon.history(stream="alerts")]


def refused(match):
    return pytest.raises(HolonError, match=match)


async def as_code(holon, operation, **arguments):
    """Calls as a group would, without the sandbox."""
    runtime = holon.machine.runtime
    return (
        await features_of(runtime).operations[operation].run(Call(runtime, holon.id, "group:test"), arguments)
    )


async def cut_power(cluster, machine):
    """The broker is on the same Pi, so it sends no will."""
    cluster.broker.stop()
    await machine.crash()
    machine.clock.boot += b"+"
    cluster.broker.start()
