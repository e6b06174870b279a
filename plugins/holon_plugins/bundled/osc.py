"""Open Sound Control 1.0 over UDP, in and out. What comes in is recorded in the stream `osc`.

It needs listen:HOST:PORT to receive, and socket:HOST:PORT for each address that it sends to.
"""

import math
import re
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypedDict

from holon import (
    HolonError,
    Socket,
    emit,
    function,
    needs,
    on_data,
    on_start,
    on_timer,
    persists,
    saved,
    sockets,
    timers,
)

needs("emit:osc", why="to record what comes in")
persists("Where it listens.")

PACKET_BYTES = 65_507
ADDRESS_CHARACTERS = 200
ADDRESSES = 500  # whose latest message it keeps
KEPT_BYTES = 4096  # of one message that comes in
MESSAGES = 256  # in one packet
DEPTH = 8
BURST, PER_S = 50, 2  # events for each address, so that a fader cannot crowd out a button
RETRY_S = 10

_BUNDLE = b"#bundle\0"
_NTP_S = 2_208_988_800  # from 1900 to 1970
_NUMBERS = {"i": ">i", "h": ">q", "f": ">f", "d": ">d", "t": ">Q", "r": ">I", "m": ">I"}
_CONSTANTS = {"T": True, "F": False, "N": None, "I": None}
_ADDRESS = re.compile(rf'/[!"$-~]{{0,{ADDRESS_CHARACTERS - 1}}}')
_TOKEN = re.compile(r"\[[^]/]*]|\{[^}/]*}|.")


class Message(TypedDict):
    address: str
    types: str
    args: list[Any]
    at: float | None


class Status(TypedDict):
    listening: str | None
    received: int
    unrecorded: int
    malformed: int
    problem: str | None


class State:
    socket: Socket | None = None
    wanted: Any = None
    problem: str | None = None
    received = unrecorded = malformed = 0


_latest: dict[str, tuple[Message, float]] = {}  # with the time until which its address has had its events


@function(effect="idempotent")
def listen(port: int, host: str = "127.0.0.1", record: list[str] | None = None) -> Status:
    """Receives on that port, also after a restart. 0.0.0.0 lets in other machines.

    A message that matches an address or pattern in `record`, or any if that is left out, is an `osc.message`.
    """
    if len(record or ()) > 32:
        raise ValueError("record may have 32 patterns")
    wanted = {"host": host, "port": port, "record": record and [_checked(each) for each in record]}
    if State.socket is None or (State.wanted["host"], State.wanted["port"]) != (host, port):
        _close()
        saved["wanted"] = State.wanted = wanted
        _open()
        if State.socket is None:
            raise HolonError(f"{State.problem} It keeps trying.")
    elif wanted != State.wanted:
        saved["wanted"] = State.wanted = wanted
    return status()


@function(effect="idempotent")
def stop() -> None:
    """Stops listening."""
    saved.change(remove=["wanted"])
    _close()


@function(effect="once")
def send(host: str, port: int, address: str, args: list[Any] | None = None, types: str | None = None) -> None:
    """Sends one message. UDP does not say whether it arrived.

    Without `types`, like "ifs", whole numbers go as int32 and others as float32. A blob is {"hex": "00ff"}.
    """
    _send(host, port, _encode(address, args or [], types))


@function(effect="once")
def send_bundle(host: str, port: int, messages: list[dict[str, Any]], at: float | None = None) -> None:
    """Sends messages (`address`, `args`, perhaps `types`) that act together: now, or at a Unix time."""
    tag = 1 if at is None else int((at + _NTP_S) * 2**32) % 2**64
    parts = [_encode(each.get("address", ""), each.get("args", []), each.get("types")) for each in messages]
    _send(host, port, _BUNDLE + struct.pack(">Q", tag) + b"".join(map(_sized, parts)))


