"""Intervals, cron and one-off times, through clock changes, downtime and a clock that is not set."""

from datetime import datetime

import pytest

from holon_node.automation.workflows import scheduler
from holon_node.automation.workflows.timetables import instant_ms, preview
from holon_node.core.errors import HolonError
from tests.kit.cluster import settle
from tests.kit.groups import code, emit, group, states, values

BERLIN = 'timezone = "Europe/Berlin"\n'
TELL = code("[event.data.due[:16], event.data.missed]")


def set_clock(holon, time):
    holon.machine.clock.set(round(datetime.fromisoformat(time).timestamp() * 1000))


async def down_for(holon, hours):
    await holon.machine.crash()
    holon.machine.clock.slept_ms += round(hours * 3_600_000)
    await holon.machine.start()
    await settle()


@pytest.mark.parametrize("restarting", [False, True])
@pytest.mark.parametrize(
    ("schedule", "night", "due"),
    [
        ({"cron": "0 2 * * *"}, "2027-03-28", "01:00"),
        ({"cron": "30 2 * * *"}, "2027-03-28", "01:00"),
        ({"at": "2027-03-28 02:30"}, "2027-03-28", "01:00"),
        ({"cron": "0 2 * * *"}, "2027-10-31", "00:00"),
        ({"cron": "30 2 * * *"}, "2027-10-31", "00:30"),
        ({"at": "2027-10-31 02:30"}, "2027-10-31", "00:30"),
    ],
)
async def test_a_job_at_two_runs_once_on_the_nights_that_the_clocks_change(
    holon, schedule, night, due, restarting
):
    """A job upset by daylight saving time, as reported at
    https://github.com/home-assistant/core/issues/140771
    """
    set_clock(holon, f"{night}T01:45+02:00")
    await holon.apply(BERLIN + group("g", TELL, schedule=schedule))
    for _ in range(9):
        await settle(1230)
        if restarting:
            await holon.machine.restart()
    assert await values(holon) == [[f"{night}T{due}", 0]]
    assert f"{(await holon.history('run.started'))[0].time:%H:%M}" == due


async def test_in_1970_sensor_rules_go_on_and_calendar_rules_wait_with_no_burst(holon):
    """Schedules upset by a clock that is not yet set, as reported at
    https://github.com/OpenSprinkler/OpenSprinkler-Firmware/issues/396
    """
    holon.machine.clock.set(0)
    await holon.apply(
        group("sensor", code("1"), on="go", rest="10m")
        + group("interval", code("event.data.missed"), schedule={"every": "5m"})
        + group("calendar", TELL, schedule={"cron": "* * * * *"})
    )
    await emit(holon, seconds=330)
    assert (
        await values(holon, "sensor"),
        await values(holon, "interval"),
        await states(holon, "calendar"),
    ) == ([1], [0], [])
    assert any("waits for the clock" in each.text for each in (await holon.machine.node.doctor()).findings)
    set_clock(holon, "2027-06-01T12:00:05Z")
    await emit(holon, seconds=70)
    assert (await values(holon, "sensor"), await values(holon, "interval")) == ([1], [0])
    assert await values(holon, "calendar") == [["2027-06-01T12:01", 0]]
    await settle(205)
    assert await values(holon, "interval") == [0, 0]


async def test_a_reboot_into_1970_catches_up_once_when_the_clock_is_set(holon):
    """Schedules upset by a clock that is not yet set, as reported at
    https://github.com/OpenSprinkler/OpenSprinkler-Firmware/issues/396
    """
    set_clock(holon, "2027-06-01T12:10Z")
    await holon.apply(group("g", TELL, schedule={"cron": "0 * * * *"}))
    await holon.machine.crash()
    holon.machine.clock.boot = b"second"
    holon.machine.clock.set(0)
    await holon.machine.start()
    await settle(4000)
    assert await states(holon) == []
    set_clock(holon, "2027-06-03T12:10Z")
    await settle(60)
    assert await values(holon) == [["2027-06-03T12:00", 47]]


@pytest.mark.parametrize("rule", [{"cron": "0 * * * *"}, {"every": "1h"}])
@pytest.mark.parametrize(("missed", "ran"), [("once", [["2027-06-01T17:00", 4]]), ("skip", [])])
async def test_missed_times_run_once_or_are_skipped_visibly(holon, rule, missed, ran):
    set_clock(holon, "2027-06-01T12:00:01Z")
    await holon.apply(group("g", TELL, schedule={**rule, "missed": missed}))
    await settle()
    await down_for(holon, 5.5)
    assert await values(holon) == ran
    assert [each.data["missed"] for each in await holon.history("schedule.missed")] == [5] * (not ran)
    assert f"{(await holon.group.list())[0].next_time:%H:%M}" == "18:00"
    await settle(1810)
    assert await values(holon) == [*ran, ["2027-06-01T18:00", 0]]


