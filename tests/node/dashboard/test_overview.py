"""The Overview's concerns, its parts that are out of reach, and who stopped or switched."""

from datetime import datetime

import pytest

from holon_node.core import history
from holon_node.core.operations import Call
from holon_node.core.tables import number_key
from holon_node.dashboard import last_seen
from holon_protocol.devices import StopContent
from tests.kit.cluster import settle
from tests.node.dashboard.visitors import visitor
from tests.node.devices.setups import SOIL, alerts, armed, report

WATER = '[groups.water]\non = "bed.dry"\ntracks = [{ name = "wait", wait_for = { delay = "1s" } }]\n'


async def watched(cluster, more=SOIL):
    bed, relay = await armed(cluster, more=more)
    whole = await cluster.holon("greenhouse")
    await whole.join((await bed.invite(allow="observe,stop")).ticket)
    await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": 41})
    return whole, bed, relay


async def part(person, name):
    return next(each for each in (await person.call("view.overview"))["parts"] if each["name"] == name)


async def problems(person):
    return (await person.call("view.overview"))["problems"]


@pytest.mark.parametrize("ending", ["crash", "stop"])
async def test_a_part_that_died_unwatched_keeps_its_last_state_through_a_restart(cluster, ending):
    whole, bed, _ = await watched(cluster)
    vera = await visitor(whole.machine, "vera", "view")
    await settle(60)
    await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": 23})
    await bed.outputs.on("valve", 120)
    await settle(last_seen.ASK_EVERY_S + 1)
    await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": 25})
    await settle(last_seen.ASK_EVERY_S + 1)
    died_s = whole.machine.clock.time_ms() / 1000
    await bed.machine.crash()
    if ending == "crash":
        await settle(90)
    await getattr(whole.machine, ending)()
    await whole.machine.start()
    await settle(600)
    seen = await part(vera, "bed")
    assert (
        not seen["answers"] and seen["sensors"][0]["value"] == 25 and seen["outputs"][0]["confirmed"] == "on"
    )
    assert 0 <= died_s - datetime.fromisoformat(seen["last_seen"]).timestamp() <= last_seen.ASK_EVERY_S
    await whole.disconnect("bed")
    assert not list(whole.machine.runtime.view.scan(last_seen.SEEN))


async def test_parts_are_asked_only_for_a_dashboard_and_seldom_stored(cluster):
    whole, _, _ = await watched(cluster)
    runtime = whole.machine.runtime
    await settle(120)
    assert not list(runtime.view.scan(last_seen.SEEN))
    await visitor(whole.machine, "vera", "view")
    await settle(60)
    commits = runtime.writer.commits
    await settle(1800)
    assert 0 < runtime.writer.commits - commits <= 3


async def test_the_outage_of_a_machine_is_listed_once_without_addresses(cluster):
    whole, bed, _ = await watched(cluster)
    tank = await bed.machine.holon("tank")
    await whole.join((await tank.invite(allow="observe,stream:levels,message")).ticket)
    await whole.subscribe("tank", "levels")
    anna = await visitor(whole.machine, "anna", "own")
    await settle(5)
    assert await problems(anna) == []
    await bed.machine.crash()
    await whole.send("tank", "Are you there?")
    await settle(300)
    seen = await anna.call("view.overview")
    (outage,) = seen["problems"]
    assert outage["text"] == "bed and tank are out of reach." and outage["last_heard"] and outage["since"]
    assert "/ip4/" not in str(seen) and seen["notices"] == []
    for each in outage["ids"]:
        await anna.call("concerns.acknowledge", id=each)
    assert [each["is_acknowledged"] for each in await problems(anna)] == [True]
    line = (await anna.call("view.history", "greenhouse", type="concern.acknowledged"))["events"][0]
    assert (line["source"], line["author"]) == ("owner", "anna")


async def test_what_to_do_is_said_for_the_role_and_for_the_node_where_it_can_be_done(cluster):
    whole, bed, _ = await watched(cluster, SOIL + WATER)
    await bed.group.pause("water")
    for machine, role, fix in (
        (bed.machine, "operate", "Resume it on the Arrangement page."),
        (bed.machine, "view", "Ask the node's owner."),
        (whole.machine, "own", "On the node of bed: resume it on the Arrangement page."),
    ):
        assert [each["fix"] for each in await problems(await visitor(machine, role, role))] == [fix]


