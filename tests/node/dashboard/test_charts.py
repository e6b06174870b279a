"""The data of the Charts page."""

import csv
import io
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from holon_node.core.operations import Call
from holon_node.devices import remote
from holon_node.upkeep.holons import past_configs
from holon_protocol import devices
from tests.browser.season import DAY_MS, HOUR_MS, fill
from tests.kit.cluster import settle
from tests.node.dashboard.visitors import visitor
from tests.node.devices.setups import armed, report

BERLIN = 'timezone = "Europe/Berlin"\n'
AIR = '[sensors.air]\ntopic = "air"\nunit = "°C"\n'
TIED = f"""{AIR}
[settings]
cold = 5
hidden = 31.5
[controls]
cold = {{ label = "Heat below", unit = "°C" }}
[accountabilities.mild]
sensor = "air"
above = 2.25
below = {{ setting = "hidden" }}
[groups.heat]
on = {{ type = "sensor.reading", where = {{ sensor = "air", value = {{ below = {{ setting = "cold" }} }} }} }}
tracks = [{{ name = "wait", wait_for = {{ delay = "1s" }} }}]
"""


def at(text, zone="Europe/Berlin"):
    return round(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).timestamp() * 1000)


async def made(cluster, when, config, name="house"):
    machine = await cluster.machine()
    machine.clock.set(at(when))
    return await machine.holon(name, config=config)


async def chart(holon, role="own", sensor="air", **asked):
    person = await visitor(holon.machine, role, role)
    return await person.call("view.sensor_chart", holon.name, sensor=sensor, **asked)


def points(found, curve=0):
    """Each by the start of its cell: its readings, mean, low and high."""
    edges = (found["curves"][curve]["grid"] or found["grid"])["edges"]
    return {edges[cell]: tuple(values) for cell, *values in found["curves"][curve]["points"]}


def levels(found):
    return {each["label"]: [tuple(level) for level in each["levels"]] for each in found["setpoints"]}


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


async def test_each_span_has_the_true_low_and_high_and_leaves_gaps_empty(cluster):
    house = await made(cluster, "2027-01-15 12:01", BERLIN + AIR)
    await fill(house, {("air", "°C"): [(at("2027-01-11 08:00"), 9)]}, {})
    await settle()
    for value in (18, 18, -2, 18):
        await report(cluster, "air", str(value))
    now = (4, 13, -2, 18)
    day, week, season = [await chart(house, span=each) for each in ("day", "week", "season")]
    assert points(day) == {at("2027-01-15 12:00"): now} and len(day["grid"]["edges"]) == 301
    assert points(week) == {at("2027-01-11 08:00"): (1, 9, 9, 9), at("2027-01-15 12:00"): now}
    assert points(season) == {at("2027-01-11"): (1, 9, 9, 9), at("2027-01-15"): now}
    assert points(await chart(house, until="2027-01-11")) == {at("2027-01-11 08:00"): (1, 9, 9, 9)}
    for until in ("2027-01-12", "0001-01-01"):
        assert not points(await chart(house, until=until, before=until < "1"))
    assert points(await chart(house, until="9999-12-31")) == points(day)


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Berlin", "2026-10-25", 25),
        ("Europe/Berlin", "2026-03-29", 23),
        ("America/Santiago", "2026-09-06", 23),  # it begins at 01:00
        ("Asia/Kolkata", "2026-10-25", 24),
    ],
)
async def test_a_day_follows_the_holons_clocks_and_is_compared_by_time_of_day(cluster, zone, day, hours):
    house = await made(cluster, "2027-01-15 12:00", f'timezone = "{zone}"\n{AIR}')
    noon = at(f"{day} 12:00", zone)
    times = range(noon - 72 * HOUR_MS, noon + 72 * HOUR_MS, HOUR_MS)
    hour_of = {each: datetime.fromtimestamp(each / 1000, ZoneInfo(zone)).hour for each in times}
    await fill(house, {("air", "°C"): list(hour_of.items())}, {})
    found = await chart(house, until=day, before=True)
    assert len(points(found)) == hours and len(points(found, 1)) == 24
    edges, earlier = found["grid"]["edges"], found["curves"][1]
    placed = [(earlier["places"][cell], mean) for cell, _, mean, *_ in earlier["points"]]
    assert [hour_of[edges[place]] == mean for place, mean in placed if place is not None] == [True] * min(
        24, hours
    )
    season = await chart(house, span="season", until=day, before=True)
    assert (
        points(season)[edges[0]][0] == hours
        and season["curves"][1]["grid"]["edges"][-1] == season["grid"]["edges"][0]
    )


