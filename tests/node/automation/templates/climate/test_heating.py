import pytest

from tests.node.automation.templates.climate.house import amend, concerns, decisions, overlap_s


async def test_alone_it_keeps_frost_out_with_hysteresis_and_renews_its_lease(house):
    heater = await house.relay("heater")
    holon = await house.part("heating")
    states = []
    for air, minutes in ((4.5, 2), (3.9, 0.2), (4.8, 20), (5.1, 3), (4.5, 3), (3.5, 3)):
        await house.live(minutes, air=air)
        states.append(heater.is_on)
    assert states == [False, True, True, False, False, True] and len(heater.runs) == 2
    assert len(await decisions(holon)) == 3


@pytest.mark.slow
async def test_unarmed_it_says_what_it_would_have_done_and_leaves_the_vent_alone(house):
    heater, vent = await house.relay("heater"), await house.relay("vent")
    await house.part("ventilation", humidity="topic=humidity")
    holon = await house.part("heating", arm=False, day=18)
    await house.live(25, every=5, air=15, humidity=95)
    assert await decisions(holon) == [
        "The heater is not armed. It would have started at 15 °C. It heats below 18 °C."
    ]
    assert vent.position and not heater.runs


async def test_a_heater_that_comes_back_in_a_frost_starts_at_once(house):
    heater = await house.relay("heater")
    await house.part("heating", look_every="10m")
    heater.lose_wifi()
    await house.live(1, air=0)
    heater.find_wifi()
    await house.live(0.25)
    assert heater.is_on


async def airing(house, **answers):
    heater, vent = await house.relay("heater"), await house.relay("vent")
    vents = await house.part("ventilation", humidity="topic=humidity", air_above=-5)
    heating = await house.part("heating", **answers)
    await house.live(15, every=5, air=15, humidity=95)
    assert vent.position
    return heater, vent, heating, vents


async def test_frost_shuts_a_vent_that_is_open_for_humidity_and_only_then_heats(house):
    heater, vent, heating, vents = await airing(house)
    await house.live(0.5, air=2)
    assert heater.is_on and not vent.position
    await house.live(20, every=5)
    await house.live(3, air=12)
    assert vent.position and len(vent.runs) == 2 and overlap_s(heater, vent) == 0
    assert await decisions(heating) and "heater needs it shut" in (await decisions(vents))[1]


@pytest.mark.slow
async def test_a_vent_that_cannot_report_is_given_time_to_travel(house):
    heater, vent = await house.relay("heater"), await house.relay("vent")
    await house.part("ventilation", vent="topic=vent/set position=true", least_on=0)
    await house.part("heating")
    await house.live(1, air=30)
    await house.live(3, air=2)
    assert 120 <= heater.runs[0][0] - vent.runs[0][1] < 140


@pytest.mark.slow
async def test_a_vent_that_is_opened_by_hand_stops_the_heater_and_that_is_a_concern(house):
    heater, vent, heating, vents = await airing(house)
    await house.live(4, air=2)
    await house.live(7)
    await vents.outputs.set("vent", 50, "20m")
    await house.live(5)
    assert not heater.is_on and overlap_s(heater, vent) < 2
    assert "ventilation.vent is open" in await concerns(heating)
    await house.live(17, every=5)
    await house.live(2)
    assert heater.is_on and "held back" not in await concerns(heating)


async def test_with_the_vents_out_of_reach_it_heats_only_against_frost(house):
    heater, _, heating, vents = await airing(house, day=14)
    await vents.machine.crash()
    await house.live(6, air=10)
    assert not heater.runs and "only against frost" in await concerns(heating)
    await house.live(3, air=3)
    assert heater.is_on


@pytest.mark.slow
async def test_with_the_heating_out_of_reach_the_vent_opens_only_for_warmth(house):
    _, vent, heating, _ = await airing(house)
    await heating.machine.crash()
    await house.live(20, every=5)
    assert not vent.position
    await house.live(20, every=5, air=30)
    assert vent.position


