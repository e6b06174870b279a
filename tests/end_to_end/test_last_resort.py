"""Power is cut in the middle of a run, the card is then of little use, and the relay must still go off."""

import os
import signal

import pytest

from holon_node.adapters.store import redo
from holon_node.core.home import Home
from holon_node.devices import outputs_file
from tests.end_to_end.namespaces import Disk
from tests.end_to_end.processes import LOOPBACK, Node
from tests.end_to_end.test_devices import aside, mosquitto  # noqa: F401
from tests.kit.mosquitto import PASSWORD, USERNAME, until
from tests.kit.relays import Tasmota
from tests.needs import need_program, need_root

OUTPUTS = '[outputs.valve]\ntasmota = "valve1"\n[outputs.lamp]\ntasmota = "lamp"\n'


async def watering(node, broker, nursery):
    """The valve is armed and on. The lamp only watches, and somebody else has switched it on."""
    valve, lamp = [await broker.plug(nursery, Tasmota(name)) for name in ("valve1", "lamp")]
    mqtt = f'[mqtt]\nport = {broker.tls_port}\ntls = true\nca = "{broker.ca}"\nusername = "{USERNAME}"\n'
    await aside(node.start)
    await aside(node.call, "new", name="bed", config=mqtt + 'password = { secret = "MQTT" }\n' + OUTPUTS)
    await aside(node.call, "secret.set", name="MQTT", value=PASSWORD)

    async def is_reachable():
        return (await aside(node.call, "outputs.status", name="valve"))["confirmed"] == "off"

    await until(is_reachable, "the valve has answered")
    await aside(node.call, "arm", outputs=["valve"])
    await aside(node.begin_log)
    await aside(node.call, "outputs.on", name="valve", seconds=1)
    await until(lambda: "-valve disconnected" in broker.log, "its timer, now proven, replaces its will")
    await aside(node.call, "outputs.on", name="valve", seconds=600)
    lamp.switch(True)
    return valve, lamp


def flip_bit(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 4
    path.write_bytes(content)


async def test_with_a_damaged_store_every_command_and_a_failed_start_still_close_the_valve(
    tmp_path,
    mosquitto,  # noqa: F811
    nursery,
):
    with Node(tmp_path / "bed") as node:
        valve, lamp = await watering(node, mosquitto, nursery)
        node.kill()
        assert PASSWORD.encode() not in (node.home / "outputs").read_bytes()
        flip_bit(node.home / "store" / redo.FILE, 4)  # in its header, where no flip can be undone
        flip_bit(node.home / "outputs", 40)
        done = await aside(node.run, "make-safe")
        assert "damaged" in done.stderr and "nothing is recorded" in done.stderr
        assert not valve.is_on and lamp.is_on

        valve.switch(True)
        assert "Confirmed: valve" in (await aside(node.run, "run", *LOOPBACK, status=1)).stderr
        assert not valve.is_on and lamp.is_on

        valve.switch(True)
        for file in (node.home / "store").iterdir():
            file.unlink()
        stopped = await aside(node.json, "stop-all")
        assert stopped["ok"] and stopped["holons"][0]["safe"] == ["valve", "lamp"]
        assert not valve.is_on and not lamp.is_on
        assert list(node.home.glob("stopped-*"))


@pytest.mark.slow
async def test_on_a_read_only_card_it_goes_off_and_a_stop_says_that_it_may_not_last(
    tmp_path,
    mosquitto,  # noqa: F811
    nursery,
):
    need_root()
    need_program("unshare")
    with Disk(tmp_path / "bed", megabytes=64) as disk, Node(tmp_path / "bed") as node:
        valve, lamp = await watering(node, mosquitto, nursery)
        node.kill()
        disk.make_read_only()
        assert await aside(node.json, "make-safe") == [{"holon": "bed", "safe": ["valve"], "unconfirmed": []}]
        assert not valve.is_on
        for command in ("verify", "repair"):
            complaint = (await aside(node.run, command, status=1)).stderr
            assert "is read-only" in complaint and "sound disk" in complaint
        lamp.ignores = lambda topic, text: True
        done = await aside(node.run, "stop-all", "--timeout", "2s", status=1)
        assert (
            "may not outlast a restart" in done.stderr and "lamp (its device does not answer)" in done.stdout
        )


async def test_a_node_that_hangs_is_gone_around_and_a_change_while_stopped_reaches_the_file(
    tmp_path,
    mosquitto,  # noqa: F811
    nursery,
):
    with Node(tmp_path / "bed") as node:
        valve, _ = await watering(node, mosquitto, nursery)
        node.process.send_signal(signal.SIGSTOP)
        done = await aside(node.run, "make-safe", "--timeout", "2s", status=None)
        assert "does not answer" in done.stderr
        await until(lambda: not valve.is_on, "the valve is closed")
        node.kill()
        await aside(node.run, "make-safe")
        (tmp_path / "holon.toml").write_text("[outputs.valve]\ngpio = 4\nactive_low = true")
        await aside(node.run, "apply", tmp_path / "holon.toml")
        (holon,) = outputs_file.read(Home(node.home))
        assert (holon.tables, holon.guarded) == ({"outputs": {"valve": {"gpio": 4, "active_low": True}}}, [])


async def test_a_node_that_cannot_read_an_outputs_ledger_still_makes_it_safe(tmp_path, mosquitto, nursery):  # noqa: F811
    with Node(tmp_path / "bed") as node:
        valve, lamp = await watering(node, mosquitto, nursery)
        await aside(node.stop)
        file, size = node.home / "store/data.mdb", os.sysconf("SC_PAGE_SIZE")
        whole = file.read_bytes()
        pages = (whole[start : start + size] for start in range(0, len(whole), size))
        file.write_bytes(b"".join(bytes(size) if b"confirms_timer" in page else page for page in pages))
        (node.home / "store/data.spare").unlink()  # which has a copy of that page
        valve.switch(True)
        await aside(node.start)
        await until(lambda: not valve.is_on, "the start closes the valve")
        assert "can only be made safe" in str(await aside(node.call, "doctor")) and lamp.is_on
        assert (await aside(node.call, "stop_all"))["holons"][0]["safe"] == ["valve", "lamp"]
        assert not lamp.is_on


@pytest.mark.parametrize("cut", [False, True])
def test_the_file_outlasts_any_one_flipped_bit_and_the_loss_of_its_end(tmp_path, cut):
    home, holons = (
        Home(tmp_path),
        [outputs_file.Described("id", "bed", {"outputs": {"a": {"gpio": 4}}}, ["a"])],
    )
    whole = outputs_file.encode(holons)
    for offset in range(len(whole) // 2 if cut else 0, len(whole)):
        home.outputs.write_bytes(whole[:offset] if cut else whole)
        if not cut:
            flip_bit(home.outputs, offset)
        assert outputs_file.read(home) == holons