@function(effect="read")
def latest(pattern: str | None = None) -> dict[str, list[Any]]:
    """The last arguments at each address, recorded or not, since the plugin started."""
    wanted = (each for each in _latest if pattern is None or matches(pattern, each))
    return {each: _latest[each][0]["args"] for each in wanted}


@function(effect="read")
def status() -> Status:
    """Where it listens, and its counts since it started."""
    return Status(
        listening="{host}:{port}".format(**State.wanted) if State.socket else None,
        received=State.received,
        unrecorded=State.unrecorded,
        malformed=State.malformed,
        problem=State.problem,
    )


@on_start
def resume() -> None:
    State.wanted = saved.get("wanted")
    _open()


@on_timer
def retry(name: str) -> None:
    _open()


def _open() -> None:
    if State.wanted and State.socket is None:
        try:
            State.socket = sockets.listen(State.wanted["host"], State.wanted["port"], watch=True)
            State.problem = None
        except HolonError as error:
            State.problem = str(error)
            timers.set("retry", RETRY_S)


def _close() -> None:
    if State.socket is not None:
        State.socket.close()
    State.socket = State.wanted = None


@on_data
def hear(socket: Socket, data: bytes) -> None:
    if not data and socket == State.socket:
        State.socket = None
        _open()
    elif data:
        try:
            messages = [each for _, each in zip(range(MESSAGES + 1), _decode(data), strict=False)]
            if len(messages) > MESSAGES:
                raise ValueError(f"it has more than {MESSAGES} messages")
        except (ValueError, struct.error) as error:
            State.malformed += 1
            State.problem = f"A packet was dropped: {error}."
        else:
            for each in messages if State.wanted else ():
                _take(each)


def _take(message: Message) -> None:
    State.received += 1
    address, record, now = message["address"], State.wanted["record"], time.monotonic()
    # By the specification the sender writes patterns, and each address that fits gets the message.
    named = [each for each in record or () if _is_plain(each) and matches(address, each)]
    wanted = bool(named) or record is None or any(matches(each, address) for each in record)
    for each in named or [address]:
        paid_until = max(_latest.pop(each, (message, now))[1], now)
        if wanted:
            State.unrecorded += 1
            if paid_until - now <= (BURST - 1) / PER_S:
                paid_until += 1 / PER_S
                with suppress(HolonError):
                    emit("osc.message", {**message, "address": each}, streams=["osc"])
                    State.unrecorded -= 1
        _latest[each] = message, paid_until
        if len(_latest) > ADDRESSES:
            del _latest[next(iter(_latest))]


def _is_plain(address: str) -> bool:
    return not re.search(r"[?*\[{]", address)


def matches(pattern: str, address: str) -> bool:
    """It follows all the ways to match at once: a regular expression could take for ever on `*a*a*a...`."""
    if _is_plain(pattern):
        return pattern == address
    reached = {0}
    for token in _TOKEN.findall(pattern):
        if token == "*":  # every place is in the same part of the address, and only the first counts
            end = f"{address}/".index("/", first := min(reached))
            reached = set(range(first, end + 1))
        elif token[0] == "{" and len(token) > 1:
            words = token[1:-1].split(",")
            reached = {at + len(word) for at in reached for word in words if address.startswith(word, at)}
        else:
            reached = {at + 1 for at in reached if at < len(address) and _fits(token, address[at])}
        if not reached:
            return False
    return len(address) in reached


def _fits(token: str, character: str) -> bool:
    if character == "/" or (len(token) == 1 and token != "?"):
        return token == character
    listed = re.findall(r"(.)(?:-(.))?", token[1:-1].removeprefix("!"))
    return token == "?" or any(a <= character <= (b or a) for a, b in listed) != token.startswith("[!")


def _checked(address: Any) -> str:
    if not isinstance(address, str) or not _ADDRESS.fullmatch(address):
        rule = f"start with /, and use up to {ADDRESS_CHARACTERS} ASCII characters with no space or #"
        raise ValueError(f"{str(address)[:80]!r} is not an OSC address: {rule}")
    return address


