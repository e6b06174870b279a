"""An output that is not armed says what it would have done, within the limits that it would have had."""

from tests.kit.cluster import settle
from tests.kit.groups import code, emit, group, values
from tests.kit.relays import Tasmota
from tests.node.devices.setups import SOIL, as_code, data, refused, valve


async def unarmed(cluster, limits, more=""):
    relay = await cluster.plug(Tasmota("valve1"))
    holon = await cluster.holon("bed", config=valve(more=limits) + more)
    await settle()
    return holon, relay


async def ask_for(holon, seconds, answer):
    with refused(f"valve is not armed. {answer}"):
        await as_code(holon, "outputs.on", name="valve", seconds=seconds)


async def test_each_run_that_it_would_have_begun_is_recorded_and_none_that_its_limits_forbid(cluster):
    holon, _ = await unarmed(cluster, 'rest = "2m"\nmax_on = "90s"\nmax_per_day = "2m"')
    await ask_for(
        holon, 100, "Armed, it would not have been on for 1m40s either, since its limits leave 1m30s"
    )
    await ask_for(holon, 60, "It would have been on for 1m")
    await settle(120)
    await ask_for(holon, 60, "Armed, it would not have been on for 1m either, but rested for another 1m")
    await settle(60)
    await ask_for(holon, 60, "It would have been on for 1m")
    await settle(180)
    await ask_for(holon, 60, "Armed, it would not .* its limits leave 0")
    said = await data(holon, "output.refused", "text")
    assert said.count("valve is not armed. It would have been on for 1m.") == 2
    assert not await holon.history("output.on")


async def test_it_says_when_code_would_have_ended_the_run(cluster):
    holon, _ = await unarmed(cluster, "")
    await ask_for(holon, 300, "It would have been on for 5m")
    await settle(60)
    for _ in range(2):
        await as_code(holon, "outputs.off", name="valve")
    said = await data(holon, "output.would_rest", "text")
    assert said == ["valve is not armed. It would have returned to rest, after 1m."]


async def test_it_claims_no_run_while_a_sensor_that_it_needs_is_silent(cluster):
    holon, _ = await unarmed(cluster, 'needs = ["soil"]', SOIL)
    await ask_for(holon, 60, "Armed, it would not have been on for 1m either: valve needs the sensor soil")


async def test_code_still_catches_the_refusal_and_arming_starts_with_the_limits_unspent(cluster):
    source = (
        "try:\n    outputs.valve.on(seconds=60)\nexcept HolonError as error:\n    said = error.code\nsaid"
    )
    rule = group("water", code(source), on="go", may=["outputs.valve"])
    holon, _ = await unarmed(cluster, 'rest = "1h"\nmax_per_day = "1m"', rule)
    await emit(holon, seconds=90)
    assert await values(holon) == ["refused"]
    await holon.arm()
    await settle(5)
    assert (await as_code(holon, "outputs.on", name="valve", seconds=60)).confirmed == "on"
