"""What real Tasmotas do beyond their defaults."""

import json
import tomllib

import pytest

from tests.kit.cluster import settle
from tests.kit.relays import Tasmota
from tests.node.devices.setups import alerts, data, refused, report, valve

SENSOR = "tele/shed/SENSOR"
AIR, SOIL, COMPOST = "0316A2793CFF", "0516B1A2C4EE", "0717C0FFEE01"
LAYOUTS = [
    {"full_topic": "%topic%/%prefix%/"},
    {"full_topic": "farm/%prefix%/%topic%"},
    {"full_topic": "farm/north/%topic%/%prefix%/"},
    {"full_topic": "%prefix%/farm/%topic%/"},
    {"full_topic": "%topic%/%prefix%/relay/"},
    {"full_topic": "tasmota/%hostname%/%prefix%/"},
]
ANNOUNCED_LAYOUTS = [{"full_topic": "farm/%hostname%/"}, {"prefixes": ("do", "is", "every")}]


async def armed(cluster, relay, config=None):
    await cluster.plug(relay)
    holon = await cluster.holon("bed", config=config or valve())
    await settle()
    await holon.arm()
    await settle(5)
    return holon


async def waters(holon, relay, name="valve"):
    status = await holon.outputs.on(name, 60)
    assert status.confirmed == "on" and relay.is_on and relay.pulse_time == 160
    await holon.outputs.off(name)
    await settle()
    assert (await holon.outputs.status(name)).confirmed == "off" and not relay.is_on


async def sensing(cluster, field, more=""):
    holon = await cluster.holon("bed", config=f'[sensors.air]\ntasmota = "shed"\nfield = "{field}"\n{more}')
    await settle()
    return holon


async def air(holon):
    status = await holon.sensors.status("air")
    return status.value if status.state == "ok" else status.fault


def probes(*found, separator="-"):
    """As Tasmota names them: numbered from 1, unless there is only one."""
    names = [f"DS18B20{separator}{n}" for n in range(1, len(found) + 1)] if found[1:] else ["DS18B20"]
    blocks = {name: {"Id": id, "Temperature": value} for name, (id, value) in zip(names, found, strict=True)}
    return {**blocks, "TempUnit": "C"}


@pytest.mark.parametrize("layout", LAYOUTS + ANNOUNCED_LAYOUTS, ids=str)
async def test_under_any_full_topic_the_scan_writes_tables_that_switch_and_read(cluster, layout):
    """A Tasmota with a reordered FullTopic, as reported at https://github.com/arendst/Tasmota/issues/6008"""
    relay = Tasmota("valve1", **layout)
    relay.announces = layout in ANNOUNCED_LAYOUTS
    await cluster.plug(relay)
    machine = await cluster.machine()
    sensor, output = (await machine.node.holon().sensors.scan()).finds
    holon = await machine.holon("bed", config=f"{sensor.toml}\n{output.toml}")
    await settle()
    await holon.arm()
    await waters(holon, relay, output.name)
    await report(cluster, relay.topic(2, "SENSOR"), {"AM2301": {"Temperature": 7}})
    assert (await holon.sensors.read(sensor.name)).value == 7
    relay.lose_wifi()
    await settle()
    assert (await holon.outputs.status(output.name)).problem == "its device is offline"


@pytest.mark.parametrize("is_late", [False, True])
async def test_the_swapped_order_needs_no_key_and_is_found_again_after_a_crash(cluster, is_late):
    """A Tasmota with a reordered FullTopic, as reported at https://github.com/arendst/Tasmota/issues/6008"""
    relay = Tasmota("valve1", "%topic%/%prefix%/")
    relay.state_text[:2] = "dry", "wet"
    if not is_late:
        await cluster.plug(relay)
    sensor = '[sensors.air]\ntasmota = "valve1"\nfield = "AM2301.Temperature"'
    holon = await cluster.holon("bed", config=valve() + sensor)
    await settle()
    if is_late:
        await cluster.plug(relay)
    await holon.arm()
    await waters(holon, relay)
    await report(cluster, "valve1/tele/SENSOR", {"AM2301": {"Temperature": 7}})
    assert await air(holon) == 7
    await holon.outputs.on("valve", 300)
    await holon.machine.crash()
    assert relay.is_on
    await holon.machine.start()
    await settle(5)
    assert not relay.is_on