def _send(host: str, port: int, packet: bytes) -> None:
    if len(packet) > PACKET_BYTES:
        raise ValueError(f"a packet holds {PACKET_BYTES:,} bytes")
    # A socket that was kept would fail its next send whenever the receiver had been down.
    with sockets.connect(host, port, udp=True) as socket:
        socket.send(packet)


def _sized(data: bytes) -> bytes:
    return struct.pack(">i", len(data)) + data + bytes(-len(data) % 4)


def _string(text: str) -> bytes:
    if "\0" in text:
        raise ValueError("a string cannot hold a NUL")
    return (raw := text.encode()) + bytes(4 - len(raw) % 4)


def _type_of(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "N", True: "T", False: "F"}[value]
    if isinstance(value, int):
        return "i" if -(2**31) <= value < 2**31 else "h"
    return "f" if isinstance(value, float) else "s" if isinstance(value, str) else "b"


def _encode(address: str, args: list[Any], types: str | None) -> bytes:
    types = "".join(map(_type_of, args)) if types is None else types
    if len(types) != len(args):
        raise ValueError("give one type for each argument")
    packet = _string(_checked(address)) + _string(f",{types}")
    for tag, value in zip(types, args, strict=True):
        try:
            if tag in _NUMBERS:
                packet += struct.pack(_NUMBERS[tag], value)
            elif tag in "sS":
                packet += _string(value)
            elif tag in "bc":
                packet += _sized(bytes.fromhex(value["hex"])) if tag == "b" else struct.pack(">i", ord(value))
            elif _CONSTANTS[tag] is not value:
                raise TypeError
        except (struct.error, TypeError, KeyError, OverflowError, AttributeError):
            raise ValueError(f"{str(value)[:80]!r} cannot be sent as the type {tag!r}") from None
    return packet


class Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self.data) - self.at:
            raise ValueError("it is cut short")
        start, self.at = self.at, self.at + size + -size % 4
        return self.data[start : start + size]

    def number(self, form: str) -> Any:
        return struct.unpack(form, self.take(struct.calcsize(form)))[0]

    def string(self) -> str:
        if (end := self.data.find(0, self.at)) < 0:
            raise ValueError("a string has no end")
        return self.take(end + 1 - self.at)[:-1].decode(errors="replace")

    def argument(self, tag: str) -> Any:
        if tag in _NUMBERS:
            value = self.number(_NUMBERS[tag])
            # A float32 has seven digits: what was sent as 0.1 should not read as 0.10000000149.
            return None if not math.isfinite(value) else float(f"{value:.7g}") if tag == "f" else value
        if tag in "sS":
            return self.string()
        if tag in "bc":
            return {"hex": self.take(self.number(">i")).hex()} if tag == "b" else chr(self.take(4)[3])
        if tag not in _CONSTANTS:
            raise ValueError(f"it has the unknown type {tag!r}")
        return _CONSTANTS[tag]


def _decode(packet: bytes, at: float | None = None, depth: int = 0) -> Iterator[Message]:
    reader = Reader(packet)
    if len(packet) % 4 or depth > DEPTH:
        raise ValueError("its size is no multiple of 4, or its bundles lie too deep")
    if packet.startswith(_BUNDLE):
        reader.take(len(_BUNDLE))
        if (tag := reader.number(">Q")) > 1:
            at = (tag / 2**32 - _NTP_S) % 2**32  # the tag wraps around in 2036
        while reader.at < len(packet):
            yield from _decode(reader.take(reader.number(">i")), at, depth + 1)
        return
    if len(packet) > KEPT_BYTES:
        raise ValueError(f"a message has more than {KEPT_BYTES:,} bytes")
    address = _checked(reader.string())
    types = reader.string() if reader.at < len(packet) else ","  # old senders leave that out
    if not types.startswith(","):
        raise ValueError("its arguments have no types")
    args = [reader.argument(tag) for tag in types[1:] if tag not in "[]"]
    yield Message(address=address, types=types[1:], args=args, at=at)
