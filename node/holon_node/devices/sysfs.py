"""Reads the sensors that the kernel drives: 1-Wire thermometers, and IIO devices such as a DHT22."""

import re
from collections.abc import Callable
from contextlib import suppress

import trio

from holon_node.core.durations import duration_ms
from holon_node.core.equipment import Equipment
from holon_node.devices.payloads import Fault, number
from holon_node.devices.sensor import Sensor
from holon_node.devices.sensor_settings import POLLED, SensorSettings

ONE_WIRE = "w1/devices"
IIO = "iio/devices"

_TRIES = 3  # a DHT22 fails about every other read, and a long 1-Wire cable now and then
_AGAIN_S = 2.0
# The kernel gives these in thousandths.
_MILLI = ("temp", "humidityrelative", "voltage", "current")


async def poll(
    equipment: Equipment, sensors: list[Sensor], changed: Callable[[], None], scope: trio.CancelScope
) -> None:
    """Reads those that have to be asked, until `scope` is cancelled."""

    async def poll_one(sensor: Sensor) -> None:
        while True:
            next_at = trio.current_time() + duration_ms(sensor.settings.every) / 1000
            try:
                sensor.take(await _read(equipment, sensor.settings))
            except Fault as fault:
                sensor.fail(fault)
            changed()
            await trio.sleep_until(next_at)

    with scope:
        async with trio.open_nursery() as nursery:
            for sensor in sensors:
                if sensor.settings.source in POLLED:
                    nursery.start_soon(poll_one, sensor)


async def _read(equipment: Equipment, sensor: SensorSettings) -> float:
    """Raises Fault."""
    for _ in range(_TRIES - 1):
        with suppress(Fault):
            if (raw := await _read_once(equipment, sensor)) not in sensor.errors:
                return raw
        await trio.sleep(_AGAIN_S)
    return await _read_once(equipment, sensor)


async def _read_once(equipment: Equipment, sensor: SensorSettings) -> float:
    try:
        if sensor.onewire:
            return await read_probe(equipment, sensor.onewire)
        return await read_channel(equipment, await _find(equipment, sensor.iio or ""), sensor.field or "")
    except FileNotFoundError:
        raise Fault("unreadable", "is not there; `holon-node sensors --scan` lists what is") from None
    except OSError as error:
        raise Fault("unreadable", f"cannot be read: {error.strerror}") from None


async def read_probe(equipment: Equipment, probe: str) -> float:
    text = await equipment.read(f"{ONE_WIRE}/{probe}/w1_slave")
    # A line held low reads as nine zero bytes, whose checksum happens to be right.
    found = re.fullmatch(r".*crc=\w\w YES\n.*t=(-?\d{1,7})\s*", text)
    if found is None or text.startswith("00 " * 9):
        raise Fault("unreadable", "gave a damaged answer; check its wiring")
    return int(found[1]) / 1000


async def iio_names(equipment: Equipment) -> dict[str, str]:
    """By folder, whose number can change at each boot."""
    names = {}
    for folder in await equipment.listing(IIO):
        with suppress(OSError):
            names[folder] = (await equipment.read(f"{IIO}/{folder}/name")).strip()
    return names


async def _find(equipment: Equipment, wanted: str) -> str:
    names = await iio_names(equipment)
    # A Pi adds the pin to the name, as in dht11@4.
    found = [folder for folder, name in names.items() if wanted in (folder, name, name.partition("@")[0])]
    if len(found) > 1:
        raise Fault("unreadable", f"could be any of {', '.join(found)}; give one of these as `iio`")
    if not found:
        raise FileNotFoundError
    return found[0]


async def read_channel(equipment: Equipment, folder: str, channel: str) -> float:
    kind = re.sub(r"[\d_].*", "", channel)

    async def first(suffix: str, *channels: str) -> float | None:
        for each in channels:
            with suppress(FileNotFoundError):
                return number(await equipment.read(f"{IIO}/{folder}/in_{each}_{suffix}"))
        return None

    if (value := await first("input", channel)) is None:
        if (raw := await first("raw", channel)) is None:
            raise FileNotFoundError
        offset, scale = await first("offset", channel, kind), await first("scale", channel, kind)
        value = (raw + (offset or 0)) * (1 if scale is None else scale)
    return value / 1000 if kind in _MILLI else value