async def test_the_overview_is_fine_exactly_when_health_is(cluster):
    bed, _ = await armed(cluster)
    await bed.disarm()
    seen = await (await visitor(bed.machine, "vera", "view")).call("view.overview")
    assert (await bed.machine.node.health()).state == "fine" and seen["problems"] == []
    assert [each["text"] for each in seen["notices"]] == ["bed: valve only watches."]


async def test_a_stop_names_the_person_here_and_at_peers(cluster):
    whole, bed, _ = await watched(cluster)
    ben = await visitor(whole.machine, "ben", "operate")
    await ben.call("stop_all")
    (event,) = await bed.history("output.stopped")
    assert (event.source, event.data["by"]) == (whole.id, "ben (says 'greenhouse')")
    await whole.machine.node.stop_all()  # a repeat stops nothing more
    assert [(each["stopped_by"], each["stopped_through"]) for each in await problems(ben)] == [
        ("ben", "greenhouse")
    ]
    assert await ben.call("view.has_outputs") == {bed.id: True}
    await bed.arm()
    cleo = await visitor(bed.machine, "cleo", "operate")
    await cleo.call("stop_all")
    last = (await bed.history(stream="outputs"))[-2:]
    assert {(each.source, each.data["person"]) for each in last} == {("owner", "cleo")}
    assert [each["text"] for each in await problems(cleo)] == [
        "bed: it was stopped by cleo, so nothing switches valve."
    ]


async def test_who_stopped_outlasts_a_restart(cluster, monkeypatch):
    bed, _ = await armed(cluster, more='[outputs.spare]\ntopic = "spare/set"')
    await bed.disarm(["spare"])
    cleo = await visitor(bed.machine, "cleo", "operate")
    await cleo.call("stop_all")
    (before,) = await problems(cleo)
    await settle(100)
    monkeypatch.setattr("holon_node.devices.outputs.latch.is_set", lambda *_: True)  # the kit has no files
    await bed.machine.restart()
    await settle(5)
    assert await problems(cleo) == [before] and before["stopped_by"] == "cleo"
    assert (await part(cleo, "bed"))["were_armed"] == ["valve"]


@pytest.mark.parametrize("by", [7, "", "a\nb", "x" * 999, ["ben"]])
def test_a_name_that_cannot_be_read_does_not_prevent_a_stop(by):
    assert StopContent.parse({"by": by}).person is None


async def test_whoever_switches_or_holds_an_output_is_named(cluster):
    bed, _ = await armed(cluster)
    ben, cleo = [await visitor(bed.machine, name, "operate") for name in ("ben", "cleo")]
    await ben.call("outputs.off", "bed", name="valve", seconds="1h")
    await cleo.call("outputs.on", "bed", name="valve", seconds=5)
    assert (await part(ben, "bed"))["by_hand"] == {"valve": "cleo"}
    await settle(10)
    assert (await part(ben, "bed"))["by_hand"] == {"valve": "ben"}
    await bed.outputs.off("valve", "2h")
    await settle()
    assert (await part(ben, "bed"))["by_hand"] == {}


async def test_an_alert_of_another_holon_is_redacted_as_that_holons(cluster):
    alder, birch = await cluster.pair()
    await alder.send("birch", "Open the roof")
    await settle()
    await birch.harm.mark((await birch.history("message.received"))[0].seq)
    await settle(5)
    for name, role in (("anna", "own"), ("vera", "view")):
        (alert,) = (await (await visitor(alder.machine, name, role)).call("view.overview"))["alerts"]
        assert alert["event"]["headline"] == "birch sent a notice of harm"
        assert ("led to harm" in str(alert)) == (role == "own")


