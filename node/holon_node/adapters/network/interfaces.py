"""This machine's own addresses, read from its interfaces.

libp2p finds them by connecting a UDP socket to a public address, which we must never do.
"""

import errno
import ipaddress
import socket
from collections.abc import Sequence
from contextlib import ExitStack

import ifaddr

from holon_node.core.addresses import Address, as_ip
from holon_node.core.errors import HolonError

Interface = ipaddress.IPv4Interface | ipaddress.IPv6Interface

# No portable event tells of a change.
POLL_INTERFACES_S = 5.0


def interfaces() -> list[Interface]:
    found = [
        ipaddress.ip_interface(f"{each.ip if isinstance(each.ip, str) else each.ip[0]}/{each.network_prefix}")
        for adapter in ifaddr.get_adapters()
        for each in adapter.ips
    ]
    return [interface for interface in found if not interface.ip.is_link_local]


def expand(listening: Sequence[Address]) -> list[Address]:
    """Replaces 0.0.0.0 and :: by each interface's address. Loopback comes last."""
    expanded = []
    for address in listening:
        ip = address.ip
        if ip is not None and ip.is_unspecified:
            own = (each.ip for each in interfaces() if each.version == ip.version)
            expanded += [Address.of(str(each), address.port) for each in own]
        else:
            expanded.append(address)
    return sorted(
        dict.fromkeys(expanded), key=lambda address: address.ip is not None and address.ip.is_loopback
    )


def is_on_lan(host: str) -> bool:
    ip = as_ip(host)
    return ip is not None and not ip.is_loopback and any(ip in each.network for each in interfaces())


def reserve_port(held: ExitStack, address: Address, preferred: Sequence[int]) -> Address:
    """Finds a free port, and keeps other nodes off it until `held` ends. libp2p can listen there meanwhile.

    libp2p sets SO_REUSEPORT, and would share a port with another node in silence.
    Port 0 takes the first free one of `preferred`, or else any.
    """
    if address.ip is None:
        raise HolonError("invalid", f"Cannot listen on the name {address.host}.", "Give an IP address.")
    for port in [address.port] if address.port else [*preferred, 0]:
        try:
            family = socket.AF_INET if address.ip.version == 4 else socket.AF_INET6
            holder = held.enter_context(socket.create_server((address.host, port), family=family))
            # Set only after listening, or this socket would itself have shared a port that is in use.
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            return Address.of(address.host, holder.getsockname()[1])
        except OSError as error:
            failure = error
    fix = {
        errno.EADDRINUSE: "Stop the program that uses the port, or choose another with --listen.",
        errno.EADDRNOTAVAIL: "Use one of this machine's addresses, or 0.0.0.0 for all of them.",
    }.get(failure.errno or 0, "Choose another with --listen.")
    raise HolonError("refused", f"Cannot listen on {address}: {failure.strerror}.", fix)
