"""A sensor that is another holon's has its value, unit, age and faults."""

import pytest

from holon_node.devices import peer_sensors
from tests.kit.cluster import settle
from tests.kit.puppet import Puppet, of_kind
from tests.node.devices.setups import data, refused, report

AIR = '[sensors.air]\ntopic = "air"\nunit = "°C"\nrange = [-40, 60]\n'
OUTSIDE = '[sensors.outside]\npeer = "weather"\nsensor = "air"\n'


async def linked(cluster, more="", allow="stream:readings", source=AIR):
    weather, bed = await cluster.holon("weather", config=source), await cluster.holon("bed")
    await cluster.connect(weather, bed, allow)
    await bed.apply(OUTSIDE + more)
    await settle(2)
    return weather, bed


async def reads(cluster, value):
    await report(cluster, "air", str(value))
    await settle(1.1)


async def outside(bed):
    return await bed.sensors.status("outside")


@pytest.mark.parametrize(
    ("allow", "more", "value", "unit"),
    [("stream:readings", "", 20, "°C"), ("observe", 'unit = "°F"', 68, "°F")],
)
async def test_each_reading_is_recorded_once_in_the_sensors_own_unit(cluster, allow, more, value, unit):
    weather, bed = await linked(cluster, more, allow)
    assert (await outside(bed)).state == "waiting"
    for _ in range(2):
        await reads(cluster, 20)
    await settle(310)
    for holon in (bed, weather):
        await holon.machine.restart()
        await settle(10)
    assert await data(bed, "sensor.*", "value") == [value, value]
    found = await outside(bed)
    assert (found.value, found.unit) == (value, unit) and found.age_s == pytest.approx(331, abs=1)


async def test_a_reading_has_its_true_age_whatever_the_clocks_say_and_goes_stale_by_it(cluster):
    weather, bed = await linked(cluster, 'stale_after = "10m"')
    cluster.lan.cut_off.add(bed.machine.ip)
    await settle(40)
    weather.machine.clock.offset_ms -= 10**10
    await reads(cluster, 5)
    await settle(200)
    cluster.lan.cut_off.clear()
    await settle(100)
    assert (await outside(bed)).age_s == pytest.approx(301, abs=1)
    await weather.machine.crash()
    await settle(295)
    assert (await outside(bed)).value == 5
    await settle(10)
    assert (await outside(bed)).state == "stale"
    await weather.machine.start()
    await settle(60)
    assert (await outside(bed)).state == "stale"
    await reads(cluster, 6)
    assert (await outside(bed)).value == 6


async def test_it_fails_and_recovers_with_its_source_and_with_its_permission(cluster):
    weather, bed = await linked(cluster)
    await reads(cluster, 5)
    await reads(cluster, 99)
    assert (
        await outside(bed)
    ).fault == "outside has failed at 'weather': air reads 99, outside its range of -40 to 60"
    await reads(cluster, 6)
    await weather.allow("bed", ["message"])
    await reads(cluster, 7)
    assert "has not allowed stream:readings" in (await outside(bed)).fault
    await weather.allow("bed", ["stream:readings"])
    await settle(2)
    assert (await outside(bed)).value == 7
    await weather.apply("")
    await settle(2)
    assert "has no sensor air" in (await outside(bed)).fault
    await bed.apply(OUTSIDE.replace("weather", "wether"))
    await settle()
    assert "not the name of exactly one peer" in (await outside(bed)).fault


async def test_a_source_that_reports_only_changes_stays_fresh_without_new_readings(cluster):
    source = '[sensors.air]\nesphome = "shed/float"\nbinary = true\n'
    _, bed = await linked(cluster, 'stale_after = "30s"', source=source)
    await report(cluster, "shed/status", "online")
    await report(cluster, "shed/binary_sensor/float/state", "ON")
    await settle(200)
    assert (await outside(bed)).value == 1 and await data(bed, "sensor.*", "value") == [1]


async def test_readings_cost_neither_node_a_commit(cluster):
    both = await linked(cluster)
    await reads(cluster, 0)
    before = [each.machine.runtime.writer.commits for each in both]
    for value in range(1, 30):
        await reads(cluster, value)
    assert [each.machine.runtime.writer.commits for each in both] == before
    assert await data(both[1], "sensor.reading", "value") == list(range(30))


async def test_two_sensors_that_name_each_other_fail_and_come_to_rest(cluster):
    weather, bed = await linked(cluster)
    await reads(cluster, 5)
    await reads(cluster, 99)
    await weather.apply('[sensors.air]\npeer = "bed"\nsensor = "outside"')
    await settle(60)
    faults = await bed.history("sensor.fault")
    await settle(120)
    assert await bed.history("sensor.fault") == faults and (await outside(bed)).value is None


async def test_a_node_without_streams_is_polled_with_observe(cluster):
    bed = await cluster.holon("bed")
    puppet = await Puppet(cluster, "weather").join(bed, "observe")
    await bed.apply(OUTSIDE)
    for value, age_s in ((5, 100), (5, 100 + peer_sensors.POLL_S), (5, 1), (6, 1)):
        asked = []
        while not asked:
            asked = of_kind(heard := await puppet.listen(0.25), "devices.observe")
            assert not of_kind(heard, "sensors.ask")
        air = {"name": "air", "state": "ok", "value": value, "age_s": age_s}
        await puppet.say(puppet.unnumbered("devices.observed", {"sensors": [air]}, asked[0].fields))
    await settle()
    assert await data(bed, "sensor.reading", "value") == [5, 5, 6]


async def test_check_names_a_missing_or_impossible_source(cluster):
    bed = await cluster.holon("bed")
    for config, error in (
        (OUTSIDE.replace('sensor = "air"', ""), "sensor"),
        (OUTSIDE.replace("air", "a b"), "cannot be a name"),
    ):
        with refused(error):
            await bed.apply(config)


async def test_a_fault_does_not_keep_naming_a_cause_that_is_over(cluster):
    weather, bed = await cluster.holon("weather", config=AIR), await cluster.holon("bed", config=OUTSIDE)
    await settle(2)
    assert "exactly one peer" in (await outside(bed)).fault
    await cluster.connect(weather, bed, "observe")
    await settle(5)
    assert "air has no value" in (await outside(bed)).fault
