"""Keeps socket and HTTP grants away from addresses that a feature has reserved, such as the MQTT broker.

Code that reached one could switch an output without its limits. A grant is checked by name when it is given,
and by address when it is used.
"""

import ipaddress
import socket
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

import trio

from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.hooks import Reserved
from holon_node.core.steps import Scope

_HERE = "this machine"
_RESOLVE_S = 5.0


def _reserved(scope: Scope, port: int) -> list[Reserved]:
    every = (each for listed in features_of(scope.runtime).reserved for each in listed(scope))
    return [each for each in every if each.ports is None or port in each.ports]


def _canonical(host: str) -> str:
    host = host.lower().strip("[]").rstrip(".")
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        return _HERE if address.is_loopback or address.is_unspecified else str(address)
    return _HERE if host == "localhost" else host


def _refusal(named: str, reserved: Reserved) -> HolonError:
    problem = f"{named} is {reserved.what}, which no grant opens, since that would go around the guard."
    return HolonError("refused", problem, 'Use the grants "sensors" and "outputs".')


def check_grants(scope: Scope, grants: Iterable[str]) -> None:
    for grant in grants:
        permission, _, where = grant.partition(":")
        if permission in ("socket", "http"):
            url = urlsplit(where if permission == "http" else f"//{where}")
            for each in _reserved(scope, url.port or (443 if url.scheme == "https" else 80)):
                if _canonical(each.host) == _canonical(url.hostname or ""):
                    raise _refusal(where, each)


async def check_address(scope: Scope, host: str, port: int) -> None:
    """One machine has many names, so this compares what they resolve to."""
    if reserved := _reserved(scope, port):
        wanted = await _addresses(host)
        for each in reserved:
            if not wanted.isdisjoint(await _addresses(each.host)):
                raise _refusal(f"{host}:{port}", each)


async def _addresses(host: str) -> set[str]:
    found = {_canonical(host)}
    with suppress(OSError, UnicodeError), trio.move_on_after(_RESOLVE_S):
        for family, _, _, _, address in await trio.socket.getaddrinfo(
            host.strip("[]"), 0, type=socket.SOCK_DGRAM
        ):
            found.add(_canonical(str(address[0])))
            # Only an address of this machine can be bound to.
            with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
                probe.bind(address)
                found.add(_HERE)
    return found
