"""Whole nights and seasons, with real groups in the real sandbox."""

import csv
import re
from itertools import groupby
from pathlib import Path
from unittest.mock import patch

import pytest
import trio

from holon_node.adapters.store.database import PLAIN_COMMITS, Database
from holon_node.core.events import Filter, newest
from holon_node.core.features import features_of
from holon_node.core.steps import Scope
from tests.kit.cluster import Machine, settle
from tests.kit.relays import Zigbee
from tests.needs import REPOSITORY, need, shared_file
from tests.node.devices.setups import HOUR, SOIL, alerts, armed, data, report

GROUP = """
[groups.water]
on = { type = "sensor.reading", where = { sensor = "soil", value = { below = 30 } } }
rest = "45m"
may = ["outputs.valve", "sensors.soil"]
tracks = [{ name = "open", code = "outputs.valve.on(seconds=4 * sensors.soil.read(max_age='1m').value).by" }]
"""


async def test_code_reads_and_switches_by_name_and_only_within_its_grants(cluster):
    holon, relay = await armed(cluster, more=SOIL + "[outputs.heater]\ngpio = 4")
    await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": 25})

    async def run(source):
        outcome = await holon.code(source, may=["outputs.valve", "sensors.soil.read"], only=True)
        return outcome.error.message if outcome.error else outcome.value

    assert await run("outputs.valve.on(60).confirmed, sensors.soil.read().value") == ["on", 25]
    assert "outputs.valve.on(seconds=None)" in await run("[each.signature for each in functions('outputs')]")
    assert "max_on" in await run("outputs.valve.on(seconds=601)")
    assert "lacks the grant outputs.heater.on" in await run("outputs.heater.on(1)")
    assert "lacks the grant outputs" in await run("outputs.on('heater', 1)")
    assert "name" in await run("outputs.valve.on(1, name='heater')")
    assert "There is no function" in await run("outputs.valve.auto()")
    assert holon.machine.hardware.levels == {4: False} and len(relay.runs) == 1


async def test_a_dry_reading_waters_and_one_from_the_rest_does_not_later(cluster):
    holon, relay = await armed(cluster, more=SOIL + GROUP)
    await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": 25})
    await settle(44 * 60)
    for moisture in (20, 50):
        await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": moisture})
    await settle(HOUR / 2)
    assert relay.lengths() == [pytest.approx(100, abs=0.1)]
    assert len(await holon.history("run.started")) == 1
    (on,) = await holon.history("output.on")
    assert on.source == "group:water"
    assert (await holon.why(on.seq))[0].type == "sensor.reading"


async def test_a_run_that_goes_on_after_a_crash_does_not_water_again(cluster):
    """A restart in the middle of watering, as reported at
    https://github.com/petergridge/Irrigation-V5/issues/214
    """
    group = """
    [groups.water]
    on = "go"
    may = ["outputs.valve"]
    tracks = [{ name = "open", code = "outputs.valve.on(300); sleep(10)" }]
    """
    holon, relay = await armed(cluster, more=group)
    await holon.emit("go")
    await settle(5)
    await holon.machine.restart()
    await settle(60)
    assert (await holon.history("run.*"))[-1].type == "run.completed"
    assert relay.lengths() == [pytest.approx(5, abs=0.1)]
    assert await alerts(holon) == ["output.interrupted"]


@pytest.mark.slow
async def test_a_heater_holds_a_ten_hour_frost_through_a_restart_and_a_silent_sensor(cluster):
    """The manual's own example, in a house that would cool to -8 degrees in about two hours."""
    config = re.findall(r"```toml\n(.*?)```", (REPOSITORY / "docs/how-to/outputs.md").read_text(), re.DOTALL)[
        1
    ]
    relay, machine = await cluster.plug(Zigbee("heater")), await cluster.machine()
    holon = await machine.holon("house", config=config)
    await holon.arm()
    air, coldest = 3.9, 99
    for minute in range(10 * 60):
        air += ((3.5 if relay.is_on else -8) - air) / 120
        coldest = min(coldest, air)
        probe = f"72 : crc=57 YES\n72 t={round(air * 1000)}\n"
        machine.hardware.files["w1/devices/28-0316a2793cff/w1_slave"] = probe
        if minute == 3 * 60:
            await machine.restart()
        if minute == 6 * 60:
            machine.equipment.answers = trio.Event()
        if minute == 8 * 60:
            machine.equipment.answers.set()
        await settle(60)
    machine.hardware.files["w1/devices/28-0316a2793cff/w1_slave"] = "72 : crc=57 YES\n72 t=9000\n"
    await settle(16 * 60)

    minutes = [round(each / 60) for each in relay.lengths()]
    assert minutes[0] == 180, "renewals never switched it"
    assert 175 <= minutes[1] <= 186 and set(minutes[2:-1]) == {10} and len(minutes[2:-1]) >= 5
    assert minutes[-1] >= 115 and not relay.is_on
    assert coldest > -0.5, "unheated, it would have been near -8"
    assert await alerts(holon) == ["output.interrupted", "sensor.fault", "output.fallback", "concern.closed"]
    # After the restart, either group may be the first to heat.
    assert set(await data(holon, "output.on", "by")) - {"group:frost_resumes"} == {"group:frost", "fallback"}


