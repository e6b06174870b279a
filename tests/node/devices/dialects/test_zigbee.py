"""The Zigbee2MQTT dialect on mock time, for what takes minutes or needs exact timing."""

import json
import random

import pytest
import trio

from tests.kit.cluster import settle
from tests.kit.relays import Zigbee
from tests.node.devices.setups import HOUR, SOIL, alerts, data, refused, report, valve

DEVICES, INFO = "zigbee2mqtt/bridge/devices", "zigbee2mqtt/bridge/info"
KINDS = {
    "standard": {},
    "unacknowledged": {"acknowledges": False},
    "not optimistic": {"optimistic": False},
    "undescribed": {"acknowledges": False, "is_described": False},
    "tuya": {"tuya": True},
    "tuya not optimistic": {"tuya": True, "optimistic": False},
    "tuya undescribed": {"tuya": True, "is_described": False},
}
STATE = {"type": "binary", "name": "state", "property": "state", "access": 7}
OPEN_CLOSE = {**STATE, "value_on": "OPEN", "value_off": "CLOSE"}

each_kind = pytest.mark.parametrize("kind", KINDS)


async def armed(cluster, kind, more=""):
    relay = await cluster.plug(Zigbee("valve1", **KINDS[kind]))
    holon = await cluster.holon("bed", config=valve(Zigbee, more))
    await holon.arm()
    await settle(30)
    return holon, relay


async def watch(holon, relay, seconds, step=lambda: None, every_s=0.25):
    for _ in range(round(seconds / every_s)):
        step()
        await settle(every_s)
        status = await holon.outputs.status("valve")
        assert not (relay.is_on and status.commanded == "off" and status.evidence == "confirmed")


def described(name, *exposes, **more):
    return {"friendly_name": name, "definition": {"exposes": exposes}, **more}


async def publish(cluster, topic, payload):
    await report(cluster, topic, payload if isinstance(payload, str | bytes) else json.dumps(payload), True)


@each_kind
@pytest.mark.parametrize("losses", [1, 2])
async def test_each_lost_off_costs_a_second(cluster, kind, losses):
    holon, relay = await armed(cluster, kind, "timer = false")
    await holon.outputs.on("valve", 12)
    lost = []
    relay.loses = lambda frame: frame == "off" and len(lost) < losses and not lost.append(frame)
    await watch(holon, relay, 20)
    assert relay.lengths() == [pytest.approx(12 + losses, abs=0.1)]
    status = await holon.outputs.status("valve")
    assert status.used_s >= 11 + losses  # the guard charges nothing for a device's last second
    assert status.evidence == ("echoed" if kind in ("tuya", "tuya undescribed") else "confirmed")


@each_kind
@pytest.mark.parametrize("every_s", [0.25, 3, 20])
async def test_reports_that_change_nothing_do_not_pass_for_answers(cluster, kind, every_s):
    holon, relay = await armed(cluster, kind, "timer = false")
    await holon.outputs.on("valve", 90)
    await watch(holon, relay, 80, lambda: relay.tell(battery=80), every_s)
    relay.loses = lambda frame: frame != "report"
    await watch(holon, relay, 120, lambda: relay.tell(battery=80), every_s)
    assert relay.is_on
    relay.loses = lambda frame: False
    await watch(holon, relay, 80, lambda: relay.tell(battery=80), every_s)
    assert not relay.is_on
    confirms = kind not in ("tuya", "tuya undescribed") and (kind != "undescribed" or every_s == 20)
    assert (await holon.outputs.status("valve")).settled == confirms


@each_kind
async def test_random_losses_and_reports_never_confirm_an_open_valve_as_off(cluster, kind):
    holon, relay = await armed(cluster, kind, 'timer = false\nconfirm_within = "30s"')
    chance = random.Random(cluster.random.random())

    def now_and_then():
        if chance.random() < 0.05:
            relay.tell(battery=chance.randrange(1000))

    for _ in range(8):
        relay.loses = lambda frame: False
        await holon.outputs.on("valve", 5)
        relay.loses = lambda frame: chance.random() < 0.3
        await watch(holon, relay, 25, now_and_then)
        relay.loses = lambda frame: False
        await settle(40)
        assert not relay.is_on


async def test_two_holons_on_one_dead_device_do_not_take_each_others_echoes_for_answers(cluster):
    holon, relay = await armed(cluster, "unacknowledged", "timer = false")
    await holon.outputs.on("valve", 2)
    relay.loses = lambda frame: True

    def another_holon():
        cluster.broker.publish("zigbee2mqtt/valve1/set", '{"state": "OFF"}')

    await settle(2.1)
    await watch(holon, relay, 30, another_holon, every_s=0.7)
    assert relay.is_on and await alerts(holon) == ["output.unconfirmed"]


