"""Several beds on one pump. The simulated relays and pipes are the witnesses."""

from itertools import pairwise

import pytest

from holon_node.demos.simulated_greenhouse import BEDS, FLOW, PUMP, TOTAL
from tests.kit.glasshouse import Site, booked, decisions

METERS = {"none": {}, "rate": {"meter": FLOW}, "total": {"meter": TOTAL, "counts": True}}
each_meter = pytest.mark.parametrize("meter", ["rate", "total"])


@pytest.fixture
async def site(cluster, monkeypatch):
    site = Site(cluster, monkeypatch)
    site.house.has_pump = True
    yield site
    valve_runs = sorted(run for bed in site.house.beds for run in bed.valve.runs)
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(valve_runs)), "two valves were open"
    for on, off in site.house.pump.runs:
        assert any(opened <= on and off <= closed + 1 for opened, closed in valve_runs), "against shut valves"


async def pump_and_beds(site, count, meter="none", pump=None, **answers):
    """The first bed is on the pump's machine, and the others share a second one."""
    valves = [f"bed{number}.valve" for number in (1, 2, 3)][:count]
    made = [await site.part("pump", "pump", pump=PUMP, valves=valves, **METERS[meter], **(pump or {}))]
    for number, devices in enumerate(BEDS[:count], start=1):
        beside = None if number == 2 else made[-1]
        made.append(await site.part(f"bed{number}", "irrigation", beside=beside, **devices, **answers))
    await site.live(10, every_s=5)
    return made


def dry(site, *soils):
    for bed, soil in zip(site.house.beds, soils, strict=False):
        bed.soil = soil


async def worries(holon):
    return [each.text for each in (await holon.concerns.list()).concerns if each.holon == holon.name]


async def test_three_beds_water_in_turn_the_driest_first_and_it_gets_the_last_water(site):
    pump, *beds = await pump_and_beds(site, 3, seconds=60)
    tank = await site.part("tank", "water-tank", beside=pump)
    site.house.tank_litres = 30  # 10 above the reserve. What was just drawn still counts as granted
    dry(site, 28, 26, 20)
    await site.live(240, every_s=20)
    whole, rest = [each.data["result"]["litres"] for each in await tank.history("task.completed")]
    assert [bed.litres for bed in site.house.beds] == pytest.approx([0, rest, 4], abs=0.01)
    assert 0 < rest < whole == 4
    assert site.house.beds[2].valve.runs[0] < site.house.beds[1].valve.runs[0]
    assert "none to spare" in (await decisions(beds[0]))[-1]
    assert await booked(beds[2]) == [(pytest.approx(4, abs=0.05), "estimated")]
    assert (await decisions(pump))[0] == "Pumped for bed3 for 60 s."
    assert not (await pump.task.list(open=True)).tasks


@pytest.mark.slow
async def test_one_bed_is_watered_while_the_other_soaks(site):
    _, *beds = await pump_and_beds(site, 2, seconds=60, cycle=30, cycle_soak="1m")
    dry(site, 20, 25)
    await site.live(240, every_s=20)
    order = sorted((run, number) for number, bed in enumerate(site.house.beds) for run in bed.valve.runs)
    assert [number for _, number in order] == [0, 1, 0, 1]
    assert [await booked(bed) for bed in beds] == [[(pytest.approx(4, abs=0.05), "estimated")]] * 2


@each_meter
@pytest.mark.parametrize(("flow", "litres"), [(3, 3), (8, 4)])
@pytest.mark.slow
async def test_a_meter_books_what_really_flowed_and_stops_at_what_was_agreed(site, meter, flow, litres):
    pump, bed = await pump_and_beds(site, 1, meter, seconds=60)
    site.house.litres_a_minute = flow
    dry(site, 20)
    await site.live(91, every_s=7)
    assert site.house.beds[0].litres == pytest.approx(litres, rel=0.08)
    assert await booked(bed) == [(pytest.approx(site.house.beds[0].litres, rel=0.03), "metered")]
    assert (await decisions(bed))[-1].endswith("(metered).") and not await worries(pump)


@each_meter
@pytest.mark.slow
async def test_no_flow_stops_the_pump_and_is_a_concern_until_water_flows_again(site, meter):
    pump, bed = await pump_and_beds(site, 1, meter, seconds=60, soak="1m", look_every="1m")
    site.house.pipe_is_clear = False
    dry(site, 20)
    await site.live(60, every_s=10)
    assert [round(off - on) for on, off in site.house.pump.runs] == [30]
    assert (await decisions(bed))[-1] == "No water this time: the meter showed no flow for 30 s."
    assert await worries(pump) == ["it stopped pumping for bed1: the meter showed no flow for 30 s."]
    site.house.pipe_is_clear = True
    await site.live(220, every_s=10)
    assert len(await booked(bed)) == 1 and not await worries(pump)


@each_meter
@pytest.mark.slow
async def test_a_silent_meter_stops_the_pump_and_its_litres_are_not_called_metered(site, meter):
    pump, bed = await pump_and_beds(site, 1, meter, {"no_flow_after": 15})
    dry(site, 20)
    await site.live(60, every_s=60)
    assert await booked(bed) == [(pytest.approx(1, abs=0.05), "estimated")]
    assert "the meter was silent" in (await worries(pump))[0]


@pytest.mark.slow
async def test_a_meter_that_is_reset_in_a_turn_still_counts(site):
    _, bed = await pump_and_beds(site, 1, "total", seconds=30)
    dry(site, 20)
    await site.live(20, every_s=5)
    site.house.metered_litres = 0
    await site.live(30, every_s=5)
    assert await booked(bed) == [(pytest.approx(site.house.beds[0].litres, abs=0.3), "metered")]


