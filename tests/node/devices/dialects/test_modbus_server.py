"""Against pymodbus's own server, through real sockets and pseudo-terminals, on real time."""

import os
import socket
import struct
import subprocess
import sys
import termios

import pytest
import trio

from holon_node.assembly.equipment import RealEquipment
from holon_node.core.equipment import SerialPort
from holon_node.core.ports import Unreachable
from tests.kit.cluster import Cluster
from tests.kit.equipment import Equipment
from tests.kit.modbus import Server
from tests.kit.mosquitto import until
from tests.node.devices.setups import alerts, refused

COILS, INPUTS, HOLDING, INPUT_REGISTERS = 1, 2, 3, 4


@pytest.fixture(params=["tcp", "rtu-over-tcp", "serial"])
def server(request, tmp_path):
    with Server(request.param, tmp_path) as running:
        yield running


@pytest.fixture
async def machine(nursery, server, monkeypatch, caplog):
    monkeypatch.setattr(Equipment, "tcp", RealEquipment.tcp)
    monkeypatch.setattr(Equipment, "serial", RealEquipment.serial)
    yield await Cluster(nursery).machine()
    assert not [each.getMessage() for each in caplog.get_records("call") if each.exc_info]


async def shows(holon, name, **wanted):
    async def look():
        status = await holon.outputs.status(name)
        return all(getattr(status, key) == value for key, value in wanted.items())

    await until(look, f"{name} shows {wanted}")


async def test_every_table_type_and_word_order_is_read(machine, server):
    high, low = struct.unpack(">HH", struct.pack(">f", 21.3))
    server.set(1, HOLDING, 0, [0xFF9B, 0xFFFE, 0x0001, high, low, high, 0x7FC0, 0, 0x0403, 0x0201])
    server.set(2, HOLDING, 0x12, [658])
    server.set(1, INPUT_REGISTERS, 0, [7])
    server.set(1, COILS, 3, [True])
    server.set(1, INPUTS, 9, [True])
    probes = {
        "holding_register = 0\nscale = 0.1": -10.1,
        'holding_register = 0\ntype = "uint16"': 65435,
        'holding_register = 1\ntype = "int32"': -131071,
        'holding_register = 1\ntype = "uint32"': 0xFFFE0001,
        'holding_register = 1\ntype = "uint32"\nword_order = "CDAB"': 0x0001FFFE,
        'holding_register = 8\ntype = "uint32"\nword_order = "DCBA"': 0x01020304,
        'holding_register = 8\ntype = "uint32"\nword_order = "BADC"': 0x03040102,
        'holding_register = 3\ntype = "float32"': 21.3,
        'holding_register = 4\ntype = "float32"\nword_order = "CDAB"': 21.3,
        'holding_register = "0012H"\ndevice_id = 2': 658,
        "input_register = 0": 7,
        "coil = 3": 1,
        "coil = 9": 0,
        "discrete_input = 9": 1,
        'holding_register = 6\ntype = "float32"': "s14 sent nan, which is not a number",
        "holding_register = 500": "s15 cannot be read: device 1 gives exception 2 (it has no such address)",
    }
    config = "".join(f"[sensors.s{number}]\n{server.keys}\n{keys}\n" for number, keys in enumerate(probes))
    holon = await machine.holon("bed", config=config)

    async def all_are_read():
        return all(each.state != "waiting" for each in await holon.sensors.list())

    await until(all_are_read, "every probe has been read")
    assert [each.fault or each.value for each in await holon.sensors.list()] == list(probes.values())


async def test_two_holons_switch_on_one_line_through_a_stray_and_an_unplugging(machine, server):
    bed = await machine.holon("bed", config=f'[outputs.valve]\n{server.keys}\ncoil = 2\nevery = "1s"')
    keys = "device_id = 2\nholding_register = 5\nwrite_on = 0x0100\nwrite_off = 0x0200"
    shed = await machine.holon("shed", config=f"[outputs.fan]\n{server.keys}\n{keys}")
    for holon, name in ((bed, "valve"), (shed, "fan")):
        await holon.arm()
        await shows(holon, name, settled=True)
        status = await holon.outputs.on(name, "5m")
        assert (status.confirmed, status.evidence) == ("on", "confirmed")
    assert (server.get(1, COILS, 2), server.get(2, HOLDING, 5)) == (True, 0x0100)
    for holon, name in ((bed, "valve"), (shed, "fan")):
        await holon.outputs.off(name)
        await shows(holon, name, confirmed="off")
    assert (server.get(1, COILS, 2), server.get(2, HOLDING, 5)) == (False, 0x0200)

    server.set(1, COILS, 2, [True])
    await until(lambda: not server.get(1, COILS, 2), "the stray is switched off")
    await until(lambda: alerts(bed), "it is reported")
    assert await alerts(bed) == ["output.unexpected"]

    server.unplug()
    await shows(bed, "valve", confirmed="unknown")
    with refused("the Modbus line is out of reach"):
        await bed.outputs.on("valve", "5m")
    server.plug_in()
    await shows(bed, "valve", confirmed="off", settled=True)
    await bed.outputs.on("valve", "5m")
    assert server.get(1, COILS, 2)
    await machine.stop()
    assert not server.get(1, COILS, 2)


async def test_a_serial_port_is_set_up_locked_and_explained(tmp_path):
    equipment, (master, end) = RealEquipment(), os.openpty()
    (tmp_path / "file").write_text("kept")
    stream = await equipment.serial(SerialPort(os.ttyname(end), 4800, "none", 2))
    _, _, control, _, speed, *_ = termios.tcgetattr(end)
    assert speed == termios.B4800 and control & termios.CSTOPB
    causes = {os.ttyname(end): "in use", tmp_path / "none": "no such port", tmp_path / "file": "not a serial"}
    for path, cause in causes.items():
        with pytest.raises(Unreachable, match=cause):
            await equipment.serial(SerialPort(str(path), 9600, "none", 1))
    os.close(master)
    with pytest.raises(Unreachable, match="unplugged"):
        await stream.receive()
    stream.close()
    os.close(end)


async def test_closing_a_connection_resets_it_so_that_nothing_is_delivered_later():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        stream = await RealEquipment().tcp(*listener.getsockname())
        with listener.accept()[0] as gateway, pytest.raises(ConnectionResetError):
            stream.close()
            await trio.to_thread.run_sync(gateway.recv, 1)


def test_a_node_imports_neither_library_until_it_opens_a_line():
    code = (
        "import sys, holon_node.assembly.features, holon_node.assembly.equipment\n"
        "names = 'holon_node.devices.dialects.modbus', 'pymodbus', 'serial'\n"
        "print([each in sys.modules for each in names])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[True, False, False]\n"
