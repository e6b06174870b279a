"""The preview of changed controls, in its real process."""

import json
import math
import os
import subprocess
import sys

import pytest
import trio

from holon_node.dashboard import replay_process
from tests.end_to_end.processes import PATIENCE_S
from tests.kit.cluster import settle
from tests.kit.groups import code, group
from tests.kit.mosquitto import until
from tests.kit.relays import Tasmota
from tests.node.dashboard.visitors import visitor
from tests.node.devices.setups import HOUR, SOIL, report, valve

DRY = {"type": "sensor.reading", "where": {"sensor": "soil", "value": {"below": {"setting": "dry"}}}}
BED = "\n".join(
    [
        "[settings]\ndry = 30\nlitres_a_minute = 4",
        'opens = "06:00"\ncloses = "09:00"',
        'vent = [{ from = { setting = "opens" }, value = 1 }, { from = { setting = "closes" }, value = 0 }]',
        '[controls]\ndry = { label = "Water below", unit = "%", range = [0, 100] }',
        "opens = {}\ncloses = {}\nvent = {}",
        valve() + SOIL,
        group("water", code("outputs.valve.on(60)"), on=DRY, may=["outputs.valve"]),
    ]
)
FAILING = group("odd", code("raise ValueError('HUSH error')"), on=DRY, rest="30d")


@pytest.fixture(autouse=True)
def nearly_usual_priority(monkeypatch):
    """At the real one, the other tests would leave it no CPU."""
    monkeypatch.setattr(replay_process, "NICENESS", 1)


def use_real_time():
    """A mock clock would jump to every timeout while the process works."""
    clock = trio.lowlevel.current_clock()
    clock.autojump_threshold, clock.rate = math.inf, 1


@pytest.mark.slow
async def test_it_compares_the_change_with_the_present_value_and_tells_an_operator_only_counts(cluster):
    await cluster.plug(Tasmota("valve1"))
    bed = await cluster.holon("bed", config=BED + FAILING)
    anna, ben = await visitor(bed.machine, "anna", "own"), await visitor(bed.machine, "ben", "operate")
    await settle()
    await bed.arm()
    for hour in range(48):  # five readings below 30 %, and nine below 35 %
        await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": {3: 28, 9: 33}.get(hour % 10, 40)})
        await settle(HOUR)
    use_real_time()
    theirs = await ben.call("view.preview", "bed", changes={"dry": "35 %"})
    (output,) = theirs["outputs"]
    assert [output[each]["runs"] for each in ("changed", "present", "actual")] == [9, 5, 5]
    assert (output["changed"]["litres"], theirs["readings"]) == (36, {"soil": 48})
    assert theirs["failed_runs"] == [1, 1] and "HUSH" not in repr(theirs) and "odd" not in repr(theirs)
    steps = [{"from": "0:00", "value": "35"}, {"from": "12:00", "value": "35"}]
    swapped = {"opens": "09:00", "closes": "06:00"}
    assert "Two steps" in (await ben.post("view.preview", "bed", changes={"opens": "9"})).text
    owners = await anna.call("view.preview", "bed", changes={"dry": steps, **swapped}, days=3)
    assert owners["outputs"][0]["changed"]["runs"] == 9 and "HUSH error" in repr(owners["details"])
    assert not await bed.history("config.set") and len(await bed.history("output.on")) == 5


@pytest.mark.slow
def test_the_process_ends_by_itself_when_its_node_is_killed():
    config = {"text": valve() + group("tick", code("1"), schedule={"every": "1m"}), "values": {}, "files": {}}
    answers = {
        "config": config,
        "template.export": {"files": {"template.toml": ""}},
        "events": {"events": [], "cursor": 0, "more": False},
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(replay_process.COMMAND, **pipes) as process:
        try:
            said = {"span_ms": 700 * 24 * HOUR * 1000, "now_ms": 1_800_000_000_000, "changes": {}}
            while said is not None:
                print(json.dumps(said), file=process.stdin, flush=True)
                said = answers.get((heard := json.loads(process.stdout.readline())).get("ask"))
            assert "progress" in heard
            process.stdin.close()
            assert process.wait(PATIENCE_S) == 1
        finally:
            process.kill()


@pytest.fixture
async def stand_in(cluster, monkeypatch, tmp_path):
    """An operator, and a way to put a small program in the replay's place. It gives the process's id."""
    bed = await cluster.holon("bed", config=BED)
    ben, file = await visitor(bed.machine, "ben", "operate"), tmp_path / "pid"

    def replace(source):
        source = f"import os, time; input(); open({str(file)!r}, 'w').write(str(os.getpid())); {source}"
        monkeypatch.setattr(replay_process, "COMMAND", (sys.executable, "-u", "-c", source))
        return lambda: file.exists() and int(file.read_text() or 0)

    use_real_time()
    return ben, replace


async def refusal(person):
    return (await person.post("view.preview", "bed", changes={"dry": 35})).json()["error"]["problem"]


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


async def test_one_runs_at_a_time_at_low_priority_and_ends_when_its_asker_leaves(stand_in, monkeypatch):
    ben, replace = stand_in
    monkeypatch.setattr(replay_process, "_HANDOVER_S", 0.05)
    started = replace("""print('{"progress": 0.5}'); time.sleep(600)""")
    async with trio.open_nursery() as asker:
        asker.start_soon(refusal, ben)
        assert await until(lambda: ben.call("view.preview_progress"), "it has begun") == 0.5
        assert os.getpriority(os.PRIO_PROCESS, pid := started()) == min(19, os.nice(0) + 1)
        assert "one at a time" in await refusal(ben)
        asker.cancel_scope.cancel()
    assert not is_running(pid)
    replace("""print('{"error": {"code": "unknown", "problem": ""}}')""")
    assert "no readings" in await refusal(ben)


async def test_it_leaves_the_node_its_memory(stand_in, monkeypatch, tmp_path):
    ben, replace = stand_in
    monkeypatch.setattr(replay_process, "MEMORY_FILE", file := tmp_path / "meminfo")
    file.write_text("MemFree: 9 kB\nMemAvailable:   300000 kB\n")
    take = f"open({str(file)!r}, 'w').write('MemAvailable: 30000 kB')"
    started = replace(take + """; print('{"progress": 0.1}'); time.sleep(600)""")
    assert "too little memory" in await refusal(ben) and not is_running(first := started())
    assert "too little memory" in await refusal(ben) and started() == first


@pytest.mark.parametrize(
    ("source", "longest_s", "said"),
    [
        ("time.sleep(600)", 0.3, "was stopped after"),
        ("[print('x' * 1000, end='') for _ in iter(int, 1)]", 100, "too long"),
        ("os._exit(9)", 100, "ended before it had an answer"),
        ("""print('{"error": {"code": "invalid", "problem": "HUSH"}}')""", 100, "The preview failed."),
    ],
)
async def test_it_is_bounded_and_a_failure_is_explained(stand_in, monkeypatch, source, longest_s, said):
    ben, replace = stand_in
    started = replace(source)
    monkeypatch.setattr(replay_process, "LONGEST_S", longest_s)
    assert said in (problem := await refusal(ben)) and "HUSH" not in problem
    assert not (started() and is_running(started()))
