"""Sensors that are computed from others, and those that code records."""

import json
from datetime import datetime

import pytest

from holon_node.devices.derived.formula import Context, Input
from holon_node.devices.derived.settings import FORMULAS
from holon_node.devices.hubs.payloads import Fault
from holon_protocol.expiry import Stamp
from tests.kit.cluster import settle
from tests.kit.relays import Tasmota
from tests.node.devices.setups import HOUR, as_code, data, refused, report, valve


def measured(name, unit, more=""):
    return f'[sensors.{name}]\ntopic = "{name}"\nunit = "{unit}"\n{more}\n'


def derived(name, formula, *inputs, more=""):
    return f'[sensors.{name}]\nderived = "{formula}"\nfrom = {json.dumps(inputs)}\n{more}\n'


CLIMATE = measured("air", "°C") + measured("humidity", "%") + derived("vpd", "vpd", "air", "humidity")
WATER = measured("flow", "L/min") + derived("litres", "daily_integral", "flow")


async def sensing(cluster, config, at="2027-06-01T00:00+00:00", zone="UTC"):
    machine = await cluster.machine()
    machine.clock.set(round(datetime.fromisoformat(at).timestamp() * 1000) - 1000)
    holon = await machine.holon("bed", config=f'timezone = "{zone}"\n{config}')
    await settle()
    return holon


async def value(holon, name):
    return (await holon.sensors.status(name)).value


