"""The other side of a Modbus line: pymodbus's own server, and a line in memory for what that never does."""

import asyncio
import math
import os
import struct
import threading
import tty
from collections import defaultdict
from typing import NamedTuple

import trio
from pymodbus import FramerType
from pymodbus.framer import FramerRTU
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from holon_node.core.ports import Unreachable

SIZE = 32  # of each of a device's tables


class Server:
    """pymodbus on a thread, with devices 1 and 2. `way` is "tcp", "rtu-over-tcp" or "serial".

    The serial line is two pseudo-terminals back to back. The node's end has a link, as udev would make.
    """

    def __init__(self, way, folder):
        self.way = way
        self._link, self._port = folder / "ttyUSB0", 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._server, self._terminals = None, []

    def __enter__(self):
        self._thread.start()
        self.plug_in()
        return self

    def __exit__(self, *error):
        self.unplug()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(60)

    @property
    def keys(self):
        if self.way == "serial":
            return f'modbus = "{self._link}"\nanswer_within = "5s"'
        framing = "tcp" if self.way == "tcp" else "rtu"
        return f'modbus = "127.0.0.1:{self._port}"\nframing = "{framing}"\nanswer_within = "5s"'

    def plug_in(self):
        """With every value at 0."""
        self._run(self._start())

    def unplug(self):
        self._run(self._stop())

    def set(self, device_id, function, address, values):
        self._run(self._server.context.async_setValues(device_id, function, address, values))

    def get(self, device_id, function, address):
        return self._run(self._server.context.async_getValues(device_id, function, address, 1))[0]

    async def _start(self):
        def tables():
            bits = [[SimData(0, values=[False] * SIZE, datatype=DataType.BITS)] for _ in range(2)]
            words = [[SimData(0, values=[0] * SIZE, datatype=DataType.REGISTERS)] for _ in range(2)]
            return *bits, *words

        devices = [SimDevice(each, tables()) for each in (1, 2)]
        if self.way == "serial":
            self._server = ModbusSerialServer(devices, port=self._lay_cable(), baudrate=9600)
        else:
            framer = FramerType.SOCKET if self.way == "tcp" else FramerType.RTU
            self._server = ModbusTcpServer(devices, framer=framer, address=("127.0.0.1", self._port))
        await self._server.serve_forever(background=True)
        if self.way != "serial":
            self._port = self._server.transport.sockets[0].getsockname()[1]

    def _lay_cable(self):
        self._terminals = (near, node_end), (far, server_end) = os.openpty(), os.openpty()
        for end in (node_end, server_end):
            tty.setraw(end)
        self._loop.add_reader(near, lambda: os.write(far, os.read(near, 512)))
        self._loop.add_reader(far, lambda: os.write(near, os.read(far, 512)))
        self._link.symlink_to(os.ttyname(node_end))
        return os.ttyname(server_end)

    async def _stop(self):
        if self._server is not None:
            await self._server.shutdown()
        self._link.unlink(missing_ok=True)
        for master, end in self._terminals:
            self._loop.remove_reader(master)
            os.close(master)
            os.close(end)
        self._server, self._terminals = None, []


class Asked(NamedTuple):
    at: float
    device_id: int
    function: int
    address: int
    value: int  # or how many to read


def with_crc(frame):
    return frame + FramerRTU.compute_CRC(frame).to_bytes(2, "big")


class Device:
    """It follows the Modbus application protocol, and answers in order. All its tables are one."""

    def __init__(self, **values):
        self.values = defaultdict(int, {int(key[1:]): value for key, value in values.items()})
        self.is_dead = False
        self.delay_s = lambda asked: 0.01
        self.stores = lambda value: value  # None leaves it as it was
        self.alters_pdu = lambda pdu: pdu
        self.alters_frame = lambda frame: frame
        self.busy_until = 0

    def answer(self, asked):
        _, _, function, address, value = asked
        if function in (5, 6):
            if (stored := self.stores(int(value == 0xFF00) if function == 5 else value)) is not None:
                self.values[address] = stored
            return struct.pack(">BHH", function, address, value)
        if function in (1, 2):
            return bytes([function, 1, self.values[address]])
        words = [self.values[address + each] for each in range(value)]
        return struct.pack(f">BB{value}H", function, 2 * value, *words)


class Bus:
    """On mock time. Put its `open` into a machine's `hardware.streams`."""

    def __init__(self, nursery, devices, is_rtu=True):
        self._nursery = nursery
        self.devices = devices
        self.is_rtu = is_rtu
        self.log = []
        self.stream = None
        self.openings = 0
        self.bauds = {}  # by device id, where it matters

    def open(self, equipment, port):
        if self.stream is not None and not self.stream.equipment.is_dead:
            raise Unreachable("it is in use")
        self.stream, self.openings = Stream(self, equipment, port), self.openings + 1
        return self.stream

    def writes(self, device_id):
        return [each for each in self.log if each.device_id == device_id and each.function in (5, 6)]

    def carry(self, frame, port):
        assert not self.is_rtu or frame == with_crc(frame[:-2])
        asked = Asked(trio.current_time(), *struct.unpack(">BBHH", frame[:-2] if self.is_rtu else frame[6:]))
        self.log.append(asked)
        device = self.devices.get(asked.device_id)
        if (
            device is None
            or device.is_dead
            or (port and self.bauds.get(asked.device_id, port.baud) != port.baud)
        ):
            return
        body = bytes([asked.device_id]) + device.alters_pdu(device.answer(asked))
        answer = with_crc(body) if self.is_rtu else frame[:4] + struct.pack(">H", len(body)) + body
        device.busy_until = max(device.busy_until, asked.at) + device.delay_s(asked)
        self._nursery.start_soon(self._deliver, device.alters_frame(answer), device.busy_until)

    async def _deliver(self, frame, at):
        await trio.sleep_until(at)
        for part in (frame[:3], frame[3:]):
            if self.stream is not None and part:
                self.stream.inlet.send_nowait(part)


class Stream:
    def __init__(self, bus, equipment, port):
        self._bus, self._port, self.equipment = bus, port, equipment
        self.inlet, self._outlet = trio.open_memory_channel(math.inf)

    async def send(self, data):
        if self.equipment.is_dead or self._bus.stream is not self:
            raise Unreachable("it is closed")
        self._bus.carry(data, self._port)

    async def receive(self):
        async for data in self._outlet:
            return data
        raise Unreachable("it is closed")

    def close(self):
        self.inlet.close()
        if self._bus.stream is self:
            self._bus.stream = None