async def test_after_years_away_the_latest_time_is_the_one_that_runs(holon):
    set_clock(holon, "2027-06-01T12:00:01Z")
    await holon.apply(group("g", TELL, schedule={"cron": "*/10 * * * *"}))
    await down_for(holon, 24 * 366 + 0.1)
    assert (await values(holon))[0][0] == "2028-06-01T12:00"


async def test_a_clock_that_goes_back_repeats_no_time(holon):
    set_clock(holon, "2027-06-01T11:59Z")
    await holon.apply(group("g", TELL, schedule={"cron": "0 12 * * *"}))
    await settle(120)
    set_clock(holon, "2027-06-01T11:58Z")
    await settle(300)
    assert len(await values(holon)) == 1


async def test_times_do_not_pile_up_behind_a_paused_or_slow_group(holon):
    await holon.apply(group("g", code("sleep(25)"), schedule={"every": "1s"}))
    await settle(60)
    await holon.group.pause("g")
    await settle(600)
    assert len(await states(holon)) == 3 and len(await holon.history("schedule.due")) <= 4


async def test_a_changed_zone_or_schedule_takes_effect_at_once(holon):
    set_clock(holon, "2027-06-01T09:50Z")
    await holon.apply(group("g", TELL, schedule={"cron": "0 12 * * *"}))
    await settle()
    await holon.apply(BERLIN + group("g", TELL, schedule={"cron": "0 12 * * *"}))
    await settle(660)
    await holon.apply(BERLIN + group("g", TELL, schedule={"at": "2027-06-01 12:05"}))
    await settle(660)
    assert await values(holon) == [["2027-06-01T10:00", 0], ["2027-06-01T10:05", 0]]
    assert (await holon.group.list())[0].next_time is None


@pytest.mark.parametrize(
    ("cron", "zone", "start", "times"),
    [
        (
            "30 2 * * *",
            "America/New_York",
            "2027-03-13 12:00",
            ["03-14T03:00:00-04:00", "03-15T02:30:00-04:00"],
        ),
        (
            "30 1 * * *",
            "America/New_York",
            "2027-11-06 12:00",
            ["11-07T01:30:00-04:00", "11-08T01:30:00-05:00"],
        ),
        ("30 2 * * *", "Europe/Berlin", "2027-10-31T02:10+01:00", ["11-01T02:30:00+01:00"]),
        ("0,30 2 * * *", "europe/berlin", "2027-03-28", ["03-28T03:00:00+02:00", "03-29T02:00:00+02:00"]),
        ("0 * * * *", "Europe/Berlin", "2027-10-31 01:30", ["10-31T02:00:00+02:00", "10-31T02:00:00+01:00"]),
        ("15 2 * * *", "Australia/Lord_Howe", "2027-10-03", ["10-03T02:30:00+11:00"]),
        ("@daily", "America/Santiago", "2027-09-04 12:00", ["09-05T01:00:00-03:00"]),
        (" 0  6 * * MON-fri ", "UTC", "2027-01-01t06:00:00z", ["01-04T06:00:00+00:00"]),
    ],
)
def test_the_preview_follows_the_clock_changes(cron, zone, start, times):
    assert preview(cron, zone, start, len(times)) == [f"2027-{each}" for each in times]


def test_a_time_on_a_day_that_was_left_out_is_the_first_instant_after_it():
    assert instant_ms("2011-12-30T12:00", "Pacific/Apia") == instant_ms("2011-12-31T00:00", "Pacific/Apia")


@pytest.mark.parametrize(
    ("cron", "zone", "start", "words"),
    [
        ("61 * * * *", "UTC", "2027-01-01", "bad minute"),
        ("0 0 30 2 *", "UTC", "2027-01-01", "not a cron expression"),
        ("* * * * * *", "UTC", "2027-01-01", "five fields"),
        ("0 0 * * *", "Berln", "2027-01-01", "Did you mean Europe/Berlin"),
        ("0 0 * * *", "UTC", "tomorrow", "a date and a time"),
    ],
)
def test_a_bad_preview_names_its_fault(cron, zone, start, words):
    with pytest.raises(HolonError, match=words):
        preview(cron, zone, start, 1)


async def test_a_schedule_goes_on_after_the_node_failed_to_look_at_its_group(cluster, monkeypatch):
    def fail(*_):
        raise HolonError("internal", "It is stuck.")

    holon = await cluster.holon("alder")
    await holon.apply(group("g", code("1"), schedule={"every": "1m"}))
    await settle(30)
    with monkeypatch.context() as patched:
        patched.setattr(scheduler, "tick", fail)
        await settle(40)
        assert "group.retry g failed. It is stuck" in repr(await holon.machine.node.doctor())
        assert not await holon.run.list()
    await settle(60)
    assert len(await holon.run.list()) == 2 and (await holon.machine.node.doctor()).ok
