"""Statistics are kept for good, by the holon's own clock, and claim only what is known."""

import csv
from datetime import datetime

import pytest
import trio

from holon_node import embed
from holon_node.devices.statistics import counting, intake
from holon_node.upkeep.moving import encryption
from holon_node.upkeep.statistics.tables import DAYS, HOURS, SUMMARY
from tests.kit.cli import InProcessCli
from tests.kit.cluster import settle
from tests.kit.homes import back_up, move, restore
from tests.kit.relays import Tasmota
from tests.node.devices.derived.test_derived import measured, sensing
from tests.node.devices.setups import HOUR, armed, cut_power, refused, report

AIR = measured("air", "°C", 'stale_after = "400d"')
DAY = 24 * HOUR


async def live(cluster, holon, values, every_s, topic="air"):
    """The machine sleeps between readings, so that a season takes no longer than its readings."""
    for value in values:
        await report(cluster, topic, str(value))
        holon.machine.clock.slept_ms += every_s * 1000 - 100


async def figures(holon, over, by, name="air", **more):
    points = (await holon.sensors.series(name, over, by=by, **more)).points
    return [(each.time.isoformat(), each.low, each.mean, each.high) for each in points]


async def used(holon, name="valve", **more):
    (total,) = (await holon.usage(names=[name], **more)).totals
    return total


async def test_a_whole_season_can_be_read_after_its_events_are_pruned(cluster):
    holon = await sensing(cluster, AIR + '[retention]\nage = "1d"')
    await live(cluster, holon, [value for day in range(120) for value in (day, day + 4)], 12 * HOUR)
    await holon.history("none")
    await settle(61)
    holon.machine.clock.slept_ms += 2 * DAY * 1000
    await settle(120)
    assert len(await holon.history("sensor.reading")) <= 1
    season = await holon.sensors.series("air", "200d")
    assert (season.by, season.unit, len(season.points)) == ("day", "°C", 120)
    assert [(each.low, each.mean, each.high) for each in season.points] == [
        (d, d + 2, d + 4) for d in range(120)
    ]
    assert (
        len(await figures(holon, "1 Year", "Hourly"))
        == len(await figures(holon, "4,5 months", "hour"))
        == 240
    )
    weeks = (await holon.sensors.series("air", "200d", by="week")).points
    assert {each.time.weekday() for each in weeks} == {0} and sum(each.count for each in weeks) == 240
    fine = await holon.sensors.series("air", "200d", by="5m")
    assert 0 < len(fine.points) <= 14 and "kept for 7 days" in fine.notes[0]


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "Asia/Kathmandu", "America/St_Johns"])
async def test_hours_and_days_begin_where_the_holons_clock_says(cluster, zone):
    offset = {"Asia/Kolkata": "+05:30", "Asia/Kathmandu": "+05:45", "America/St_Johns": "-02:30"}[zone]
    holon = await sensing(cluster, AIR, f"2027-06-01T23:50{offset}", zone)
    await live(cluster, holon, [1, 2], 20 * 60)
    assert await figures(holon, "1d", "day") == [
        (f"2027-06-01T00:00:00{offset}", 1, 1, 1),
        (f"2027-06-02T00:00:00{offset}", 2, 2, 2),
    ]
    assert [time[11:16] for time, *_ in await figures(holon, "1d", "hour")] == ["23:00", "00:00"]


async def test_a_repeated_hour_is_two_hours_of_one_day(cluster):
    holon = await sensing(cluster, AIR, "2027-10-31T00:10+02:00", "Europe/Berlin")
    await live(cluster, holon, range(26), HOUR)
    hours = await figures(holon, "2d", "hour")
    assert [time[11:] for time, *_ in hours[2:4]] == ["02:00:00+02:00", "02:00:00+01:00"]
    assert [each[1:] for each in await figures(holon, "2d", "day")] == [(0, 12, 24), (25, 25, 25)]


