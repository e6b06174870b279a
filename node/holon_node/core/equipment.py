"""The port to sensors and relays: an MQTT broker, byte streams, GPIO lines and the kernel's sensor files."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol


class MqttMessage(NamedTuple):
    topic: str
    payload: bytes
    retained: bool = False  # the broker kept it from some earlier time, and nothing says how long ago


@dataclass(frozen=True)
class MqttLogin:
    host: str
    port: int
    client: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: bool = False
    ca: str | None = None  # a file; the system's authorities, if None
    will: MqttMessage | None = None  # the broker publishes it if the session ends other than in good order


Answer = Callable[[str | None], None]  # None: the broker took it. Text: why not, in words for the owner
Refusal = Callable[[str, str], None]  # a filter, and why the broker refused it


class MqttSession(Protocol):
    """One connection. Nothing in it outlives it, so no command is ever delivered late.

    Each method raises Unreachable once the connection is broken. One task may send while another receives.
    """

    async def subscribe(self, filters: list[str], refused: Refusal | None = None) -> None:
        """`receive` calls `refused` for each refused filter and goes on, or without it raises Unreachable."""

    async def publish(
        self, topic: str, payload: bytes, retain: bool = False, answered: Answer | None = None
    ) -> None:
        """Returns without waiting. `receive` calls `answered` later, unless the connection ends first.

        `answered` is not called either if the broker's answer cannot be known. That happens only to a topic's
        first message, when it is sent while the broker's limit of unanswered messages is reached.
        """

    async def receive(self) -> MqttMessage:
        """It also sends the keep-alive pings, so some task must always be waiting in it."""


class WebSocket(Protocol):
    """One connection that carries text. As with an MqttSession, nothing in it outlives it.

    Each method raises Unreachable once the connection is broken. One task may send while another receives.
    """

    async def send(self, text: str) -> None: ...

    async def receive(self) -> str:
        """Somebody must always be waiting here, or the other side is taken to have fallen silent."""


@dataclass(frozen=True)
class SerialPort:
    """Always with 8 data bits."""

    path: str
    baud: int
    parity: Literal["none", "even", "odd"]
    stop_bits: int


class ByteStream(Protocol):
    """A TCP connection or a serial line. Sending and receiving raise Unreachable once it is broken."""

    async def send(self, data: bytes) -> None: ...

    async def receive(self) -> bytes:
        """Waits for at least one byte. Cancelling it loses none."""

    def close(self) -> None:
        """Any task may call it. What has not left this machine yet is discarded, never delivered late."""


class Pin(Protocol):
    def set(self, active: bool) -> bool:
        """Returns what the line then reads. Raises OSError."""

    def release(self) -> None: ...


class Equipment(Protocol):
    def connect(self, login: MqttLogin) -> AbstractAsyncContextManager[MqttSession]:
        """Raises Unreachable. Only leaving the block without an exception ends it in good order."""

    def websocket(self, url: str, ca: str | None) -> AbstractAsyncContextManager[WebSocket]:
        """To a ws:// or wss:// address. `ca` is as in an MqttLogin. Raises Unreachable."""

    async def tcp(self, host: str, port: int) -> ByteStream:
        """Raises Unreachable."""

    async def serial(self, port: SerialPort) -> ByteStream:
        """Locks the port against other programs. Raises Unreachable."""

    def pin(self, chip: str | None, line: int, active_low: bool, active: bool) -> Pin:
        """Takes a line as an output, already in that state. Raises OSError."""

    async def read(self, path: str) -> str:
        """A small file below /sys/bus. Raises OSError."""

    async def listing(self, path: str) -> list[str]:
        """The names in a folder below /sys/bus. Raises OSError."""


def matches(topic_filter: str, topic: str) -> bool:
    wanted, levels = topic_filter.split("/"), topic.split("/")
    if wanted[-1] == "#":
        wanted, levels = wanted[:-1], levels[: len(wanted) - 1]
    return len(wanted) == len(levels) and all(a in ("+", b) for a, b in zip(wanted, levels, strict=True))
