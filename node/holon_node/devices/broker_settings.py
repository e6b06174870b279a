"""The `[mqtt]` table."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from holon_node.core.config import Section
from holon_node.core.equipment import Login
from holon_node.core.secrets import Secret
from holon_node.core.steps import Scope
from holon_node.devices.fields import Topic, Trimmed, Whole
from holon_node.workflows.strictness import OneOrMany, Strict


def _check_host(host: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,253}|\[?[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*\]?", host, re.ASCII):
        raise ValueError('give only the name or the address, like "192.168.1.20", with no mqtt:// or port')
    return host.strip("[]").lower()


def _check_file(path: str) -> str:
    if not path.startswith("/") or not path.isprintable():
        raise ValueError("give the file's whole path")
    return path


Host = Annotated[str, Trimmed, AfterValidator(_check_host)]
Port = Annotated[Whole, Field(ge=1, le=65535)]


class BrokerSettings(Strict):
    host: Host = "127.0.0.1"
    port: Port | None = None
    other_ports: Annotated[tuple[Port, ...], Field(max_length=16), OneOrMany] = ()
    username: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    password: Secret | None = None
    tls: bool = False
    ca: Annotated[str, Field(max_length=1000), Trimmed, AfterValidator(_check_file)] | None = None
    zigbee2mqtt: Topic = "zigbee2mqtt"
    home_assistant: bool = False
    discovery_prefix: Topic = "homeassistant"

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.ca and not self.tls:
            raise ValueError("`ca` does nothing without `tls = true`")
        if self.password and not self.username:
            raise ValueError("a password needs a `username`")
        return self

    @property
    def place(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.tls else 1883)

    @property
    def reach(self) -> tuple[object, ...]:
        """All that decides whether a command arrives."""
        return *self.place, self.username, self.password, self.tls, self.ca, self.zigbee2mqtt

    def login(self, scope: Scope, client: str) -> Login:
        password = self.password.reveal(scope) if self.password else None
        return Login(*self.place, client, self.username, password, self.tls, self.ca)


MQTT = Section("mqtt", BrokerSettings)
