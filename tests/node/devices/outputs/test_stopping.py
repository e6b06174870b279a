"""`stop-all` and `observe` across nodes."""

import trio

from tests.kit.cluster import settle
from tests.kit.relays import Tasmota
from tests.node.devices.setups import SOIL, alerts, armed, refused, report


async def watering(cluster, allow="message,stop,observe", more=""):
    bed, relay = await armed(cluster, more=more)
    anna = await cluster.holon("anna")
    await cluster.connect(bed, anna, allow)
    await bed.outputs.on("valve", "10m")
    return anna, bed, relay


def outcomes(stopped):
    return {each.name: each.outcome for each in stopped.holons}


async def test_stop_all_makes_safe_and_disarms_here_and_at_peers_for_good(cluster):
    anna, bed, relay = await watering(cluster)
    fan = await anna.machine.holon("fan", config="[outputs.fan]\ngpio = 4")
    await fan.arm()
    await fan.outputs.on("fan", 60)
    stopped = await anna.machine.node.stop_all()
    assert stopped.ok and outcomes(stopped) == {"fan": "safe", "bed": "safe"}
    assert not relay.is_on and anna.machine.hardware.levels == {4: False}
    await settle()
    await bed.machine.restart()
    with refused("not armed"):
        await bed.outputs.on("valve", 1)
    assert await alerts(bed) == ["output.stopped"]
    assert (await bed.history("output.off"))[0].source == anna.id


async def test_stop_all_passes_a_backlog_with_both_disks_full(cluster):
    anna, bed, relay = await watering(cluster)
    bed.machine.store.full = True
    await anna.send_many("bed", [{"text": "x" * 5000}] * 600)
    anna.machine.store.full = True
    await settle()
    assert (await anna.machine.node.stop_all()).ok
    assert not relay.is_on
    assert (await anna.standing()).undelivered == 600
    assert (await anna.observe("bed")).health == "cannot-store"


async def test_stop_all_names_who_did_not_answer_confirm_or_allow_it(cluster):
    anna, _, relay = await watering(cluster)
    relay.lose_wifi()
    other = await cluster.plug(Tasmota("other"))
    closed = await cluster.holon("closed", config='[outputs.v]\ntasmota = "other"')
    away = await cluster.holon("away")
    await cluster.connect(closed, anna, "message,observe")
    await cluster.connect(away, anna, "stop")
    await closed.arm()
    await closed.outputs.on("v", 60)
    await away.machine.crash()
    stopped = await anna.machine.node.stop_all()
    assert not stopped.ok
    assert outcomes(stopped) == {"bed": "unconfirmed", "away": "no-answer", "closed": "not-allowed"}
    assert other.is_on and (await closed.outputs.status("v")).armed


async def test_a_stop_is_still_owed_to_a_device_that_returns_switched_on(cluster):
    bed, relay = await armed(cluster)
    relay.lose_wifi()
    assert not (await bed.machine.node.stop_all()).ok
    await settle(600)
    relay.switch(True)
    relay.find_wifi()
    await settle(10)
    assert not relay.is_on


async def test_a_stop_is_repeated_until_the_link_is_back(cluster):
    anna, bed, relay = await watering(cluster)
    cluster.lan.drop_wires(bed.machine.ip)
    assert (await anna.machine.node.stop_all()).ok
    assert not relay.is_on


async def test_a_stop_overtakes_an_arm_that_is_still_being_stored(cluster):
    bed, _ = await armed(cluster)
    await bed.disarm()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(bed.arm)
        await trio.sleep(0.0005)
        await bed.machine.node.stop_all()
    await settle()
    await bed.machine.restart()
    assert not (await bed.outputs.status("valve")).armed


async def test_an_observer_sees_readings_outputs_and_a_series_at_no_cost_to_the_disk(cluster):
    anna, bed, _ = await watering(cluster, more=SOIL)
    await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": 40})
    await settle(20)
    await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": 41})
    commits = [each.machine.runtime.writer.commits for each in (anna, bed)]
    sight = await anna.observe("bed", series="soil")
    assert (sight.health, sight.sensors[0].value, sight.series[0].mean) == ("ok", 41, 40)
    assert (sight.outputs[0].confirmed, round(sight.outputs[0].left_s)) == ("on", 580)
    assert [each.machine.runtime.writer.commits for each in (anna, bed)] == commits


async def test_observe_needs_its_permission_and_says_when_the_peer_is_away(cluster):
    anna, bed, _ = await watering(cluster, "stop")
    with refused("does not let anna observe"):
        await anna.observe("bed")
    await bed.machine.crash()
    with refused("does not answer"):
        await anna.observe("bed")


async def test_doctor_tells_of_a_stop_and_its_age_only_until_the_outputs_are_armed_again(cluster):
    _, bed, _ = await watering(cluster)
    await bed.machine.node.stop_all()
    await settle(600)
    assert "bed: 10 minutes ago: Stopped by the owner" in str(await bed.machine.node.doctor())
    await bed.arm()
    assert "Stopped by" not in str(await bed.machine.node.doctor())
