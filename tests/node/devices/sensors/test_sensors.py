"""What counts as a reading, how old it is, and when it reaches the disk."""

import errno
from datetime import timedelta
from itertools import pairwise

import pytest
import trio

from tests.kit.cluster import settle
from tests.node.devices.setups import HOUR, SOIL, alerts, data, refused, report

BED = "zigbee2mqtt/bed1"
PROBE = "w1/devices/28-0316a2793cff/w1_slave"


async def sensing(cluster, config):
    holon = await cluster.holon("bed", config=config)
    await settle()
    return holon


@pytest.mark.parametrize(
    ("table", "topic", "payload", "value"),
    [
        ('zigbee2mqtt = "a/b"\nfield = "t"', "zigbee2mqtt/a/b", '{"t": "23.5"}', 23.5),
        ('tasmota = "x"\nfield = "AM2301.Temperature"', "tele/x/SENSOR", '{"AM2301":{"Temperature":-3}}', -3),
        ('tasmota = "x"\nfield = "PMS.PM2.5"', "tele/x/SENSOR", '{"PMS":{"PM2.5":7}}', 7),
        ('esphome = "shed/air"', "shed/sensor/air/state", "85", 85),
        ('esphome = "shed/float"\nbinary = true', "shed/binary_sensor/float/state", "ON", 1),
        ('topic = "t"', "t", '\ufeff "23.5"\r\n\0', 23.5),
        ('topic = "t"', "t", "+.5e1", 5),
        ('topic = "t"\nfield = "$.a[1].b"', "t", '{"a": [0, {"b": 0}]}', 0),
        ('topic = "t"\nscale = 0.1\noffset = -1', "t", "13", 0.3),
        ('topic = "t"\ncalibrate = [[3000, 0], [2000, 80], [1000, 100]]', "t", "2500", 40),
        ('topic = "t"\ncalibrate = [[3000, 0], [2000, 80], [1000, 100]]', "t", "500", 110),
    ],
)
async def test_each_source_gives_its_number(cluster, table, topic, payload, value):
    holon = await sensing(cluster, f"[sensors.it]\n{table}")
    await report(cluster, topic, payload)
    (event,) = await holon.history("sensor.*")
    assert (event.type, event.data) == ("sensor.reading", {"sensor": "it", "value": value})


BAD = {
    "invalid": [
        *(
            f'{{"soil_moisture": {each}}}'
            for each in ("NaN", "Infinity", "1e999", "9" * 400, "null", "true", "[1]")
        ),
        *(f'{{"soil_moisture": "{each}"}}' for each in ("nan", "unavailable", "", "23,5", "1_0", "\u0663")),
        *("", "nan", "unavailable", '{"soil_moisture": 2', "[" * 5000, b"\xff\xfe", "12"),
    ],
    "range": ['{"soil_moisture": 100.1}', '{"soil_moisture": -1}'],
}


async def test_bad_input_is_a_fault_never_a_reading_and_voids_the_value_before_it(cluster):
    holon = await sensing(cluster, SOIL)
    for reason, payloads in BAD.items():
        for payload in payloads:
            await report(cluster, BED, {"soil_moisture": 40})
            await report(cluster, BED, payload)
            assert (await data(holon, "sensor.fault", "reason"))[-1] == reason, payload
            with refused("The sensor soil"):
                await holon.sensors.read("soil")
    assert set(await data(holon, "sensor.reading", "value")) == {40}
    assert len(await holon.history("sensor.fault")) == sum(map(len, BAD.values()))
    assert len(await alerts(holon)) == len(BAD)


@pytest.mark.parametrize("other", ["{}", '{"battery": 90}', "[]"])
async def test_a_message_about_other_values_does_no_harm_until_the_reading_is_stale(cluster, other):
    holon = await sensing(cluster, SOIL)
    await report(cluster, BED, other)
    status = await holon.sensors.status("soil")
    assert (status.state, status.fault) == ("waiting", "soil sends messages with no field soil_moisture")
    await report(cluster, BED, {"soil_moisture": 40})
    await report(cluster, BED, other)
    await settle(HOUR - 1)
    assert (await holon.sensors.read("soil")).value == 40 and await alerts(holon) == []
    await settle(2)
    assert await data(holon, "sensor.fault", "reason") == ["missing"]


async def test_code_gets_a_value_only_if_it_is_young_enough(cluster):
    holon = await sensing(cluster, SOIL)
    with refused("has sent no reading yet"):
        await holon.sensors.read("soil")
    await report(cluster, BED, {"soil_moisture": 40})
    await settle(600)
    holon.machine.clock.set(0)
    reading = await holon.sensors.read("soil", "11m")
    assert (reading.value, reading.unit, round(reading.age_s)) == (40, "%", 600)
    with refused("is 10m old, over 5m"):
        await holon.sensors.read("soil", "5m")
    await settle(HOUR)
    assert (await holon.sensors.status("soil")).state == "stale"
    assert not (await holon.machine.node.doctor()).ok
    await report(cluster, BED, {"soil_moisture": 41})
    types = [each.type for each in await holon.history("sensor.*")]
    assert types == ["sensor.reading", "sensor.fault", "sensor.recovered", "sensor.reading"]