@pytest.mark.parametrize("layout", ["%topic%/%prefix%/", "neighbour/%prefix%/%topic%/"])
async def test_another_device_with_the_same_topic_is_never_switched(cluster, layout):
    other = Tasmota("valve1", layout)
    other.announces = True
    await cluster.plug(other)
    holon = await armed(cluster, relay := Tasmota("valve1"))
    await waters(holon, relay)
    relay.lose_wifi()
    await holon.machine.restart()
    await settle(30)
    with refused("valve"):
        await holon.outputs.on("valve", 60)
    assert {text for _, text in other.heard} <= {"5"}  # at most it was asked for its address


async def test_a_device_under_extra_levels_is_pointed_out_with_the_key_to_add(cluster):
    relay = Tasmota("valve1", "farm/%topic%/%prefix%/")
    relay.announces = True
    holon = await armed(cluster, relay, valve() + '[sensors.air]\ntasmota = "valve1"\nfield = "A.B"')
    key = 'full_topic = "farm/%topic%/%prefix%/"'
    assert key in await air(holon)
    with refused(key):
        await holon.outputs.on("valve", 60)
    await holon.apply(valve(more=key))
    await holon.arm()
    await waters(holon, relay)


@pytest.mark.parametrize(
    "said",
    [
        *("", "[]", '{"t": "valve1"}', '{"t": "valve1", "ft": 5, "tp": []}'),
        '{"t": "valve1", "ft": "#", "tp": ["a", "b", "c"]}',
        '{"t": "valve1", "ft": "%topic%", "tp": [1, 2, 3]}',
    ],
)
async def test_a_garbled_announcement_harms_nothing(cluster, caplog, said):
    cluster.broker.publish("tasmota/discovery/A/config", said, retain=True)
    holon = await armed(cluster, relay := Tasmota("valve1"))
    await waters(holon, relay)
    assert len((await holon.sensors.scan()).finds) == 2
    assert not [each for each in caplog.records if each.exc_info]


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ('full_topic = "%prefix%/%hostname%/"', "write out what %hostname% stands for"),
        ('full_topic = "%prefix%/#"', "no \\+ or #"),
        ('prefixes = "cmnd"', "give Prefix1, Prefix2 and Prefix3"),
        ('[outputs.twin]\ntasmota = "valve1"\nfull_topic = "%topic%/%prefix%"', "the same device"),
        ('[outputs.twin]\ntasmota = "x"\nfull_topic = "%prefix%/valve1/"', "the same device"),
    ],
)
async def test_a_mistake_in_its_topics_is_named(cluster, more, named):
    with refused(named):
        await cluster.holon("bed", config=valve(more=more))


@pytest.mark.parametrize("answers_by_command", [False, True])
@pytest.mark.parametrize("words", [("Zu", "Auf"), ("0", "1"), ("false", "true"), ("ON", "OFF")], ids=str)
async def test_its_own_words_for_off_and_on_confirm_the_right_state(cluster, words, answers_by_command):
    relay = Tasmota("valve1")
    relay.state_text[:2], relay.answers_by_command = words, answers_by_command
    holon = await armed(cluster, relay)
    await waters(holon, relay)
    assert await alerts(holon) == []
    await holon.outputs.on("valve", 300)
    relay.ignores = lambda topic, text: topic.endswith("POWER")
    await holon.machine.crash()
    await holon.machine.start()
    await settle(15)
    assert (await holon.outputs.status("valve")).confirmed == "on"
    assert "output.unconfirmed" in await alerts(holon)


async def test_words_that_were_changed_unheard_are_asked_for_and_equal_ones_confirm_nothing(cluster):
    holon = await armed(cluster, relay := Tasmota("valve1"))
    relay.state_text[:2] = "Zu", "Auf"
    await waters(holon, relay)
    relay.state_text[:2] = "x", "x"
    relay.heard.clear()
    with refused("says 'x' for both on and off"):
        await holon.outputs.on("valve", 60)
    assert len(relay.heard) < 100


