"""One MQTT connection on trio, in version 5, or in 3.1.1 if the broker knows no other.

Ready-made clients reconnect and send again by themselves, which would deliver an "on" late. Here the
session is clean and nothing is sent twice. A publish that wants an answer goes at QoS 1, because only
a PUBACK can carry a refusal. A broker keeps such a message for a device that is away, so it also
expires. Version 3.1.1 can neither refuse nor expire. There everything stays at QoS 0, and the reply to
a ping shows that the broker has read what came before it.
"""

import ssl
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import trio

from holon_node.adapters.mqtt import packets
from holon_node.adapters.mqtt.packets import FIRST_FAILURE, Kind, Malformed, Packet, Property, Version
from holon_node.adapters.system.tcp import NOT_TLS, NoAnswer, discard_unsent, explained, tls_context
from holon_node.core.equipment import Answer, MqttLogin, MqttMessage, Refusal
from holon_node.core.ports import Unreachable

CONNECT_S = 10.0
GREETING_S = 5.0  # in version 5, which some older brokers ignore
KEEP_ALIVE_S = 10
EXPIRY_S = 2

_UNANSWERED = 4096  # publishes and subscriptions together
_LONGEST_TOPIC = 0xFFFF
_UNSUPPORTED_VERSION = (0x01, 0x84)
_NOT_AUTHORIZED = 0x87
_TOO_LARGE = 0x95
_WRONG_LOGIN = (0x04, 0x05, 0x86, _NOT_AUTHORIZED)
_REASONS = {
    0x01: "it speaks neither MQTT 5 nor 3.1.1",
    0x02: "it does not accept the client id",
    0x03: "it is unavailable",
    0x85: "it does not accept the client id",
    _NOT_AUTHORIZED: "this user is not authorized",
    0x88: "it is unavailable",
    0x89: "it is busy",
    0x8A: "this client is banned",
    0x8B: "it is shutting down",
    0x8E: "another client connected with the same id",
    0x8F: "it does not accept that filter",
    0x90: "it does not accept that topic",
    _TOO_LARGE: "the message is too large",
    0x96: "messages come too fast",
    0x97: "a quota is used up",
    0xA2: "it allows no wildcards",
}

# Brokers that turn down version 5 without a word. Finding that out is slow, so it is done once.
_only_3_1_1: set[tuple[str, int]] = set()


class _NoGreeting(Unreachable):
    """The port is open, but no CONNACK came."""


class _HungUp(Exception):
    pass


class _OlderVersion(Exception):
    """The broker's CONNACK shows that it does not speak version 5."""


def _reason(code: int) -> str:
    return _REASONS.get(code, f"reason code {code}")


def _why_refused(code: int, action: str) -> str | None:
    if code < FIRST_FAILURE:
        return None
    if code in (FIRST_FAILURE, _NOT_AUTHORIZED):  # the first is the only refusal that 3.1.1 has
        return f"the broker does not let this user {action}"
    return f"the broker refused to let this user {action}: {_reason(code)}"