async def test_a_value_keeps_its_age_through_a_restart_and_is_dropped_where_that_is_unknown(cluster):
    holon = await sensing(cluster, SOIL)
    await report(cluster, BED, {"soil_moisture": 40})
    await settle(600)
    await holon.machine.restart()
    await settle()
    assert round((await holon.sensors.read("soil")).age_s) == 601
    holon.machine.clock.boot = b"second"
    await holon.machine.restart()
    await settle()
    assert (await holon.sensors.status("soil")).state == "waiting"


async def test_a_node_that_was_off_for_long_does_not_blame_its_sensors(cluster):
    holon = await sensing(cluster, SOIL)
    await report(cluster, BED, {"soil_moisture": 40})
    await holon.machine.crash()
    await settle(5 * HOUR)
    await holon.machine.start()
    await settle(60)
    assert (await holon.sensors.status("soil")).value is None
    assert await alerts(holon) == []
    await settle(300)
    assert await alerts(holon) == ["sensor.fault"]


async def test_a_sensor_that_never_speaks_goes_stale_and_a_changed_calibration_voids_the_value(cluster):
    holon = await sensing(cluster, SOIL)
    await settle(HOUR)
    assert await data(holon, "sensor.fault", "reason") == ["stale"]
    await report(cluster, BED, {"soil_moisture": 40})
    await holon.apply(SOIL + 'stale_after = "2h"')
    assert (await holon.sensors.read("soil")).value == 40
    await holon.apply(SOIL + "scale = 0.5")
    assert (await holon.sensors.status("soil")).state == "waiting"


async def test_what_zigbee2mqtt_repeats_from_its_cache_is_not_fresh(cluster):
    holon = await sensing(cluster, SOIL)
    holon.machine.clock.synchronised = True
    await report(cluster, BED, {"soil_moisture": 10, "last_seen": "2020-01-01T00:00:00Z"})
    for _ in range(3):
        await report(cluster, BED, {"soil_moisture": 40, "last_seen": "2027-01-15T08:00:00Z"})
        await settle(5)
    assert await data(holon, "sensor.reading", "value") == [40]


async def test_zigbee_reports_within_one_second_of_last_seen_all_count(cluster):
    holon = await sensing(cluster, SOIL)
    for moisture in (40, 25):  # the temperature comes first, beside the cached moisture
        await report(cluster, BED, {"soil_moisture": moisture, "last_seen": "2027-01-15T09:00:00+01:00"})
    assert (await holon.sensors.read("soil")).value == 25


async def test_a_bridge_that_restarts_gives_back_a_fresh_value_and_never_a_voided_one(cluster):
    holon = await sensing(cluster, SOIL)
    for payload, value in ((40, 40), ("nan", None)):
        await report(cluster, BED, {"soil_moisture": payload})
        await report(cluster, "zigbee2mqtt/bridge/state", {"state": "offline"})
        assert (await holon.sensors.status("soil")).value is None
        await report(cluster, "zigbee2mqtt/bridge/state", {"state": "online"})
        assert (await holon.sensors.status("soil")).value == value


async def test_offline_is_a_fault_unless_the_device_sleeps_and_so_is_a_stuck_value(cluster):
    config = """
    [sensors]
    awake = { esphome = "shed/a" }
    dozing = { esphome = "shed/b", sleeps = true }
    frozen = { topic = "c", stuck_after = "10m" }
    """
    holon = await sensing(cluster, config)
    for _ in range(3):
        for topic in ("shed/sensor/a/state", "shed/sensor/b/state", "c"):
            await report(cluster, topic, "5")
        await report(cluster, "shed/status", "offline")
        await settle(300)
    assert [each.state for each in await holon.sensors.list()] == ["fault", "ok", "fault"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("72 01 4b 46 7f ff 0e 10 57 : crc=57 YES\n72 01 4b 46 7f ff 0e 10 57 t=23125\n", 23.125),
        ("5e ff 4b 46 7f ff 0e 10 57 : crc=57 YES\n5e ff 4b 46 7f ff 0e 10 57 t=-10125\n", -10.125),
        ("50 05 4b 46 7f ff 0c 10 1c : crc=1c YES\n50 05 4b 46 7f ff 0c 10 1c t=85000\n", None),
        ("10 f8 4b 46 7f ff 0c 10 1c : crc=1c YES\n10 f8 4b 46 7f ff 0c 10 1c t=-127000\n", None),
        ("72 01 4b 46 7f ff 0e 10 57 : crc=c9 NO\n72 01 4b 46 7f ff 0e 10 57 t=23125\n", None),
        ("00 00 00 00 00 00 00 00 00 : crc=00 YES\n00 00 00 00 00 00 00 00 00 t=0\n", None),
        ("", None),
        (FileNotFoundError(errno.ENOENT, "gone"), None),
    ],
)
async def test_a_ds18b20_gives_a_reading_only_when_it_is_one(cluster, text, value):
    """A sensor's error code taken for a reading, as reported at
    https://github.com/kizniche/Mycodo/issues/404
    """
    machine = await cluster.machine()
    machine.hardware.files[PROBE] = text
    holon = await machine.holon("bed", config='[sensors.air]\nonewire = "28-0316A2793CFF"')
    await settle(10)
    status = await holon.sensors.status("air")
    assert (status.value, status.state, status.unit) == (value, "fault" if value is None else "ok", "°C")


