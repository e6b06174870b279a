import math

import pytest

from tests.node.automation.templates.climate.house import amend, decisions

HUMID = {"humidity": "topic=humidity"}


async def test_unarmed_at_33_degrees_it_says_what_it_would_have_done(house):
    vent = await house.relay("vent")
    holon = await house.part("ventilation", arm=False)
    await house.live(1, air=33)
    assert await decisions(holon) == [
        "The vent is not armed. It would have opened to 45 % at 33 °C. The setpoint is 26 °C."
    ]
    await house.live(50, every=5)
    await house.live(15, every=5, air=15)
    assert len(said := await decisions(holon)) == 4 and "would have closed at 15 °C" in said[-1]
    assert vent.positions == [0]


@pytest.mark.slow
async def test_the_warmer_the_air_the_wider_the_vent_and_steady_air_moves_nothing(house):
    vent = await house.relay("vent")
    await house.part("ventilation")
    rests = []
    for air in (25.5, 26.5, 27.5, 29, 23):
        await house.live(60, every=5, air=air)
        rests.append(vent.position)
    assert rests[0] == rests[4] == 0 < rests[1] < rests[2] < rests[3] == 100
    await house.live(45, every=5, air=26.5)
    moves = len(vent.positions)
    await house.live(90, every=5)
    assert len(vent.positions) == moves and vent.position


@pytest.mark.slow
async def test_a_winter_day_brings_part_openings_airing_when_humid_and_no_rush_at_dusk(house):
    house.starts_at = "00:00"
    vent = await house.relay("vent")
    holon = await house.part("ventilation", day=22, night=16, **HUMID)
    shut_and_humid = 0
    for tenth in range(144):  # a heated house: 17 °C at 20:00, and humid before dawn
        hour = tenth / 6 % 24
        air = 14 + 9 * math.exp(-(((hour - 14) / 5.7) ** 2))
        await house.live(10, every=10, air=round(air, 1), humidity=90 if hour < 9 else 70)
        shut_and_humid += hour < 9 and not vent.position
    assert shut_and_humid <= 2 and len({each for each in vent.positions if 0 < each < 100}) >= 3
    assert not [each for each in await holon.history("vent.opened") if each.time.hour >= 20]


async def test_it_airs_a_humid_house_but_not_a_cold_one(house):
    vent = await house.relay("vent")
    await house.part("ventilation", **HUMID)
    positions = []
    for air, humidity in ((15, 84), (15, 90), (15, 82), (15, 79), (9, 95), (15, 95), (9, 95)):
        await house.live(15, every=5, air=air, humidity=humidity)
        positions.append(vent.position)
    assert positions == [0, 20, 20, 0, 0, 20, 0]


@pytest.mark.parametrize(("gauge", "value", "words"), [("wind", 14, "14 m/s"), ("rain", 1, "raining")])
@pytest.mark.slow
async def test_wind_or_rain_shuts_it_at_once_and_a_lull_does_not_open_it(house, gauge, value, words):
    vent = await house.relay("vent")
    holon = await house.part("ventilation", wind="topic=wind", rain="topic=rain")
    await house.live(2, air=30, wind=2, rain=0)
    assert vent.position
    for _ in range(4):
        await house.live(0.1, **{gauge: value})
        assert not vent.position
        await house.live(10, every=2, **{gauge: 0})
    assert len(vent.runs) == 1 and words in (await decisions(holon))[1]
    await house.live(25, every=5)
    assert vent.position


async def test_overheating_outweighs_rain_and_a_failed_wind_gauge_limits_the_vent(house):
    vent = await house.relay("vent")
    await house.part("ventilation", wind="topic=wind", rain="topic=rain")
    await house.live(2, air=40, wind=2, rain=1)
    assert vent.position == 100
    await house.live(15, every=5, wind="nan")
    assert vent.position == 30


async def test_a_fan_that_comes_back_is_started_at_once(house):
    fan = await house.relay("fan")
    holon = await house.part("ventilation", vent="tasmota=fan")
    fan.lose_wifi()
    await house.live(2, air=30)
    assert "did not move" in (await decisions(holon))[-1]
    fan.find_wifi()
    await house.live(0.25)
    assert fan.is_on


@pytest.mark.parametrize(("air", "runs"), [(18, 8), (30, 16)])
@pytest.mark.slow
async def test_in_steady_weather_it_runs_once_a_look_and_twice_in_the_heat(house, air, runs):
    await house.relay("vent")
    holon = await house.part("ventilation")
    await house.live(5, air=air)
    before = len(await holon.history("run.started"))
    await house.live(120)
    assert len(await holon.history("run.started")) - before <= runs


@pytest.mark.parametrize(("limit", "position"), [("", 100), ("only_while = { wind = { below = 10 } }", 0)])
@pytest.mark.slow
async def test_a_fallback_stays_open_in_a_gale_unless_the_output_has_a_limit(house, limit, position):
    vent = await house.relay("vent")
    holon = await house.part("ventilation", wind="topic=wind")
    await amend(holon, '# fallback = "on"', f"fallback = 100\n{limit}")
    await house.live(4, air="nan", wind=2)
    assert vent.position == 100
    await house.live(1, wind=20)
    assert vent.position == position