async def test_echoes_that_come_late_and_together_confirm_nothing(cluster):
    holon, relay = await armed(cluster, "unacknowledged", "timer = false")
    await holon.outputs.on("valve", 2)
    relay.ignores = lambda topic, text: True
    relay.heard.clear()
    await settle(20)
    late = [topic for topic, _ in relay.heard if topic.endswith("/set")]
    await watch(holon, relay, len(late) * 0.05, lambda: relay.publish(state="OFF"), every_s=0.05)
    assert len(late) > 5 and (await holon.outputs.status("valve")).evidence == "echoed"


async def test_a_device_that_sleeps_between_frames_still_confirms(cluster):
    holon, relay = await armed(cluster, "standard")
    obey = relay.obey

    async def later(topic, text):
        await trio.sleep(2.5)
        obey(topic, text)

    relay.obey = lambda *message: cluster.nursery.start_soon(later, *message)
    assert (await holon.outputs.on("valve", 60)).confirmed == "on"
    await settle(HOUR)
    assert (await holon.outputs.status("valve")).confirmed == "off" and await alerts(holon) == []


@each_kind
async def test_a_run_costs_a_battery_few_frames_and_only_sets_and_gets_are_sent(cluster, kind):
    holon, relay = await armed(cluster, kind)
    await settle(HOUR)
    relay.heard.clear()
    await holon.outputs.on("valve", 20)
    await settle(300)
    assert len(relay.heard) <= (45 if kind == "tuya undescribed" else 20)
    assert not [topic for _, topic, _ in cluster.broker.log if "/request/" in topic]


async def test_a_lost_on_is_repeated_though_a_battery_report_showed_life(cluster):
    holon, relay = await armed(cluster, "tuya")
    lost = []
    relay.loses = lambda frame: frame == "on" and not lost and not lost.append(frame)
    cluster.nursery.start_soon(holon.outputs.on, "valve", 60)
    await settle(0.3)
    relay.tell(battery=12)
    await settle(70)
    assert relay.lengths() == [pytest.approx(59, abs=0.1)]


async def test_abilities_are_learned_when_the_list_comes_late_and_when_it_changes(cluster):
    holon = await cluster.holon("bed", config=valve(Zigbee))
    assert "has not been heard" in " ".join((await holon.arm()).warnings)
    assert not (await holon.outputs.status("valve")).can_confirm
    await publish(cluster, DEVICES, [described("other", OPEN_CLOSE)])
    assert "describes no device called" in " ".join((await holon.arm()).warnings)
    await publish(cluster, DEVICES, [described("valve1", OPEN_CLOSE)])
    assert (await holon.outputs.status("valve")).can_confirm
    await holon.outputs.off("valve")
    assert cluster.broker.texts("zigbee2mqtt/valve1/set")[-1] == '{"state": "CLOSE"}'


@pytest.mark.parametrize(
    ("usual", "own", "can_confirm"),
    [
        ({}, {}, False),
        ({}, {"optimistic": False}, True),
        ({"optimistic": False}, {}, True),
        ({"optimistic": False}, {"optimistic": True}, False),
        ({"optimistic": False}, {"optimistic": "no"}, False),
    ],
)
async def test_a_devices_own_optimistic_setting_goes_before_that_of_all(cluster, usual, own, can_confirm):
    await publish(cluster, DEVICES, [described("valve1", {**OPEN_CLOSE, "access": 3})])
    devices = {"0x1": {"friendly_name": "valve1", **own}, "0x2": 7}
    await publish(cluster, INFO, {"config": {"device_options": usual, "devices": devices}})
    holon = await cluster.holon("bed", config=valve(Zigbee))
    await settle()
    assert (await holon.outputs.status("valve")).can_confirm == can_confirm
    await publish(cluster, INFO, "[]")
    assert not (await holon.outputs.status("valve")).can_confirm


