"""A real node process, a real broker and the CLI, as a grower uses them."""

import csv
import io
import tomllib
from functools import partial

import pytest
import trio

from tests.end_to_end.namespaces import Disk
from tests.end_to_end.processes import Node
from tests.kit.mosquitto import PASSWORD, USERNAME, Mosquitto, until
from tests.kit.relays import EspHome, Tasmota
from tests.needs import need_program, need_root

CONFIG = """
[sensors.soil]
zigbee2mqtt = "bed1"
field = "soil_moisture"
range = [0, 100]

[sensors.frost]
manual = true

[outputs.valve]
tasmota = "valve1"
max_on = "10m"
max_per_day = "30m"

[outputs.mister]
esphome = "mister/relay"
confirm_within = "5m"

[groups.water]
on = { type = "sensor.reading", where = { sensor = "soil", value = { below = 30 } } }
rest = "45m"
may = ["outputs"]
tracks = [{ name = "open", code = "outputs.valve.on(seconds=600); outputs.mister.on(600)" }]
"""


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path / "mosquitto") as broker:
        yield broker


async def aside(function, *arguments, **named):
    """In a thread, so that the relays go on answering."""
    return await trio.to_thread.run_sync(partial(function, *arguments, **named))


async def growing(node, mosquitto, nursery):
    relays = [await mosquitto.plug(nursery, each) for each in (Tasmota("valve1"), EspHome("mister"))]
    await aside(node.start)
    await aside(node.call, "new", name="bed", config=mosquitto.table + CONFIG)
    await aside(node.run, "arm")
    return relays


async def types(node, pattern):
    return [each["type"] for each in (await aside(node.call, "events", type=pattern))["events"]]


async def test_killed_while_watering_it_closes_records_that_and_waters_no_second_time(
    tmp_path, mosquitto, nursery
):
    """A restart in the middle of watering, as reported at
    https://github.com/petergridge/Irrigation-V5/issues/214
    """
    with Node(tmp_path / "bed") as node:
        valve, mister = await growing(node, mosquitto, nursery)
        await aside(node.run, "output", "valve", "on", "--for", "1s")
        await until(
            lambda: "-valve disconnected" in mosquitto.log, "its timer, now proven, replaces its will"
        )
        mister.report = lambda changed: None  # so that the kill falls inside the call that switches it
        await mosquitto.publish("zigbee2mqtt/bed1", '{"soil_moisture": 20}')
        await until(lambda: mister.is_on, "it waters")
        node.kill()
        await until(lambda: not mister.is_on, "the broker closes the relay that has no timer")
        del mister.report
        assert valve.is_on and valve.pulse_time == 700

        (safety,) = await aside(node.json, "make-safe", status=1)  # systemd's stop hook
        # The mister has reported neither its "on" nor its "off", so what the broker retains proves nothing.
        assert (safety["safe"], safety["unconfirmed"]) == (["valve"], ["mister"])
        assert not valve.is_on

        await aside(node.start)
        assert await types(node, "output.interrupted") == ["output.interrupted"] * 2

        async def is_passed_over():
            await mosquitto.publish("zigbee2mqtt/bed1", '{"soil_moisture": 20}')
            return await types(node, "run.skipped")

        await until(is_passed_over, "the next dry reading meets the rest")
        assert await types(node, "run.interrupted")
        assert (len(valve.runs), len(mister.runs)) == (2, 1)

        await aside(node.run, "output", "valve", "on", "--for", "5m")
        assert "manual for" in (await aside(node.run, "outputs")).stdout
        assert await aside(node.stop) == 0
        assert not valve.is_on


@pytest.mark.slow
async def test_on_a_really_full_disk_on_is_refused_and_stop_all_works_and_lasts(tmp_path, mosquitto, nursery):
    """Misbehaviour on a full disk, as reported at https://github.com/kizniche/Mycodo/issues/814"""
    need_root()
    need_program("unshare")
    with Disk(tmp_path / "bed", megabytes=8) as disk, Node(tmp_path / "bed") as node:
        valve, mister = await growing(node, mosquitto, nursery)
        await aside(node.call, "outputs.on", name="valve", seconds=300)
        disk.fill()
        for size in (100_000, 4000, 100):  # the store's own free pages, too
            with pytest.raises(AssertionError, match="is full"):
                while True:
                    await aside(node.call, "emit", type="filler", data={"x": "x" * size})
        assert "is full" in (await aside(node.run, "output", "mister", "on", "--for", "1m", status=1)).stderr
        assert "safe and disarmed: valve, mister" in (await aside(node.run, "stop-all")).stdout
        assert not valve.is_on and not mister.runs
        node.kill()
        disk.make_room()
        await aside(node.start)
        assert [each["armed"] for each in await aside(node.call, "outputs.list")] == [False, False]


async def test_from_a_scan_with_no_holon_to_an_export(tmp_path, mosquitto, nursery):
    await mosquitto.plug(nursery, Tasmota("valve1"))
    with Node(tmp_path / "bed") as node:
        scan = ("sensors", "--scan", "--for", "2s", "--broker")
        refused = await aside(
            node.run, *scan, f"127.0.0.1:{mosquitto.tls_port}", "--username", USERNAME, stdin=PASSWORD
        )
        assert "tls" in refused.stderr and PASSWORD not in refused.stderr
        assert "battery" not in refused.stderr, "waking a sensor would not help"
        printed = (await aside(node.run, *scan, f"127.0.0.1:{mosquitto.port}")).stdout
        assert tomllib.loads(printed)["outputs"] == {"my_valve1": {"tasmota": "valve1", "max_on": "10m"}}

        await aside(node.start)
        await aside(node.call, "new", name="bed", config=mosquitto.table + CONFIG)
        await aside(node.run, "sensors", "add", "frost", "-3.5", "--note", '=HYPERLINK("x"),\n\x1b')
        assert "-3.5" in (await aside(node.run, "sensors")).stdout
        await aside(node.stop)
        (row,) = csv.DictReader(
            io.StringIO((await aside(node.run, "sensors", "export", "--last", "1h")).stdout)
        )
        assert (row["sensor"], row["value"], row["note"]) == ("frost", "-3.5", '\'=HYPERLINK("x"),\\n\\x1b')


async def test_make_safe_alone_finds_a_tasmota_with_swapped_topics_and_words(tmp_path, mosquitto, nursery):
    valve = Tasmota("valve1", "%topic%/%prefix%/")
    valve.state_text[:2] = "ON", "OFF"
    await mosquitto.plug(nursery, valve)
    with Node(tmp_path / "bed") as node:
        await aside(node.start)
        await aside(
            node.call, "new", name="bed", config=mosquitto.table + '[outputs.valve]\ntasmota = "valve1"'
        )
        await aside(node.call, "arm")
        await aside(node.call, "outputs.on", name="valve", seconds=300)
        node.kill()
        valve.switch(True)  # its will may have closed it
        (safety,) = await aside(node.json, "make-safe")
        assert safety["safe"] == ["valve"] and not valve.is_on