async def steadily(cluster, topic, payload, seconds, every=600):
    for _ in range(seconds // every):
        cluster.broker.publish(topic, str(payload))
        await settle(every)
    await report(cluster, topic, str(payload))


def computed(formula, *inputs, wanted=None):
    given = [Input(f"input{place}", unit, number) for place, (number, unit) in enumerate(inputs)]
    made = FORMULAS[formula](Context(wanted=wanted))
    return made.compute(given, Stamp(0, 0, b"", False)).value, made.unit(given)


# Saturation pressures over water, from table 3 in chapter 1 of the 2017 ASHRAE Handbook, Fundamentals, as the
# tests of PsychroLib quote them.
SATURATION_KPA = {5: 0.8726, 25: 3.1697, 50: 12.3513}


@pytest.mark.parametrize("celsius", SATURATION_KPA)
def test_vpd_agrees_with_published_saturation_pressures(celsius):
    wanted = pytest.approx(0.4 * SATURATION_KPA[celsius], rel=0.002), "kPa"
    assert computed("vpd", (celsius, "°C"), (60, "%")) == wanted
    assert computed("vpd", (60, "%RH"), (celsius * 1.8 + 32, "°F")) == wanted
    assert computed("vpd", (celsius, ""), (60, "")) == wanted


def test_a_leafs_temperature_takes_the_airs_place_in_vpd():
    deficit, _ = computed("vpd", (5, "°C"), (100, "%"), (298.15, "K"))
    assert deficit == pytest.approx(SATURATION_KPA[25] - SATURATION_KPA[5], rel=0.002)


@pytest.mark.parametrize(("air", "dew"), [(25, 5), (50, 25), (25, 25)])
def test_the_dew_point_agrees_with_published_saturation_pressures(air, dew):
    humidity = 100 * SATURATION_KPA[dew] / SATURATION_KPA[air], "%"
    assert computed("dew_point", (air, "°C"), humidity) == (pytest.approx(dew, abs=0.03), "°C")
    in_fahrenheit = computed("dew_point", (air * 1.8 + 32, "°F"), humidity)
    assert in_fahrenheit == (pytest.approx(dew * 1.8 + 32, abs=0.05), "°F")


@pytest.mark.parametrize(("air", "humidity"), [(20, 0), (20, 120), (-237.3, 50), (1e9, 50)])
def test_impossible_air_is_a_fault_and_no_number(air, humidity):
    for formula in ("vpd", "dew_point"):
        with pytest.raises(Fault, match="its input"):
            computed(formula, (air, "°C"), (humidity, "%"))


@pytest.mark.parametrize(("formula", "celsius"), [("mean", 15), ("lowest", 10), ("highest", 20)])
def test_several_sensors_are_combined_in_one_unit(formula, celsius):
    assert computed(formula, (20, "°C"), (50, "°F")) == (celsius, "°C")


async def test_what_cannot_be_derived_is_refused_by_its_key(cluster):
    holon = await sensing(cluster, "")
    for config, words in (
        (derived("x", "vpd", "air", "humdity"), r"sensors\.x\.from: .* Did you mean humidity"),
        (derived("x", "vpd", "air"), "takes a temperature, a humidity"),
        (derived("x", "vdp", "air"), "no such formula"),
        (derived("x", "mean", "x"), "derived from itself: x from x"),
        (derived("x", "mean", "y") + derived("y", "rate", "x"), "derived from itself"),
        (derived("x", "mean", "air", "vpd"), "its input vpd is in 'kPa'"),
        (derived("x", "dew point", "air", "vpd"), "needs a relative humidity"),
        (derived("x", "vpd", "air", "humidity", more='unit = "°C"'), "cannot be converted to °C"),
        (measured("y", "kWh") + derived("x", "daily_integral", "y"), "meter = true"),
        (measured("y", "L/min", "meter = true"), "daily_integral"),
    ):
        with refused(words):
            await holon.apply(CLIMATE + config)


async def test_a_chain_follows_its_inputs_and_fails_with_them_naming_the_cause(cluster):
    chain = derived("worst", "highest", "vpd", more='unit = "hPa"')
    holon = await sensing(cluster, chain + CLIMATE)
    await report(cluster, "air", "25")
    waiting = await holon.sensors.status("worst")
    assert (waiting.state, waiting.unit) == ("waiting", "hPa") and "waits for humidity" in waiting.fault
    await report(cluster, "humidity", "60")
    assert await value(holon, "worst") == pytest.approx(12.67, abs=0.01)
    await report(cluster, "air", "nan")
    failed = await holon.sensors.status("worst")
    assert (failed.state, failed.value) == ("fault", None)
    assert failed.fault.startswith("worst is derived from air, which sent 'nan'")
    assert [each.data["sensor"] for each in await holon.history("sensor.fault", stream="alerts")] == ["air"]
    await steadily(cluster, "air", 25, HOUR - 600)
    assert (await holon.sensors.read("worst")).age_s == pytest.approx(HOUR - 600, abs=1)
    readings = len(await holon.history("sensor.reading"))
    await holon.machine.restart()
    await settle()
    assert await value(holon, "worst") and len(await holon.history("sensor.reading")) == readings
    await settle(600)
    assert "derived from humidity, which has sent no reading" in (await holon.sensors.status("vpd")).fault
    assert (await holon.sensors.series("vpd", by="day")).points[0].high == pytest.approx(1.267, abs=0.001)


async def test_guards_and_home_assistant_take_it_for_a_sensor(cluster):
    relay = await cluster.plug(Tasmota("valve1"))
    guarded = valve(more='only_while = { vpd = { above = 1 } }\n[outputs.fan]\ngpio = 17\nneeds = ["vpd"]')
    config = f'[mqtt]\nhome_assistant = true\n{CLIMATE}{WATER}{guarded}fallback = "on"\n'
    holon = await sensing(cluster, config)
    await holon.arm()
    await report(cluster, "air", "25")
    await report(cluster, "humidity", "60")
    await holon.outputs.on("valve", 300)
    await report(cluster, "humidity", "90")
    assert not relay.is_on and await data(holon, "output.off", "reason") == ["only_while"]
    await report(cluster, "humidity", "gone")
    await settle()
    assert holon.machine.hardware.levels == {17: True}
    shown = {
        topic.split("/")[-2]: json.loads(payload)
        for topic, payload in cluster.broker.retained.items()
        if topic.endswith("/config")
    }
    assert shown["sensors_vpd"]["unit_of_measurement"] == "kPa"
    assert shown["sensors_litres"].items() >= {("state_class", "total_increasing"), ("device_class", "water")}


# Apogee Instruments' table of daily light: 1,000 µmol/m²/s for 12 hours are 43.2 mol/m²/d.
async def test_a_daily_integral_has_the_unit_and_the_size_that_its_input_calls_for(cluster):
    cases = {
        "a": ("µmol/m²/s", 1000, "", 43.2, "mol/m²/d"),
        "b": ("umol m-2 s-1", 1000, 'unit = "mol/m2/day"', 43.2, "mol/m2/day"),
        "c": ("klx", 54, "", 43.2, "mol/m²/d"),
        "d": ("W/m²", 500, 'unit = "MJ/m²"', 21.6, "MJ/m²"),
        "e": ("gal/h", 1, "", 45.425, "L"),
        "f": ("L/min", 10, 'unit = "m³"', 7.2, "m³"),
        "g": ("W", 500, "", 6, "kWh"),
        "h": ("mm/h", 2, "", 24, "mm"),
    }
    config = "".join(
        measured(name, unit, 'stale_after = "1d"') + derived(f"{name}_sum", "daily_integral", name, more=more)
        for name, (unit, _, more, _, _) in cases.items()
    )
    holon = await sensing(cluster, config)
    for wait_s in (12 * HOUR, 1):
        for name, (_, number, *_) in cases.items():
            cluster.broker.publish(name, str(number))
        await settle(wait_s)
    totals = {each.name: (each.total, each.unit) for each in (await holon.usage()).totals}
    for name, (*_, total, unit) in cases.items():
        status = await holon.sensors.status(f"{name}_sum")
        assert (status.value, status.unit) == (pytest.approx(total, rel=1e-4), unit)
        assert totals[status.name] == (pytest.approx(total, rel=1e-4), unit)


@pytest.mark.parametrize(
    ("zone", "midnight", "hours"),
    [
        ("Europe/Berlin", "2027-03-28T00:00+01:00", 23),
        ("Australia/Adelaide", "2027-04-04T00:00+10:30", 25),
        ("America/Santiago", "2027-09-05T01:00-03:00", 23),  # that night has no midnight
    ],
)
async def test_a_daily_integral_starts_again_at_local_midnight(cluster, zone, midnight, hours):
    holon = await sensing(cluster, WATER, midnight, zone)
    await steadily(cluster, "flow", 1, 26 * HOUR, every=2400)
    assert await value(holon, "litres") == pytest.approx((26 - hours) * 60, abs=0.1)
    first = (await holon.sensors.series("litres", "2d", by="day")).points[-2]
    assert (first.time, first.high) == (datetime.fromisoformat(midnight), pytest.approx(hours * 60, abs=0.1))
    assert [round(each.total) for each in (await holon.usage()).points[-2:]] == [
        hours * 60,
        (26 - hours) * 60,
    ]


async def test_a_daily_integral_outlasts_restarts_and_counts_nothing_for_a_gap(cluster):
    holon = await sensing(cluster, WATER)
    await steadily(cluster, "flow", 2, HOUR)
    await holon.machine.stop()
    await settle(60)
    await holon.machine.start()
    await settle()
    assert await value(holon, "litres") == pytest.approx(120, abs=0.1)
    await report(cluster, "flow", "2")
    assert await value(holon, "litres") == pytest.approx(122, abs=0.2)
    await settle(2 * HOUR)  # the sensor dies in full flow
    assert (await holon.sensors.status("litres")).state == "fault"
    await steadily(cluster, "flow", 2, 600)
    await settle(301)
    await holon.machine.crash()
    await settle(1500)
    await holon.machine.start()
    await settle()
    await report(cluster, "flow", "2")
    assert await value(holon, "litres") == pytest.approx(142, abs=0.2)
    assert (await data(holon, "sensor.reading", "note"))[-1].startswith("Without 2h30m")
    holon.machine.clock.offset_ms += 5 * HOUR * 1000  # setting the clock pours no water
    await report(cluster, "flow", "2")
    (total,) = (await holon.usage()).totals
    assert (total.total, total.unknown_s) == (pytest.approx(142, abs=0.2), pytest.approx(2.5 * HOUR, abs=5))
    await holon.machine.stop()
    await settle(24 * HOUR)
    await holon.machine.start()
    await settle()
    await report(cluster, "flow", "2")
    assert await value(holon, "litres") == 0


async def test_a_flow_that_reports_only_changes_is_summed_while_its_device_is_online(cluster):
    changes = 'reports = "changes"\navailability_topic = "there"'
    holon = await sensing(cluster, measured("flow", "L/min", changes) + derived("litres", "integral", "flow"))
    await report(cluster, "there", "online")
    await report(cluster, "flow", "3")
    await settle(2 * HOUR + 1)
    assert await value(holon, "litres") == pytest.approx(360, abs=0.1)


async def test_a_rate_spans_its_window_and_takes_a_meters_reset_for_no_flow_backwards(cluster):
    warming = derived("warming", "rate", "air") + derived("quick", "rate", "air", more='unit = "°F/min"')
    counter = measured("count", "m³", "meter = true") + derived("flow", "rate", "count")
    holon = await sensing(cluster, measured("air", "°C") + warming + counter)
    for minute in range(16):
        cluster.broker.publish("air", str(20 + max(0, minute - 5)))
        cluster.broker.publish("count", str((100 + minute if minute < 12 else minute - 11) / 1000))
        await settle(60)
        assert (await value(holon, "warming") is None) == (minute == 0)
    rates = [
        (each.value, each.unit) for each in await holon.sensors.list() if each.name not in ("air", "count")
    ]
    assert rates == [(60, "°C/h"), (1.8, "°F/min"), (1, "L/min")]


async def test_a_rate_of_a_derived_sensor_follows_the_input_that_reports_most_often(cluster):
    both = measured("a", "m") + measured("b", "m") + derived("level", "mean", "a", "b")
    holon = await sensing(cluster, both + derived("rising", "rate", "level"))
    cluster.broker.publish("b", "0")
    for level in (0, 2):
        cluster.broker.publish("a", str(level))
        await settle(60)
    assert await value(holon, "rising") == 60


async def test_a_recorded_sensor_is_converted_checked_and_goes_stale_like_any_other(cluster):
    recorded = '[sensors.leaf]\nrecorded = true\nunit = "°C"\nrange = [-10, 60]\n'
    holon = await sensing(cluster, recorded + measured("air", "°C") + derived("top", "highest", "leaf"))
    await as_code(holon, "sensors.record", name="leaf", value=68, unit="°F")
    await settle()
    assert await value(holon, "top") == 20
    assert (await holon.history("sensor.reading"))[0].source == "group:test"
    with refused("does not take recorded readings"):
        await as_code(holon, "sensors.record", name="air", value=1)
    with refused("outside its range"):
        await as_code(holon, "sensors.record", name="leaf", value=99)
    assert await value(holon, "leaf") is await value(holon, "top") is None
    await holon.sensors.record("leaf", 21)
    await settle(HOUR + 1)
    assert (await holon.sensors.status("leaf")).state == "stale"


async def test_only_the_grant_to_record_lets_code_record_a_sensor(cluster):
    def group(name, grant, code="sensors.record('leaf', 4)"):
        return (
            f'[groups.{name}]\non = "go"\nmay = ["{grant}"]\ntracks = [{{ name = "it", code = "{code}" }}]\n'
        )

    tables = "[sensors.leaf]\nrecorded = true\n[sensors.record]\nmanual = true\n"
    tables += group("other", "record:root") + group("may", "record:leaf")
    holon = await sensing(cluster, tables + group("namesake", "sensors.record", "sensors.record.status()"))
    await holon.emit("go")
    await settle(5)
    assert [each.source for each in await holon.history("sensor.reading")] == ["group:may"]
    states = {run.group: run.state for run in await holon.run.list()}
    assert states == {"other": "failed", "may": "completed", "namesake": "completed"}
    for reading in ("sensors", "sensors.leaf", "sensors.record"):
        with refused("needs a grant"):
            await holon.apply(tables + group("reads", reading))


async def test_a_group_that_records_an_input_of_what_wakes_it_cannot_run_for_ever(cluster):
    tables = "[sensors.leaf]\nrecorded = true\n" + derived("top", "highest", "leaf")
    group = """[groups.echo]
on = { type = "sensor.reading", where = { sensor = "top" } }
may = ["record"]
tracks = [{ name = "it", code = "sensors.record('leaf', 1)" }]
"""
    holon = await sensing(cluster, tables + group)
    await holon.sensors.record("leaf", 0)
    await settle(2)
    readings = await holon.history("sensor.reading")
    await settle(2)
    assert len(readings) > 4 and await holon.history("sensor.reading") == readings
