"""TCP, TLS and UDP, by host and port. A socket lasts no longer than the instance that opened it."""

import socket as system
import ssl
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Annotated

import trio
from pydantic import Field

from holon_node.automation.sandbox.capabilities import capability
from holon_node.automation.sandbox.grant_syntax import endpoint, own_endpoint
from holon_node.automation.sandbox.open_sockets import Connection, Sockets
from holon_node.automation.sandbox.policy import Caller
from holon_node.automation.sandbox.reserved_addresses import check_address
from holon_node.automation.sandbox.secret_insertion import Parts
from holon_node.core.errors import HolonError, as_invalid, os_error_as

CONNECT_S = 10.0
CA_CHARACTERS = 65_536


def _sockets(caller: Caller) -> Sockets:
    assert caller.sockets is not None
    return caller.sockets


def _connection(caller: Caller, number: int) -> Connection:
    if (connection := _sockets(caller).open.get(number)) is None:
        raise HolonError("unknown", f"Socket {number} is closed.", "Connect again.")
    caller.require(connection.permission, connection.where)
    return connection


@contextmanager
def _explaining_errors(where: str, patience_s: float) -> Iterator[None]:
    try:
        with trio.fail_after(patience_s):
            yield
    except trio.TooSlowError:
        raise HolonError("timeout", f"{where} was silent for {patience_s:g} s.", "Is it up?") from None
    except ssl.SSLCertVerificationError as error:
        problem = f"The certificate of {where} was not accepted: {error.verify_message.rstrip('.')}."
        fix = "Check the name and this machine's clock. For a private server, give its certificate as ca."
        raise HolonError("refused", problem, fix) from None
    except ssl.SSLError as error:
        problem = f"TLS with {where} failed: {error.reason or 'it hung up'}."
        raise HolonError("unreachable", problem, "Does that port speak TLS?") from None
    except (OSError, UnicodeError) as error:
        why = getattr(error, "strerror", None) or error
        raise HolonError("unreachable", f"{where}: {why}.", "Is it up?") from None


async def _dial(host: str, port: int, udp: bool) -> trio.socket.SocketType:
    if not udp:
        try:
            stream = await trio.open_tcp_stream(host, port)
        except OSError as error:  # the reason is in the attempts that it gathered
            raise getattr(error.__cause__, "exceptions", [error])[0] from None
        stream.setsockopt(system.SOL_SOCKET, system.SO_KEEPALIVE, 1)
        return stream.socket
    (family, kind, protocol, _, address), *_ = await trio.socket.getaddrinfo(
        host, port, type=system.SOCK_DGRAM
    )
    opened = trio.socket.socket(family, kind, protocol)
    await opened.connect(address)  # which closes the socket if it is cancelled
    return opened


@lru_cache(maxsize=4)
def _tls_context(ca: str | None) -> ssl.SSLContext:
    if ca is None:
        import httpx

        return httpx.create_ssl_context()  # the same authorities as for HTTP
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # so the server's own certificate will do
    try:
        context.load_verify_locations(cadata=ca)
    except (ssl.SSLError, TypeError, ValueError):
        fix = "Give the text of a PEM file, from -----BEGIN CERTIFICATE----- on."
        raise HolonError("invalid", "ca holds no certificate.", fix) from None
    return context


def _address(read: Callable[[str, int], str], host: str, port: int) -> str:
    with as_invalid("That is not an address"):
        return read(host, port)


@capability("socket.connect", "idempotent")
async def connect(
    caller: Caller,
    host: str,
    port: int,
    udp: bool = False,
    watch: bool = False,
    tls: bool = False,
    ca: Annotated[str, Field(max_length=CA_CHARACTERS)] | None = None,
) -> int:
    caller.require("socket", where := _address(endpoint, host, port))
    if (tls and udp) or (ca is not None and not tls):
        raise HolonError("invalid", "tls is for TCP, and ca is for tls.", "Leave one out.")
    await check_address(caller.call.scope(), host, port)
    _sockets(caller).check_room(watch)
    context = await trio.to_thread.run_sync(_tls_context, ca) if tls else None
    with _explaining_errors(where, CONNECT_S):
        connection = Connection(where, await _dial(host.strip("[]"), port, udp), watch)
        try:
            if context is not None:
                await connection.secure(host.strip("[]"), context)
        except BaseException:
            connection.socket.close()
            raise
    connection.inserter.watch_for_all(caller)
    return _sockets(caller).add(connection)


@capability("socket.listen", "idempotent")
async def listen(caller: Caller, host: str, port: int, watch: bool = False) -> int:
    caller.require("listen", where := _address(own_endpoint, host, port))
    (sockets := _sockets(caller)).check_room(watch)
    if (opened := sockets.inherited(where)) is None:
        fix = "Choose a free port, on an address of this machine."
        with os_error_as("refused", f"Cannot listen on {where}", fix):
            opened = _bind(host.strip("[]"), port)
    return sockets.add(Connection(where, opened, watch, "listen"))


def _bind(host: str, port: int) -> trio.socket.SocketType:
    with system.socket(system.AF_INET6 if ":" in host else system.AF_INET, system.SOCK_DGRAM) as bound:
        bound.bind((host, port))
        return trio.socket.from_stdlib_socket(bound.dup())


@capability("socket.send", "once")
async def send(caller: Caller, socket: int, data: Parts) -> None:
    connection = _connection(caller, socket)
    if connection.permission == "listen":
        raise HolonError("refused", "A listening socket only receives.", "Send with sockets.connect.")
    filled = connection.inserter.fill(caller, data, in_a_line=True)

    async def act() -> None:
        with _explaining_errors(connection.where, CONNECT_S):
            await connection.send(filled)

    await caller.perform("socket.send", {"to": connection.where}, "once", act)


@capability("socket.receive", "read")
async def receive(caller: Caller, socket: int, timeout: Annotated[float, Field(gt=0)] = 10) -> str:
    connection = _connection(caller, socket)
    if connection.watched:
        raise HolonError("refused", "What arrives on a watched socket goes to the @on_data handler.")
    with _explaining_errors(connection.where, timeout):
        return b64encode(await connection.receive()).decode()


@capability("socket.close", "idempotent")
async def close(caller: Caller, socket: int) -> None:
    _sockets(caller).close(socket)


CAPABILITIES = (connect, listen, send, receive, close)
