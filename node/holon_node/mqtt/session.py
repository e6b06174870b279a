"""One MQTT 5 connection on trio, with moat's packet codec.

Its ready-made client reconnects and sends again by itself, which would deliver an "on" late. Here
everything is QoS 0 in a clean session, and whoever needs an answer asks again.
"""

import socket
import ssl
import struct
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import trio
from moat.lib import mqtt
from moat.lib.mqtt.client_state_machine import MQTTClientStateMachine

from holon_node.core.equipment import Answer, Login, Message, Refusal
from holon_node.core.ports import Unreachable

CONNECT_S = 10.0
KEEP_ALIVE_S = 10
PACKET_BYTES = 4 * 1024 * 1024  # the broker drops larger ones; Zigbee2MQTT's device list can be megabytes

_REFUSALS = {
    "BAD_USERNAME_OR_PASSWORD": "it refused the username or the password",
    "NOT_AUTHORIZED": "it refused the username or the password",
    "UNSUPPORTED_PROTOCOL_VERSION": "it does not speak MQTT 5",
}


@contextmanager
def _in_words(patience_s: float) -> Iterator[None]:
    try:
        with trio.fail_after(patience_s):
            yield
    except trio.TooSlowError:
        raise Unreachable("it does not answer") from None
    except (OSError, UnicodeError, trio.BrokenResourceError, trio.ClosedResourceError) as error:
        cause: BaseException = error.__cause__ or error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise Unreachable(f"its certificate is not trusted ({cause.verify_message})") from None
        if isinstance(cause, ssl.SSLError):
            raise Unreachable("the TLS handshake failed; is that its TLS port?") from None
        if isinstance(cause, ConnectionRefusedError):
            raise Unreachable("the port is closed") from None
        raise Unreachable(getattr(cause, "strerror", None) or "the connection broke") from None


