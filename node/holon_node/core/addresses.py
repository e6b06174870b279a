"""Parses TCP multiaddresses, and decides which of those that other nodes advertise are safe to dial."""

import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from holon_node.core.errors import HolonError, quoted
from holon_node.core.typed.urls import with_scheme
from holon_protocol import limits

Ip = ipaddress.IPv4Address | ipaddress.IPv6Address

_CIRCUIT = "/p2p-circuit"
_NODE = r"(?:/p2p/(?P<node>[1-9A-HJ-NP-Za-km-z]{32,128}))?/?"
_MULTIADDRESS = re.compile(
    r"/(?P<family>ip4|ip6|dns|dns4|dns6)/(?P<host>[\w.:-]{1,200})/tcp/(?P<port>\d{1,5})" + _NODE, re.ASCII
)
_HOST_AND_PORT = re.compile(r"\[?(?P<host>[\w.:-]{1,200}?)\]?:(?P<port>\d{1,5})", re.ASCII)


@dataclass(frozen=True)
class Address:
    family: str
    host: str
    port: int
    node: str | None = None

    @classmethod
    def of(cls, host: str, port: int) -> "Address":
        ip = as_ip(host)
        return cls("dns", host, port) if ip is None else cls(f"ip{ip.version}", str(ip), port)

    @property
    def ip(self) -> Ip | None:
        return as_ip(self.host)

    def __str__(self) -> str:
        return f"/{self.family}/{self.host}/tcp/{self.port}"


def as_ip(host: str) -> Ip | None:
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return None
    # Otherwise ::ffff:127.0.0.1 would not count as loopback.
    return getattr(ip, "ipv4_mapped", None) or ip


def read_address(text: str) -> Address | None:
    found = _MULTIADDRESS.fullmatch(text)
    if found is None or int(found["port"]) > 65535:
        return None
    plain = Address.of(found["host"], int(found["port"]))
    if found["family"].startswith("ip") == (plain.ip is None):
        return None
    family = plain.family if plain.ip else found["family"]
    return Address(family, plain.host, plain.port, found["node"])


@dataclass(frozen=True)
class Circuit:
    """The way to a node through a relay."""

    relay: str
    at: Address
    node: str | None = None

    def __str__(self) -> str:
        return f"{self.at}/p2p/{self.relay}{_CIRCUIT}"


def read_circuit(text: str) -> Circuit | None:
    before, found, after = text.partition(_CIRCUIT)
    at, target = read_address(before), re.fullmatch(_NODE, after, re.ASCII)
    if not found or at is None or at.node is None or target is None or before.endswith("/"):
        return None
    return Circuit(at.node, at, target["node"])


def typed_route(text: str) -> Address | Circuit:
    """Like `typed_address`, but it also accepts a circuit through a relay."""
    return read_circuit("".join(text.split())) or typed_address(text)


def typed_address(text: str) -> Address:
    """An address that the owner typed: a multiaddress, or HOST:PORT."""
    text = "".join(text.split())
    if found := _HOST_AND_PORT.fullmatch(text):
        text = str(Address.of(found["host"], int(found["port"])))
    address = read_address(text)
    if address is None:
        raise HolonError(
            "invalid", f"{quoted(text)} is not a TCP address.", "Write it like /ip4/192.168.1.20/tcp/7654."
        )
    return address


def listening_address(text: str) -> Address | None:
    """An IP address and a port. A host name is refused, since it could later resolve to a wider address."""
    with suppress(HolonError):
        if (address := typed_address(text.replace("localhost:", "127.0.0.1:"))).ip is not None:
            return address
    return None


def http_origin(host: str, port: int) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def check_proxy_url(typed: str) -> str:
    """Returns the URL as a browser would write its origin. An empty URL stays empty."""
    url = urlsplit(with_scheme(typed).lower())
    if not typed.strip():
        return ""
    is_bare = not (url.path.strip("/") or url.query or url.fragment or url.username)
    if url.scheme not in ("http", "https") or not url.hostname or not is_bare or not url.netloc.isascii():
        raise ValueError("give a scheme and a host, with no path, like https://greenhouse.example.org")
    usual = 443 if url.scheme == "https" else 80
    return f"{url.scheme}://{url.netloc.removesuffix(f':{usual}') if url.port else url.netloc}"


def is_loopback(host: str) -> bool:
    ip = as_ip(host)
    return ip is not None and ip.is_loopback


def dialable(advertised: Iterable[str], *, told_by: str) -> tuple[str, ...]:
    """Keeps the advertised addresses that are safe to dial.

    It drops those that would point our dial at our own machine or link, and host names, which could hide
    either. Loopback passes only if `told_by`, the advertiser's IP address, is on this machine too. A circuit
    is judged by its relay's address.
    """
    kept = []
    for text in advertised:
        circuit = read_circuit(text)
        address = circuit.at if circuit else read_address(text)
        if address is None or (ip := address.ip) is None or address.port == 0:
            continue
        special = ip.is_link_local or ip.is_multicast or ip.is_unspecified or ip.is_reserved
        if is_loopback(told_by) if ip.is_loopback else not special:
            kept.append(str(circuit or address))
    return tuple(dict.fromkeys(kept))[: limits.ADDRESSES]
