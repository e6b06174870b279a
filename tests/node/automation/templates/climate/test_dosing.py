import pytest

from tests.kit.cluster import settle
from tests.node.automation.templates.climate.house import concerns, decisions

TIMES = {"times": "12:01, 5 pm"}


async def kinds(holon):
    return [each.type for each in await holon.history(stream="decisions")]


async def test_each_time_of_day_gives_one_dose(house):
    doser = await house.relay("doser")
    holon = await house.part("dosing", **TIMES)
    await settle(6 * 3600)
    assert [round(each) for each in doser.lengths()] == [10, 10] and len(await decisions(holon)) == 2


async def test_unarmed_it_says_what_it_would_have_done(house):
    holon = await house.part("dosing", arm=False, **TIMES)
    await settle(120)
    assert await decisions(holon) == ["The pump is not armed. It would have run for 10 s at 12:01."]


async def test_a_dose_beyond_the_pumps_limit_is_named_before_it_is_armed(house):
    holon = await house.part("dosing", arm=False, seconds=90, **TIMES)
    await settle(120)
    assert await kinds(holon) == ["dose.missed"] and "misses no dose" in await concerns(holon)


@pytest.mark.parametrize("commits", range(1, 8))
async def test_a_crash_after_any_commit_never_gives_a_dose_twice(house, commits):
    doser = await house.relay("doser")
    holon = await house.part("dosing", least_off="1s", **TIMES)
    await settle(59.99 - holon.machine.clock.time_ms() / 1000 % 60)
    writer = holon.machine.runtime.writer
    goal = writer.commits + commits
    while writer.commits < goal:
        await settle(0.001 if not doser.runs else 0.01)
    await holon.machine.restart()
    await settle(3600)
    assert len(doser.runs) == 1 or (not doser.runs and await kinds(holon) == ["dose.in_doubt"])


async def test_a_pump_that_comes_back_in_time_doses_at_once(house):
    doser = await house.relay("doser")
    holon = await house.part("dosing", **TIMES)
    doser.lose_wifi()
    await settle(200)
    doser.find_wifi()
    await settle(5)
    assert len(doser.runs) == 1 and await kinds(holon) == ["dose.waiting", "dose.started"]


async def test_a_dose_that_would_be_too_late_is_missed_and_that_is_a_concern(house):
    doser = await house.relay("doser")
    holon = await house.part("dosing", **TIMES)
    await holon.machine.crash()
    await settle(3600)
    await holon.machine.start()
    await settle(60)
    assert not doser.runs and await kinds(holon) == ["dose.missed"]
    assert "misses no dose" in await concerns(holon)


async def test_two_doses_that_wait_for_the_pump_are_not_both_recorded_as_given(house):
    doser = await house.relay("doser")
    holon = await house.part("dosing", times="12:01, 12:03")
    doser.lose_wifi()
    await settle(270)
    doser.find_wifi()
    await settle(120)
    assert [round(each) for each in doser.lengths()] == [10]
    assert await kinds(holon) == ["dose.waiting", "dose.started", "dose.missed"]
    assert "misses no dose" in await concerns(holon)
