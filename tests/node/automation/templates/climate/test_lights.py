import pytest

from tests.node.automation.templates.climate.house import concerns, decisions

# The lamps give 1.8 mol/m² an hour.
ANSWERS = {"lamps_give": 500, "target": 6, "lit_from": "12:00", "lit_until": "18:00"}


async def afternoon(house, lamps, sun, *, seen=True):
    for _ in range(190):
        await house.live(2, every=2, light=sun + 500 * (lamps.is_on and seen))


@pytest.mark.parametrize("seen", [True, False])
@pytest.mark.slow
async def test_the_lamps_make_up_what_the_sun_does_not_bring(house, seen):
    lamps = await house.relay("lamps")
    holon = await house.part("lights", sees_lamps=seen, **ANSWERS)
    await afternoon(house, lamps, 100, seen=seen)  # 2.16 mol/m² by 18:00
    assert 6 <= 2.16 + sum(lamps.lengths()) * 500e-6 <= 6.5  # the sun goes on after the lamps
    assert len(lamps.runs) <= 2 and not lamps.is_on and "The lamps are off" in (await decisions(holon))[-1]


@pytest.mark.slow
async def test_a_bright_day_needs_no_lamps(house):
    lamps = await house.relay("lamps")
    await house.part("lights", **ANSWERS)
    await afternoon(house, lamps, 600)
    assert not lamps.runs


@pytest.mark.slow
async def test_unarmed_it_says_when_the_lamps_would_be_on_and_a_dark_day_breaks_its_accountability(house):
    lamps = await house.relay("lamps")
    holon = await house.part("lights", arm=False, **ANSWERS)
    await afternoon(house, lamps, 0)
    await house.live(20, every=10)
    on, off = await decisions(holon)
    assert "would be on, with 0.0" in on and "would be off, with an estimated 6.0" in off
    assert not lamps.runs and "daily_light" in await concerns(holon)


async def test_lamps_that_come_back_are_lit_at_once(house):
    lamps = await house.relay("lamps")
    await house.part("lights", **ANSWERS | {"target": 20})
    lamps.lose_wifi()
    await house.live(16, every=4, light=0)
    lamps.find_wifi()
    await house.live(0.25)
    assert lamps.is_on


async def test_hours_that_pass_midnight_are_a_concern(house):
    await house.relay("lamps")
    holon = await house.part("lights", lit_from="22:00", lit_until="06:00")
    await house.live(1, light=0)
    await holon.set("target", 10)
    await house.live(1)
    assert "which is never" in await concerns(holon)