async def test_a_fallback_that_stays_on_is_renewed_and_keeps_to_the_limits(cluster):
    more = 'max_on = "1h"\nmax_per_day = "90m"\nrest = "10m"\nneeds = "air"\nfallback = "on"'
    holon, relay = await armed(cluster, more=f'{more}\n[sensors.air]\ntopic = "air"')
    await report(cluster, "air", "nan")
    await settle(3 * HOUR)
    assert [round(each / 60) for each in relay.lengths()] == [60, 30]
    assert (await holon.outputs.status("valve")).fallback
    assert (await alerts(holon))[:3] == ["sensor.fault", "output.fallback", "output.refused"]


@pytest.mark.slow
async def test_a_real_season_goes_through_the_sensor_path_and_its_gaps_become_faults(cluster):
    with shared_file("data/tomato-slabs-2019.csv").open() as file:
        cells = [row["WC_slab1"] for row in csv.DictReader(file)]
    holon = await cluster.holon("slab", config='[sensors.water]\ntopic = "slab"\nrange = [0, 100]')
    await settle()
    for number, cell in enumerate(cells):
        cluster.broker.publish("slab", cell)
        if number % 500 == 0:
            await settle()
    await settle()
    expected = []
    for is_gap, run in groupby(cells, lambda cell: "NaN" in cell):
        expected += ["sensor.fault"] if is_gap else ["sensor.recovered", *map(float, run)]
    runtime = holon.machine.runtime
    await runtime.writer.catch_up()
    stored = newest(Scope(runtime, runtime.view, holon.id), Filter("sensor.*"))  # pages are slow in the kit
    assert [each.data.get("value", each.type) for each in stored][::-1] == expected
    assert (len(cells), expected.count("sensor.fault")) == (47_809, 19)


def written_bytes():
    return int(re.search(r"wchar: (\d+)", Path("/proc/thread-self/io").read_text())[1])


async def test_ten_sensors_every_ten_seconds_write_little(cluster, tmp_path):
    """An SD card worn out by readings, as reported at https://github.com/home-assistant/core/issues/28461"""
    need(Path("/proc/thread-self/io").exists(), "needs Linux's count of the bytes written")
    machine = Machine(cluster)
    await machine.start()
    database = Database(tmp_path, features_of(machine.runtime).tables)
    commit = machine.store.commit

    async def inline(work, *arguments):
        return work(*arguments)

    with patch("holon_node.adapters.store.worker.run", inline):
        for _ in range(PLAIN_COMMITS + 1):  # as in a node that has run for a while
            await database.commit({})

    async def also_to_lmdb(changes):
        await commit(changes)
        with patch("holon_node.adapters.store.worker.run", inline):
            await database.commit(changes)

    machine.store.commit = also_to_lmdb
    config = "".join(f'[sensors.s{n}]\ntopic = "s{n}"\nunit = "%"\n' for n in range(10))
    holon = await machine.holon("bed", config=config)
    await settle()
    for n in range(10):
        await report(cluster, f"s{n}", 0)  # a sensor's first reading is stored at once
    before, commits = written_bytes(), machine.runtime.writer.commits
    for tick in range(360):
        for n in range(10):
            cluster.broker.publish(f"s{n}", tick / 7)
        await settle(10)
    database.close()
    an_hour = written_bytes() - before
    assert machine.runtime.writer.commits - commits <= 20  # twelve of its own, and those of retention
    assert 3600 * 100 < an_hour < 100e6 / 24 / 2
    assert len(await holon.history("sensor.reading")) == 3610
