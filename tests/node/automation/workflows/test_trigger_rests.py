"""A subscription's own `rest`."""

from tests.kit.cluster import settle
from tests.kit.groups import emit, group, states, wait

ON = [{"type": "often", "rest": {"setting": "pause"}}, {"type": "also", "rest": "1h"}, "urgent"]
CONFIG = 'settings.pause = "10m"\n' + group("g", wait(delay="0.1s"), on=ON, schedule={"every": "25m"})


async def test_a_resting_subscription_holds_back_no_other_and_outlasts_a_restart(holon):
    await holon.apply(CONFIG)
    counts = []
    for each in ("often", "often", "urgent", "urgent", "also", "also"):
        await emit(holon, each)
        counts.append(len(await states(holon)))
    assert counts == [1, 1, 2, 3, 4, 4]
    assert "resting for 10m" in (await holon.history("run.skipped"))[0].data["text"]
    await holon.machine.restart()
    await emit(holon, "often", seconds=600)
    assert len(await states(holon)) == 4
    await emit(holon, "often", seconds=900)
    assert len(await states(holon)) == 6  # with the scheduled one


async def test_a_subscriptions_rest_that_has_begun_takes_the_new_length(holon):
    await holon.apply(CONFIG)
    await emit(holon, "often", seconds=90)
    await holon.set("pause", "1m")
    await emit(holon, "often")
    assert len(await states(holon)) == 2


async def test_readings_that_a_resting_subscription_would_skip_cost_no_commit(holon, cluster):
    on = {"type": "sensor.reading", "rest": "10m"}
    await holon.apply('sensors.air.topic = "air"\n' + group("g", wait(delay="0.1s"), on=on))
    commits = []
    for value in range(70):
        await settle(10)
        cluster.broker.publish("air", str(value))
        commits.append(holon.machine.runtime.writer.commits)
    assert len(await states(holon)) == 2 and commits[50] - commits[5] <= 4