async def test_iio_is_found_by_name_scaled_and_read_again_after_a_glitch(cluster):
    machine = await cluster.machine()
    files = machine.hardware.files
    files |= {
        "iio/devices/iio:device0/name": "ads1015\n",
        "iio/devices/iio:device0/in_voltage1_raw": "600\n",
        "iio/devices/iio:device0/in_voltage_scale": "2.000000\n",
        "iio/devices/iio:device1/name": "dht11@4\n",
        "iio/devices/iio:device1/in_temp_input": OSError(errno.EIO, "Input/output error"),
    }
    config = (
        '[sensors]\nair = { iio = "dht11", field = "temp" }\nsoil = { iio = "ads1015", field = "voltage1" }'
    )
    holon = await machine.holon("bed", config=config)
    await settle(1)
    files["iio/devices/iio:device1/in_temp_input"] = "21400\n"
    await settle(5)
    assert [each.value for each in await holon.sensors.list()] == [21.4, 1.2]
    assert await holon.history("sensor.fault") == []


async def test_a_person_adds_readings_and_notes(cluster):
    holon = await sensing(cluster, SOIL + "[sensors.ph]\nmanual = true\nrange = [0, 14]")
    await holon.sensors.add("pH", 6.4, note="strip")
    await holon.sensors.note("Aphids")
    with refused("outside its range"):
        await holon.sensors.add("ph", 64)
    with refused("read from its device"):
        await holon.sensors.add("soil", 40)
    with refused("Only the node records"):
        await holon.emit("sensor.reading", {"sensor": "soil", "value": 1})
    await settle(24 * HOUR)
    await holon.machine.restart()
    await settle()
    assert (await holon.sensors.read("ph")).value == 6.4
    (event,) = await holon.history("sensor.reading")
    assert (event.source, event.data) == ("owner", {"sensor": "ph", "value": 6.4, "note": "strip"})


async def test_a_waiting_reading_keeps_its_time_and_goes_ahead_of_the_next_event(cluster):
    holon = await sensing(cluster, SOIL)
    await report(cluster, BED, {"soil_moisture": 40})
    commits = holon.machine.runtime.writer.commits
    await report(cluster, BED, {"soil_moisture": 39})
    await settle(200)
    assert holon.machine.runtime.writer.commits == commits
    await holon.emit("used.it")
    reading, used = (await holon.history())[-2:]
    assert reading.data["value"] == 39
    assert used.time - reading.time == timedelta(seconds=200.1)


async def test_whoever_follows_the_history_sees_each_reading_at_once(cluster):
    holon = await sensing(cluster, SOIL)
    await report(cluster, BED, {"soil_moisture": 40})
    after = (await holon.history())[-1].seq

    async def soon():
        await settle(10)
        await report(cluster, BED, {"soil_moisture": 39})

    cluster.nursery.start_soon(soon)
    with trio.fail_after(11):
        await holon.events(type="sensor.*", after=after, wait="1h")


async def test_a_day_is_288_points_however_many_readings_there_are(cluster):
    holon = await sensing(cluster, SOIL)
    for minute in range(0, 26 * 60, 5):
        for value in (10, 20, 60):
            cluster.broker.publish(BED, f'{{"soil_moisture": {value + minute / 100}}}')
        await settle(300)
    await holon.history("none")
    points = (await holon.sensors.series("soil")).points
    assert len(points) == 287  # and the five minutes that have just begun
    assert (points[-1].count, points[-1].low, points[-1].high) == (3, 25.55, 75.55)
    assert points[-1].mean == pytest.approx(45.55)
    assert {later.time - earlier.time for earlier, later in pairwise(points)} == {timedelta(minutes=5)}
    holon.machine.clock.offset_ms += 7 * 24 * HOUR * 1000
    assert (await holon.sensors.series("soil")).points == ()