class MqttConnection:
    def __init__(self, tcp: trio.SocketStream, stream: trio.abc.Stream, version: Version) -> None:
        self._tcp = tcp
        self._stream = stream
        self._version = version
        self._splitter = packets.Splitter(version)
        self._sending = trio.StrictFIFOLock()
        self._is_torn = False  # part of a packet may have been written
        self._limits: dict[int, int] = {}
        self._packet_id = 0
        self._subscribing: dict[int, tuple[list[str], Refusal | None]] = {}
        self._publishing: dict[int, tuple[str, Answer]] = {}
        self._pings: deque[tuple[str, Callable[[], None]] | None] = deque()  # what each one's reply settles
        self._verdicts: dict[str, str | None] = {}  # the latest PUBACK for each topic
        self._ping_at = 0.0
        self._heard = True  # since the latest keep-alive ping

    async def greet(self, login: MqttLogin) -> None:
        timeout_s = min(GREETING_S, CONNECT_S) if self._version is Version.V5 else CONNECT_S
        try:
            with explained(timeout_s):
                try:
                    await self._stream.send_all(packets.connect(self._version, login, KEEP_ALIVE_S))
                    while (answer := self._splitter.next()) is None:
                        await self._read()
                    self._greeted(answer)
                except (_HungUp, Malformed, trio.BrokenResourceError):
                    need = "a client certificate" if login.tls else "`tls = true`"
                    raise _NoGreeting(f"it did not greet in MQTT; does that port need {need}?") from None
        except NoAnswer as error:
            raise _NoGreeting(str(error)) from None

    def _greeted(self, answer: Packet) -> None:
        answer.number(1)
        code = answer.number(1)
        # A CONNACK without properties is an older broker's, which may have misread the rest of our CONNECT.
        if self._version is Version.V5 and (code in _UNSUPPORTED_VERSION or len(answer.body) == 2):
            raise _OlderVersion
        if code in _WRONG_LOGIN:
            raise Unreachable("it refused the username or the password")
        if code:
            raise Unreachable(f"it refused the connection: {_reason(code)}")
        self._limits = answer.limits()
        self._ping_at = trio.current_time() + self._keep_alive_s

    @property
    def _keep_alive_s(self) -> int:
        return min(self._limits.get(Property.SERVER_KEEP_ALIVE) or KEEP_ALIVE_S, KEEP_ALIVE_S)

    async def subscribe(self, filters: list[str], refused: Refusal | None = None) -> None:
        async with self._sending:
            packet_id = self._free_id()
            self._subscribing[packet_id] = filters, refused
            await self._write(packets.subscribe(self._version, packet_id, filters))

    async def publish(
        self, topic: str, payload: bytes, retain: bool = False, answered: Answer | None = None
    ) -> None:
        message = MqttMessage(topic, payload, retain and self._limits.get(Property.RETAIN_AVAILABLE) != 0)
        expiry_s = EXPIRY_S if answered and not retain else None
        async with self._sending:
            packet_id = self._free_id() if answered and self._has_slot_for(topic) else None
            data, why = self._encoded(message, packet_id, expiry_s)
            if answered and packet_id and not why:
                self._publishing[packet_id] = topic, answered
            elif answered:
                settle = partial(answered, why) if why else partial(self._was_read, topic, answered)
                self._pings.append((topic, settle))
                data += packets.PING
            await self._write(data)

    def _encoded(
        self, message: MqttMessage, packet_id: int | None, expiry_s: int | None
    ) -> tuple[bytes, str | None]:
        """The packet, or why it is not sent: the broker would hang up, and cut off every other device."""
        topic = message.topic
        if not 0 < len(topic.encode()) <= _LONGEST_TOPIC or any(each in topic for each in "+#\0"):
            return b"", f"nothing can be published to the topic {topic[:200]!r}"
        data = packets.publish(self._version, message, packet_id, expiry_s)
        if len(data) > self._limits.get(Property.MAXIMUM_PACKET_SIZE, len(data)):
            return b"", _why_refused(_TOO_LARGE, f"publish to {topic}")
        return data, None

    @property
    def _can_refuse(self) -> bool:
        return self._version is Version.V5 and self._limits.get(Property.MAXIMUM_QOS) != 0

    def _has_slot_for(self, topic: str) -> bool:
        """Beyond the broker's Receive Maximum a publish goes at QoS 0, since an "off" must not wait.

        Half of the slots are kept for topics with no verdict yet, so that each comes to have one.
        """
        slots = self._limits.get(Property.RECEIVE_MAXIMUM, 0xFFFF)
        return self._can_refuse and len(self._publishing) < (slots / 2 if topic in self._verdicts else slots)

    def _was_read(self, topic: str, answered: Answer) -> None:
        """The broker has read a publish at QoS 0. Had it refused that, it would not have said so."""
        if not self._can_refuse or topic in self._verdicts:
            answered(self._verdicts.get(topic))

    def _free_id(self) -> int:
        while True:
            self._packet_id = self._packet_id % 0xFFFF + 1
            if self._packet_id not in self._publishing and self._packet_id not in self._subscribing:
                return self._packet_id

    async def receive(self) -> MqttMessage:
        await trio.lowlevel.checkpoint()
        try:
            while True:
                while packet := self._splitter.next():
                    if packet.kind == Kind.PUBLISH:
                        return packet.message()
                    self._handle_reply(packet)
                if trio.current_time() >= self._ping_at:
                    await self._keep_alive()
                with trio.move_on_at(self._ping_at), explained(2 * KEEP_ALIVE_S):
                    await self._read()
        except Malformed:
            raise Unreachable("what it sent is not MQTT") from None
        except _HungUp:
            raise Unreachable(f"it hung up{self._hang_up_hint()}") from None

    def _hang_up_hint(self) -> str:
        """Hanging up is the only way in which a 3.1.1 broker can say that it refuses a publish."""
        oldest = next(filter(None, self._pings), None)
        if self._can_refuse or oldest is None:
            return ""
        return f" at a publish to {oldest[0]}, which it may not allow this user"

    def _handle_reply(self, packet: Packet) -> None:
        if packet.kind == Kind.PINGRESP:
            if self._pings and (waiting := self._pings.popleft()):
                waiting[1]()
        elif packet.kind == Kind.PUBACK:
            if published := self._publishing.pop(packet.number(2), None):
                topic, answered = published
                if len(self._verdicts) >= _UNANSWERED:
                    self._verdicts.clear()
                self._verdicts[topic] = why = _why_refused(packet.reason(), f"publish to {topic}")
                answered(why)
        elif packet.kind == Kind.SUBACK:
            filters, refused = self._subscribing.pop(packet.number(2), ([], None))
            for each, code in zip(filters, packet.reasons(), strict=False):
                if why := _why_refused(code, f"subscribe to {each}"):
                    if refused is None:
                        raise Unreachable(why.replace("the broker", "it", 1))
                    refused(each, why)
        elif packet.kind == Kind.DISCONNECT:
            code = packet.reason()
            if code == _NOT_AUTHORIZED and self._publishing:  # as some brokers answer in place of a PUBACK
                topic, _ = next(iter(self._publishing.values()))
                raise Unreachable(f"it does not let this user publish to {topic}, and ended the session")
            raise Unreachable(f"it ended the session: {_reason(code)}" if code else "it ended the session")
        else:
            raise Malformed

    async def _keep_alive(self) -> None:
        if not self._heard:
            raise Unreachable("it fell silent")
        self._heard, self._ping_at = False, trio.current_time() + self._keep_alive_s
        async with self._sending:
            self._pings.append(None)
            await self._write(packets.PING)

    async def _read(self) -> None:
        try:
            data = await self._stream.receive_some()
        except trio.BrokenResourceError:  # a reset, or TLS that ended with no notice
            data = b""
        if not data:
            raise _HungUp
        self._heard = True
        self._splitter.feed(data)

    async def _write(self, data: bytes) -> None:
        if self._is_torn:
            raise Unreachable("the connection broke")
        if len(self._pings) + len(self._publishing) + len(self._subscribing) > _UNANSWERED:
            raise Unreachable("it has stopped answering")
        self._is_torn = True
        with explained(KEEP_ALIVE_S):
            await self._stream.send_all(data)
        self._is_torn = False

    async def disconnect(self) -> None:
        with suppress(Unreachable, OSError):
            async with self._sending:
                await self._write(packets.DISCONNECT)
            discard_unsent(self._tcp, False)

    def close(self) -> None:
        self._tcp.socket.close()