async def test_setpoints_are_as_they_were_and_each_role_sees_only_what_it_may(cluster):
    house = await made(cluster, "2027-01-10 00:00", BERLIN + TIED)
    born = (await house.history("config.changed"))[0].time.timestamp() * 1000
    house.machine.clock.set(changed := at("2027-01-13 09:30"))
    await house.set("cold", 8)
    house.machine.clock.set(at("2027-01-15 12:00"))
    heat = {"Heat below": [(born, 5, 5), (changed, 8, 8)]}
    others = {"Meant to stay above": [(born, 2.25, 2.25)], "hidden": [(born, 31.5, 31.5)]}
    assert levels(await chart(house, span="week")) == heat | others
    assert levels(await chart(house, "operate", span="week")) == heat
    assert levels(await chart(house, "operate", until="2027-01-11")) == {
        "Heat below": [(at("2027-01-11"), 5, 5)]
    }
    assert not levels(await chart(house, until="2027-01-09"))
    assert not levels(await chart(house, "view", span="week"))
    assert "setpoint" not in await chart(house, "view", as_csv=True)
    assert "31.5" not in await chart(house, "operate", as_csv=True)

    await house.apply(BERLIN + TIED.replace("°C", "°F").replace("cold = 5", "cold = 50"))
    await settle()
    assert [low for _, low, _ in levels(await chart(house, span="week"))["Heat below"]] == [41, 46.4, 50]


async def test_a_setpoint_from_before_the_changes_that_are_undone_is_not_guessed(cluster, monkeypatch):
    monkeypatch.setattr(past_configs, "CHANGES", 2)
    house = await made(cluster, "2027-01-10 00:00", BERLIN + TIED)
    for day in (11, 12, 13):
        house.machine.clock.set(at(f"2027-01-{day}"))
        await house.set("cold", day)
    await settle()
    assert levels(await chart(house, "operate", span="week")) == {
        "Heat below": [(at("2027-01-12"), 12, 12), (at("2027-01-13"), 13, 13)]
    }


async def test_a_chart_that_was_opened_before_the_clock_was_set_leaves_the_setpoints_past_right(cluster):
    house = await made(cluster, "2027-01-10 00:00", BERLIN + TIED)
    house.machine.clock.set(changed := at("2027-01-13"))
    await house.set("cold", 8)
    house.machine.clock.set(at("1999-01-01"))
    assert [low for _, low, _ in levels(await chart(house))["Heat below"]] == [8]
    house.machine.clock.set(at("2027-01-15"))
    assert levels(await chart(house, span="week"))["Heat below"][1:] == [(changed, 8, 8)]


async def test_a_setpoint_that_follows_the_day_has_steps_and_over_a_season_a_range(cluster):
    steps = '[{ from = "07:00", value = { setting = "cold" } }, { from = "20:00", value = 1 }]'
    yearly = '[{ from = "1 January", value = 6 }, { from = "1 June", value = 9 }]'
    config = TIED.replace("cold = 5", f"cold = {yearly}\ntarget = {steps}")
    house = await made(
        cluster, "2026-12-20", BERLIN + config.replace("[controls]", '[controls]\ntarget.unit = "°C"')
    )
    house.machine.clock.set(at("2027-01-15 12:00"))
    assert levels(await chart(house, until="2027-01-14"))["target"] == [
        (at("2027-01-14 00:00"), 1, 1),
        (at("2027-01-14 07:00"), 6, 6),
        (at("2027-01-14 20:00"), 1, 1),
    ]
    (_, *december), january = levels(await chart(house, span="season"))["target"]
    assert december == [1, 9] and january == (at("2027-01-01"), 1, 6)


async def test_water_is_estimated_by_the_flow_of_its_day_or_measured_and_a_run_under_way_counts(cluster):
    meter = '[sensors.total]\ntopic = "total"\nunit = "m³"\nmeter = true\n'
    bed, _ = await armed(cluster, more=f"[settings]\nlitres_a_minute = 4\n{meter}")
    await report(cluster, "total", "1")
    await bed.outputs.on("valve", seconds=120)
    await settle(130)
    await report(cluster, "total", "1.007")
    await bed.history("none")
    bed.machine.clock.set(bed.machine.clock.time_ms() + DAY_MS)
    await bed.set("litres_a_minute", 10)
    await bed.outputs.on("valve", seconds=120)
    await settle(30)
    vera = await visitor(bed.machine, "vera", "view")
    found = [
        (each["name"], each["litres_are"], round(float(each["litres"])), each["runs"])
        for each in rows(await vera.call("view.usage_chart", as_csv=True))
    ]
    assert found == [
        ("valve", "estimated", 8, "1"),
        ("valve", "estimated", 5, "1"),
        ("total", "measured", 7, ""),
    ]
    (part,) = (await vera.call("view.usage_chart", "bed", output="valve"))["parts"]
    assert [each["name"] for each in part["usage"]] == ["valve"]
    (part,) = (await vera.call("view.usage_chart", "bed", output="tap"))["parts"]
    assert part["problem"] == "bed has no output called tap."


