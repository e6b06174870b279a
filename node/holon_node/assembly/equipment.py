"""The Equipment port on this machine. A node with no devices imports neither MQTT nor gpiod.

Each way to reach an output also starts loading what the start has postponed, off the thread that switches.
"""

import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from importlib import import_module

import trio

from holon_node.adapters.system.hardware import GpioLine, SensorFiles
from holon_node.assembly.postponed_modules import load_seldom_used
from holon_node.core.equipment import ByteStream, MqttLogin, MqttSession, Pin, SerialPort, WebSocket


class RealEquipment(SensorFiles):
    def connect(self, login: MqttLogin) -> AbstractAsyncContextManager[MqttSession]:
        from holon_node.adapters.mqtt.session import connect

        load_seldom_used()
        return connect(login)

    @asynccontextmanager
    async def websocket(self, url: str, ca: str | None) -> AsyncIterator[WebSocket]:
        if "trio_websocket" not in sys.modules:  # a reconnect must not queue for a thread
            await trio.to_thread.run_sync(import_module, "trio_websocket")
        from holon_node.adapters.system.websocket import connect

        load_seldom_used()
        async with connect(url, ca) as websocket:
            yield websocket

    async def tcp(self, host: str, port: int) -> ByteStream:
        from holon_node.adapters.system.tcp import connect

        load_seldom_used()
        return await connect(host, port)

    async def serial(self, port: SerialPort) -> ByteStream:
        from holon_node.adapters.system.serial_port import open_port

        load_seldom_used()
        return await open_port(port)

    def pin(self, chip: str | None, line: int, active_low: bool, active: bool) -> Pin:
        driven = GpioLine(chip, line, active_low, active)
        load_seldom_used()
        return driven
