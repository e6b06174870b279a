"""A changed setting takes effect at once in every group that refers to it."""

import pytest

from holon_node.automation.workflows import groups
from tests.kit.cluster import settle
from tests.kit.groups import code, emit, group, states, toml, values, wait
from tests.node.automation.workflows.test_schedules import BERLIN, TELL, down_for, set_clock

X = {"setting": "x"}
DRY = {"type": "sensor.reading", "where": {"sensor": "soil", "value": {"below": X}}}
SEE = code("[event.data.value, settings.x]")
NOTHING = wait(delay="1s")  # a track that needs no sandbox
EVENING = [{"from": "06:00", "value": 20}, {"from": "18:00", "value": 40, "ramp": "1h"}]


def config(value, *tracks, head="", **keys):
    sensors = 'sensors.soil = { manual = true, stale_after = "12h" }\n'
    return f"{head}settings.x = {toml(value)}\ncontrols.x = {{}}\n{sensors}" + group("g", *tracks, **keys)


async def read(holon, value):
    await holon.sensors.add("soil", value)
    await settle(2)


async def change(holon, value, seconds=2):
    await holon.set("x", value)
    await settle(seconds)


async def test_a_condition_that_a_setting_makes_true_wakes_the_group_once_with_no_new_reading(holon):
    await holon.apply(config(30, SEE, on=DRY))
    await read(holon, 35)
    await change(holon, 40)
    await change(holon, 45)
    assert await values(holon) == [[35, 40]] and len(await holon.history("sensor.reading")) == 1
    (woken,), changes = await holon.history("group.condition_met"), await holon.history("config.changed")
    assert woken.cause.event == changes[-2].seq
    await holon.machine.restart()
    await read(holon, 44)
    assert await values(holon) == [[35, 40], [44, 45]]


async def test_a_stale_reading_wakes_nothing(holon):
    await holon.apply(config(30, NOTHING, on=DRY))
    await read(holon, 35)
    await down_for(holon, 13)
    await change(holon, 40)
    assert not await states(holon)


async def test_a_condition_that_became_true_waits_out_a_rest_a_pause_and_a_restart(holon):
    await holon.apply(config(30, NOTHING, on=DRY, rest="10m"))
    await read(holon, 25)
    await read(holon, 35)
    await change(holon, 40, seconds=300)
    assert len(await states(holon)) == 1
    await settle(310)
    assert len(await states(holon)) == 2

    await holon.group.pause("g")
    for value in range(groups.ERAS + 10):
        await holon.set("x", value)
    await down_for(holon, 1)
    await holon.group.resume("g")
    await settle(5)
    assert len(await states(holon)) == 3


async def test_a_condition_that_is_false_again_before_its_turn_wakes_nothing(holon):
    await holon.apply(config(30, NOTHING, on=DRY))
    await holon.group.pause("g")
    await read(holon, 35)
    await change(holon, 40)
    await read(holon, 50)
    await holon.group.resume("g")
    await settle(5)
    assert not await states(holon)


async def test_a_ramp_wakes_the_group_as_it_passes_the_reading_and_code_sees_that_value(holon):
    set_clock(holon, "2027-05-01T17:55Z")
    await holon.apply(config(EVENING, SEE, on=DRY))
    await read(holon, 30)
    await settle(35 * 60)
    assert not await states(holon)
    await settle(3600)
    assert await values(holon) == [[30, 30.333]]


async def test_old_readings_are_not_judged_by_a_later_value_after_a_restart(holon):
    set_clock(holon, "2027-05-01T17:00Z")
    await holon.apply(config(EVENING, NOTHING, on=DRY))
    await read(holon, 30)
    await read(holon, 50)
    await down_for(holon, 3)
    assert not await states(holon)
    await read(holon, 39)
    assert len(await states(holon)) == 1


async def test_a_rest_that_has_begun_takes_the_new_length(holon):
    await holon.apply(config("1h", NOTHING, on="go", rest=X))
    await emit(holon, seconds=120)
    await change(holon, "1m")
    await emit(holon)
    assert len(await states(holon)) == 2


async def test_an_interval_keeps_the_time_that_has_passed(holon):
    await holon.apply(config("1h", NOTHING, schedule={"every": X}))
    await settle(500)
    await change(holon, "10m", seconds=90)
    assert not await states(holon)
    await settle(20)
    assert len(await states(holon)) == 1


async def test_a_run_that_is_under_way_tests_the_new_value(holon):
    late = wait("late", delay="1s", keys={"when": {"event.data.n": {"above": X}}})
    await holon.apply(config(10, wait(delay="1m"), late, on="go"))
    await emit(holon, n=5)
    await change(holon, 1, seconds=70)
    (run,) = await holon.run.list()
    assert [each.state for each in (await holon.run.show(run.id)).tracks] == ["done", "done"]


@pytest.mark.parametrize(
    ("latitude", "due"),
    [(52.52, "2027-12-21T14:23"), (78.2, "2027-12-21T10:36")],
    ids=["Berlin", "polar night"],
)
async def test_a_daily_schedule_runs_by_the_sun_and_once_for_the_days_that_it_missed(holon, latitude, due):
    set_clock(holon, "2027-12-19T02:00Z")
    head = f"{BERLIN}location = {{ latitude = {latitude}, longitude = 13.405 }}\n"
    await holon.apply(config("sunset-30m", TELL, head=head, schedule={"daily": X}))
    await down_for(holon, 72)
    assert await values(holon) == [[due, 2]]