async def watched(cluster, config=BERLIN + AIR + '[outputs.fan]\ntasmota = "fan"\n', name="house"):
    """A holon in UTC that observes one on another node."""
    house, whole = (
        await made(cluster, "2027-01-15 12:00", config, name),
        await made(cluster, "2027-01-15 12:00", "", "whole"),
    )
    await cluster.connect(house, whole, allow="observe")
    times = range(at("2026-09-01"), at("2027-01-15 11:00"), 5 * HOUR_MS)
    spans = [(each, 90_000) for each in times[::3]]
    await fill(house, {("air", "°C"): [(each, each % 17) for each in times]}, {"fan": spans})
    return house, whole


async def test_a_peers_chart_is_the_one_that_its_own_node_shows_until_it_is_out_of_reach(cluster):
    house, whole = await watched(cluster)
    whole.machine.clock.set(whole.machine.clock.time_ms() + 40_000)
    for asked in ({"span": "season"}, {"span": "week", "before": True}, {}, {"until": "2026-10-25"}):
        theirs, ours = await chart(house, **asked), await chart(whole, "view", peer="house", **asked)
        assert points(ours) and ours["curves"] == theirs["curves"] and ours["grid"] == theirs["grid"]
        assert ours["runs"]["usage"][0]["totals"] and ours["runs"]["usage"] == theirs["runs"]["usage"]
    await house.machine.crash()
    for _ in ("before the link is known to be down", "after"):
        found = await chart(whole, peer="house")
        assert "house is out of reach" in found["curves"][0]["problem"] and not points(found)
        await settle(120)
    vera = await visitor(whole.machine, "vera", "view")
    assert [(x["part"], x["answers"]) for x in await vera.call("view.chart_choices")] == [("house", False)]
    assert "out of reach" in (await vera.call("view.usage_chart"))["parts"][0]["problem"]


async def test_a_peer_that_gives_no_statistics_shows_its_last_day_and_says_so(cluster, monkeypatch):
    monkeypatch.setattr(remote, "_statistics", lambda scope, asked: None)
    _, whole = await watched(cluster)
    found = await chart(whole, peer="house", span="week")
    assert len(points(found)) == 5 and min(points(found)) >= at("2027-01-14 12:00")
    (note,) = found["runs"]["notes"]
    assert "earlier version" in note and "Its fan ran for 0 min" in note and not found["runs"]["usage"]


async def test_only_a_peer_that_may_observe_gets_statistics_and_never_more_than_their_limits(cluster):
    outputs = "".join(f'[outputs.fan{n or ""}]\ntasmota = "fan{n}"\n' for n in range(10))
    house, whole = await watched(cluster, AIR + outputs)
    hourly = range(at("2026-08-01"), at("2026-09-01"), HOUR_MS)
    await fill(house, {("air", "°C"): [(each, 1) for each in hourly]}, {})

    async def ask(**span):
        question = devices.ObserveContent(series="air", statistics=devices.Span(**span))
        return (
            await remote.ask_to_observe(Call(whole.machine.runtime, whole.id).scope(), "house", question, 5)
        )[1]

    found = (await ask(by_s=3600, age_s=166 * 86400, length_s=1e300)).statistics
    assert (len(found.series), len(found.usage), found.usage_left_out) == (320, 8, 2)
    assert not (await ask(by_s=86400, age_s=1e300, length_s=1e300)).statistics.series
    assert (await ask(by_s=7, age_s=0, length_s=1)).statistics is None
    await house.allow("whole", remove="observe")
    await settle()
    found = await chart(whole, peer="house", span="season")
    assert "does not let whole observe it" in found["curves"][0]["problem"] and not points(found)


async def test_a_second_sensor_shares_the_first_ones_times_and_if_it_can_its_unit(cluster):
    house = await made(cluster, "2027-01-15 12:00", BERLIN + AIR)
    shed = await house.machine.holon("shed", config='timezone = "Asia/Kolkata"\n' + AIR.replace("°C", "°F"))
    await fill(shed, {("air", "°F"): [(when := at("2027-01-14 23:40"), 50)], ("soil", "%"): [(when, 50)]}, {})
    for sensor, unit, value in (("air", "°C", 10), ("soil", "%", 50)):
        found = await chart(house, until="2027-01-14", other={"holon": shed.id, "sensor": sensor})
        assert found["curves"][1]["unit"] == unit and points(found, 1) == {when: (1, value, value, value)}
    found = await chart(house, span="season", other={"holon": shed.id, "sensor": "air"})
    assert found["runs"]["notes"] == ["The days of shed begin at midnight in Asia/Kolkata."]


