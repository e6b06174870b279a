import pytest

from holon_node import HolonError
from tests.node.automation.templates.climate.house import concerns, decisions, overlap_s

FOGGER, FAN = {"fogger": "tasmota=fogger"}, {"fan": "tasmota=fan"}


async def test_alone_it_fogs_in_pulses_and_dries_with_hysteresis(house):
    fogger, fan = await house.relay("fogger"), await house.relay("fan")
    holon = await house.part("humidity", **FOGGER, **FAN)
    await house.live(13, humidity=50)
    assert [round(each) for each in fogger.lengths()] == [30, 30, 30]
    states = []
    for humidity in (84, 86, 82, 79):
        await house.live(15, every=5, humidity=humidity)
        states.append(fan.is_on)
    assert states == [False, True, True, False] and len(await decisions(holon)) == 5


async def test_one_dry_reading_earns_one_pulse(house):
    fogger = await house.relay("fogger")
    holon = await house.part("humidity", **FOGGER)
    await house.live(20, every=20, humidity=50)
    await holon.set("low", 65)
    await house.live(40, every=40, humidity=70)
    assert len(fogger.runs) == 1


async def test_by_vpd_the_same_humidity_is_dry_when_warm_and_damp_when_cool(house):
    holon = await house.part("humidity", arm=False, air="topic=air", vpd=True, **FOGGER, **FAN)
    await house.live(12, air=35, humidity=75)
    await house.live(12, air=12)
    assert await decisions(holon) == [
        "The fogger is not armed. It would have run for 30 s at 1.41 kPa.",
        "The fan is not armed. It would have started at 0.351 kPa.",
    ]


@pytest.mark.slow
async def test_with_no_fan_it_has_the_vent_opened(house):
    vent = await house.relay("vent")
    await house.part("ventilation")
    await house.part("humidity", arm=False)
    await house.live(1, air=18, humidity=95)
    assert vent.position == 20
    await house.live(15, every=5, humidity=70)
    assert not vent.position


@pytest.mark.slow
async def test_the_fogger_does_not_fight_a_vent_that_dries_the_air(house):
    vent, fogger = await house.relay("vent"), await house.relay("fogger")
    await house.part("ventilation", humidity="topic=humidity", humid_above=70)
    holon = await house.part("humidity", low=80, high=95, **FOGGER)
    await house.live(15, every=5, air=18, humidity=85)
    await house.live(15, every=5, humidity=75)
    assert vent.position and not fogger.runs
    await house.live(15, every=5, humidity=64)
    pulses = len(fogger.runs)
    await house.live(15, every=5, humidity=68)
    assert len(fogger.runs) == pulses > 0 and overlap_s(vent, fogger) == 0
    assert "dries the air to 65 %" in (await decisions(holon))[-1]


async def test_the_fan_gives_way_to_the_heater(house):
    fan, heater = await house.relay("fan"), await house.relay("heater")
    await house.part("humidity", **FAN)
    await house.part("heating")
    await house.live(2, air=10, humidity=95)
    assert fan.is_on
    await house.live(1, air=2)
    assert heater.is_on and overlap_s(fan, heater) == 0


async def test_a_band_that_is_upside_down_is_refused(house):
    holon = await house.part("humidity", arm=False)
    with pytest.raises(HolonError, match="no value is above 90 and below 85"):
        await holon.set("low", 90)


@pytest.mark.parametrize(("name", "humidity"), [("fogger", 50), ("fan", 95)])
async def test_a_device_that_comes_back_is_started_at_once(house, name, humidity):
    device = await house.relay(name)
    holon = await house.part("humidity", **{name: f"tasmota={name}"})
    device.lose_wifi()
    await house.live(1, humidity=humidity)
    assert not device.runs and "was not switched" in (await decisions(holon))[-1]
    device.find_wifi()
    await house.live(0.25)
    assert device.is_on and not await concerns(holon)


async def test_a_fogger_that_has_used_up_its_day_is_a_concern_while_the_air_is_dry(house):
    await house.relay("fogger")
    holon = await house.part("humidity", max_per_day="40s", **FOGGER)
    await house.live(16, every=4, humidity=50)
    assert "the fogger is held back" in await concerns(holon)
    await house.live(15, every=5, humidity=70)
    assert not await concerns(holon)
