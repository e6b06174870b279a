"""A concern opens, lasts and closes, and every reader says the same."""

import pytest

from holon_node import HolonError
from holon_node.core.concerns import Concern, Watch
from holon_node.core.features import Feature
from holon_node.devices.stations import Stations
from tests.kit import cluster as kit
from tests.kit.cluster import settle
from tests.kit.groups import code, emit, group
from tests.node.devices.setups import SOIL, armed, as_code, report
from tests.node.upkeep.alerts.test_alerts import HOOK
from tests.node.upkeep.health.setups import PAUSED, WATER, listed, recorded

FINE = ("fine", [])


async def test_a_concern_is_told_once_survives_a_restart_and_closes_by_itself(cluster, phone):
    bed = await cluster.holon("bed", config=HOOK + WATER)
    assert await listed(bed) == FINE
    await bed.group.pause("water")
    assert await listed(bed) == ("attention", [f"bed: {PAUSED}"])
    (before,) = (await bed.machine.node.health()).concerns
    await settle(600)
    await bed.machine.restart()
    await settle(600)
    assert (await bed.machine.node.health()).concerns == (before,)
    await bed.group.resume("water")
    assert await listed(bed) == FINE
    await settle(70)
    assert phone.texts == [PAUSED.capitalize(), f"Over after 20 minutes: {PAUSED}"]


@pytest.mark.parametrize("period_s", [3, 45, 400])
async def test_a_concern_that_comes_and_goes_for_hours_costs_at_most_four_events(cluster, period_s):
    bed = await cluster.holon("bed", config=WATER)
    for _ in range(25):
        for change in (bed.group.pause, bed.group.resume):
            await change("water")
            await settle(period_s)
    await settle(3700)
    assert await recorded(bed) == ["opened", "closed"] * {3: 0, 45: 1, 400: 2}[period_s]


async def test_an_acknowledged_concern_goes_last_and_stays_open_until_it_ends(cluster):
    bed = await cluster.holon("bed", config=WATER + WATER.replace("water", "feed"))
    node = bed.machine.node
    await bed.group.pause("water")
    await settle(20)
    await bed.group.pause("feed")
    first, _ = (await node.health()).concerns
    await node.acknowledge(f"[{first.id.upper()}]")
    await bed.machine.restart()
    report = await node.health()
    assert report.state == "attention"
    assert [(each.key, each.acknowledged) for each in report.concerns] == [
        ("paused:feed", False),
        ("paused:water", True),
    ]
    await bed.group.resume("water")
    await settle(70)
    with pytest.raises(HolonError, match="No open concern"):
        await node.acknowledge(first.id)
    await bed.group.pause("water")
    assert not any(each.acknowledged for each in (await node.health()).concerns)


async def test_a_group_that_keeps_failing_is_a_problem_until_a_run_completes(cluster):
    bed = await cluster.holon("bed", config=group("water", code("1 / event.data.n"), on="go"))
    await emit(bed, n=0)
    assert await listed(bed) == FINE and len((await bed.machine.node.health()).notices) == 1
    for _ in range(2):
        await emit(bed, n=0)
    (failing,) = (await bed.machine.node.health()).concerns
    assert failing.text == "the group water has failed 3 times in a row, last in its track work."
    assert "ZeroDivisionError" in failing.detail
    assert "ZeroDivisionError" not in repr(await as_code(bed, "concerns.list"))
    await emit(bed, n=1)
    assert await listed(bed) == FINE


async def test_an_alert_that_a_reading_caused_stands_while_the_reading_does(cluster):
    trigger = {"type": "sensor.reading", "where": {"sensor": "soil", "value": {"below": 15}}}
    tell = code('emit("bed.parched", {"text": "Dry."}, streams=["alerts"])')
    bed = await cluster.holon(
        "bed", config=SOIL + group("worry", tell, on=trigger, rest="6h", writes=["alerts"])
    )
    await settle()
    assert await listed(bed) == ("unknown", ["bed: the sensor soil has sent no reading yet."])
    for moisture, expected in ((6, ["bed: the alert bed.parched stands: soil reads 6 %."]), (40, [])):
        await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": moisture})
        await settle(5)
        assert (await listed(bed))[1] == expected


async def test_a_probe_that_fails_gives_no_all_clear_for_the_alert_that_it_caused(cluster, phone):
    trigger = {"type": "sensor.reading", "where": {"sensor": "soil", "value": {"below": 15}}}
    tell = code('emit("bed.parched", {"text": "Dry."}, streams=["alerts"])')
    worry = group("worry", tell, on=trigger, rest="6h", writes=["alerts"])
    bed = await cluster.holon("bed", config=f'{HOOK}{SOIL}stale_after = "1h"\n{worry}')
    await settle()
    await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": 6})
    await settle(3 * 3600)
    assert "bed: the alert bed.parched may still stand: soil last read 6 %." in (await listed(bed))[1]
    assert not any("Over after" in each for each in phone.texts)
    await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": 40})
    await settle(1800)
    assert any("Over after" in each and "bed.parched" in each for each in phone.texts)


async def test_a_check_that_crashes_does_not_declare_its_concerns_over(cluster, monkeypatch, caplog):
    leaks = [Concern("leak", "problem", "it leaks.", "Mend it.")]
    watch = Watch(lambda scope: list(leaks))
    monkeypatch.setattr(kit, "FEATURES", [Feature(concerns=(watch,)), *kit.FEATURES])
    bed = await cluster.holon("bed")
    await settle(700)
    leaks = None
    await settle(1800)
    assert await recorded(bed) == ["opened", "opened"]
    leaks = []
    await settle(1800)
    assert await recorded(bed) == ["opened", "opened", "closed", "closed"]
    assert "TypeError" in caplog.text
    caplog.clear()


async def test_acknowledging_one_refusal_of_a_broker_does_not_acknowledge_the_next(cluster):
    bed, _ = await armed(cluster)
    node = bed.machine.node
    (connection,) = bed.machine.runtime.part(Stations).of[bed.id].board.connections.values()
    connection.refused_publishes["b"] = "the broker refuses b"
    (first,) = (await node.health()).concerns
    await node.acknowledge(first.id)
    connection.refused_publishes["a"] = "the broker refuses a"
    acknowledged = {each.text: each.acknowledged for each in (await node.health()).concerns}
    assert acknowledged == {"the broker refuses a.": False, "the broker refuses b.": True}


async def test_stop_all_is_a_concern_until_the_outputs_are_armed_and_mere_watching_is_not(cluster):
    bed, _ = await armed(cluster)
    await bed.machine.node.stop_all()
    assert await listed(bed) == (
        "attention",
        ["bed: it was stopped by the owner, so nothing switches valve."],
    )
    await bed.arm()
    await bed.disarm()
    await settle()
    assert await listed(bed) == FINE
    texts = [each.text for each in (await bed.machine.node.doctor()).findings]
    assert "bed: valve only watches." in texts and not any("well" in each for each in texts)


async def test_a_feature_that_cannot_say_what_is_wrong_does_not_pass_for_fine(cluster, monkeypatch, caplog):
    monkeypatch.setattr(kit, "FEATURES", [Feature(concerns=(Watch(lambda scope: 1 / 0),)), *kit.FEATURES])
    bed = await cluster.holon("bed")
    assert (await listed(bed))[0] == "unknown" and "ZeroDivisionError" in caplog.text
    caplog.clear()