@pytest.mark.slow
async def test_setpoints_that_overlap_do_not_take_turns(house):
    heater, vent = await house.relay("heater"), await house.relay("vent")
    await house.part("ventilation", day=18)
    await house.part("heating", day=20)
    await house.live(4, air=17)
    await house.live(30, every=5, air=21.5)
    assert len(heater.runs) == 1 and not heater.is_on and not vent.runs


@pytest.mark.parametrize("answers", [{}, {"interlock": "ventilation.vent"}])
@pytest.mark.slow
async def test_a_heater_whose_thermometer_lies_gives_way_to_an_overheated_house(house, answers):
    heater, vent = await house.relay("heater"), await house.relay("vent")
    await house.part("ventilation")
    heating = await house.part("heating", air="topic=other", **answers)
    await house.live(2, air=20, other=2)
    assert heater.is_on
    await house.live(1, air=40)
    assert vent.position == 100 and not heater.is_on and "overheating" in await concerns(heating)
    assert overlap_s(heater, vent) < 2


@pytest.mark.slow
async def test_an_interlock_that_refuses_in_a_frost_is_a_concern_until_the_heater_runs(house):
    heater, vent = await house.relay("heater"), await house.relay("vent")
    await house.part("ventilation", vent=f"{vent.ANSWER} availability_topic=vent/online")
    heating = await house.part("heating", interlock="ventilation.vent")
    await house.live(1, air=10, **{"vent/online": "offline"})
    await house.live(6, air=2)
    assert not heater.runs and "held back: heater is interlocked" in await concerns(heating)
    house.readings["vent/online"] = "online"
    await house.live(3)
    assert heater.is_on and "held back" not in await concerns(heating)


@pytest.mark.parametrize(("answers", "lengths"), [({}, []), ({"blind": "20m"}, [20, 20])])
@pytest.mark.slow
async def test_with_a_failed_thermometer_it_heats_only_for_the_blind_time_in_every_hour(
    house, answers, lengths
):
    heater = await house.relay("heater")
    holon = await house.part("heating", look_every="5m", **answers)
    await house.live(1, air=10)
    await house.live(100, every=10, air="nan")
    assert [round(each / 60) for each in heater.lengths()] == lengths
    assert len(await decisions(holon)) == len(lengths)
    assert not lengths or 3600 <= heater.runs[1][0] - heater.runs[0][0] <= 3910


@pytest.mark.parametrize("cause", ["hand", "overheating", "fallback"])
@pytest.mark.slow
async def test_heating_blind_stops_for_a_vent_that_opens_and_that_is_a_concern(house, cause):
    heater, vent = await house.relay("heater"), await house.relay("vent")
    vents = await house.part("ventilation")
    await amend(vents, '# fallback = "on"', "fallback = 50")
    heating = await house.part("heating", air="topic=other", blind="20m", look_every="5m")
    await house.live(1, air=10, other=10)
    await house.live(4, other="nan")
    assert heater.is_on
    if cause == "hand":
        await vents.outputs.set("vent", 50, "20m")
    await house.live(4, air={"hand": 10, "overheating": 40, "fallback": "nan"}[cause])
    assert vent.position and "held back" in await concerns(heating)
    await house.live(12, every=4)
    assert len(heater.runs) == 1 and overlap_s(heater, vent) < 2 and "held back" in await concerns(heating)
    await house.live(20, every=5, air=10)
    assert len(heater.runs) == 2 and overlap_s(heater, vent) < 2
    assert "held back" not in await concerns(heating) and await decisions(heating)


@pytest.mark.slow
async def test_a_fallback_of_the_owners_own_that_heats_against_an_open_vent_is_a_concern(house):
    await house.relay("heater"), await house.relay("vent")
    vents = await house.part("ventilation")
    heating = await house.part("heating", air="topic=other")
    await amend(heating, 'needs = ["air"]', 'needs = ["air"]\nfallback = "on"')
    await house.live(4, air=10, other="nan")
    await vents.outputs.set("vent", 50, "20m")
    await house.live(1)
    assert "runs by its fallback: ventilation.vent is open" in await concerns(heating)