class Connection:
    def __init__(self, stream: trio.abc.Stream, client: str) -> None:
        self._stream = stream
        self._codec = MQTTClientStateMachine(client)
        self._sending = trio.StrictFIFOLock()
        self._arrived: deque[mqtt.MQTTPacket] = deque()
        self._subscribing: dict[int, tuple[list[str], Refusal | None]] = {}
        self._pinged: deque[Answer | None] = deque()
        self._ping_at = trio.current_time() + KEEP_ALIVE_S
        self._heard = True  # since the latest ping

    async def greet(self, login: Login) -> None:
        will = login.will and mqtt.Will(topic=login.will.topic, payload=login.will.payload)
        self._codec.connect()  # it cannot name a packet size, so its packet gives way to ours
        self._codec.get_outbound_data()
        packet = bytearray()
        mqtt.MQTTConnectPacket(
            client_id=login.client,
            will=will,
            username=login.username,
            password=login.password,
            clean_start=True,
            keep_alive=KEEP_ALIVE_S,
            properties={mqtt.PropertyType.MAXIMUM_PACKET_SIZE: PACKET_BYTES},
        ).encode(packet)
        await self._stream.send_all(bytes(packet))
        try:
            while not self._arrived:
                self._feed(await self._stream.receive_some())
        except (Unreachable, trio.BrokenResourceError):
            if login.tls:
                raise
            raise Unreachable("it did not greet in MQTT 5; does that port need `tls = true`?") from None
        answer = self._arrived.popleft()
        code = answer.reason_code.name if isinstance(answer, mqtt.MQTTConnAckPacket) else "no greeting"
        if code != "SUCCESS":
            raise Unreachable(_REFUSALS.get(code, f"it refused the connection ({code})"))

    async def subscribe(self, filters: list[str], refused: Refusal | None = None) -> None:
        # Without retain_as_published the flag is set only on what the broker had kept, as the port promises.
        wanted = [
            mqtt.Subscription(each, max_qos=mqtt.QoS.AT_MOST_ONCE, retain_as_published=False)
            for each in filters
        ]
        self._check_open()
        self._subscribing[self._codec.subscribe(wanted)] = filters, refused
        await self._flush()

    async def publish(
        self, topic: str, payload: bytes, retain: bool = False, answered: Answer | None = None
    ) -> None:
        self._check_open()
        self._codec.publish(topic, payload, retain=retain and self._codec.cap_retain)
        if answered:
            self._pinged.append(answered)
            self._codec.ping()
        await self._flush()

    async def receive(self) -> Message:
        while True:
            while self._arrived:
                packet = self._arrived.popleft()
                if isinstance(packet, mqtt.MQTTPublishPacket):
                    body = packet.payload
                    payload = body.encode(errors="surrogateescape") if isinstance(body, str) else bytes(body)
                    await trio.lowlevel.checkpoint()
                    return Message(packet.topic, payload, packet.retain)
                if isinstance(packet, mqtt.MQTTSubscribeAckPacket):
                    self._subscribed(packet)
                if isinstance(packet, mqtt.MQTTPingResponsePacket) and (answered := self._pinged.popleft()):
                    answered(None)
            self._check_open()
            if trio.current_time() >= self._ping_at:
                await self._ping()
            with trio.move_on_at(self._ping_at), _in_words(2 * KEEP_ALIVE_S):
                self._feed(await self._stream.receive_some())

    async def part(self) -> None:
        self._codec.disconnect()
        await self._flush()

    async def _ping(self) -> None:
        if not self._heard:
            raise Unreachable("it fell silent")
        self._heard, self._ping_at = False, trio.current_time() + KEEP_ALIVE_S
        self._pinged.append(None)
        self._codec.ping()
        await self._flush()

    def _subscribed(self, answer: mqtt.MQTTSubscribeAckPacket) -> None:
        filters, refused = self._subscribing.pop(answer.packet_id, ([], None))
        for topic_filter, code in zip(filters, answer.reason_codes, strict=False):
            if code >= 0x80 and refused:
                refused(topic_filter, f"the broker does not let this user subscribe to {topic_filter}")
            elif code >= 0x80:
                raise Unreachable(f"it does not let this user subscribe to {topic_filter}")

    def _check_open(self) -> None:
        if self._codec.state is not mqtt.MQTTClientState.CONNECTED:
            raise Unreachable("it ended the session")

    def _feed(self, data: bytes | bytearray) -> None:
        if not data:
            raise Unreachable("it hung up")
        self._heard = True
        try:
            self._arrived.extend(self._codec.feed_bytes(data))
        except (mqtt.MQTTException, ValueError, RuntimeError):
            raise Unreachable("what it sent is not MQTT 5") from None

    async def _flush(self) -> None:
        async with self._sending:
            with _in_words(KEEP_ALIVE_S):
                await self._stream.send_all(bytes(self._codec.get_outbound_data()))


def _trusting(ca: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        why = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise Unreachable(f"the `ca` file {ca} cannot be used: {why}") from None
    # Python 3.13 would refuse the home-made authorities that Mosquitto's own instructions produce.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _linger(tcp: trio.SocketStream, *, discard: bool) -> None:
    tcp.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", discard, 0))


@asynccontextmanager
async def connect(login: Login) -> AsyncIterator[Connection]:
    context = await trio.to_thread.run_sync(_trusting, login.ca) if login.tls else None
    with _in_words(CONNECT_S):
        tcp = await trio.open_tcp_stream(login.host, login.port)
    try:
        with _in_words(CONNECT_S):
            # Or the kernel would go on trying to deliver an "on" after we have given up, or died.
            _linger(tcp, discard=True)
            stream = tcp if context is None else trio.SSLStream(tcp, context, server_hostname=login.host)
            connection = Connection(stream, login.client)
            await connection.greet(login)
        yield connection
        with suppress(Unreachable, OSError):
            await connection.part()
            _linger(tcp, discard=False)
    finally:
        tcp.socket.close()
