"""A whole shows its parts' concerns, and says "unknown" of a part that it cannot hear."""

from itertools import pairwise

import pytest

from holon_node import HolonError
from holon_node.core.holons import Hold
from holon_node.core.operations import Call
from holon_node.peering.channels import holds
from holon_node.upkeep.health import recording
from tests.kit.cli import InProcessCli
from tests.kit.cluster import settle
from tests.kit.puppet import Puppet, of_kind
from tests.node.dashboard.visitors import visitor
from tests.node.upkeep.alerts.test_alerts import HOOK
from tests.node.upkeep.health.setups import PAUSED, WATER, listed, observes, recorded


async def test_a_part_that_dies_is_unknown_and_keeps_its_last_state_through_a_restart(cluster):
    whole, bed = await cluster.holon("whole"), await cluster.holon("bed", config=WATER)
    tank = await cluster.holon("tank")
    await observes(whole, bed, tank)
    await tank.machine.crash()
    assert await listed(whole) == ("unknown", ["tank: it is out of reach."])
    await bed.group.pause("water")
    await settle(30)
    await bed.machine.crash()
    await settle(120)
    before = await whole.machine.node.health()
    await whole.machine.restart()
    after = await whole.machine.node.health()
    for report in (before, after):
        assert {each.name: (each.state, each.last_state) for each in report.holons if not each.is_here} == {
            "bed": ("unknown", "attention"),
            "tank": ("unknown", "fine"),
        }
        last = report.concerns[-1]
        assert (last.text, last.stale) == (PAUSED, True)
        assert 120 <= (report.as_of - last.last_heard).total_seconds() <= 155
    await bed.machine.start()
    await tank.machine.start()
    await bed.group.resume("water")
    await settle(60)
    assert await listed(whole) == ("fine", [])


async def test_a_concern_climbs_through_parts_of_parts_and_ends_although_they_form_a_circle(cluster):
    ring = [await cluster.holon(name, config=WATER) for name in ("top", "house", "row", "bed")]
    for whole, part in [*pairwise(ring), (ring[3], ring[1]), (ring[3], ring[0])]:
        await observes(whole, part)
    top, *_, bed = ring
    await bed.group.pause("water")
    await settle(5)
    (concern,) = (await top.machine.node.health()).concerns
    assert (concern.holon, concern.text, concern.told_by) == ("bed", PAUSED, "house")
    await bed.group.resume("water")
    await settle(5)
    assert [await listed(each) for each in ring] == [("fine", [])] * 4
    await bed.machine.crash()
    await settle(40)
    assert await listed(top) == ("unknown", ["bed: it is out of reach."])


async def test_a_full_disk_reaches_the_whole_although_nothing_can_be_stored(cluster, phone):
    whole, bed = await cluster.holon("whole", config=HOOK), await cluster.holon("bed")
    await observes(whole, bed)
    bed.machine.store.full = True
    with pytest.raises(HolonError):
        await bed.emit("anything")
    await settle(30)
    assert phone.texts == ["bed: The latest write failed, so the node cannot store anything on its disk."]
    bed.machine.store.full = False
    await settle(70)
    assert await listed(whole) == await listed(bed) == ("fine", [])


async def test_a_concern_is_sent_once_by_the_nearest_holon_that_has_an_address(cluster, phone):
    top, whole = [await cluster.holon(name, config=HOOK) for name in ("top", "whole")]
    bed = await cluster.holon("bed", config=WATER)
    await observes(top, whole)
    await observes(whole, bed)
    await bed.group.pause("water")
    await settle(30)
    assert phone.texts == [f"bed: {PAUSED}"] and await recorded(top) == ["opened"]


async def test_a_peer_that_may_no_longer_observe_is_told_nothing(cluster):
    bed = await cluster.holon("bed", config=WATER)
    peer = await Puppet(cluster).join(bed, "observe")
    ask = peer.unnumbered("devices.observe", {"concerns": True}, {"question": bytes(16)})
    await peer.say(ask)
    assert [each.content["concerns"] for each in of_kind(await peer.listen(), "devices.observed")] == [[]]
    await bed.allow("mallory", ["message"])
    await bed.group.pause("water")
    await peer.say(ask)
    (answer,) = of_kind(await peer.listen(5), "devices.observed")
    assert answer.content["refused"] == "not-allowed" and "concerns" not in answer.content


