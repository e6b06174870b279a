"""The `[mqtt]` table, and the broker as a hub."""

import re
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from holon_node.core.config import Section
from holon_node.core.equipment import MqttLogin, MqttMessage, MqttSession
from holon_node.core.hooks import Reserved
from holon_node.core.setting_types import Secret
from holon_node.core.strict_settings import OneOrMany, Strict
from holon_node.core.typed.urls import split_host
from holon_node.devices.hubs.fields import Topic, Trimmed, Whole
from holon_node.devices.hubs.interface import Hub, Site, Tables

_USES_TLS = {"mqtt": False, "tcp": False, "mqtts": True, "ssl": True}
# A broker's other listeners lead to the same devices: plain, TLS, and the usual one for WebSockets.
_USUAL_PORTS = (1883, 8883, 9001)


def _check_host(typed: str) -> str:
    host = re.sub(r"(?i)^http://|/$", "", typed)  # as copied from a device's own page
    if not re.fullmatch(r"[\w.-]{1,253}|\[?[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*\]?", host, re.ASCII):
        raise ValueError('give only the name or the address, like "192.168.1.20"')
    return host.strip("[]").lower()


def _check_file(path: str) -> str:
    if not path.startswith("/") or not path.isprintable():
        raise ValueError("give the file's whole path")
    return path


Host = Annotated[str, Trimmed, AfterValidator(_check_host)]
WholePath = Annotated[str, Field(max_length=1000), Trimmed, AfterValidator(_check_file)]
Port = Annotated[Whole, Field(ge=1, le=65535)]


class BrokerSettings(Strict):
    host: Host = "127.0.0.1"
    port: Port | None = None
    other_ports: Annotated[tuple[Port, ...], Field(max_length=16), OneOrMany] = ()
    username: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    password: Secret | None = None
    tls: bool = False
    ca: WholePath | None = None
    zigbee2mqtt: Topic = "zigbee2mqtt"
    home_assistant: bool = False
    discovery_prefix: Topic = "homeassistant"

    @model_validator(mode="before")
    @classmethod
    def _splits_the_address(cls, given: Any) -> Any:
        """Other programs ask for a broker as `mqtt://host:1883`."""
        if not isinstance(given, dict) or not isinstance(given.get("host"), str):
            return given
        scheme, host, port = split_host(given["host"])
        if scheme not in ("", *_USES_TLS):
            return given
        said = {key: value for key, value in (("port", port), ("tls", _USES_TLS.get(scheme))) if value}
        for key, value in said.items():
            if given.get(key) not in (None, value):
                both = f"`host` says {key} = {value}, but `{key}` says {given[key]}".lower()
                raise ValueError(f"{both[:200]}; make them agree")
        return given | said | {"host": host}

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.ca and not self.tls:
            raise ValueError("`ca` does nothing without `tls = true`")
        if self.password and not self.username:
            raise ValueError("a password needs a `username`")
        return self


MQTT = Section("mqtt", BrokerSettings)


@dataclass(frozen=True)
class Broker(Hub):
    name = "the broker"
    fix = "Start it, or correct [mqtt] in holon.toml."
    has_wills = True

    host: str
    port: int
    username: str | None
    password: Secret | None
    tls: bool
    ca: str | None
    zigbee2mqtt: str
    other_ports: tuple[int, ...] = field(compare=False)

    @classmethod
    def of(cls, tables: Tables) -> Self:
        mqtt = tables.of(MQTT)
        port = mqtt.port or (8883 if mqtt.tls else 1883)
        login = mqtt.username, mqtt.password, mqtt.tls, mqtt.ca
        return cls(mqtt.host, port, *login, mqtt.zigbee2mqtt, mqtt.other_ports)

    @property
    def place(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def identity(self) -> object:
        return self.place, self.zigbee2mqtt

    def connect(
        self, site: Site, will: MqttMessage | None = None
    ) -> AbstractAsyncContextManager[MqttSession]:
        password = site.reveal(self.password) if self.password else None
        login = MqttLogin(self.host, self.port, site.client, self.username, password, self.tls, self.ca, will)
        return site.equipment.connect(login)

    def reserved(self, holon: str) -> Iterator[Reserved]:
        ports = frozenset({self.port, *_USUAL_PORTS, *self.other_ports})
        yield Reserved(self.host, ports, f"the MQTT broker of {holon}")