async def _open(login: MqttLogin, context: ssl.SSLContext | None, version: Version) -> MqttConnection:
    with explained(CONNECT_S):
        tcp = await trio.open_tcp_stream(login.host, login.port)
    try:
        stream: trio.abc.Stream = tcp
        with explained(CONNECT_S):
            discard_unsent(tcp)
            if context:
                stream = secured = trio.SSLStream(tcp, context, server_hostname=login.host)
                try:
                    await secured.do_handshake()
                except trio.BrokenResourceError as error:
                    if isinstance(error.__cause__, ssl.SSLError):
                        raise
                    raise Unreachable(NOT_TLS) from None  # it hung up on what it could not read
        connection = MqttConnection(tcp, stream, version)
        await connection.greet(login)
    except BaseException:
        tcp.socket.close()
        raise
    return connection


async def _negotiate(login: MqttLogin, context: ssl.SSLContext | None) -> MqttConnection:
    open_in, place = partial(_open, login, context), (login.host, login.port)
    if place in _only_3_1_1:
        return await open_in(Version.V3_1_1)
    try:
        with suppress(_NoGreeting):
            return await open_in(Version.V5)
        # A broker that was starting or stalled gives no greeting either, and must not cost us its
        # refusals. So version 5 is given up only if it fails again once the broker is known to be up.
        probe = await open_in(Version.V3_1_1)
        try:
            await probe.disconnect()
        finally:
            probe.close()
        with suppress(_NoGreeting):
            return await open_in(Version.V5)
    except _OlderVersion:
        return await open_in(Version.V3_1_1)
    connection = await open_in(Version.V3_1_1)
    _only_3_1_1.add(place)
    return connection


@asynccontextmanager
async def connect(login: MqttLogin) -> AsyncIterator[MqttConnection]:
    context = await trio.to_thread.run_sync(tls_context, login.ca) if login.tls else None
    connection = await _negotiate(login, context)
    try:
        yield connection
        await connection.disconnect()
    finally:
        connection.close()
