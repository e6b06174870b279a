"""A serial port, such as a USB adapter for RS-485. pyserial sets it up, and trio does the waiting."""

import errno
import os
import termios
from contextlib import suppress

import serial
import trio

from holon_node.core.equipment import SerialPort
from holon_node.core.ports import Unreachable

_CHUNK_BYTES = 4096
_PARITIES = {"none": serial.PARITY_NONE, "even": serial.PARITY_EVEN, "odd": serial.PARITY_ODD}
_UNPLUGGED = "its adapter was unplugged"
_CAUSES = {
    errno.ENOENT: "there is no such port, so its adapter may be unplugged",
    errno.EACCES: "this user may not open it; add the user to the group dialout",
    errno.EAGAIN: "it is in use, by another program or under another name",
}


class OpenPort:
    def __init__(self, port: serial.Serial) -> None:
        self._port = port

    async def send(self, data: bytes) -> None:
        try:
            while data:
                try:
                    data = data[os.write(self._port.fileno(), data) :]
                except BlockingIOError:
                    await trio.lowlevel.wait_writable(self._port.fileno())
        except (OSError, trio.ClosedResourceError):
            raise Unreachable(_UNPLUGGED) from None

    async def receive(self) -> bytes:
        while True:
            try:
                await trio.lowlevel.wait_readable(self._port.fileno())
                data = os.read(self._port.fileno(), _CHUNK_BYTES)
            except BlockingIOError:
                continue
            except (OSError, trio.ClosedResourceError):
                raise Unreachable(_UNPLUGGED) from None
            if not data:  # a port that is gone is always readable, and always empty
                raise Unreachable(_UNPLUGGED)
            return data

    def close(self) -> None:
        if not self._port.is_open:
            return
        trio.lowlevel.notify_closing(self._port.fileno())
        with suppress(termios.error):  # closing would otherwise wait for the rest to be sent
            self._port.reset_output_buffer()
        with suppress(OSError):
            self._port.close()


def _open(port: SerialPort) -> serial.Serial:
    parity = _PARITIES[port.parity]
    try:
        return serial.Serial(port.path, port.baud, parity=parity, stopbits=port.stop_bits, exclusive=True)
    except OSError as error:
        if error.errno is None:
            raise Unreachable("it is not a serial port") from None
        raise Unreachable(_CAUSES.get(error.errno) or os.strerror(error.errno)) from None
    except (ValueError, termios.error):
        raise Unreachable(f"it cannot be set to {port.baud} baud with parity {port.parity}") from None


async def open_port(port: SerialPort) -> OpenPort:
    return OpenPort(await trio.to_thread.run_sync(_open, port))  # a USB adapter takes a while
