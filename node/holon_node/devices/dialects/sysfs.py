"""The sensors that the kernel drives: 1-Wire thermometers, and IIO devices such as a DHT22."""

import re
from collections.abc import Awaitable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Annotated

import trio
from pydantic import AfterValidator

from holon_node.core.equipment import Equipment
from holon_node.core.problems import Problem
from holon_node.devices.dialects.dialect import Dialect
from holon_node.devices.hubs.fields import FieldPath, Trimmed
from holon_node.devices.hubs.interface import LocalReader, Reader, Sample, Scanner, Site, Tables
from holon_node.devices.hubs.payloads import Fault, number
from holon_node.devices.sensors.settings import DS18B20_ERRORS, NEEDS_FIELD, PolledSettings

ONE_WIRE = "w1/devices"
IIO = "iio/devices"

_TRIES = 3  # a DHT22 fails about every other read, and a long 1-Wire cable now and then
_AGAIN_S = 2.0
_THERMOMETERS = ("10-", "22-", "28-", "3b-", "42-")  # of the 1-Wire families
# The kernel gives these in thousandths.
_MILLI = {"temp": "°C", "humidityrelative": "%", "voltage": "V", "current": "A"}
_UNITS = {**_MILLI, "pressure": "kPa", "illuminance": "lx"}


def _check_probe(probe: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{2}-[0-9a-f]{12}", probe.lower()):
        raise ValueError('give the id, like "28-0316a2793cff"; `holon-node sensors --scan` lists them')
    return probe.lower()


def _kind(channel: str) -> str:
    return re.sub(r"[\d_].*", "", channel)


class _KernelSensor(PolledSettings):
    def hub(self, tables: Tables) -> None:
        return None

    def reader(self, site: Site) -> Reader:
        return _Reader(self, site.equipment)

    async def read(self, equipment: Equipment) -> Sample:
        raise NotImplementedError


class OneWireSensor(_KernelSensor):
    onewire: Annotated[str, Trimmed, AfterValidator(_check_probe)]

    @cached_property
    def is_ds18b20(self) -> bool:
        return True

    @property
    def usual_unit(self) -> str:
        return "°C"

    async def read(self, equipment: Equipment) -> Sample:
        return Sample(await read_probe(equipment, self.onewire), "°C")


class IioSensor(_KernelSensor):
    iio: FieldPath
    field: FieldPath | None = None

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.field is None:
            yield NEEDS_FIELD
        elif not re.fullmatch(r"[a-z0-9_-]+", self.field):
            yield Problem(("field",), 'give the channel, like "temp" or "voltage0"')

    async def read(self, equipment: Equipment) -> Sample:
        channel = self.field or ""
        value = await read_channel(equipment, await _find(equipment, self.iio), channel)
        return Sample(value, _UNITS.get(_kind(channel)))


class _Reader(LocalReader):
    def __init__(self, sensor: _KernelSensor, equipment: Equipment) -> None:
        self._sensor = sensor
        self._equipment = equipment

    @property
    def ask_every_ms(self) -> int:
        return self._sensor.every_ms

    async def read(self) -> Sample:
        errors = self._sensor.error_values
        if errors is None:
            errors = DS18B20_ERRORS if self._sensor.is_ds18b20 else ()
        for _ in range(_TRIES - 1):
            with suppress(Fault):
                if (sample := await self._read_once()).value not in errors:
                    return sample
            await trio.sleep(_AGAIN_S)
        return await self._read_once()

    async def _read_once(self) -> Sample:
        try:
            return await self._sensor.read(self._equipment)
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
    kind = _kind(channel)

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


async def _shown(reading: Awaitable[float]) -> float | str:
    try:
        return await reading
    except (Fault, OSError):
        return "unreadable"


class _OneWireScanner(Scanner):
    async def search(self) -> None:
        with suppress(OSError):
            for probe in await self.site.equipment.listing(ONE_WIRE):
                if probe.startswith(_THERMOMETERS):
                    value = await _shown(read_probe(self.site.equipment, probe))
                    self.finds.add("sensors", f"probe {probe[-4:]}", value, True, onewire=probe)


class _IioScanner(Scanner):
    async def search(self) -> None:
        equipment = self.site.equipment
        with suppress(OSError):
            names = await iio_names(equipment)
            for folder, name in names.items():
                device = name if list(names.values()).count(name) == 1 else folder
                files = await equipment.listing(f"{IIO}/{folder}")
                channels = (re.fullmatch(r"in_(.+)_(input|raw)", file) for file in files)
                for channel in dict.fromkeys(found[1] for found in channels if found):
                    value = await _shown(read_channel(equipment, folder, channel))
                    self.finds.add("sensors", f"{name} {channel}", value, True, iio=device, field=channel)


DIALECTS = (
    Dialect("onewire", OneWireSensor, scanner=_OneWireScanner),
    Dialect("iio", IioSensor, scanner=_IioScanner),
)
