"""GPIO lines through libgpiod, and the kernel's sensor files."""

import errno
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import trio

_READ_S = 5.0  # a 1-Wire conversion can take two
_THREADS = 4  # a hung driver keeps its thread for good
_FILE_BYTES = 4096
_DEVICES = Path("/dev")
# The chips behind the header of a Pi 5, a Pi 4 and the older ones. Their numbers change between kernels.
_PI_CHIPS = ("pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835")

# The stubs that libp2p installs for trio are older than `abandon_on_cancel`.
_in_thread: Callable[..., Awaitable[str]] = trio.to_thread.run_sync


class SensorFiles:
    def __init__(self, root: Path = Path("/sys/bus")) -> None:
        self._root = root
        self._limiter = trio.CapacityLimiter(_THREADS)

    async def read(self, path: str) -> str:
        def read() -> str:
            with (self._root / path).open("rb") as file:
                return file.read(_FILE_BYTES).decode(errors="replace")

        with trio.move_on_after(_READ_S):
            return await _in_thread(read, abandon_on_cancel=True, limiter=self._limiter)
        raise OSError(errno.ETIMEDOUT, "The driver does not answer")

    async def listing(self, path: str) -> list[str]:
        return sorted(await trio.to_thread.run_sync(os.listdir, self._root / path))


class GpioLine:
    def __init__(self, chip: str | None, line: int, active_low: bool, active: bool) -> None:
        try:
            import gpiod
        except ImportError:
            raise OSError(errno.ENOSYS, "GPIO needs Linux") from None
        self._line = line
        self._values = {True: gpiod.line.Value.ACTIVE, False: gpiod.line.Value.INACTIVE}
        # Direction and level in one request, so that an active-low relay never clicks at start.
        settings = gpiod.LineSettings(
            direction=gpiod.line.Direction.OUTPUT, active_low=active_low, output_value=self._values[active]
        )
        try:
            self._request = gpiod.request_lines(
                _find_chip(gpiod, chip), consumer="holon-node", config={line: settings}
            )
        except ValueError:
            raise OSError(errno.EINVAL, f"The chip has no line {line}") from None

    def set(self, active: bool) -> bool:
        self._request.set_value(self._line, self._values[active])
        return bool(self._request.get_value(self._line) == self._values[True])

    def release(self) -> None:
        self._request.release()


def _find_chip(gpiod: Any, wanted: str | None) -> str:
    labels = {}
    for path in sorted(_DEVICES.glob("gpiochip*")):
        if wanted in (path.name, str(path)):
            return str(path)
        with gpiod.Chip(str(path)) as chip:
            labels[chip.get_info().label] = str(path)
    for label in (wanted,) if wanted else _PI_CHIPS:
        if label in labels:
            return labels[label]
    choose = f"set `chip` to one of {', '.join(labels)}" if labels else "this machine has none"
    raise OSError(errno.ENODEV, f"The GPIO chip was not found: {choose}")