async def test_a_switch_is_read_in_its_devices_words(cluster):
    relay = Tasmota("shed")
    relay.state_text[:2] = "ON", "OFF"
    await cluster.plug(relay)
    holon = await sensing(cluster, "Switch1", "binary = true")
    await report(cluster, SENSOR, {"Switch1": "OFF"})
    assert await air(holon) == 1


@pytest.mark.parametrize(("wifi", "ethernet"), [("0.0.0.0", "192.0.2.7"), ("192.0.2.8", "192.0.2.7")])
async def test_each_real_address_is_reserved_and_never_the_one_that_stands_for_none(cluster, wifi, ethernet):
    relay = Tasmota("valve1")
    relay.address, relay.ethernet = wifi, ethernet
    holon = await armed(cluster, relay)
    group = '[groups.g]\non = "x"\nmay = ["http://%s"]\ntracks = [{ name = "t", code = "1" }]'
    for host in {wifi, ethernet} - {"0.0.0.0"}:
        with refused("which no grant opens"):
            await holon.apply(valve() + group % host)
    await holon.apply(valve() + group % "127.0.0.1:8080")  # 0.0.0.0 would have stood for this machine


async def test_a_message_about_other_values_leaves_the_reading_and_the_heater_alone(cluster):
    """Messages about different values on one topic, as reported at
    https://github.com/arendst/Tasmota/issues/4950
    """
    sensor = '[sensors.air]\ntasmota = "shed"\nfield = "AM2301.Temperature"'
    holon = await armed(
        cluster, relay := Tasmota("valve1"), valve(more="only_while.air.below = 4\n" + sensor)
    )
    await report(cluster, SENSOR, {"AM2301": {"Temperature": 2.5}})
    await holon.outputs.on("valve", 300)
    for other in ({"ENERGY": {"Power": 1490}}, {"AM2301": {"Humidity": None}}, probes((SOIL, 85))):
        await report(cluster, SENSOR, other)
        await settle(5)
        assert await air(holon) == 2.5 and relay.is_on
    assert await alerts(holon) == []


@pytest.mark.parametrize("more", ["", f'id = "{AIR.lower()}"'], ids=["at first sight", "by its key"])
@pytest.mark.parametrize("separator", "-_")
async def test_a_probe_is_followed_by_its_id_and_never_mistaken_for_another(cluster, more, separator):
    """Probes renumbered when one drops out, as reported at https://github.com/arendst/Tasmota/issues/5121"""
    holon = await sensing(cluster, f"DS18B20{separator}1.Temperature", more)

    async def reads(*found):
        await report(cluster, SENSOR, probes(*found, separator=separator))
        return await air(holon)

    assert await reads((AIR, 4), (COMPOST, 41), (SOIL, 12)) == 4
    assert f"has lost its probe '{AIR}'" in await reads((COMPOST, 41), (SOIL, 12))
    assert await reads((SOIL, 12), (AIR, 5), (COMPOST, 41)) == 5
    assert await reads((AIR, 6)) == 6
    await holon.machine.restart()
    await settle()
    assert f"set id = '{COMPOST}'" in await reads((COMPOST, 41))
    assert await reads((COMPOST, 41), (AIR, 7)) == 7
    assert set(await data(holon, "sensor.reading", "value")) <= {4, 5, 6, 7}


async def test_a_probe_that_is_merely_left_out_goes_stale_and_a_new_id_replaces_it(cluster):
    holon = await sensing(cluster, "DS18B20-2.Temperature", 'stale_after = "10m"')
    await report(cluster, SENSOR, probes((SOIL, 12), (AIR, 4)))
    await report(cluster, SENSOR, {"DS18B20-1": {"Id": SOIL, "Temperature": 12}})
    assert await air(holon) == 4
    await settle(601)
    assert "has lost its probe" in await air(holon)
    await holon.apply(f'[sensors.air]\ntasmota = "shed"\nfield = "DS18B20-2.Temperature"\nid = "{COMPOST}"')
    await report(cluster, SENSOR, probes((COMPOST, 3), (SOIL, 12)))
    assert await air(holon) == 3


