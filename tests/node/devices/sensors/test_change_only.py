"""Sensors that say nothing for as long as nothing changes."""

import pytest

from tests.kit.cluster import settle
from tests.node.devices.setups import HOUR, alerts, armed, data, refused, report

STATE, STATUS = "tank/binary_sensor/float/state", "tank/status"
TABLES = {
    "esphome": 'esphome = "tank/float"',
    "topic": f'topic = "{STATE}"\nreports = "changes"\navailability_topic = "{STATUS}"',
}


def pump(table="esphome"):
    return f'max_on = "1d"\nonly_while.full.above = 0\n[sensors.full]\n{TABLES[table]}\nbinary = true\n'


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("order", [1, -1])
async def test_a_retained_float_switch_is_believed_while_its_board_is_online(cluster, table, order):
    for topic, payload in [(STATE, "ON"), (STATUS, "online")][::order]:
        await report(cluster, topic, payload, retain=True)
    holon, relay = await armed(cluster, more=pump(table))
    await holon.outputs.on("valve", "12h")
    await settle(10 * HOUR)
    assert relay.is_on and await alerts(holon) == []
    assert (await holon.sensors.read("full", "1m")).value == 1
    await report(cluster, STATUS, "offline", retain=True)
    assert not relay.is_on and await data(holon, "sensor.fault", "reason") == ["offline"]
    await settle(5 * HOUR)
    await report(cluster, STATUS, "online", retain=True)
    await holon.machine.restart()
    await settle(5 * HOUR)
    await holon.outputs.on("valve", "1m")
    await report(cluster, STATE, "OFF", retain=True)
    assert not relay.is_on


@pytest.mark.parametrize("status", [None, "offline", "dozing"])
async def test_a_retained_value_is_no_reading_unless_the_board_is_known_to_be_online(cluster, status):
    await report(cluster, STATE, "ON", retain=True)
    if status:
        await report(cluster, STATUS, status, retain=True)
    holon, _ = await armed(cluster, more=pump())
    with refused("offline" if status == "offline" else "not known to be online"):
        await holon.outputs.on("valve", 60)
    assert await holon.history("sensor.reading") == []


async def test_without_the_broker_it_goes_stale_and_a_change_that_was_missed_is_then_taken(cluster):
    for topic, payload in [(STATE, "ON"), (STATUS, "online")]:
        await report(cluster, topic, payload, retain=True)
    holon, _ = await armed(cluster, more=pump())
    await settle(5 * HOUR)
    cluster.broker.stop()
    await settle(HOUR - 5)
    assert (await holon.sensors.status("full")).state == "ok"
    await settle(10)
    assert (await holon.sensors.status("full")).state == "stale"
    cluster.broker.retained[STATE] = b"OFF"
    cluster.broker.start()
    await settle(10)
    assert (await holon.sensors.read("full")).value == 0


async def test_one_that_retains_nothing_is_asked_until_it_answers_and_can_still_be_stuck(cluster):
    await report(cluster, STATUS, "true", retain=True)
    table = f'[sensors.level]\n{TABLES["topic"]}\nget_topic = "tank/get"\nstuck_after = "2d"'
    holon = await cluster.holon("bed", config=table)
    await settle(45)
    await report(cluster, STATE, "12")
    await settle(47 * HOUR)
    assert len(cluster.broker.texts("tank/get")) in (2, 3) and (await holon.sensors.read("level")).value == 12
    await settle(2 * HOUR)
    assert await data(holon, "sensor.fault", "reason") == ["stuck"]
