"""One bed: what it takes from a tank, what it books, and when and how it waters."""

from datetime import datetime
from itertools import pairwise

import pytest

from tests.kit.cluster import settle
from tests.kit.glasshouse import Site, booked, decisions
from tests.node.automation.templates.test_upgrades import released_templates  # noqa: F401

TANK = """
[charter]
domains = ["water"]
[partners]
irrigation = { allow = ["task:water"] }
"""


@pytest.fixture
async def site(cluster, monkeypatch):
    return Site(cluster, monkeypatch)


async def asked_by_hand(site):
    """A tank whose owner answers, and the task that a dry bed has offered it."""
    tank = await site.part("tank", "own", files={"holon.toml": TANK})
    bed = await site.part("bed", "irrigation")
    site.house.soil = 25
    await site.live(5, every_s=5)
    (task,) = (await tank.task.list()).tasks
    return tank, bed, task.id


@pytest.mark.parametrize(
    ("counters", "then", "litres", "words"),
    [
        ((3, 2, 1), "grants", 1, "1 litres from tank"),
        ((3, 2, 1), "is silent", 0.5, "no word from the tank"),
        ((3, 2, 1, 0.5), "is silent", 0, "no amount was agreed with tank"),
        ((500,), "grants", 12, "12 litres from tank"),
        (("lots",), "is silent", 0, "no amount was agreed with tank"),
    ],
)
async def test_a_bed_never_pours_more_than_was_agreed(site, counters, then, litres, words):
    tank, bed, task = await asked_by_hand(site)
    for each in counters:
        await tank.task.counter(task, input={"litres": each}, price=9)
        await settle()
    assert (await tank.task.show(task)).price == 0
    if then == "grants":
        await tank.task.accept(task)
        await tank.task.complete(task, {"litres": 1000})
    await site.live(420, every_s=60)
    assert site.house.beds[0].litres == pytest.approx(litres, abs=0.01)
    assert words in (await decisions(bed))[-1] and not (await tank.task.list(open=True)).tasks


@pytest.mark.parametrize(
    ("result", "watered", "words"),
    [
        ("12 litres", [90], "gives no number of litres"),
        ({"litres": "12"}, [90], "gives no number of litres"),
        ({"litres": -3}, [], "tank grants none"),
        (None, [], "tank refuses: the outlet is frozen"),
    ],
)
async def test_whatever_the_tank_ends_with_the_outcome_is_clear(site, result, watered, words):
    tank, bed, task = await asked_by_hand(site)
    await tank.task.accept(task)
    await (tank.task.complete(task, result) if result else tank.task.fail(task, "the outlet is frozen"))
    await site.live(240, every_s=60)
    assert site.watered() == watered and words in (await decisions(bed))[-1]


async def test_a_valve_that_is_closed_after_six_seconds_books_what_flowed_as_an_estimate(site):
    bed = await site.part("bed", "irrigation")
    site.house.soil = 25
    await site.live(6, every_s=6)
    await bed.outputs.off("valve")
    await site.live(60)
    assert await booked(bed) == [(pytest.approx(0.4, abs=0.01), "estimated")]
    assert (await decisions(bed))[-1].endswith("(estimated). The valve was closed early.")


async def test_a_watering_that_a_crash_cut_short_is_booked_and_not_repeated(site):
    bed = await site.part("bed", "irrigation")
    site.house.soil = 20
    await site.live(30)
    await bed.machine.crash()
    await site.live(30)
    await bed.machine.start()
    await site.live(1200, every_s=120)
    assert len(site.watered()) == 1 and 4 <= site.house.beds[0].litres < 5
    assert await booked(bed) == [(pytest.approx(site.house.beds[0].litres, abs=0.1), "estimated")]
    assert "the node stopped" in (await decisions(bed))[-1].lower()


async def test_an_unarmed_bed_says_what_it_would_have_done_within_the_days_limit(site):
    tank = await site.part("tank", "water-tank")
    bed = await site.part("bed", "irrigation", arm=False, max_per_day="4m")
    site.house.soil = 22
    await site.live(3 * 3600, every_s=300)
    first, second, third = await decisions(bed)
    assert "22 %" in first and "would have watered for 180 s, about 12.0 litres" in first
    assert "would have watered for 60 s" in second and "limits" in third
    assert not site.watered() and not await tank.history("task.offered")


@pytest.mark.slow
async def test_a_long_watering_is_split_into_equal_cycles_and_asked_for_once(site):
    tank = await site.part("tank", "water-tank")
    bed = await site.part("bed", "irrigation", seconds=600, cycle=240, cycle_soak="15m")
    site.house.soil = 25
    await site.live(3000, every_s=100)
    pauses = [later[0] - earlier[1] for earlier, later in pairwise(site.house.valve.runs)]
    assert site.watered() == [200] * 3 and pauses == pytest.approx([900, 900], abs=2)
    assert await booked(bed) == [(pytest.approx(40, abs=0.1), "estimated")]
    assert len(await tank.history("task.completed")) == 1


@pytest.mark.slow
async def test_the_tank_holds_back_what_it_granted_for_cycles_that_are_still_to_come(site):
    tank, bed = await site.part("tank", "water-tank"), await site.part("bed", "irrigation")
    await site.live(60)
    await bed.task.offer(tank.id, "Water", domain="water", input={"litres": 100, "over_s": 3600})
    await site.live(1800, every_s=300)
    second = await bed.task.offer(tank.id, "Water", domain="water", input={"litres": 100})
    await settle()
    assert (await bed.task.show(second.id)).counter.input == {"litres": 40}


@pytest.mark.slow
async def test_soak_is_a_setting_alone_and_also_follows_a_run_by_hand(site):
    bed = await site.part("bed", "irrigation", look_every="1m")
    await bed.outputs.on("valve", 10)
    site.house.soil = 20
    await site.live(900, every_s=60)
    assert site.watered() == [10] and (await bed.outputs.status("valve")).rest_s == 0
    await bed.set("soak", "10m")
    await site.live(360, every_s=60)
    assert site.watered() == [10, 180]


@pytest.mark.slow
async def test_a_bed_waters_as_its_window_opens_and_outside_it_only_if_that_is_urgent(site):
    windows = {"window_from": "6 am", "window_until": "6:20", "timezone": "Europe/Berlin"}
    windows |= {"window2_from": "23:30", "window2_until": "0:30"}
    bed = await site.part("bed", "irrigation", seconds=180, cycle=60, cycle_soak="15m", **windows)
    bed.machine.clock.set(round(datetime.fromisoformat("2027-06-01T05:00+02:00").timestamp() * 1000))
    site.house.soil = 10
    await site.live(3500, every_s=500)
    assert not await bed.history("run.started")
    await settle(200)
    assert site.watered() == [60]
    await site.live(7200, every_s=600)
    assert site.watered() == [60, 60] and "time for watering is over" in (await decisions(bed))[-1]
    await bed.set("urgent_below", 25)
    await settle(100)
    assert site.watered() == [60, 60, 60]


@pytest.mark.parametrize("released", ["irrigation", "water-tank"])
@pytest.mark.slow
async def test_a_bed_and_a_tank_agree_though_one_is_of_the_first_release(site, released_templates, released):  # noqa: F811
    for name, template in (("tank", "water-tank"), ("bed", "irrigation")):
        bed = await site.part(
            name, template, files=released_templates[template] if template == released else None
        )
    site.house.tank_litres = 50
    await site.live(60)
    site.house.soil = 25
    await site.live(300)
    assert site.watered() == [90] and "6 litres from tank" in (await decisions(bed))[-1]
