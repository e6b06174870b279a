"""`sensors --scan`: listens to the broker and looks at the buses, and writes the lines to paste."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal

import trio
from pydantic import Field

from holon_node.core.durations import duration_ms
from holon_node.core.equipment import Equipment, Login, Message
from holon_node.core.errors import HolonError
from holon_node.core.holons import all_holons
from holon_node.core.operations import Call, procedure
from holon_node.core.ports import Unreachable
from holon_node.core.reports import Duration, Report
from holon_node.devices import sysfs
from holon_node.devices.broker_settings import MQTT, BrokerSettings, Host, Port
from holon_node.devices.payloads import Fault, decoded, is_online, number
from holon_protocol.values import Text

FINDS = 500

_LONGEST_MS = 600_000
_DEPTH = 4
_DEVICE_LIST_BYTES = 4 * 1024 * 1024
_BOOKKEEPING = re.compile(r"linkquality|last_seen|elapsed|update\..*|.*\.Id|Time", re.IGNORECASE)
_ESPHOME_KINDS: dict[str, tuple[str, dict[str, bool]]] = {
    "sensor": ("sensors", {}),
    "binary_sensor": ("sensors", {"binary": True}),
    "switch": ("outputs", {}),
    "cover": ("outputs", {"position": True}),
}
_ESPHOME = re.compile(f"(.+)/({'|'.join(_ESPHOME_KINDS)})/([^/]+)(/position)?/state")

Credential = Annotated[Text, Field(min_length=1, max_length=1000)]


class Find(Report):
    table: Literal["sensors", "outputs"]
    name: str  # a suggestion
    keys: dict[str, str | int | bool]
    value: float | str | None  # None where only its description was seen
    live: bool  # else the broker had kept the value, from who knows when
    toml: str


class Scan(Report):
    finds: tuple[Find, ...]
    problems: tuple[str, ...]


class _Finds:
    def __init__(self) -> None:
        self.found: dict[str, Find] = {}

    def add(self, table: Any, words: str, value: Any, live: bool, unit: Any = None, **keys: Any) -> None:
        """`keys` tell one find from another, and a later sight of it only adds to the first."""
        if not all(str(each).isprintable() and len(str(each)) <= 200 for each in keys.values()):
            return
        identity = json.dumps([table, keys])
        earlier = self.found.get(identity)
        if earlier is None and len(self.found) >= FINDS:
            return
        if earlier is not None and value is None:
            value, live = earlier.value, earlier.live
        unit = unit or (earlier.keys.get("unit") if earlier else None)
        if isinstance(unit, str) and unit.isprintable() and len(unit) <= 16:
            keys["unit"] = unit
        name = earlier.name if earlier else self._name(words)
        lines = [f"{key} = {json.dumps(each, ensure_ascii=False)}" for key, each in keys.items()]
        toml = "\n".join([f"[{table}.{name}]", *lines, *(['max_on = "10m"'] if table == "outputs" else [])])
        self.found[identity] = Find(table=table, name=name, keys=keys, value=value, live=live, toml=toml)

    def _name(self, words: str) -> str:
        stem = re.sub(r"[^a-z0-9]+", "_", words.lower()).strip("_")[-34:].strip("_")
        stem = stem if re.fullmatch(r"[a-z].*_.*", stem) else f"my_{stem}".rstrip("_")
        taken = {each.name for each in self.found.values()}
        return next(name for n in range(1, FINDS + 2) if (name := stem + (f"_{n}" * (n > 1))) not in taken)


def _numbers(document: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, float]]:
    if isinstance(document, dict | list):
        inside = document.items() if isinstance(document, dict) else enumerate(document[:8])
        for key, value in inside if depth < _DEPTH else ():
            yield from _numbers(value, f"{path}.{key}".lstrip("."), depth + 1)
    elif not _BOOKKEEPING.fullmatch(path):
        with suppress(Fault):
            yield path, number(document)


def _look_at(finds: _Finds, message: Message, mqtt: BrokerSettings) -> None:
    topic, live, base = message.topic, not message.retained, f"{mqtt.zigbee2mqtt}/"
    if topic == f"{base}bridge/devices":
        with suppress(TypeError, KeyError, AttributeError):
            _zigbee_devices(finds, decoded(message.payload, _DEVICE_LIST_BYTES))
        return
    said = decoded(message.payload)
    if topic.startswith(base):
        if not re.search(r"^bridge/|/(set|get|availability)(/|$)", name := topic.removeprefix(base)):
            _zigbee_state(finds, name, said, live)
    elif found := re.fullmatch(r"(?:tele|stat)/(.+)/(SENSOR|STATUS10|STATE|STATUS11)", topic):
        _tasmota(
            finds,
            found[1],
            said.get("StatusSNS", said.get("StatusSTS", said)) if isinstance(said, dict) else {},
            found[2],
            live,
        )
    elif (found := _ESPHOME.fullmatch(topic)) and (found[2] == "cover") == bool(found[4]):
        entity, (table, more) = f"{found[1]}/{found[3]}", _ESPHOME_KINDS[found[2]]
        value = next((value for _, value in _numbers(said)), str(said)[:20])
        finds.add(table, entity, value, live, esphome=entity, **more)
    elif not topic.startswith(("tele/", "stat/", "cmnd/", "tasmota/", "holon/", f"{mqtt.discovery_prefix}/")):
        for path, value in _numbers(said):
            finds.add(
                "sensors", f"{topic} {path}", value, live, topic=topic, **({"field": path} if path else {})
            )


def _zigbee_state(finds: _Finds, name: str, said: Any, live: bool) -> None:
    if not isinstance(said, dict):
        return
    for path, value in _numbers(said):
        finds.add("sensors", f"{name} {path}", value, live, zigbee2mqtt=name, field=path)
    for key, state in said.items():
        if key.startswith("state") and state in ("ON", "OFF"):
            _zigbee_switch(finds, name, key, state, live)


def _zigbee_switch(finds: _Finds, name: str, field: str, state: str | None, live: bool) -> None:
    more = {} if field == "state" else {"field": field}
    finds.add("outputs", f"{name} {field.removeprefix('state')}", state, live, zigbee2mqtt=name, **more)


def _zigbee_devices(finds: _Finds, devices: Any) -> None:
    """A battery sensor may be silent for an hour, but the bridge keeps a description of it."""
    for device in devices:
        name = device["friendly_name"]
        for exposed in (device.get("definition") or {}).get("exposes", ()):
            field = exposed.get("property", "")
            # Bit 1 of `access` is "published", and bit 2 "can be set", which marks a setting.
            if (
                exposed["type"] == "numeric"
                and exposed["access"] & 3 == 1
                and not _BOOKKEEPING.fullmatch(field)
            ):
                finds.add(
                    "sensors",
                    f"{name} {field}",
                    None,
                    False,
                    exposed.get("unit"),
                    zigbee2mqtt=name,
                    field=field,
                )
            for feature in exposed.get("features", ()):
                if exposed["type"] == "switch":
                    _zigbee_switch(finds, name, feature["property"], None, False)
                elif (exposed["type"], feature.get("property")) == ("cover", "position"):
                    finds.add("outputs", name, None, False, zigbee2mqtt=name, position=True)


def _tasmota(finds: _Finds, name: str, said: Any, end: str, live: bool) -> None:
    if not isinstance(said, dict):
        return
    for path, value in _numbers(said) if end in ("SENSOR", "STATUS10") else ():
        unit = f"°{said['TempUnit']}" if path.endswith("Temperature") and "TempUnit" in said else None
        finds.add("sensors", f"{name} {path}", value, live, unit, tasmota=name, field=path)
        if shutter := re.fullmatch(r"Shutter([1-8])\.Position", path):
            words = f"{name} shutter {shutter[1]}"
            finds.add("outputs", words, value, live, tasmota=name, relay=int(shutter[1]), position=True)
    for key, state in said.items():
        if (relay := re.fullmatch(r"POWER([1-8]?)", key)) and state in ("ON", "OFF"):
            more = {"relay": int(relay[1])} if relay[1] else {}
            finds.add("outputs", f"{name} {relay[1]}", state, live, tasmota=name, **more)


async def _listen(
    equipment: Equipment, login: Login, mqtt: BrokerSettings, finds: _Finds, listen_s: float
) -> None:
    async with equipment.connect(login) as session:
        await session.subscribe(["#"])
        with trio.move_on_after(listen_s):
            while True:
                message = await session.receive()
                _look_at(finds, message, mqtt)
                # Tasmota reports only every five minutes, unless it is asked. These two change nothing.
                if (found := re.fullmatch(r"tele/(.+)/LWT", message.topic)) and is_online(message.payload):
                    for status in (b"10", b"11"):
                        await session.publish(f"cmnd/{found[1]}/STATUS", status)


async def _look_at_buses(equipment: Equipment, finds: _Finds) -> None:
    async def value(reading: Any) -> Any:
        try:
            return await reading
        except (Fault, OSError):
            return "unreadable"

    with suppress(OSError):
        for probe in await equipment.listing(sysfs.ONE_WIRE):
            if probe[:3] in ("10-", "22-", "28-", "3b-", "42-"):  # the families that are thermometers
                finds.add(
                    "sensors",
                    f"probe {probe[-4:]}",
                    await value(sysfs.read_probe(equipment, probe)),
                    True,
                    onewire=probe,
                )
    with suppress(OSError):
        names = await sysfs.iio_names(equipment)
        for folder, name in names.items():
            device = name if list(names.values()).count(name) == 1 else folder
            files = await equipment.listing(f"{sysfs.IIO}/{folder}")
            for channel in dict.fromkeys(
                m[1] for file in files if (m := re.fullmatch(r"in_(.+)_(input|raw)", file))
            ):
                found = await value(sysfs.read_channel(equipment, folder, channel))
                finds.add("sensors", f"{name} {channel}", found, True, iio=device, field=channel)


@procedure("sensors.scan", offline=True)
async def scan(
    call: Call,
    *,
    listen: Duration = 5,
    host: Host | None = None,
    port: Port | None = None,
    username: Credential | None = None,
    password: Credential | None = None,
    tls: bool = False,
) -> Scan:
    """What the broker and this machine's buses show in that time, each with its table for holon.toml.

    It goes by the holon's `[mqtt]`, unless there is no holon yet or a broker is described here.
    """
    if (listen_ms := duration_ms(listen)) > _LONGEST_MS:
        raise HolonError("invalid", "A scan lasts at most 10 minutes.")
    runtime, finds, problems = call.runtime, _Finds(), []
    client = f"holon-{runtime.random(6).hex()}"
    if host or port or username or tls or not all_holons(runtime.view):
        mqtt = BrokerSettings(host=host or "127.0.0.1", port=port, tls=tls)
        login = Login(*mqtt.place, client, username, password, tls)
    else:
        mqtt = MQTT.of(call.scope())
        login = mqtt.login(call.scope(), client)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_look_at_buses, runtime.equipment, finds)
        try:
            await _listen(runtime.equipment, login, mqtt, finds, listen_ms / 1000)
        except Unreachable as error:
            fix = "Name it with --broker and --username, or in [mqtt] of holon.toml."
            problems.append(f"The broker {login.host}:{login.port} is out of reach: {error}. {fix}")
    if len(finds.found) >= FINDS:
        problems.append(f"Only the first {FINDS} are listed.")
    ordered = sorted(finds.found.values(), key=lambda each: (each.table != "sensors", each.name))
    return Scan(finds=tuple(ordered), problems=tuple(problems))
