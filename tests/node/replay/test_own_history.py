"""Replaying a holon's own history gives the decisions that it made."""

import json
from functools import partial

import pytest
import trio

from holon_node.assembly.lifetime import running
from holon_node.core.features import features_of
from holon_node.core.operations import Call
from holon_node.replay import comparison
from holon_node.replay.own_history import read_history
from holon_node.replay.subject import subject_of
from tests.kit.cli import InProcessCli
from tests.kit.cluster import Resident, settle
from tests.kit.groups import code, emit, group
from tests.kit.relays import Tasmota
from tests.node.devices.setups import HOUR, report, valve


async def replayed(holon, sensors, span_s):
    """From the stopped node's store, and on a thread, since a replay has a trio loop of its own."""
    machine, now_ms = holon.machine, holon.machine.clock.time_ms()
    await machine.stop()

    async def call(name, **arguments):
        async with running(machine.assemble(None, None)) as runtime:
            operation = features_of(runtime).operations[name]
            return json.loads(operation.result.dump_json(await operation.run(Call(runtime), arguments)))

    def ask(name, **arguments):
        return trio.run(partial(call, name, **arguments))

    def replay():
        recording = read_history(ask, sensors, now_ms - span_s * 1000, now_ms)
        return comparison.replay(subject_of(None, ask), recording, [], compare=False, progress=lambda _: None)

    return await trio.to_thread.run_sync(replay)


def assert_same(live, decisions):
    """A real device takes a moment to answer, and the replay's takes none."""
    assert [each.type for each in decisions] == [each.type for each in live]
    for ours, theirs in zip(decisions, live, strict=True):
        assert abs((ours.time - theirs.time).total_seconds()) < 2
        assert ours.state == theirs.data.get("state")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "sensor", "output", "more"),
    [("irrigation", "soil", "valve", {}), ("ventilation", "air", "vent", {"timezone": "Europe/Berlin"})],
)
async def test_a_templates_own_day_replays_as_it_went(cluster, template, sensor, output, more):
    await cluster.plug(Tasmota("relay"))
    machine = await cluster.machine()
    answers = {sensor: "topic=probe", output: "tasmota=relay", **more}
    holon = Resident(machine, "it", (await machine.node.template.new("it", template, answers=answers)).id)
    await settle()
    usual, calling = {"soil": (36, 24), "air": (15, 28)}[sensor]
    await report(cluster, "probe", str(usual))
    await holon.arm()
    for step in range(
        25 * 6
    ):  # a reading every ten minutes, and every six hours a spell that calls for a run
        await settle(599.9)
        await report(cluster, "probe", str((calling if 20 <= step % 36 < 24 else usual) + step % 3))
    await settle(300)
    live = [each for each in await holon.history() if {"decisions", "outputs", "alerts"} & {*each.streams}]
    outcome = await replayed(holon, [sensor], 24 * HOUR)
    live = [each for each in live if each.time >= outcome.start and each.type != "output.renewed"]
    assert_same(live, outcome.decisions)
    assert outcome.outputs[0].runs == outcome.actual[0].runs >= 3
    assert outcome.outputs[0].seconds == pytest.approx(outcome.actual[0].seconds, abs=5)


async def test_a_schedules_beat_the_owners_events_and_a_sensor_that_reports_only_changes_carry_over(cluster):
    await cluster.plug(Tasmota("valve1"))
    rule = code("if sensors.door.read(max_age='1m').value:\n    outputs.valve.on(seconds=30)")
    config = '[sensors.door]\nesphome = "box/door"\nbinary = true\n' + valve()
    config += group("g", rule, on="go", schedule={"every": "50m"}, may=["sensors", "outputs.valve"])
    holon = await cluster.holon("bed", config=config)
    await settle()
    await holon.arm()
    await report(cluster, "box/status", "online")
    await report(cluster, "box/binary_sensor/door/state", "OFF")
    await settle(HOUR)
    await report(cluster, "box/binary_sensor/door/state", "ON")
    await settle(2 * HOUR)
    await emit(holon, seconds=HOUR)
    live = [each for each in await holon.history("output.*") if each.type in ("output.on", "output.off")]
    outcome = await replayed(holon, ["door"], 3 * HOUR + 1200)
    assert len(live) == 8
    assert_same(live, outcome.decisions)


def test_a_holon_with_no_sensor_replays_its_schedule(tmp_path):
    rule = group("dose", code("outputs.pump.on(seconds=10)"), schedule={"cron": "0 8 * * *"}, may=["outputs"])
    (tmp_path / "holon.toml").write_text("[outputs.pump]\ngpio = 17\n" + rule)
    (node := InProcessCli(tmp_path / "home")).run("new", "doser")
    assert "no sensors and no outputs" in node.run("replay", "--last", "3d", status=1).stderr
    report = node.json("replay", tmp_path, "--last", "3d")
    assert [each["time"][11:16] for each in report["decisions"] if each["type"] == "output.on"] == [
        "08:00"
    ] * 3


@pytest.mark.slow
def test_it_works_beside_a_running_node_and_after_it_has_stopped(tmp_path):
    rule = group("water", code("outputs.valve.on(seconds=60)"), on="sensor.reading", may=["outputs.valve"])
    (tmp_path / "holon.toml").write_text("[sensors.soil]\nmanual = true\n[outputs.valve]\ngpio = 17\n" + rule)
    with InProcessCli(tmp_path / "home") as node:
        node.run("new", "bed")
        node.run("apply", tmp_path)
        assert "hold no readings of soil" in node.run("replay", "--last", "1h", status=1).stderr
        node.start()
        node.run("sensors", "add", "soil", "12")
        beside = node.json("replay", "--last", "1h")
        node.stop()
        for each in (beside, node.json("replay", "--last", "1h")):
            assert (each["readings"], each["outputs"][0]["runs"], each["actual"][0]["runs"]) == (1, 1, 0)
