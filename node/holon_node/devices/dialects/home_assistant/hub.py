"""The `[home_assistant]` table, and Home Assistant as a hub."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, Self
from urllib.parse import urlsplit

import trio
from pydantic import AfterValidator, Field, TypeAdapter, ValidationInfo, model_validator

from holon_node.core.config import Section
from holon_node.core.equipment import MqttMessage, MqttSession
from holon_node.core.errors import unwrapped
from holon_node.core.hooks import Reserved
from holon_node.core.ports import Unreachable
from holon_node.core.problems import Problem
from holon_node.core.setting_types import Secret
from holon_node.core.strict_settings import Strict, refuse
from holon_node.devices.dialects.home_assistant.api import Api, TokenRefused, log_in
from holon_node.devices.dialects.home_assistant.session import EntitySession
from holon_node.devices.hubs.broker import Host, WholePath
from holon_node.devices.hubs.fields import Trimmed
from holon_node.devices.hubs.interface import Hub, Site, Tables

USUAL_PORT = 8123

_SCHEMES = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}
_EXAMPLE = '"http://homeassistant.local:8123"'
_REFUSED_MS = (15_000, 60_000, 300_000, 1_800_000)  # and the last of these for ever


def _websocket_url(pasted: str) -> str:
    """The address of any of its pages will do, since it always lies at the root of its host."""
    has_scheme = "://" in pasted
    try:
        parts = urlsplit(pasted if has_scheme else f"http://{pasted}")
        scheme, host = _SCHEMES[parts.scheme], TypeAdapter(Host).validate_python(parts.hostname)
        port = parts.port or (443 if scheme == "wss" else 80 if has_scheme else USUAL_PORT)
    except (ValueError, KeyError):
        raise ValueError(f"give the address at which you open Home Assistant, like {_EXAMPLE}") from None
    if "@" in parts.netloc:
        raise ValueError("leave the name and the password out of it; the node logs in with `token`")
    is_api = parts.path.endswith("/websocket") and parts.path.isascii() and " " not in parts.path
    place = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return f"{scheme}://{place}{parts.path if is_api else '/api/websocket'}"


class HomeAssistantSettings(Strict):
    url: Annotated[str, Field(max_length=1000), Trimmed, AfterValidator(_websocket_url)] | None = None
    token: Secret | None = None
    ca: WholePath | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.url is None and (self.token or self.ca):
            raise ValueError(f"give its `url`, like {_EXAMPLE}")
        if self.url and self.token is None:
            raise ValueError(
                "make a long-lived access token in your profile there, run "
                '`holon-node secret set HOME_ASSISTANT`, and write token = { secret = "HOME_ASSISTANT" }'
            )
        if self.url and self.ca and not self.url.startswith("wss:"):
            raise ValueError("`ca` does nothing unless the `url` starts with https://")
        return self


HOME_ASSISTANT = Section("home_assistant", HomeAssistantSettings)


class _RefusedToken:
    """Home Assistant notifies its owner of every failed login, and can be set to ban an address for a few."""

    def __init__(self, site: Site) -> None:
        self.login: tuple[str, str] | None = None
        self.count = 0
        self.until_ms = 0


@dataclass(frozen=True)
class HomeAssistant(Hub):
    name = "Home Assistant"
    fix = "Start it, or correct [home_assistant] in holon.toml and the secret that holds its token."

    url: str
    token: Secret
    ca: str | None

    @classmethod
    def of(cls, tables: Tables) -> Self | None:
        table = tables.of(HOME_ASSISTANT)
        return cls(table.url, table.token, table.ca) if table.url and table.token else None

    @property
    def place(self) -> str:
        return urlsplit(self.url).netloc

    @asynccontextmanager
    async def api(self, site: Site) -> AsyncIterator[Api]:
        token, refused = site.reveal(self.token).strip(), site.shared(_RefusedToken)
        if refused.login != (self.url, token):
            refused.login, refused.count = (self.url, token), 0
        if refused.count and site.clock.steady_ms() < refused.until_ms:
            raise Unreachable("it refused the token")
        async with site.equipment.websocket(self.url, self.ca) as websocket:
            try:
                await log_in(websocket, token)
            except TokenRefused:
                wait_ms = _REFUSED_MS[min(refused.count, len(_REFUSED_MS) - 1)]
                refused.count, refused.until_ms = refused.count + 1, site.clock.steady_ms() + wait_ms
                raise
            refused.count = 0
            yield Api(websocket)

    @asynccontextmanager
    async def connect(self, site: Site, will: MqttMessage | None = None) -> AsyncIterator[MqttSession]:
        with unwrapped():
            async with self.api(site) as api, trio.open_nursery() as nursery:
                yield EntitySession(api, nursery)
                nursery.cancel_scope.cancel()

    def reserved(self, holon: str) -> Iterator[Reserved]:
        parts = urlsplit(self.url)
        # Behind a proxy it still listens on its own port.
        ports = frozenset({parts.port or USUAL_PORT, USUAL_PORT})
        yield Reserved(parts.hostname or "", ports, f"the Home Assistant of {holon}")


class InHomeAssistant(Strict):
    """What its sensors and outputs share. It comes first among their bases, to replace the usual hub."""

    @model_validator(mode="after")
    def _has_table(self, info: ValidationInfo) -> Self:
        """What is read back from the store has been through this."""
        if info.context is not None and not info.context["document"].get(HOME_ASSISTANT.name):
            refuse([Problem(("home_assistant",), "add a [home_assistant] table with its `url` and `token`")])
        return self

    def hub(self, tables: Tables) -> Hub | None:
        return HomeAssistant.of(tables)
