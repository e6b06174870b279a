"""What holon.toml may say about devices, and what a change does to those at work."""

import json
import re
import tomllib

import pytest

from holon_node.api.offline import check_config
from holon_node.devices.sections import OUTPUT_KINDS, SENSOR_KINDS
from tests.kit.cluster import settle
from tests.kit.relays import EspHome, Tasmota, Zigbee
from tests.needs import REPOSITORY
from tests.node.devices.setups import SOIL, alerts, armed, as_code, refused, report, valve


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('[sensors.a]\nzigbee2mqtt = "x"', "say which value with `field`"),
        ('[sensors.a]\ntopic = "x"\nesphome = "a/b"', "exactly one of"),
        ('[sensors.a]\ntopic = "x/#"', r":2: sensors.a.topic: name one topic"),
        ('[sensors.a]\ntopic = "x"\nstale = "1h"', r":3: .*unknown key"),
        ('[sensors.a]\ntopic = "x"\nrange = [9, 1]', "lowest value first"),
        ('[sensors.a]\ntopic = "x"\nrange = [0, nan]', "finite"),
        ('[sensors.a]\ntopic = "x"\nevery = "1m"', "only with .*shelly or onewire or iio, not with topic"),
        ('[sensors.a]\ntopic = "x"\ncalibrate = [[1, 0], [1, 9]]', "no raw value may come twice"),
        ('[sensors.a]\nonewire = "../../x"', "give the id"),
        ('[sensors.bed-1]\ntopic = "x"', "cannot be a name"),
        ("[outputs.list]\ngpio = 1", "reserved"),
        ("[outputs.a]\ngpio = true", "must be a number"),
        ("[outputs.a]\ngpio = 1\nmax_on = 300", "give the unit too"),
        ('[outputs.a]\ngpio = 1\nmax_per_dya = "1h"', "Did you mean max_per_day"),
        ('[outputs.a]\ntasmota = "x"\nactive_low = true', "only with gpio"),
        ('[outputs.a]\ngpio = 1\ninterlock = ["b"]', r":3: outputs.a.interlock: there is no b"),
        (SOIL + '[outputs.a]\ngpio = 1\nneeds = "soi"', "Did you mean soil"),
        ('[outputs.a]\ngpio = 1\nfallback = "on"', "which sensor it stands in for"),
        (SOIL + '[outputs.a]\ngpio = 1\nneeds = "soil"\nfallback = { on = "1h", every = "2h" }', "max_on"),
        ("[outputs.a]\ngpio = 1\nsafe = 30", 'give "on" or "off"'),
        ('[outputs.a]\ntasmota = "x"\n[outputs.b]\ntasmota = "x"\nrelay = 1', "a is the same device"),
        ('[mqtt]\nhost = "ws://pi:9001/mqtt"', "only the name or the address"),
        ('[mqtt]\nusername = "a"\npassword = "plain"', "keep it out of the file"),
        (
            '[groups.g]\non = "x"\ntracks = [{ name = "t", code = "outputs.valve.on(1)" }]',
            'Add "outputs.valve"',
        ),
    ],
)
def test_a_mistake_is_named_with_its_fix(text, error):
    with refused(error):
        check_config(text, "holon.toml")


@pytest.mark.parametrize("source", sorted({*SENSOR_KINDS, *OUTPUT_KINDS}))
def test_the_manual_has_every_key_and_its_examples_are_valid(source):
    own = REPOSITORY / f"docs/how-to/{source.replace('_', '-')}.md"
    for page, kinds in (("sensors", SENSOR_KINDS), ("outputs", OUTPUT_KINDS)):
        text = (REPOSITORY / f"docs/how-to/{page}.md").read_text() + (own.read_text() if own.exists() else "")
        keys = kinds[source].model_fields if source in kinds else ()
        assert [key for key in keys if f"`{key}" not in text] == []
        for example in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
            check_config(example, page)


async def test_only_the_owner_changes_a_limit(cluster):
    holon, _ = await armed(cluster)
    with refused("outputs.valve.max_on"):
        await as_code(holon, "apply", text=valve(more='max_on = "1d"'))
    assert (await holon.outputs.status("valve")).max_on_s == 600


async def test_two_holons_cannot_guard_one_device(cluster):
    holon, _ = await armed(cluster)
    with refused("the device that bed already guards as valve"):
        await holon.machine.holon("other", config=valve())


async def test_a_run_goes_on_through_other_changes_and_blocks_those_that_would_orphan_it(cluster):
    holon, relay = await armed(cluster, EspHome)
    await holon.outputs.on("valve", 60)
    await holon.apply(valve(EspHome, 'max_per_day = "90s"\n' + SOIL))
    for text in ("", valve(Zigbee), "[mqtt]\nport = 1884\n" + valve(EspHome)):
        with refused("valve is running"):
            await holon.apply(text)
    await settle(120)
    assert relay.lengths() == [pytest.approx(60, abs=0.1)]
    await holon.apply(valve(Zigbee, 'max_per_day = "90s"'))
    status = await holon.outputs.status("valve")
    assert (status.armed, status.available_s) == (False, 30)


async def test_a_new_broker_address_keeps_outputs_armed_and_their_usage(cluster):
    holon, relay = await armed(cluster)
    await holon.outputs.on("valve", 60)
    await settle(120)
    await holon.apply('[mqtt]\nhost = "localhost"\n' + valve())
    assert (await holon.outputs.on("valve", 60)).used_s == pytest.approx(60, abs=0.1)
    assert relay.is_on
    assert [each.login.host for each in cluster.broker.sessions if each.login.client != "valve1"] == [
        "localhost"
    ]


