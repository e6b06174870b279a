"""Sensors and the scan, behind the real Zigbee2MQTT."""

import tomllib

from tests.kit.mosquitto import until
from tests.node.devices.setups import data

SETTINGS = {"availability": {"enabled": True}}
DEVICES = {
    "soil": "TS0601_soil",
    "air": "SNZB-02",
    "leak": "SNZB-05P,retain=true",
    "metered": "ZPV-01",
    "giex": "QT06_1",
    "sinope": "VA4200WZ",
    "dual": "TS0601_water_switch",
    "roof": "TS130F",
}


async def sensing(live, device, field, more=""):
    config = f'{live.broker.table}[sensors.it]\nzigbee2mqtt = "{device}"\nfield = "{field}"\n{more}'
    return await live.holon("bed", config=config)


async def reads(holon, value, report=lambda: None):
    """The report is made again and again, since nothing says when the node has subscribed."""

    async def look():
        report()
        return (await holon.sensors.status("it")).value == value

    await until(look, f"it reads {value}")
    return await holon.sensors.status("it")


async def test_a_reading_has_the_unit_that_the_bridge_describes_or_is_converted_from_it(live, bridge):
    soil = await sensing(live, "soil", "soil_moisture")
    assert (await reads(soil, 31, lambda: bridge.order("report", "soil", "soil_moisture", 31))).unit == "%"
    air = await sensing(live, "air", "temperature", 'unit = "°F"')
    assert (await reads(air, 41, lambda: bridge.order("report", "air", "temperature", 5))).unit == "°F"


async def test_a_leak_sensor_is_believed_from_before_the_node_started_while_it_is_online(live, bridge):
    bridge.order("report", "leak", "alarm", 1)
    holon = await sensing(live, "leak", "water_leak", "binary = true")
    assert (await reads(holon, 1)).age_s == 0
    bridge.order("report", "leak", "alarm", 0)
    await reads(holon, 0)


async def test_neither_an_echo_nor_a_restart_of_the_bridge_is_a_reading(live, bridge):
    holon = await sensing(live, "metered", "battery")
    await reads(holon, 70, lambda: bridge.order("report", "metered", "battery", 70))
    bridge.order("report", "metered", "battery", 69)
    await reads(holon, 69)
    bridge.order("drain", "metered")
    bridge.order("restart")
    await live.broker.publish("zigbee2mqtt/metered/set", '{"state": "OFF"}')
    bridge.order("mend", "metered")
    await reads(holon, 68, lambda: bridge.order("report", "metered", "battery", 68))

    async def recorded():
        await holon.apply((await holon.config()).text + "\n")  # a commit takes waiting readings along
        values = await data(holon, "sensor.reading", "value")
        return 68 in values and values

    assert (await until(recorded, "the readings are stored")).count(69) == 1


async def test_a_scan_finds_each_kind_of_device_while_it_sleeps(live, bridge):
    machine = await live.machine()
    scan = await machine.node.holon().sensors.scan(listen=2, port=live.broker.port)
    tables = tomllib.loads("\n".join(each.toml for each in scan.finds))
    outputs = [{key: each[key] for key in each if key != "max_on"} for each in tables["outputs"].values()]
    assert sorted(outputs, key=str) == [
        {"zigbee2mqtt": "dual", "field": "state_l1"},
        {"zigbee2mqtt": "dual", "field": "state_l2"},
        {"zigbee2mqtt": "giex"},
        {"zigbee2mqtt": "metered"},
        {"zigbee2mqtt": "roof", "position": True},
        {"zigbee2mqtt": "sinope"},
    ]
    sensors = tables["sensors"]
    assert sensors["leak_water_leak"] == {"zigbee2mqtt": "leak", "field": "water_leak", "binary": True}
    assert sensors["air_temperature"] == {"zigbee2mqtt": "air", "field": "temperature", "unit": "°C"}
    await machine.holon("bed", config=live.broker.table + "\n".join(each.toml for each in scan.finds))