@pytest.mark.slow
async def test_a_burst_pipe_stops_the_pump(site):
    pump, _ = await pump_and_beds(site, 1, "rate", {"most_flow": 6, "no_flow_after": 10})
    site.house.litres_a_minute = 9
    dry(site, 20)
    await site.live(40, every_s=5)
    assert site.house.beds[0].litres < 3 and "9.0 L/min, which is more than 6" in (await worries(pump))[0]


@each_meter
@pytest.mark.slow
async def test_flow_with_every_valve_shut_is_a_leak_and_a_watering_is_not(site, meter):
    pump, _ = await pump_and_beds(site, 1, meter, seconds=60)
    dry(site, 28)
    await site.live(600, every_s=20)
    assert site.watered() and not await pump.history("concern.opened")
    site.house.leak = 0.8
    await site.live(600, every_s=20)
    assert await worries(pump) == [
        "there is a leak: 0.8 L/min flowed with the pump off and every valve shut."
    ]
    assert (await pump.machine.node.health()).state == "attention"
    site.house.leak = 0
    await site.live(480, every_s=20)
    assert not await worries(pump) and not await pump.run.list(open=True)


async def test_a_valve_that_is_closed_by_hand_stops_the_pump_and_only_that_time_is_booked(site):
    _, bed = await pump_and_beds(site, 1)
    dry(site, 20)
    await site.live(11, every_s=11)
    await bed.outputs.off("valve")
    await site.live(20, every_s=10)
    assert await booked(bed) == [(pytest.approx(0.4, abs=0.06), "estimated")]
    assert "stopped early" in (await decisions(bed))[-1]


@pytest.mark.parametrize(("victim", "meter"), [(0, "total"), (0, "none"), (2, "rate")])
@pytest.mark.slow
async def test_the_turns_go_on_after_a_machine_is_killed_in_the_middle_of_one(site, victim, meter):
    made = await pump_and_beds(site, 2, meter, seconds=40)
    dry(site, 25, 20)
    await site.live(20, every_s=5)
    await made[victim].machine.crash()
    await site.live(20, every_s=5)
    await made[victim].machine.start()
    await site.live(120, every_s=10)
    later, cut_short = site.house.beds[:2]
    assert later.litres == pytest.approx(2.67, abs=0.2) and await decisions(made[0])
    ((litres, measured),) = await booked(made[2])
    if meter == "none":
        assert measured == "estimated" and "may have been less" in (await decisions(made[2]))[-1]
        assert cut_short.litres <= litres <= 2.67
    else:
        assert (litres, measured) == (pytest.approx(cut_short.litres, abs=0.2), "metered")


@pytest.mark.slow
async def test_a_bed_that_gets_no_turn_says_why_and_keeps_its_valve_shut(site):
    pump, bed = await pump_and_beds(site, 1)
    stranger = await site.part("bed2", "irrigation", beside=pump, **BEDS[1])
    await pump.disarm()
    dry(site, 20, 20)
    await site.live(30, every_s=10)
    assert "pump refuses: it is not armed" in (await worries(bed))[0]
    assert "bed2.valve is not in its while_open" in (await decisions(stranger))[-1]
    assert not any(each.valve.runs or each.valve.since for each in site.house.beds)


@pytest.mark.slow
async def test_a_rate_that_goes_silent_in_a_turn_stops_the_pump(site):
    pump, _ = await pump_and_beds(site, 1, "rate", {"no_flow_after": 15}, seconds=120)
    dry(site, 20)
    await site.live(15, every_s=5)
    await site.live(60, every_s=60)
    ((on, off),) = site.house.pump.runs
    assert off - on < 35 and "the meter was silent" in (await worries(pump))[0]


@pytest.mark.slow
async def test_a_meter_that_was_stale_as_the_turn_began_is_read_once_it_reports(site):
    pump, _ = await pump_and_beds(site, 1, "rate", {"stale_after": "20s"}, seconds=120)
    site.house.pipe_is_clear = False
    publish = site.house._publish
    site.house._publish = lambda topic, text: (
        (site.house.pump.since or "flow" not in topic) and publish(topic, text)
    )
    await site.live(30, every_s=5)
    dry(site, 20)
    await site.live(60, every_s=5)
    assert "it stopped pumping for bed1: the meter showed no flow for 30 s." in await worries(pump)


@pytest.mark.slow
async def test_a_total_that_reports_only_changes_neither_overpours_nor_books_too_little(site, monkeypatch):
    monkeypatch.setitem(METERS, "total", {"meter": f"{TOTAL} reports=changes", "counts": True})
    _, bed = await pump_and_beds(site, 1, "total", seconds=60)
    site.house._publish("pump/status", "online")
    site.house.litres_a_minute = 8
    dry(site, 20)
    await site.live(117, every_s=13)
    assert site.house.beds[0].litres == pytest.approx(4, rel=0.12)
    assert await booked(bed) == [(pytest.approx(site.house.beds[0].litres, rel=0.03), "metered")]


@pytest.mark.slow
async def test_a_turn_whose_pump_gives_no_result_is_a_concern(site):
    pump, _, bed = await pump_and_beds(site, 2, seconds=40)
    dry(site, 50, 20)
    await site.live(10, every_s=5)
    await pump.machine.crash()
    await site.live(160, every_s=10)
    assert any("the pump gave no result" in each for each in await worries(bed))
