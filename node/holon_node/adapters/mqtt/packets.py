"""The packets that a client sends and receives, in MQTT 5 and 3.1.1. Nothing here does I/O.

The codecs that can be had apart from a client know only one of the two versions, and none can pass
over a large packet without holding it.
"""

from dataclasses import dataclass
from enum import IntEnum

from holon_node.core.equipment import MqttLogin, MqttMessage

PACKET_BYTES = 4 * 1024 * 1024  # larger ones are dropped; Zigbee2MQTT's device list can be megabytes
PING = b"\xc0\x00"
DISCONNECT = b"\xe0\x00"
FIRST_FAILURE = 0x80  # reason codes below it mean success


class Version(IntEnum):
    V3_1_1 = 4
    V5 = 5


class Kind(IntEnum):
    CONNACK = 2
    PUBLISH = 3
    PUBACK = 4
    SUBACK = 9
    PINGRESP = 13
    DISCONNECT = 14


class Property(IntEnum):
    MESSAGE_EXPIRY = 0x02
    SERVER_KEEP_ALIVE = 0x13
    RECEIVE_MAXIMUM = 0x21
    MAXIMUM_QOS = 0x24
    RETAIN_AVAILABLE = 0x25
    MAXIMUM_PACKET_SIZE = 0x27


# The width of each number that a CONNACK may carry. Its other properties are strings, or pairs of them.
_NUMBER_BYTES = {0x11: 4, 0x13: 2, 0x21: 2, 0x22: 2, 0x24: 1, 0x25: 1, 0x27: 4, 0x28: 1, 0x29: 1, 0x2A: 1}
_USER_PROPERTY = 0x26


class Malformed(Exception):
    pass


def _length(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _length(number >> 7)


def _string(text: str | bytes) -> bytes:
    data = text.encode() if isinstance(text, str) else text
    return len(data).to_bytes(2) + data


def _packet(first: int, *parts: bytes) -> bytes:
    return b"".join([bytes([first]), _length(sum(map(len, parts))), *parts])


def _properties(version: Version, key: Property | None = None, value: int | None = None) -> bytes:
    """None, or a single one of four bytes."""
    if version is Version.V3_1_1:
        return b""
    return b"\0" if key is None or value is None else bytes([5, key]) + value.to_bytes(4)


def connect(version: Version, login: MqttLogin, keep_alive_s: int) -> bytes:
    flags, payload = 0x02, _string(login.client)  # a clean session
    if login.will:
        flags |= 0x04
        payload += _properties(version) + _string(login.will.topic) + _string(login.will.payload)
    # Version 3.1.1 allows no password without a username.
    if login.username is not None or (login.password is not None and version is Version.V3_1_1):
        flags |= 0x80
        payload += _string(login.username or "")
    if login.password is not None:
        flags |= 0x40
        payload += _string(login.password)
    limit = _properties(version, Property.MAXIMUM_PACKET_SIZE, PACKET_BYTES)
    return _packet(0x10, _string("MQTT"), bytes([version, flags]), keep_alive_s.to_bytes(2), limit, payload)


def subscribe(version: Version, packet_id: int, filters: list[str]) -> bytes:
    """At QoS 0. Without "retain as published", only what the broker had kept is marked as retained."""
    return _packet(0x82, packet_id.to_bytes(2), _properties(version), *(_string(f) + b"\0" for f in filters))


def publish(version: Version, message: MqttMessage, packet_id: int | None, expiry_s: int | None) -> bytes:
    """At QoS 1 if it has an id, and otherwise at QoS 0."""
    return _packet(
        0x30 | (0x02 if packet_id else 0) | message.retained,
        _string(message.topic),
        packet_id.to_bytes(2) if packet_id else b"",
        _properties(version, Property.MESSAGE_EXPIRY, expiry_s),
        message.payload,
    )


def _read_length(data: bytes | bytearray, start: int) -> tuple[int, int] | None:
    """The number and where it ends, or None if the data ends first."""
    number = 0
    for index, digit in enumerate(data[start : start + 4]):
        number |= (digit & 127) << 7 * index
        if digit < 128:
            return number, start + index + 1
    if len(data) >= start + 4:
        raise Malformed
    return None


@dataclass
class Packet:
    """A received packet. Each method reads on from where the last one stopped, or raises Malformed."""

    version: Version
    kind: int
    flags: int
    body: bytes
    _at: int = 0

    def _take(self, count: int) -> bytes:
        if self._at + count > len(self.body):
            raise Malformed
        self._at += count
        return self.body[self._at - count : self._at]

    def number(self, width: int) -> int:
        return int.from_bytes(self._take(width))

    def _string(self) -> bytes:
        return self._take(self.number(2))

    def _property_bytes(self) -> bytes:
        if self.version is Version.V3_1_1:
            return b""
        if (found := _read_length(self.body, self._at)) is None:
            raise Malformed
        length, self._at = found
        return self._take(length)

    def reason(self) -> int:
        """A packet may leave out the code of success."""
        return self.number(1) if self._at < len(self.body) else 0

    def reasons(self) -> bytes:
        self._property_bytes()
        return self.body[self._at :]

    def limits(self) -> dict[int, int]:
        """The numbers among a CONNACK's properties."""
        properties, found = Packet(self.version, self.kind, 0, self._property_bytes()), {}
        while key := properties.reason():
            if key in _NUMBER_BYTES:
                found[key] = properties.number(_NUMBER_BYTES[key])
            else:
                for _ in range(2 if key == _USER_PROPERTY else 1):
                    properties._string()
        return found

    def message(self) -> MqttMessage:
        topic = self._string().decode(errors="replace")
        if self.flags & 0x06:  # above the QoS that we asked for, so it has an id
            self.number(2)
        self._property_bytes()
        return MqttMessage(topic, self.body[self._at :], bool(self.flags & 0x01))


class Splitter:
    """Cuts a stream into packets. It drops those over the limit, which a 3.1.1 broker cannot be told."""

    def __init__(self, version: Version) -> None:
        self._version = version
        self._buffer = bytearray()
        self._to_drop = 0
        self._has_begun = False

    def feed(self, data: bytes | bytearray) -> None:
        dropped = min(self._to_drop, len(data))
        self._to_drop -= dropped
        self._buffer += data[dropped:]

    def next(self) -> Packet | None:
        buffer = self._buffer
        if buffer and not self._has_begun and buffer[0] != Kind.CONNACK << 4:
            raise Malformed  # at once, since what follows in another protocol is no length to wait for
        while found := _read_length(buffer, 1):
            self._has_begun = True
            length, start = found
            end = start + length
            if end > PACKET_BYTES:
                self._to_drop = max(0, end - len(buffer))
                del buffer[:end]
            elif end <= len(buffer):
                packet = Packet(self._version, buffer[0] >> 4, buffer[0] & 15, bytes(buffer[start:end]))
                del buffer[:end]
                return packet
            else:
                break
        return None
