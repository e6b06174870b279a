"""`why` names the readings that a run acted on."""

from tests.kit.cluster import settle
from tests.kit.groups import code, emit, group
from tests.kit.relays import Tasmota
from tests.node.devices.setups import SOIL, report, valve

MAY = ["sensors", "outputs.valve", "emit"]


async def bed(cluster, *tracks, **keys):
    await cluster.plug(Tasmota("valve1"))
    holon = await cluster.holon("bed", config=SOIL + valve() + group("water", *tracks, may=MAY, **keys))
    await settle()
    await holon.arm()
    for moisture in (41, 22):
        await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": moisture})
    return holon


async def readings_behind(holon, event_type):
    story = await holon.story((await holon.history(event_type))[-1].seq)
    return [(each.sensor, each.value, each.unit) for each in story.readings], story


async def test_a_scheduled_run_names_the_reading_as_soon_as_it_has_acted(cluster):
    source = "if sensors.soil.read().value < 30:\n    outputs.valve.on(seconds=60)\n    sleep(20)"
    holon = await bed(cluster, code(source, timeout="1m"), schedule={"every": "10m"})
    await settle(605)
    named, story = await readings_behind(holon, "output.on")
    assert named == [("soil", 22, "%")]
    assert story.causes[0].type == "schedule.due"
    reading = (await holon.history("sensor.reading"))[-1]
    assert (story.readings[0].seq, story.readings[0].time) == (reading.seq, reading.time)


async def test_what_an_earlier_track_read_counts_and_what_was_read_afterwards_does_not(cluster):
    act = "emit('bed.judged')\nsleep(5)\nsensors.soil.read()\nemit('bed.checked')"
    holon = await bed(cluster, code("len(sensors.list())", "look"), code(act, "act"), on="go")
    await emit(holon)
    await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": 35})
    await settle(10)
    assert (await readings_behind(holon, "bed.judged"))[0] == [("soil", 22, "%")]
    assert (await readings_behind(holon, "bed.checked"))[0] == [("soil", 35, "%")]


async def test_a_run_that_only_looks_records_no_further_event(cluster):
    holon = await bed(cluster, code("sensors.soil.read().value"), on="go")
    await emit(holon)
    assert await holon.history("run.completed") and not await holon.history("run.read")