async def test_no_chart_shows_another_persons_holon(cluster):
    whole = await cluster.holon("whole", config=AIR)
    anna = await whole.machine.holon("anna", human=True, config=AIR + '[outputs.lamp]\ntasmota = "lamp"\n')
    await cluster.connect(anna, whole, allow="observe")
    ben = await visitor(whole.machine, "ben", "operate")
    for name, acting, asked in (
        ("sensor_chart", "anna", {"sensor": "air"}),
        ("sensor_chart", "whole", {"sensor": "air", "peer": "anna"}),
        ("sensor_chart", "whole", {"sensor": "air", "other": {"holon": anna.id, "sensor": "air"}}),
        ("chart", "whole", {"sensor": "air", "peer": "anna"}),
        ("usage_chart", "anna", {"output": "lamp"}),
        ("usage_chart", "whole", {"output": "lamp", "peer": "anna"}),
    ):
        assert (await ben.post(f"view.{name}", acting, **asked)).status_code in (403, 404), (name, asked)
    assert [each["part"] for each in await ben.call("view.chart_choices")] == ["whole"]
    assert not (await ben.call("view.usage_chart"))["parts"]
    assert (await chart(whole, peer="anna"))["curves"][0]["part"] == "anna"


async def test_csv_has_the_figures_of_sensors_series_and_no_formula_from_a_peer(cluster):
    house, whole = await watched(cluster, BERLIN + AIR.replace("°C", "=1+1"), name="@SUM(A1)")
    await fill(house, {("air", "=1+1"): [(at("2026-10-25 01:00") + n * HOUR_MS, -n) for n in range(4)]}, {})
    found = rows(await chart(whole, peer=house.id, until="2026-10-25", as_csv=True))
    readings = [each for each in found if each["kind"] == "sensor"]
    expected = (await house.sensors.series("air", "100d", by="hour")).points
    assert [(datetime.fromisoformat(x["time"]).astimezone(UTC), float(x["low"])) for x in readings] == [
        (each.time, each.low) for each in expected
    ]
    assert [each["time"][11:] for each in readings[1:3]] == ["02:00:00+02:00", "02:00:00+01:00"]
    assert {(each["holon"], each["unit"]) for each in readings} == {("'@SUM(A1)", "'=1+1")}


async def test_a_days_runs_have_their_true_times_where_those_explain_the_hour(cluster):
    bed, _ = await armed(cluster, more=AIR)
    clock = bed.machine.clock
    clock.set(start := at("2027-01-15 05:59", "UTC"))
    await bed.outputs.on("valve", seconds=120)
    await settle(130)
    # This hour also has a run of which the history knows nothing.
    clock.set(start + 2 * HOUR_MS - 600_000)
    await bed.outputs.on("valve", seconds=10)
    await settle(20)
    await fill(bed, {}, {"valve": [(clock.time_ms() - 300_000, 60_000)]})
    clock.set(start + 4 * HOUR_MS - 600_000)
    await bed.outputs.on("valve", seconds=120)
    await settle(30)
    (usage,) = (await chart(bed, "view"))["runs"]["usage"]
    times = [[round((each - start) / 1000) for each in run] for (run,) in usage["times"].values()]
    assert times == [[0, 60], [60, 120], [13_800, 13_830]] and len(usage["totals"]) == 4
    assert not (await chart(bed, span="week"))["runs"]["usage"][0]["times"]


async def test_a_holon_with_no_time_zone_has_the_readers_days_where_they_can_be_told(cluster):
    house, whole = await watched(
        cluster, AIR + '[outputs.fan]\ntasmota = "fan"\n[outputs.tap]\ntasmota = "tap"'
    )
    await fill(house, {}, {"tap": [(at("2027-01-13 21:00", "America/Chicago"), 60_000)]})

    async def day_of_run(holon, **asked):
        vera = await visitor(holon.machine, "vera", "view")
        text = await vera.call("view.usage_chart", holon.name, output="tap", as_csv=True, **asked)
        return [each["time"] for each in rows(text)]

    for holon, peer in ((house, None), (whole, "house")):
        assert await day_of_run(holon, peer=peer, zone="America/Chicago") == ["2027-01-13T00:00:00-06:00"]
    for asked in ({"zone": "America/Chicago", "span": "season"}, {"zone": "Asia/Kolkata"}, {"zone": "../x"}):
        assert await day_of_run(house, **asked) == ["2027-01-14T00:00:00+00:00"]
    assert (await chart(house, zone="America/Chicago"))["grid"]["zone"] == "America/Chicago"
    await house.apply(BERLIN + AIR)
    assert (await chart(house, zone="America/Chicago"))["grid"]["zone"] == "Europe/Berlin"