@pytest.mark.parametrize(
    "junk",
    ["", "{}", "null", "[1, null, []]", b"\xff", "[" * 100_000, "[" + "0," * 1_000_000 + "0]"],
    ids=len,
)
async def test_after_a_list_that_is_junk_a_valve_is_still_closed_in_its_own_words(cluster, junk):
    await publish(cluster, DEVICES, [described("valve1", OPEN_CLOSE)])
    holon = await cluster.holon("bed", config=valve(Zigbee))
    await settle()
    await publish(cluster, DEVICES, junk)
    await holon.outputs.off("valve")
    assert set(cluster.broker.texts("zigbee2mqtt/valve1/set")) == {'{"state": "CLOSE"}'}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"definition": {"exposes": 5}}, "cannot be understood"),
        ({"definition": {"exposes": [{**OPEN_CLOSE, "access": "all"}]}}, "cannot be understood"),
        ({"definition": {"exposes": [STATE]}}, "no values for on and off"),
        ({"definition": {"exposes": [{**OPEN_CLOSE, "access": 1}]}}, "cannot have its"),
        ({"definition": {"exposes": [{**STATE, "type": "numeric"}]}}, "position = true"),
    ],
)
async def test_a_description_that_is_not_understood_is_a_fault_of_that_output_alone(cluster, bad, cause):
    await publish(cluster, DEVICES, [{"friendly_name": "broken", **bad}])
    relay = await cluster.plug(Zigbee("valve1"))
    holon = await cluster.holon("bed", config=valve(Zigbee) + '[outputs.bad]\nzigbee2mqtt = "broken"')
    await publish(cluster, DEVICES, [{"friendly_name": "broken", **bad}])
    assert cause in " ".join((await holon.arm()).warnings)
    with refused(cause):
        await holon.outputs.on("bad", 60)
    assert (await holon.outputs.on("valve", 60)).timer and relay.is_on


async def test_a_description_that_is_not_understood_is_a_fault_of_that_sensor_alone(cluster):
    exposes = [{"type": "numeric", "property": "soil_moisture", "unit": 5}, {"property": "t", "unit": "°C"}]
    await publish(cluster, DEVICES, [described("bed1", *exposes)])
    holon = await cluster.holon("bed", config=SOIL + '[sensors.air]\nzigbee2mqtt = "bed1"\nfield = "t"')
    await settle()
    await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": 40, "t": 9})
    soil, air = await holon.sensors.status("soil"), await holon.sensors.status("air")
    assert soil.value is None and "cannot be understood" in soil.fault
    assert (air.value, air.unit) == (9, "°C")


async def test_a_state_that_is_not_understood_is_shown_with_its_cause(cluster):
    holon, relay = await armed(cluster, "standard")
    relay.publish(state="AJAR")
    await settle(0.1)
    status = await holon.outputs.status("valve")
    assert status.confirmed == "unknown" and "AJAR" in status.problem


@pytest.mark.parametrize(
    ("more", "value"), [("", 1), ('stale_after = "1h"', None), ('reports = "always"', None)]
)
async def test_a_binary_sensor_is_believed_while_online_unless_its_table_says_otherwise(cluster, more, value):
    await publish(cluster, DEVICES, [described("float", {**OPEN_CLOSE, "access": 1})])
    for topic in ("bridge/state", "float/availability"):
        await publish(cluster, f"zigbee2mqtt/{topic}", {"state": "online"})
    config = f'[sensors.full]\nzigbee2mqtt = "float"\nfield = "state"\nbinary = true\n{more}'
    holon = await cluster.holon("tank", config=config)
    await settle()
    await report(cluster, "zigbee2mqtt/float", {"state": "OPEN"})
    await settle(5 * HOUR)
    assert (await holon.sensors.status("full")).value == value
    await report(cluster, "zigbee2mqtt/float/availability", {"state": "offline"})
    assert (await holon.sensors.status("full")).value is None


async def test_a_sensor_on_a_dead_valve_goes_stale_though_each_off_is_echoed(cluster):
    meter = '[sensors.battery]\nzigbee2mqtt = "valve1"\nfield = "battery"\nstale_after = "20m"'
    holon, relay = await armed(cluster, "tuya", meter)
    relay.tell(battery=3)
    relay.loses = lambda frame: True
    await settle(HOUR)
    assert (await holon.sensors.status("battery")).state == "stale"
    assert await data(holon, "sensor.reading", "value") == [3]


async def test_a_plug_that_repeats_itself_in_bursts_confirms_only_when_it_answers(cluster):
    holon, relay = await armed(cluster, "unacknowledged", "timer = false")

    async def measure():
        while True:
            for _ in ("power", "current", "voltage"):
                relay.tell(power=0)
                await trio.sleep(0.02)
            await trio.sleep(5)

    cluster.nursery.start_soon(measure)
    await settle(12)
    assert (await holon.outputs.on("valve", 20)).confirmed == "on"
    relay.loses = lambda frame: frame != "report"
    await watch(holon, relay, 90)
    assert relay.is_on
    relay.loses = lambda frame: False
    await settle(10)
    assert (await holon.outputs.status("valve")).settled and not relay.is_on