async def test_a_parts_concerns_are_only_its_text_and_a_flood_of_them_is_bounded(cluster):
    whole = await cluster.holon("whole")
    peer = await Puppet(cluster).join(whole, "observe")
    question = None

    async def tell(concerns):
        nonlocal question
        for each in of_kind(await peer.listen(5), "devices.observe"):
            question = each.fields
        await peer.say(peer.unnumbered("devices.observed", {"health": "ok", "concerns": concerns}, question))
        await peer.listen(12)

    own = {"holon": peer.id, "name": "whole", "key": "a", "level": "grave", "age_s": 1e300}
    await tell([own | {"text": "Dry\x1b[2J\nAll \u202efine"}, own | {"holon": whole.id, "text": "Forged."}])
    shown = [each.text for each in (await whole.machine.node.doctor()).findings]
    assert "mallory: Dry [2J All fine" in shown and "Forged" not in repr(shown)
    for round in range(3):
        await tell([own | {"key": f"{round}.{n}", "level": "problem", "text": "Bad."} for n in range(64)])
    assert (await recorded(whole)).count("opened") == recording.OPENINGS_AN_HOUR


async def test_a_parts_part_that_loses_power_is_unknown_within_15_seconds(cluster):
    top, house, bed = [await cluster.holon(name) for name in ("top", "house", "bed")]
    await observes(top, house)
    await observes(house, bed)
    await settle(60)
    assert await listed(house) == ("fine", [])  # so that it was heard just now, which is the worst case
    cluster.lan.cut_off.add(bed.machine.ip)
    await settle(14)
    assert await listed(top) == ("unknown", ["bed: it does not answer."])
    cluster.lan.cut_off.clear()
    await settle(60)
    assert await listed(top) == ("fine", [])


async def test_doctor_asks_each_part_afresh(cluster):
    whole, bed = await cluster.holon("whole"), await cluster.holon("bed")
    await observes(whole, bed)
    cluster.lan.cut_off.add(bed.machine.ip)
    texts = [each.text for each in (await whole.machine.node.doctor()).findings]
    assert "bed: it does not answer." in texts and "whole is well." not in texts


async def test_a_part_that_becomes_held_is_unknown_although_nobody_asks(cluster):
    top, house, bed = [await cluster.holon(name) for name in ("top", "house", "bed")]
    await observes(top, house)
    await observes(house, bed)
    await Call(bed.machine.runtime, bed.id).decide(
        lambda step: holds.hold(step, Hold(reason="a clone", epoch=1))
    )
    await settle(14)
    assert (await listed(top))[0] == "unknown"


async def test_an_overview_is_not_fine_while_a_part_that_it_may_not_show_has_a_concern(cluster):
    anna, bed = await cluster.holon("anna", human=True), await cluster.holon("bed", config=WATER)
    await observes(anna, bed)
    vera = await visitor(anna.machine, "vera", "view")
    assert not (await vera.call("view.overview"))["problems"]
    await bed.group.pause("water")
    await settle(5)
    (problem,) = (await vera.call("view.overview"))["problems"]
    assert "cannot see has a concern" in problem["text"]


def test_doctor_calls_no_holon_of_a_stopped_node_well(tmp_path):
    node = InProcessCli(tmp_path)
    node.json("new", "bed")
    shown = node.run("doctor", status=1).stdout
    assert "not running" in shown and "well" not in shown


async def test_a_concern_that_is_over_is_not_repeated_by_another_holon_of_the_same_node(cluster):
    house, bed = await cluster.holon("house"), await cluster.holon("bed", config=WATER)
    await observes(house, bed)
    await observes(await house.machine.holon("anna"), house)
    await bed.group.pause("water")
    await settle(5)
    await bed.group.resume("water")
    assert await listed(house) == ("fine", [])
