"""`listen`: where the listener for programs is. Until the owner calls it, there is none."""

from collections.abc import Callable, Iterator
from typing import Annotated

from pydantic import AfterValidator, Field

from holon_node.core.addresses import Address, check_proxy_url, http_origin, listening_address
from holon_node.core.concerns import Concern
from holon_node.core.errors import HolonError, quoted
from holon_node.core.operations import Call, procedure
from holon_node.core.reports import Report
from holon_node.core.runtime import Runtime
from holon_node.core.tables import View, of_node, often_read, table_of
from holon_protocol.values import Value

USUAL_PORT = 7656
OFF = "off"


class _Settings(Value):
    host: str | None = None  # None while it is off
    port: int = USUAL_PORT
    url: str | None = None  # of a reverse proxy or a tunnel

    @property
    def address(self) -> Address | None:
        return None if self.host is None else Address.of(self.host, self.port)


SETTINGS = of_node(often_read(table_of("program_listener", _Settings)))


class ListenerSlot:
    """The running node's server fills this in, so that nothing here imports it."""

    def __init__(self, runtime: Runtime) -> None:
        self.move_to: Callable[[Address | None], Address | None] | None = None
        self.problem: str | None = None  # why it is not where the owner wants it


class Listening(Report):
    address: str | None  # HOST:PORT, or None while it is off
    url: str | None  # what programs and senders of webhooks use
    problem: str | None


def settings_of(view: View) -> _Settings:
    return view.get(SETTINGS, b"node") or _Settings()


def public_url(runtime: Runtime) -> str | None:
    settings = settings_of(runtime.view)
    if (address := settings.address) is None:
        return None
    is_any = address.ip is not None and address.ip.is_unspecified
    loopback = "::1" if ":" in address.host else "127.0.0.1"
    return settings.url or http_origin(loopback if is_any else address.host, address.port)


def _chosen(before: _Settings, typed: str) -> _Settings:
    if (typed := typed.strip().lower().removeprefix("http://").rstrip("/")) == OFF:
        return before.changed(host=None)
    if typed == "on":
        return before.changed(host=before.host or "127.0.0.1")
    port = typed.removeprefix(":")
    address = listening_address(f"127.0.0.1:{port}" if port.isdecimal() else typed)
    if (address := address or listening_address(f"{typed}:{USUAL_PORT}")) is None:
        fix = f"Give on, off, a port, or an IP address and a port, like 0.0.0.0:{USUAL_PORT}."
        raise HolonError("invalid", f"The node cannot listen on {quoted(typed)}.", fix)
    return before.changed(host=address.host, port=address.port)


def apply(runtime: Runtime, settings: _Settings) -> _Settings:
    """Moves a running node's listener, and returns the settings with the port that it got."""
    slot = runtime.part(ListenerSlot)
    try:
        address = slot.move_to and slot.move_to(settings.address)
    except HolonError as error:
        slot.problem = error.problem
        raise
    slot.problem = None
    return settings.changed(port=address.port) if address else settings


@procedure("listen", on_node=True, offline=True)
async def listen(
    call: Call,
    address: Annotated[str, Field(max_length=100)] | None = None,
    *,
    url: Annotated[str, Field(max_length=300), AfterValidator(check_proxy_url)] | None = None,
) -> Listening:
    """Opens the TCP listener for programs and webhooks, from now on. With no arguments it only reports.

    `address` is "on" for 127.0.0.1:7656, a port, HOST:PORT, or "off". `url` names a proxy in front of it.
    """
    runtime = call.runtime
    settings = before = settings_of(runtime.view)
    if address is not None or url is not None:
        settings = before if address is None else _chosen(before, address)
        try:
            settings = apply(runtime, settings if url is None else settings.changed(url=url or None))
            await runtime.writer.decide(lambda transaction: transaction.put(SETTINGS, b"node", settings))
        except HolonError:
            if (
                settings.host is not None
            ):  # a command that failed opens nothing, but "off" works on a full disk
                apply(runtime, before)
            raise
    where = settings.host and http_origin(settings.host, settings.port).removeprefix("http://")
    return Listening(address=where, url=public_url(runtime), problem=runtime.part(ListenerSlot).problem)


def failing_listener(runtime: Runtime) -> Iterator[Concern]:
    if (problem := runtime.part(ListenerSlot).problem) is not None:
        fix = "Free the port, then run `holon-node listen on`."
        yield Concern("machine:listener", "problem", "The listener for programs is down.", fix, problem)
