"""Settings that follow the day or the season, and times by the sun."""

from datetime import date, datetime, timedelta
from itertools import pairwise
from math import acos, cos, degrees, radians, sin
from zoneinfo import ZoneInfo

import pytest

from holon_node.api.offline import check_config
from holon_node.core.setting_values import SettingValues
from holon_node.core.times_of_day import Place, read_time_of_day
from tests.kit.groups import toml

BERLIN = Place("Europe/Berlin", 52.52, 13.405)
TROMSO = Place("Europe/Oslo", 69.65, 18.96)


def steps(*rows):
    return [dict(zip(("from", "value", "ramp"), each, strict=False)) for each in rows]


def read(place=BERLIN, **settings):
    document = {
        "timezone": place.zone,
        "location": {"latitude": place.latitude, "longitude": place.longitude},
        "settings": settings,
        "controls": {name: {} for name in settings},
    }
    return SettingValues(check_config("".join(f"{k} = {toml(v)}\n" for k, v in document.items()), "f"))


def ms(local, place=BERLIN):
    return round(datetime.fromisoformat(local).replace(tzinfo=ZoneInfo(place.zone)).timestamp() * 1000)


def course(values, name, start_ms, end_ms):
    """Each value with the time for which it holds, found as a timer would."""
    while start_ms < end_ms:
        value, until_ms = values.at(name, start_ms)
        assert until_ms > start_ms
        yield value, min(until_ms, end_ms) - start_ms
        start_ms = until_ms


def hours_on(values, day, place):
    start_ms = ms(f"{day} 00:00", place)
    return sum(held_ms for on, held_ms in course(values, "x", start_ms, start_ms + 86_400_000) if on) / 3.6e6


@pytest.mark.parametrize(
    ("local", "value"),
    [("00:00", 16), ("06:00", 16), ("07:00", 19), ("08:00", 22), ("19:59", 22), ("20:00", 16)],
)
def test_a_ramp_begins_at_its_step_and_the_last_step_lasts_through_midnight(local, value):
    values = read(x=steps(("8 pm", 16), ("6.00", 22, "2h")))
    assert values.at("x", ms(f"2027-05-01 {local}")).value == value


def test_a_ramp_moves_one_way_in_small_stairs_and_arrives_by_the_next_step():
    values = read(x=steps(("06:00", 22, "5h"), ("08:00", 16)))
    seen = [value for value, _ in course(values, "x", ms("2027-05-01 06:00"), ms("2027-05-01 08:00"))]
    assert len(seen) == 60 and all(0 < later - earlier < 0.11 for earlier, later in pairwise([*seen, 22]))


def test_a_value_follows_both_the_season_and_the_day():
    values = read(
        day=steps(("Mar 1", 24, "30d"), ("1st of October", 18)),
        pause=steps(("1 June", "10m", "10d"), ("29 Feb", "30m")),
        x=steps(("07:00", {"setting": "day"}), ("20:00", 12)),
    )
    times = ("01-15 12:00", "03-16 12:00", "03-16 23:00", "07-01 12:00", "12-31 12:00")
    assert [values.at("x", ms(f"2027-{each}")).value for each in times] == [18, 21.1, 12, 24, 18]
    assert values.at("pause", ms("2027-06-06 00:00")).value == "20m"
    assert [values.at("pause", ms(f"{year}-02-28 12:00") + 86_400_000).value for year in (2027, 2028)] == [
        "30m",
        "30m",
    ]


@pytest.mark.parametrize(("day", "hours"), [("2027-03-28", 1), ("2027-10-31", 2.5), ("2027-07-01", 1.5)])
def test_a_step_begins_once_on_the_nights_that_the_clocks_change(day, hours):
    assert hours_on(read(x=steps(("02:30", True), ("04:00", False))), day, BERLIN) == hours


def day_length_h(latitude, day):
    """The textbook sunrise equation, as a check that shares nothing with the library."""
    declination = -23.44 * cos(radians(360 / 365 * (day.timetuple().tm_yday + 10)))
    north, tilt = radians(latitude), radians(declination)
    return degrees(acos((sin(radians(-0.83)) - sin(north) * sin(tilt)) / (cos(north) * cos(tilt)))) / 7.5


@pytest.mark.parametrize(
    "place",
    [BERLIN, Place("Pacific/Auckland", -36.85, 174.76), Place("Pacific/Kiritimati", 1.87, -157.43)],
    ids=lambda place: place.zone,
)
@pytest.mark.parametrize("day", [date(2027, 6, 21), date(2027, 12, 21)], ids=str)
def test_the_sun_rises_and_sets_on_the_local_day_anywhere(place, day):
    rises, sets = (read_time_of_day(each).on(day, place) for each in ("sunrise", "sunset"))
    assert place.local(rises).date() == place.local(sets).date() == day
    assert (sets - rises) / 3.6e6 == pytest.approx(day_length_h(place.latitude, day), abs=0.1)


@pytest.mark.parametrize(
    "place", [TROMSO, Place("Antarctica/McMurdo", -77.85, 166.67)], ids=["north", "south"]
)
def test_the_day_grows_and_shrinks_without_a_jump_through_the_polar_night_and_the_midnight_sun(place):
    days = [date(2027, 1, 1) + timedelta(each) for each in range(365)]
    rises, sets = read_time_of_day("sunrise"), read_time_of_day("sunset")
    hours = [(sets.on(day, place) - rises.on(day, place)) / 3.6e6 for day in days]
    assert (min(hours), max(hours)) == (0, 24)
    assert max(abs(one - other) for one, other in pairwise(hours)) < 4  # it is steep beside a polar day


@pytest.mark.parametrize(
    ("start", "end", "winter", "summer"),
    [
        ("sunrise", "sunset", 0, 24),
        ("sunrise+1h", "1 hour before sunset", 0, 22),
        ("06:30", "sunrise", 5.25, 0),
    ],
)
def test_a_step_that_the_sun_overtakes_is_left_out_that_day(start, end, winter, summer):
    values = read(TROMSO, x=steps((start, True), (end, False)))
    found = [hours_on(values, day, TROMSO) for day in ("2027-12-21", "2027-06-21")]
    assert found == pytest.approx([winter, summer], abs=0.1)


def test_steps_by_the_sun_may_be_written_from_the_evening_on():
    assert hours_on(
        read(x=steps(("22:00", False), ("sunrise", True))), "2027-12-21", BERLIN
    ) == pytest.approx(13.75, abs=0.05)


def test_code_sees_a_time_by_the_sun_as_that_days_clock_time():
    assert read(x="sunset - 30 min").for_code(ms("2027-06-21 12:00")) == {"x": "21:03"}
