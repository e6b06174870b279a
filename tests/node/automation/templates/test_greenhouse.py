"""The shipped templates with their own defaults, against the simulated greenhouse."""

from datetime import datetime
from itertools import pairwise

import pytest

from tests.kit.cluster import settle
from tests.kit.glasshouse import Site, decisions
from tests.kit.groups import code, emit, group
from tests.node.dashboard.visitors import visitor

WET_DAY = """from holon import function
@function(effect="read")
def outlook(latitude: float, longitude: float, server: str) -> dict[str, float]:
    "A wet day."
    return {"rain_mm": 9, "evaporation_mm": 1}
"""


@pytest.fixture
async def site(cluster, monkeypatch):
    return Site(cluster, monkeypatch)


async def test_a_bed_alone_only_watches_until_it_is_armed_and_then_waters_once(site):
    bed = await site.part("bed", "irrigation", arm=False)
    site.house.soil = 25
    await site.live(1200)
    (said,) = await decisions(bed)
    assert "not armed" in said and not site.watered()
    await bed.arm()
    await site.live(600)
    assert site.watered() == [180]
    await site.live(3600, every_s=300)
    assert site.watered() == [180] and "12 litres from the mains" in (await decisions(bed))[-1]


@pytest.mark.parametrize(
    ("litres", "watered", "words"),
    [
        (160, [180], "12 litres from tank"),
        (50, [90], "6 litres from tank"),
        (23, [45], "3 litres"),
        (15, [], "none to spare"),
    ],
)
async def test_the_tank_grants_counters_or_refuses(site, litres, watered, words):
    await site.part("tank", "water-tank")
    bed = await site.part("bed", "irrigation")
    site.house.tank_litres = litres
    await site.live(60)
    site.house.soil = 25
    await site.live(1800)
    assert site.watered() == watered and words in (await decisions(bed))[-1]


async def test_the_tank_counts_what_it_has_granted_and_refuses_nonsense(site):
    tank, bed = await site.part("tank", "water-tank"), await site.part("bed", "irrigation")
    await site.live(60)
    ends = []
    for wanted in ({"litres": 100}, {"litres": 100}, {"litres": -5}, "lots"):
        task = await bed.task.offer(tank.id, "Water", domain="water", input=wanted, anyway=True)
        await settle()
        ends.append(await bed.task.show(task.id))
    assert [each.state for each in ends] == ["completed", "countered", "rejected", "rejected"]
    assert ends[1].counter.input == {"litres": 40}


async def test_a_bed_whose_tank_is_silent_gets_half_and_the_late_offer_is_not_granted(site):
    tank, bed = await site.part("tank", "water-tank"), await site.part("bed", "irrigation")
    await tank.machine.crash()
    site.house.soil = 25
    await site.live(600)
    await tank.machine.start()
    await site.live(600)
    assert site.watered() == [90] and "no word from the tank" in (await decisions(bed))[-1]
    assert not await tank.history("task.completed")


async def test_one_blocked_pipe_does_not_shut_out_the_only_tank(site):
    tank = await site.part("tank", "water-tank")
    health = await site.part("health", "plant-health", wait="5m")
    bed = await site.part("bed", "irrigation", soak="6m", look_every="1m")
    site.house.soil, site.house.pipe_is_clear = 20, False
    await site.live(1500, every_s=60)
    assert (await bed.trust("tank", domain="water")).status == "paused"
    assert "without asking tank" in (await decisions(bed))[-1] and site.watered()[:3] == [180, 180, 90]
    site.house.soil, site.house.pipe_is_clear = 50, True
    await site.live(600, every_s=60)
    for part in (tank, health, bed):
        part.machine.clock.set(part.machine.clock.time_ms() + 7 * 86_400_000)
    for _ in range(2):
        site.house.soil = 25
        await site.live(720, every_s=60)
        assert "12 litres from tank" in (await decisions(bed))[-1]
    assert (await bed.choose("water")).id == tank.id


async def test_water_that_does_no_good_costs_trust_and_never_passes_the_days_limit(site):
    await site.part("tank", "water-tank")
    health = await site.part("health", "plant-health", wait="5m")
    bed = await site.part("bed", "irrigation", max_per_day="8m", soak="6m", look_every="1m")
    site.house.soil = 25
    await site.live(720, every_s=60)
    good = (await bed.trust("tank", domain="water")).score
    site.house.soil, site.house.pipe_is_clear = 12, False
    await site.live(1500, every_s=60)
    assert [each.data["verdict"] for each in await health.history("watering.judged")] == [
        "good",
        "bad",
        "bad",
    ]
    assert (await bed.trust("tank", domain="water")).score < 0.5 < good
    assert len(site.watered()) == 3 and 470 <= sum(site.watered()) <= 480
    assert "limits" in (await decisions(bed))[-1]
    assert [(each.name, each.state) for each in await bed.accountabilities.list()] == [("moist", "broken")]


def set_local_time(holon, time):
    holon.machine.clock.set(round(datetime.fromisoformat(f"2027-06-01T{time}+02:00").timestamp() * 1000))