async def test_a_dead_device_can_be_replaced_with_an_alert(cluster):
    holon, relay = await armed(cluster)
    await holon.outputs.on("valve", 60)
    relay.lose_wifi()
    await settle(120)
    await holon.apply("")
    await holon.machine.restart()
    assert await alerts(holon) == ["concern.opened", "output.unconfirmed", "output.abandoned"]
    assert not cluster.broker.sessions


@pytest.mark.parametrize(
    "grant",
    ["socket:localhost:1883", "socket:[::1]:8883", "http://127.0.0.2:9001", f"http://{Tasmota.address}"],
)
async def test_no_grant_may_name_the_broker_or_a_guarded_device(cluster, grant):
    holon, _ = await armed(cluster)
    group = f'[groups.g]\non = "x"\nmay = ["{grant}"]\ntracks = [{{ name = "t", code = "1" }}]'
    neighbour = await holon.machine.holon("neighbour")
    for each, text in ((holon, valve() + group), (neighbour, group)):
        with refused("which no grant opens"):
            await each.apply(text)
    with refused("which no grant opens"):
        await holon.grant("installer", [grant])
    await holon.grant("installer", ["http://127.0.0.1:8000"])


async def test_a_scan_gives_tables_that_work_when_pasted(cluster):
    for relay in (Tasmota("plug"), EspHome("shed")):
        await cluster.plug(relay)
    exposes = [
        {"type": "numeric", "property": "soil_moisture", "access": 1, "unit": "%"},
        {"type": "numeric", "property": "calibration", "access": 3},
        {"type": "switch", "features": [{"property": "state_l2"}]},
        {"type": "cover", "features": [{"property": "state"}, {"property": "position"}]},
    ]
    devices = [
        {"friendly_name": "Coordinator"},
        {"friendly_name": 'Bed "1"', "definition": {"exposes": exposes}},
    ]
    for topic, payload in {
        "zigbee2mqtt/bridge/devices": json.dumps(devices),
        "shed/sensor/air/state": "4.5",
        "shed/binary_sensor/float/state": "ON",
        "shed/cover/lid/position/state": "20",
        "shed/cover/lid/state": "open",
        "tele/roof/SENSOR": '{"Shutter2": {"Position": 30}}',
        "weather": '{"wind": {"speed": 3}, "sky": "grey"}',
        "evil\x1b[2J": "1",
        "junk": b"\xff",
    }.items():
        cluster.broker.publish(topic, payload, retain=True)
    machine = await cluster.machine()
    machine.hardware.files |= {
        "w1/devices/28-0316a2793cff/w1_slave": "72 : crc=57 YES\n72 t=23125\n",
        "w1/devices/w1_bus_master1/name": "",
        "iio/devices/iio:device0/name": "dht11@4\n",
        "iio/devices/iio:device0/in_temp_input": "21400\n",
    }
    cluster.nursery.start_soon(later, cluster, 'zigbee2mqtt/Bed "1"', {"soil_moisture": 31, "linkquality": 9})
    scan = await machine.node.holon().sensors.scan()
    assert {each.name: (each.value, each.live) for each in scan.finds} == {
        "bed_1_soil_moisture": (31, True),
        "bed_1": (None, False),
        "shed_float": ("ON", False),
        "shed_lid": (20, False),
        "roof_shutter_2": (30, False),
        "roof_shutter2_position": (30, False),
        "bed_1_l2": (None, False),
        "dht11_4_temp": (21.4, True),
        "my_plug": ("OFF", True),
        "plug_am2301_temperature": (21.5, True),
        "probe_3cff": (23.125, True),
        "shed_air": (4.5, False),
        "shed_relay": ("OFF", False),
        "weather_wind_speed": (3, False),
    }
    pasted = "\n".join(each.toml for each in scan.finds)
    assert tomllib.loads(pasted)["sensors"]["bed_1_soil_moisture"]["unit"] == "%"
    holon = await machine.holon("bed", config=pasted)
    await later(cluster, 'zigbee2mqtt/Bed "1"', {"soil_moisture": 32})
    assert (await holon.sensors.read("bed_1_soil_moisture")).value == 32


async def later(cluster, topic, payload):
    await settle()
    await report(cluster, topic, payload)


async def test_home_assistant_is_told_of_each_device_its_values_and_its_removal(cluster):
    broker, shown = cluster.broker, "[mqtt]\nhome_assistant = true\n"
    holon, _ = await armed(cluster, more=SOIL + shown)
    configs = {
        topic.split("/")[1]: json.loads(each) for topic, each in broker.retained.items() if "config" in topic
    }
    soil, relay = configs["sensor"], configs["binary_sensor"]
    assert (soil["unit_of_measurement"], soil["device"]["name"]) == ("%", "bed")
    assert "command_topic" not in relay
    for value in (40, "nan"):
        await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": value})
    await holon.outputs.on("valve", 5)
    await settle(10)
    assert broker.texts(soil["state_topic"])[-2:] == ["40.0", "None"]
    assert broker.texts(relay["state_topic"])[-2:] == [relay["payload_on"], relay["payload_off"]]
    broker.log.clear()
    await report(cluster, "homeassistant/status", "online")
    assert broker.texts(relay["state_topic"]) == ["off"]
    await holon.apply(shown + SOIL)
    await settle()
    assert [topic.split("/")[1] for topic in broker.retained if "config" in topic] == ["sensor"]
