"""A reading is in the sensor's unit, whatever its device sends in."""

import pytest

from holon_node.devices.dialects.topic import TopicSensor
from holon_node.devices.hubs.payloads import Fault
from holon_node.devices.sensors.calibration import value_of
from tests.kit.cluster import settle
from tests.node.devices.setups import data, report


def read(raw, given, **keys):
    sensor = TopicSensor(**{"topic": "t", **keys})
    return value_of(sensor, raw, given, sensor.unit)


@pytest.mark.parametrize(
    ("raw", "given", "unit", "value"),
    [
        (41, "°F", "°C", 5),
        (32, "F", "℃", 0),
        (-40, "ºC", "° f", -40),
        (293.15, "K", "degC", 20),
        (101.3, "kPa", "hPa", 1013),
        (29.92, "inHg", "mbar", 1013.2075),
        (760, "mmHg", "kpa", 101.325),
        (30, "psi", "bar", 2.06843),
        (35, "cbar", "kPa", 35),
        (0.5, "in", "mm", 12.7),
        (0.1, "in/h", "mm/h", 2.54),
        (10, "mph", "km/h", 16.09344),
        (10, "kn", "m/s", 5.14444),
        (2, "gal", "l", 7.57082),
        (0.6, "m3/h", "L/min", 10),
        (1400, "μS/cm", "mS/cm", 1.4),
        (55, "%", "% RH", 55),
        (1500, "mW", "W", 1.5),
        (7, "pH", "pH", 7),
        (7, "°C", "degrees of frost", 7),
    ],
)
def test_units_are_converted_in_their_usual_spellings(raw, given, unit, value):
    assert read(raw, given, unit=unit) == pytest.approx(value, rel=1e-5, abs=0)


@pytest.mark.parametrize(("given", "unit"), [("%", "°C"), ("°X", "°C"), ("mw", "W"), ("lx", "W")])
def test_a_unit_that_cannot_be_converted_is_a_fault(given, unit):
    with pytest.raises(Fault, match="cannot be converted"):
        read(20, given, unit=unit)


@pytest.mark.parametrize(
    ("raw", "given", "keys", "value"),
    [
        (5, "°C", {"unit": "°F", "scale": 1.8, "offset": 32}, 41),
        (41, "°F", {"unit": "°C", "calibrate": [[32, 0], [212, 100]]}, 5),
        (5, "°C", {"unit": "K", "offset": 273.15}, 278.15),
        (101, "kPa", {"unit": "hPa", "scale": 10}, 1010),
        (41, "°F", {"unit": "°C", "offset": -0.5}, 4.5),
        (41, "°F", {"unit": "°C", "scale": 1.02}, 5.1),
        (1.5, "V", {"unit": "%", "calibrate": [[3, 0], [1, 100]]}, 75),
        (30, "V", {"unit": "%", "offset": 5}, 35),
        (41, None, {"unit": "°C", "device_unit": "°F"}, 5),
        (5, "°C", {"unit": "°C", "device_unit": "°F"}, 5),
        (410, None, {"unit": "°C", "device_unit": "°F", "scale": 0.1}, 5),
    ],
)
def test_a_calibration_and_a_conversion_are_each_applied_once(raw, given, keys, value):
    assert read(raw, given, **keys) == pytest.approx(value)


def test_a_probes_error_code_is_known_in_any_unit():
    assert read(85, "°F", topic="ds18b20", unit="°F") == 85
    for raw, given in ((185, "°F"), (-196.6, "°F"), (85, "°C")):
        with pytest.raises(Fault, match="code for an error"):
            read(raw, given, topic="ds18b20", unit="°F")


async def test_a_reading_is_recorded_in_the_sensors_unit(cluster):
    holon = await cluster.holon("bed", config='[sensors.rain]\ntopic = "t"\ndevice_unit = "in"\nunit = "mm"')
    await settle()
    await report(cluster, "t", "2")
    assert (await data(holon, "sensor.reading", "value"), (await holon.sensors.read("rain")).unit) == (
        [50.8],
        "mm",
    )
