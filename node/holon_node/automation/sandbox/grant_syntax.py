"""How a grant to code is written, `PERMISSION` or `PERMISSION:SCOPE`, and what it covers."""

import ipaddress
import os
import re
import shlex
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from holon_node.core.errors import quoted
from holon_node.core.grants import permits
from holon_node.core.operations import EXPOSED
from holon_node.core.setting_types import check_secret_name
from holon_plugins import did_you_mean

GRANT_BYTES = 300
GRANTS = 100  # for one holder

_CONFIGURABLE = ("plugins", "groups", "charter", "instructions", "roles", "connections")
_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[a-z0-9_]([a-z0-9_.-]{0,251}[a-z0-9])?|[0-9a-f:.]{2,45}")
_BY_NAME = re.compile(r"([a-z]+)(\.[a-z][a-z0-9_]*(\.[A-Za-z]\w*)?)?", re.ASCII)


def covers(granted: Collection[str], permission: str, scope: str | None = None) -> bool:
    """A permission covers those below it: `plugins.tally` covers `plugins.tally.add`."""
    while permission and not permits(granted, permission, scope):
        permission = permission.rpartition(".")[0]
    return bool(permission)


def scopes(granted: Collection[str], permission: str) -> list[str]:
    """The scopes for which the permission, or one above it, is granted."""
    split = (each.partition(":") for each in granted)
    return [scope for name, _, scope in split if scope and covers((name,), permission)]


def endpoint(host: str, port: int) -> str:
    host = host.lower().strip("[]")
    if not _HOST.fullmatch(host) or not 0 < port < 65536:
        raise ValueError("name one host, in ASCII and with no wildcard, and a port from 1 to 65535")
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def own_endpoint(host: str, port: int) -> str:
    """An address to listen on. A host name is refused, since it could later resolve to a wider address."""
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        raise ValueError("give an IP address: 127.0.0.1 for this machine alone, or 0.0.0.0 for any") from None
    return endpoint(str(address), port)


def origin(scheme: str, host: str, port: int | None) -> str:
    if scheme not in _PORTS:
        raise ValueError("a URL must start with https:// or http://")
    usual = _PORTS[scheme]
    return f"{scheme}://{endpoint(host, usual if port is None else port).removesuffix(f':{usual}')}"


def _origin(typed: str) -> str:
    url = urlsplit(typed)
    if url.scheme in _PORTS and (url.path.strip("/") or url.query or url.username):
        raise ValueError("a grant covers a whole origin, so leave out the path, the query and any login")
    return origin(url.scheme, url.hostname or "", url.port)


def _endpoint(typed: str, read: Callable[[str, int], str] = endpoint) -> str:
    host, _, port = typed.rpartition(":")
    return read(host, int(port) if port.isdecimal() else 0)


def whole_path(typed: str) -> str:
    if not (path := Path(os.path.expanduser(typed))).is_absolute():  # noqa: PTH111
        raise ValueError("give the folder's whole path")
    return os.path.normpath(path)


def inner_path(typed: str) -> str:
    if (path := Path(os.path.normpath(typed))).is_absolute() or ".." in path.parts or "\0" in typed:
        raise ValueError("give a path inside the workspace, like docs")
    return str(path)


def _argv(typed: str) -> str:
    program, *arguments = shlex.split(typed)
    if program in ("*", "...") or ("/" in program and not program.startswith("/")):
        raise ValueError("name the program, bare or by its whole path")
    if "..." in arguments[:-1]:
        raise ValueError("... may stand only at the end")
    return " ".join(each if each == "*" else shlex.quote(each) for each in (program, *arguments))


def _secret(typed: str) -> str:
    name, _, where = typed.partition("@")
    if not where:
        raise ValueError("say after @ where the secret may go: an origin, HOST:PORT or a program")
    where = _origin(where) if "://" in where else _endpoint(where) if ":" in where else where
    return f"{check_secret_name(name)}@{where}"


def _configurable(typed: str) -> str:
    if typed not in _CONFIGURABLE:
        raise ValueError(f"its scope is one of {', '.join(_CONFIGURABLE)}")
    return typed


# By permission: its scope's parser, and an example if the scope is required. Operations declare their own.
_SCOPED: dict[str, tuple[Callable[[str], str], str]] = {
    "configure": (_configurable, ""),
    "http": (_origin, "http:https://example.org"),
    "files": (whole_path, "files.read:/srv/reports"),
    "workspace": (inner_path, ""),
    "socket": (_endpoint, "socket:192.168.1.20:7000"),
    "listen": (lambda typed: _endpoint(typed, own_endpoint), "listen:127.0.0.1:9000"),
    "command": (_argv, "'command:git log *'"),
    "secret": (_secret, "secret:WEATHER_KEY@https://example.org"),
}


def permissions() -> list[str]:
    return _permissions(len(EXPOSED))


@cache
def _permissions(declared: int) -> list[str]:
    """Every call of a child's code asks for these. `declared` renews the cache when the table has grown."""
    return sorted(
        {
            "saved",
            "timers",
            "plugins",
            "files.read",
            "files.write",
            "workspace.read",
            "workspace.write",
            *_SCOPED,
        }
        | {each.permission for each in EXPOSED.values()}
        | {name.partition(".")[0] for name, each in EXPOSED.items() if each.grant == name}
    )


def _scope_syntax(family: str) -> tuple[Callable[[str], str] | None, str]:
    for exposure in EXPOSED.values():
        if exposure.scope and exposure.permission.partition(".")[0] == family:
            return exposure.scope.parse, ""
    return _SCOPED.get(family, (None, ""))


def _names_a_thing(permission: str) -> bool:
    families = {"plugins", *(each.grant for each in EXPOSED.values() if each.by_name)}
    return (found := _BY_NAME.fullmatch(permission)) is not None and found[1] in families


def parse_grant(typed: str) -> str:
    """Returns the grant's canonical spelling, or raises ValueError."""
    permission, colon, scope = (part.strip() for part in typed.partition(":"))
    if permission in _PORTS and scope.startswith("//"):  # a bare URL can mean only one thing
        permission, scope = "http", typed.strip()
    if permission not in permissions() and not _names_a_thing(permission):
        families = ", ".join(sorted({each.partition(".")[0] for each in permissions()}))
        near = did_you_mean(permission, permissions())
        raise ValueError(f"{quoted(typed)} is not a grant{near}; they start with {families}")
    read, example = _scope_syntax(permission.partition(".")[0])
    try:
        if not typed.isprintable():
            raise ValueError("it has a character that cannot be shown")
        if not colon and not example:
            return permission
        if read is None or not scope:
            raise ValueError("it needs a scope after the colon" if read else "it takes no scope")
        if len((grant := f"{permission}:{read(scope)}").encode()) > GRANT_BYTES:
            raise ValueError(f"it is longer than {GRANT_BYTES} bytes")
    except ValueError as error:
        like = f"; write it like {example}" if example else ""
        raise ValueError(f"{quoted(typed)} is not a grant: {error}{like}") from None
    return grant


Grant = Annotated[str, Field(max_length=2 * GRANT_BYTES), AfterValidator(parse_grant)]
Grants = Annotated[list[Grant], Field(max_length=GRANTS)]