async def test_the_vent_has_hysteresis_and_setpoints_for_day_and_night(site):
    vents = await site.part("vents", "ventilation", ramp="10m")
    site.house.cooling = 0
    set_local_time(vents, "17:00")
    states = []
    for air, seconds in ((25, 900), (27, 150), (25, 5400), (23, 900), (23, 1800), (23, 2700), (17, 900)):
        site.house.air = air
        await site.live(seconds, every_s=150)
        states.append(site.house.fan.state)
    assert states == ["OFF", "ON", "ON", "OFF", "OFF", "ON", "OFF"]  # night begins in the sixth
    assert len(site.house.fan.runs) == 2 and len(await decisions(vents)) == 4


async def test_a_vent_that_is_armed_in_the_heat_opens_at_once(site):
    vents = await site.part("vents", "ventilation")
    await vents.disarm()
    site.house.air, site.house.cooling = 30, 0
    await site.live(60)
    assert site.house.fan.state == "OFF"
    await vents.arm()
    await site.live(30)
    assert site.house.fan.state == "ON"


async def test_the_vent_does_not_chatter(site):
    await site.part("vents", "ventilation", look_every="2m")
    for number in range(20):
        site.house.air = 15 if number % 2 else 35
        await site.live(150, every_s=75)
    edges = [each for run in site.house.fan.runs for each in run]
    assert len(edges) >= 4 and all(later - earlier >= 599 for earlier, later in pairwise(edges))


async def test_the_whole_asks_its_parts_and_tells_the_worst_first(site):
    parts = {"bed": "irrigation", "tank": "water-tank", "health": "plant-health", "whole": "greenhouse"}
    _, tank, health, whole = [await site.part(*each) for each in parts.items()]
    anna = await site.part("anna")

    async def ask():
        await site.live(60)
        await anna.send("whole", "How are you doing?")
        await settle(30)
        return (await anna.texts())[-1].split("\n")

    assert await ask() == [
        "All is well.",
        "bed: soil 41 %; valve off, on for 0 s in the last day",
        "health: no watering judged yet",
        "tank: level 80 %",
    ]
    assert not [each for each in (await whole.machine.node.doctor()).findings if each.level == "problem"]
    for verdict, expected in (("bad", "It was bad."), ("good", "All is well.")):
        finding = {"verdict": verdict, "text": f"It was {verdict}."}
        await health.emit("watering.judged", finding, streams=["findings"])
        assert (await ask())[0] == expected
    site.house.probe_works = False
    await tank.machine.crash()
    first, _, third, *_ = await ask()
    assert first.startswith("bed: the sensor soil sent") and third == "tank: it is out of reach."


async def everywhere(holon):
    """The worst first, as `health` lists them. The dashboard must say the same."""
    lines = [f"{each.holon}: {each.text}" for each in (await holon.machine.node.health()).concerns]
    vera = await visitor(holon.machine, "vera", "view")
    assert [each["text"] for each in (await vera.call("view.overview"))["problems"]][: len(lines)] == lines
    return lines


async def test_a_parched_bed_a_dry_tank_and_failing_runs_come_first_on_the_pi_and_the_laptop(site):
    bed, _ = await site.part("bed", "irrigation"), await site.part("tank", "water-tank")
    whole = await site.part("whole", "greenhouse")
    broken = await bed.machine.holon("pump", config=group("prime", code("1 / 0"), on="go"))
    await whole.join((await broken.invite(allow="observe")).ticket)
    await bed.group.pause("learn")
    site.house.soil, site.house.tank_litres = 6, 0
    for _ in range(3):
        await emit(broken)
    await site.live(60)
    on_pi, on_laptop = await everywhere(bed), await everywhere(whole)
    for lines, causes in ((on_pi, ["soil"]), (on_laptop, ["soil", "level"])):
        *problems, warning = lines
        assert all(cause in " ".join(problems) for cause in (*causes, "prime has failed 3 times"))
        assert warning.startswith("bed: the group learn is paused")
    assert any("soil" in each.data["text"] for each in await whole.history(stream="alerts"))


async def test_a_group_that_is_paused_on_the_pi_is_a_concern_on_the_laptop(site):
    bed, whole = await site.part("bed", "irrigation"), await site.part("whole", "greenhouse")
    await site.live(60)
    assert (await whole.machine.node.health()).state == "fine"
    await bed.group.pause("water")
    assert await everywhere(whole) == ["bed: the group water is paused, and its events pile up."]


@pytest.mark.parametrize(("outdoors", "watered"), [(True, []), (False, [90])])
async def test_rain_counts_only_where_it_reaches_the_bed(site, outdoors, watered):
    place = {"latitude": 1, "longitude": 2, "forecast": "http://127.0.0.1:9", "outdoors": outdoors}
    bed = await site.part("bed", "irrigation", **place)
    await bed.plugin.add("forecast.py", source=WET_DAY)
    site.house.soil = 25
    await site.live(300)
    assert site.watered() == watered and ("9 mm of rain" in (await decisions(bed))[0]) == outdoors


async def test_raising_dry_below_over_the_soil_waters_the_bed_with_no_further_reading(site):
    bed = await site.part("bed", "irrigation")
    site.house.soil = 35
    await site.live(60)
    text = (await bed.config()).text
    assert not site.watered() and text.count("dry_below = 30") == 1
    await bed.apply(text.replace("dry_below = 30", "dry_below = 40"))
    await settle(200)
    assert site.watered() == [180]