async def test_a_sensor_that_is_named_by_its_address_is_not_taken_for_the_one_that_is_left(cluster):
    holon = await sensing(cluster, "BME280-76.Temperature")
    await report(cluster, SENSOR, {"BME280-76": {"Temperature": 4}, "BME280-77": {"Temperature": 41}})
    await report(cluster, SENSOR, {"BME280": {"Temperature": 41}})
    assert await air(holon) == 4


async def test_the_scan_writes_each_probes_id_and_unit(cluster):
    relay = Tasmota("shed")
    relay.sensors = probes((AIR, 39.2), (SOIL, 50)) | {"TempUnit": "F", "Switch1": "ON"}
    await cluster.plug(relay)
    scan = await (await cluster.machine()).node.holon().sensors.scan()
    assert list(tomllib.loads("\n".join(each.toml for each in scan.finds))["sensors"].values()) == [
        {"tasmota": "shed", "field": "DS18B20-1.Temperature", "id": AIR, "unit": "°F"},
        {"tasmota": "shed", "field": "DS18B20-2.Temperature", "id": SOIL, "unit": "°F"},
        {"tasmota": "shed", "field": "Switch1", "binary": True},
    ]


WEATHER = {
    "BME280": {"Temperature": 41.0, "Humidity": 80, "DewPoint": 32.0, "Pressure": 760, "SeaPressure": 30},
    "TX23": {"Speed": {"Act": 36}, "Dir": {"Deg": 90}},
    "ANALOG": {"Temperature1": 50},
    **{"PressureUnit": "mmHg", "TempUnit": "F", "SpeedUnit": "km/h"},
}


@pytest.mark.parametrize(
    ("field", "unit", "value"),
    [
        ("BME280.Temperature", "°C", 5),
        ("BME280.Temperature", "°F", 41),
        ("BME280.DewPoint", "°C", 0),
        ("ANALOG.Temperature1", "°C", 10),
        ("BME280.Pressure", "hPa", 1013.25),
        ("BME280.SeaPressure", "kPa", 4),
        ("TX23.Speed.Act", "m/s", 10),
        ("BME280.Humidity", "%", 80),
        ("TX23.Dir.Deg", "°", 90),
    ],
)
async def test_a_value_is_converted_from_the_unit_that_its_message_names(cluster, field, unit, value):
    """A temperature read in the wrong unit, as reported at https://github.com/arendst/Tasmota/issues/3034"""
    holon = await sensing(cluster, field, f'unit = "{unit}"')
    for message in (WEATHER, {key: each for key, each in WEATHER.items() if not key.endswith("Unit")}):
        await report(cluster, SENSOR, json.dumps(message))
        assert await air(holon) == pytest.approx(value, abs=0.001)


@pytest.mark.parametrize("unit", ["R", "hPa", 5, ["C"]], ids=str)
async def test_a_unit_that_cannot_be_converted_is_a_fault_and_no_reading(cluster, unit):
    holon = await sensing(cluster, "AM2301.Temperature", 'unit = "°C"')
    await report(cluster, SENSOR, {"AM2301": {"Temperature": 41}, "TempUnit": unit})
    assert await data(holon, "sensor.fault", "reason") == ["unit"]
    assert await data(holon, "sensor.reading", "value") == []


async def test_the_brokers_off_for_a_dead_node_goes_to_the_swapped_order_too(cluster):
    holon = await armed(cluster, relay := Tasmota("valve1", "%topic%/%prefix%/"))
    relay.ignores = lambda topic, text: "PulseTime" in topic
    await holon.outputs.on("valve", 300)
    await holon.machine.crash()
    await settle()
    assert len(relay.runs) == 1 and not relay.is_on


async def test_a_broker_that_allows_only_the_devices_own_topics_is_no_problem(cluster):
    cluster.broker.denies_subscribing = lambda each: "/valve1/" not in each
    cluster.broker.denies_publishing = lambda topic: "/valve1/" not in topic
    holon = await armed(cluster, relay := Tasmota("valve1"))
    await waters(holon, relay)
    findings = (await holon.machine.node.doctor()).findings
    assert [each.text for each in findings if "does not let" in each.text] == []