async def test_the_days_follow_a_change_of_time_zone_and_its_return(cluster):
    holon = await sensing(cluster, AIR)
    await live(cluster, holon, range(60), 12 * HOUR)
    await holon.apply(f'timezone = "America/New_York"\n{AIR}')
    at_once = await figures(holon, "60d", "day")
    assert [each[1:] for each in at_once[:2]] == [(0, 0, 0), (1, 1.5, 2)]
    await live(cluster, holon, [60], 60)
    await settle()
    view = holon.machine.runtime.view
    ((_, summary),) = view.scan(SUMMARY)
    assert sum(row.edition == summary.edition for _, row in view.scan(DAYS)) == len(at_once)
    assert (await figures(holon, "60d", "day"))[:-1] == at_once[:-1]
    await holon.apply(AIR)
    assert [each[1:] for each in (await figures(holon, "60d", "day"))[-2:]] == [(58, 58.5, 59), (60, 60, 60)]


@pytest.mark.parametrize("by", ["5m", "hour", "day"])
async def test_a_changed_unit_is_converted_or_left_out_and_never_mixed(cluster, by):
    holon = await sensing(cluster, AIR)
    await report(cluster, "air", "10")
    await holon.apply(AIR.replace("°C", "°F"))
    await report(cluster, "air", "70")
    assert [each[1:] for each in await figures(holon, "1h", by)] == [(50, 60, 70)]
    await holon.apply(AIR.replace("°C", "%"))
    await report(cluster, "air", "33")
    now = await holon.sensors.series("air", "1h", by=by)
    assert [(each.count, each.mean) for each in now.points] == [
        (1, 33)
    ] and "in °C are left out" in now.notes[0]
    await holon.apply("")
    assert [each[1] for each in await figures(holon, "1h", by, unit="°C")] == [10]


async def test_a_meter_counts_through_resets_jitter_and_a_crash(cluster):
    holon = await sensing(cluster, measured("water", "m³", "meter = true") + AIR)
    await live(cluster, holon, [100, 100.5, 100.499, 101, 0.25, 1], 4 * HOUR, "water")
    await holon.history("none")
    await report(cluster, "water", "2")
    await holon.machine.restart()  # which loses that reading
    await settle()
    await report(cluster, "water", "3")
    first, second = (await holon.usage()).points
    assert (first.total, first.resets, first.high, second.total, second.unit) == (2, 1, 101, 2, "m³")
    await holon.apply(measured("water", "L", "meter = true") + AIR)
    await live(cluster, holon, [3000, 3010], 60, "water")
    assert (await used(holon, "water", by="week")).total == 4010
    with refused("air is not a meter"):
        await used(holon, "air")
    with refused("Did you mean water"):
        await used(holon, "watr")


async def test_an_outputs_time_goes_to_the_days_in_which_it_passed(cluster):
    holon, _ = await armed(cluster)
    holon.machine.clock.set(round(datetime.fromisoformat("2027-06-06T23:50Z").timestamp() * 1000))
    await holon.outputs.on("valve", 60)
    await settle(480)
    await holon.outputs.on("valve", 200)
    await settle(100)
    await holon.outputs.on("valve", 200)  # a renewal is no new run
    await settle(50)
    under_way = await used(holon)
    assert (under_way.runs, round(under_way.total), round(under_way.unconfirmed_s)) == (2, 210, 0)
    await settle(200)
    for by in ("day", "week"):  # that is a Sunday night
        days = [(e.runs, round(e.total), round(e.unconfirmed_s)) for e in (await holon.usage(by=by)).points]
        assert days == [(2, 180, 0), (0, 180, 0)]
    total = await used(holon)
    assert [round(each) for each in (total.low, total.mean, total.high)] == [60, 180, 300]


async def test_time_on_that_no_device_confirmed_is_marked(cluster):
    holon = await cluster.holon("bed", config='[outputs.valve]\ntopic = "blind"')
    await settle()
    await holon.arm()
    await settle(20)
    await holon.outputs.on("valve", 60)
    await settle(100)
    total = await used(holon)
    assert total.runs == 1 and 60 <= total.unconfirmed_s == total.total < 65


@pytest.mark.parametrize("ending", ["crash", "power cut"])
async def test_a_run_that_the_node_did_not_see_end_counts_once_and_as_unconfirmed(cluster, ending):
    holon, _ = await armed(cluster, Tasmota)
    await holon.outputs.on("valve", 60)
    await settle(10)
    await (holon.machine.crash() if ending == "crash" else cut_power(cluster, holon.machine))
    await settle(100)
    for _ in range(2):
        await holon.machine.start()
        await settle(30)
        total = await used(holon)
        assert total.runs == 1 and total.unconfirmed_s == total.total == pytest.approx(60, abs=3)
        await holon.machine.crash()