async def test_a_concern_is_one_alert_however_many_holons_here_observe_the_part(cluster):
    bed, _ = await armed(cluster)
    machine = (whole := await cluster.holon("greenhouse")).machine
    observers = [whole, await machine.holon("pump"), await bed.machine.holon("neighbour")]
    for each in observers:
        await each.join((await bed.invite(allow="observe")).ticket)
    await bed.emit("bed.frost", {"text": "Frost."}, streams=["alerts"])
    await settle(60)
    await bed.machine.node.stop_all()
    await settle(60)
    assert [await alerts(each) for each in observers] == [["concern.opened"]] * 3

    async def shown(where):
        listed = (await (await visitor(where, "anna", "own")).call("view.overview"))["alerts"]
        return [each["event"]["type"] for each in listed]

    assert await shown(machine) == ["concern.opened"]
    assert await shown(bed.machine) == ["output.stopped", "bed.frost"]


async def test_a_damaged_event_does_not_take_the_switches_away(cluster):
    bed, _ = await armed(cluster)
    ben = await visitor(bed.machine, "ben", "operate")
    await ben.call("outputs.on", "bed", name="valve", seconds=60)
    await bed.emit("bed.noted", streams=["alerts"])
    seqs = [(await bed.history(each))[0].seq for each in ("output.on", "bed.noted")]

    def spoil(step):
        for seq in seqs:
            step.put(history.EVENTS, number_key(seq), bytes(64))

    await Call(bed.machine.runtime, bed.id).decide(spoil)
    seen = await ben.call("view.overview")
    assert seen["parts"][0]["outputs"][0]["left_s"] > 0 and seen["problems"][0]["level"] == "problem"


async def test_a_workflow_that_waits_for_the_owner_wakes_for_what_is_done_on_the_page(cluster):
    group = WATER.replace('"bed.dry"', '{ type = "output.off", source = "owner" }')
    bed, _ = await armed(cluster, more=group)
    anna, first = await visitor(bed.machine, "anna", "own"), (await bed.history())[-1].seq
    for name, given in (("outputs.off", {"name": "valve", "seconds": 60}), ("disarm", {}), ("stop_all", {})):
        await anna.call("outputs.on", "bed", name="valve", seconds=60)
        await anna.call(name, "bed", **given)
        await anna.call("outputs.auto", "bed", name="valve")
        await bed.arm()
        await settle(5)
    assert len(await bed.history("run.started")) == 3
    named = [each for each in await bed.history(stream="outputs") if "person" in each.data]
    assert {(each.source, each.data["person"]) for each in named if each.seq > first} == {("owner", "anna")}
    assert {each.type[7:] for each in named} == {"off", "overridden", "disarmed", "stopped"}


async def test_an_output_that_is_safe_when_on_is_made_safe_on_a_full_disk(cluster):
    bed, relay = await armed(cluster, more='safe = "on"')
    ben = await visitor(bed.machine, "ben", "operate")
    await ben.call("outputs.off", "bed", name="valve", seconds=60)
    assert not relay.is_on
    bed.machine.store.full = True
    await ben.call("outputs.on", "bed", name="valve")
    assert relay.is_on


async def test_a_stop_names_the_peers_whose_outputs_the_page_cannot_see(cluster):
    bed, _ = await armed(cluster)
    for name, allow in (("vents", "stop"), ("tank", "observe,stop"), ("cleo", "message")):
        await bed.join((await (await cluster.holon(name)).invite(allow=allow)).ticket)
    ben = await visitor(bed.machine, "ben", "operate")
    await ben.call("stop_all")
    assert (await ben.call("view.overview"))["out_of_sight"] == ["vents"]


async def test_a_sensor_that_comes_and_goes_costs_no_more_writes(cluster):
    whole, _, _ = await watched(cluster)
    await visitor(whole.machine, "vera", "view")
    await settle(60)
    stored = list(whole.machine.runtime.view.scan(last_seen.SEEN))
    for value in (999, 40) * 3:
        await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": value})
        await settle(last_seen.ASK_EVERY_S + 1)
    assert stored and list(whole.machine.runtime.view.scan(last_seen.SEEN)) == stored


@pytest.mark.parametrize("how", ["revokes", "leaves"])
async def test_nothing_is_kept_of_a_part_that_may_no_longer_be_observed(cluster, how):
    whole, bed, _ = await watched(cluster)
    await visitor(whole.machine, "vera", "view")
    await settle(10)
    await (bed.allow("greenhouse", remove="observe") if how == "revokes" else bed.disconnect("greenhouse"))
    await settle(1)
    await whole.machine.restart()
    assert not list(whole.machine.runtime.view.scan(last_seen.SEEN))
