"""The adapters for sysfs and GPIO, and the check of an address at the moment of use."""

import os
import sys
import types

import pytest
import trio

from holon_node.adapters.system import hardware
from tests.node.devices.setups import valve


async def test_sensor_files_are_read_and_a_hung_driver_is_an_error(tmp_path, monkeypatch):
    (tmp_path / "name").write_text("dht11\n")
    os.mkfifo(tmp_path / "hung")
    files = hardware.SensorFiles(tmp_path)
    assert (await files.listing(""), await files.read("name")) == (["hung", "name"], "dht11\n")
    monkeypatch.setattr(hardware, "_READ_S", 0.05)
    with pytest.raises(OSError, match="does not answer"):
        await files.read("hung")
    await trio.to_thread.run_sync((tmp_path / "hung").write_text, "")  # frees its thread


def test_a_line_is_asked_for_at_its_level_on_the_pis_chip(monkeypatch, tmp_path):
    """With libgpiod's own settings, and no chip."""
    gpiod = pytest.importorskip("gpiod") if sys.platform != "linux" else __import__("gpiod")
    labels, asked = {"gpiochip0": "gpio-brcmstb", "gpiochip4": "pinctrl-rp1"}, []

    class Chip:
        def __init__(self, path):
            self.get_info = lambda: types.SimpleNamespace(label=labels[path.rpartition("/")[2]])

        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

    for name in labels:
        (tmp_path / name).touch()
    monkeypatch.setattr(hardware, "_DEVICES", tmp_path)
    monkeypatch.setattr(gpiod, "Chip", Chip)
    monkeypatch.setattr(gpiod, "request_lines", lambda path, consumer, config: asked.append((path, config)))
    hardware.GpioLine(None, 17, active_low=True, active=False)
    ((path, config),) = asked
    assert path.endswith("gpiochip4")
    assert (config[17].active_low, config[17].output_value) == (True, gpiod.line.Value.INACTIVE)
    with pytest.raises(OSError, match="set `chip` to one of gpio-brcmstb, pinctrl-rp1"):
        hardware.GpioLine("other", 17, active_low=False, active=False)


async def test_code_cannot_reach_the_broker_by_another_of_its_names(live):
    port = live.broker.port
    holon = await live.holon("bed", config=live.broker.table + valve())
    for source, grant in (
        (f"sockets.connect('127.1', {port})", f"socket:127.1:{port}"),
        (f"http.get('http://localhost:{port}/')", f"http://localhost:{port}"),
    ):
        outcome = await holon.code(source, may=[grant])
        assert "is the MQTT broker of bed, which no grant opens" in outcome.error.message