async def test_statistics_go_with_a_backup_and_a_move(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(encryption, "MEMORY_KIB", 8)
    holon = await sensing(cluster, AIR)
    await live(cluster, holon, [1, 2, 3], DAY)
    before = await figures(holon, "9d", "day")
    file, now_ms = await back_up(holon, tmp_path / "backup"), holon.machine.clock.time_ms()
    await holon.machine.crash()
    holon = await restore(cluster, holon, file)
    holon.machine.clock.set(now_ms)
    await holon.recover()
    assert len(before) == 3 and await figures(holon, "9d", "day") == before
    (elsewhere := await cluster.machine()).clock.set(holon.machine.clock.time_ms())
    holon = await move(holon, elsewhere)
    await settle()
    await report(cluster, "air", "4")
    assert await figures(holon, "9d", "day") == [*before, ("2027-06-04T00:00:00+00:00", 4, 4, 4)]


async def test_readings_of_a_version_without_statistics_are_counted_once_before_they_are_pruned(
    cluster, monkeypatch
):
    with monkeypatch.context() as older:
        older.setattr(counting, "count", lambda step, entry: None)
        holon = await sensing(cluster, AIR)
        await live(cluster, holon, range(30), 8 * HOUR)
        await holon.apply(AIR + '[retention]\nsize = "1MiB"\nage = "1h"')
        await holon.machine.stop()
    monkeypatch.setattr(intake, "_EVENTS_AT_ONCE", 4)
    monkeypatch.setattr(intake, "_EVENTS_A_COMMIT", 4)
    monkeypatch.setattr(intake, "_PAUSE_S", 100)
    await holon.machine.start()
    for _ in range(2):
        await settle(150)
        holon.machine.clock.slept_ms += 2 * HOUR * 1000
        await settle(61)
        await holon.machine.restart()
    assert "still being taken in" in (await holon.sensors.series("air", "30d")).notes[0]
    await settle()
    await report(cluster, "air", "99")
    await settle(700)
    holon.machine.clock.slept_ms += 2 * HOUR * 1000
    await settle(120)
    days = await holon.sensors.series("air", "30d", by="day")
    assert [(each.count, each.mean) for each in days.points] == [
        *((3, 3 * d + 1) for d in range(10)),
        (1, 99),
    ]
    assert not days.notes and len(await holon.history("sensor.reading")) <= 1


async def test_damaged_statistics_cost_no_reading_and_a_damaged_day_is_summed_again(cluster):
    holon = await sensing(cluster, AIR)
    await live(cluster, holon, [1, 3], 60)
    before, tables = await figures(holon, "1d", "day"), holon.machine.store.tables
    tables[DAYS.name] = dict.fromkeys(tables[DAYS.name], b"\xff")
    assert await figures(holon, "1d", "day") == before
    tables[HOURS.name] = dict.fromkeys(tables[HOURS.name], b"\xff")
    await report(cluster, "air", "5")
    assert len(await holon.history("sensor.reading")) == 3


@pytest.mark.slow
def test_the_commands_print_tables_csv_and_json_with_the_node_stopped(tmp_path):
    tables = '[sensors.water]\nmanual = true\nmeter = true\nunit = "=L"\n'
    (tmp_path / "holon.toml").write_text(f'timezone = "Asia/Kolkata"\n{tables}')

    async def measure():
        async with embed(tmp_path / "home", listen="/ip4/127.0.0.1/tcp/0", mdns=False) as node:
            for value in (5, 12):
                await node.holon().sensors.add("water", value)

    with InProcessCli(tmp_path / "home") as cli:
        cli.run("new", "bed", "--from", tmp_path)
        trio.run(measure)
        points = cli.json("sensors", "series", "Water", "--last", "1 week", "--by", "week")["points"]
        assert (points[0]["low"], points[-1]["high"]) == (5, 12) and "mean" in points[0]
        assert "12 =L" in cli.run("sensors", "series", "water").stdout
        rows = list(csv.DictReader(cli.run("usage", "--csv").stdout.splitlines()))
        assert sum(float(row["total"]) for row in rows) == 7
        assert (rows[0]["time"][10:], rows[0]["unit"]) == ("T00:00:00+05:30", "'=L")
        assert "Did you mean water?" in cli.run("sensors", "series", "watr", status=1).stderr
        cli.run("usage", "--csv", "--json", status=2)
