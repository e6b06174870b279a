"""What the pages are told."""

import trio

from holon_node.core.damage import damaged
from holon_node.core.features import Feature
from tests.kit import cluster as kit
from tests.kit.cluster import settle
from tests.node.dashboard.visitors import visitor
from tests.node.devices.setups import SOIL, armed, report


async def test_the_overview_shows_parts_elsewhere_as_far_as_it_may_observe_them(cluster):
    bed, _ = await armed(cluster, more=SOIL + 'stale_after = "1h"')
    whole, shy = await cluster.holon("greenhouse"), await cluster.holon("shy", config=SOIL)
    await whole.join((await bed.invite(allow="observe")).ticket)
    await cluster.connect(whole, shy)
    await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": 41})
    await settle(400)
    vera = await visitor(whole.machine, "vera", "view")
    seen = await vera.call("view.overview")
    assert [each["name"] for each in seen["parts"]] == ["greenhouse", "bed"] and seen["problems"] == []
    assert seen["parts"][1]["sensors"][0]["value"] == 41
    assert (await vera.call("view.chart", "greenhouse", sensor="soil", peer="bed"))[0][1] == 41
    for value in (2, 41):
        await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": value})
    await bed.history("none")
    points = await vera.call("view.chart", "greenhouse", sensor="soil", peer="bed")
    assert list(points[-1][1:]) == [21.5, 2, 41]
    assert (await vera.call("view.network"))["parts"] == [[whole.id, bed.id]]
    await bed.disarm()
    await settle(3600)
    seen = await vera.call("view.overview")
    assert seen["problems"][0]["text"] == "bed: the sensor soil has sent no reading for 1h."
    assert seen["notices"][-1]["text"] == "bed: valve only watches."
    await bed.machine.crash()
    assert (await vera.call("view.overview"))["problems"][0]["text"] == "bed: it is out of reach."


async def test_damage_that_a_check_meets_comes_before_a_warning(cluster, monkeypatch):
    def check(runtime):
        raise damaged("A page is damaged.")

    monkeypatch.setattr(kit, "FEATURES", [*kit.FEATURES, Feature(checks=(check,))])
    bed, _ = await armed(cluster)
    await bed.machine.node.stop_all()
    problems = (await (await visitor(bed.machine, "anna", "own")).call("view.overview"))["problems"]
    assert problems[0]["text"] == "A page is damaged." and "stopped" in problems[1]["text"]


async def test_the_overview_reads_no_more_of_a_long_history_than_of_a_short_one(cluster, monkeypatch):
    bed, _ = await armed(cluster, more=SOIL)
    anna, store, rows = await visitor(bed.machine, "anna", "own"), bed.machine.store, []
    scan = store.scan
    monkeypatch.setattr(store, "scan", lambda *a: (rows.append(row) or row for row in scan(*a)))

    async def rows_read_after(events):
        for number in range(events):
            await bed.emit("bed.noted", {"text": "dry"}, streams=["alerts"] * (number % 2))
        await settle()
        rows.clear()
        await anna.call("view.overview")
        return len(rows)

    assert 0 < await rows_read_after(30) == await rows_read_after(300)


async def test_the_page_hears_of_an_event_at_once_and_of_silence_after_a_beat(cluster):
    bed = await cluster.holon("bed")
    vera = await visitor(bed.machine, "vera", "view")
    seen, began = await vera.call("view.changes"), trio.current_time()

    async def later():
        await settle(1)
        await bed.emit("bed.noted")

    cluster.nursery.start_soon(later)
    assert await vera.call("view.changes", seen=seen) == seen + 1 and trio.current_time() - began < 2
    assert await vera.call("view.changes", seen=seen + 1) == seen + 1


async def test_a_run_is_drawn_track_by_track_as_it_goes(cluster):
    tracks = '[{ name = "a", wait_for = { delay = "10s" } }, { name = "b", wait_for = { delay = "20s" } }]'
    bed = await cluster.holon("bed", config=f'[groups.soak]\non = "bed.watered"\ntracks = {tracks}')
    vera = await visitor(bed.machine, "vera", "view")
    await bed.emit("bed.watered")
    await settle(15)
    first, second = (await vera.call("view.arrangement", "bed"))["runs"][0]["clips"]
    assert (first["track"], first["state"], second["track"], second["state"]) == (
        "a",
        "waited",
        "b",
        "waiting",
    )
    assert first["began"] < first["ended"] == second["began"] and second["ended"] is None


async def test_each_person_has_their_own_inbox(cluster):
    bed = await cluster.holon("bed")
    anna, ben = [await visitor(bed.machine, name, "operate") for name in ("anna", "ben")]
    await bed.join((await bed.machine.node.holon("anna").invite(allow="task")).ticket)
    await bed.task.offer("anna", "Open the roof?", domain="approval")
    await settle()
    assert [(await each.call("view.me"))["holons"][0]["waiting"] for each in (anna, ben)] == [1, 0]
    assert (await ben.call("view.inbox"))["questions"] == []
    (question,) = (await anna.call("view.inbox"))["questions"]
    await anna.call("approval.answer", id=question["id"], approved=True)
    assert (await bed.task.wait(question["id"])).result is True
