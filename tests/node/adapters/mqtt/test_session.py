"""The MQTT client, against Mosquitto and Aedes on real time."""

import os
from contextlib import asynccontextmanager, suppress
from functools import partial

import pytest
import trio

from holon_node.adapters.mqtt import packets, session
from holon_node.adapters.mqtt.packets import Kind, Version
from holon_node.adapters.system.tcp import discard_unsent
from holon_node.core.equipment import MqttLogin, MqttMessage
from holon_node.core.ports import Unreachable
from tests.end_to_end.processes import PATIENCE_S
from tests.kit.cluster import Cluster
from tests.kit.mosquitto import PASSWORD, USERNAME, Mosquitto, until
from tests.kit.relays import Tasmota
from tests.node.devices.setups import valve


def connect(port, **more):
    return session.connect(MqttLogin("127.0.0.1", port, f"test-{os.urandom(4).hex()}", **more))


async def heard(client):
    """What arrives until the broker has dealt with all that this client has sent."""
    marker, messages = f"marker/{os.urandom(4).hex()}", []
    with trio.fail_after(PATIENCE_S):
        await client.subscribe([marker])
        while client._subscribing:  # Aedes may take a publish before a subscription that came first
            with trio.move_on_after(0.005):
                messages.append(await client.receive())
        await client.publish(marker, b"")
        while (message := await client.receive()).topic != marker:
            messages.append(message)
    return messages


async def answers(client, *topics, payload=b"ON"):
    """All are sent before any answer is read."""
    found = {}
    for topic in topics:
        await client.publish(topic, payload, answered=partial(found.__setitem__, topic))
    await heard(client)
    return found


async def listen(nursery, serve):
    (listener,) = await nursery.start(partial(trio.serve_tcp, serve, 0, host="127.0.0.1"))
    return listener.socket.getsockname()[1]


async def test_a_message_is_taken_and_arrives_once_and_only_a_kept_one_is_marked_retained(either):
    async with connect(either.port) as sender, connect(either.port) as device:
        await sender.publish("once/kept", b"old", retain=True)
        await heard(sender)
        await device.subscribe(["once/#"])
        assert await device.receive() == MqttMessage("once/kept", b"old", True)
        assert await answers(sender, "once/é") == {"once/é": None}
        await sender.publish("once/kept", b"\xff" * 200, retain=True)
        assert await device.receive() == MqttMessage("once/é", b"ON")
        assert await device.receive() == MqttMessage("once/kept", b"\xff" * 200)
        assert await heard(device) == []


async def test_the_will_is_published_only_if_the_session_ends_badly(either):
    async with connect(either.port) as device:
        await device.subscribe(["will"])
        await heard(device)
        async with connect(either.port, will=MqttMessage("will", b"parted")):
            pass
        with suppress(ZeroDivisionError):
            async with connect(either.port, will=MqttMessage("will", b"died")):
                raise ZeroDivisionError
        assert await device.receive() == MqttMessage("will", b"died")
        assert await heard(device) == []


async def test_tls_and_a_password_work_and_each_mistake_is_named(either):
    right = {"tls": True, "ca": str(either.ca), "username": USERNAME, "password": PASSWORD}
    async with connect(either.tls_port, **right) as client:
        assert await answers(client, "a") == {"a": None}
    for port, mistake, named in (
        (either.tls_port, {"password": "wrong"}, "it refused the username or the password"),
        (either.tls_port, {"username": None}, "it refused the username or the password"),
        (either.tls_port, {"ca": None}, "its certificate is not trusted"),
        (either.tls_port, {"tls": False}, "need `tls = true`"),
        (either.port, {}, "is that its TLS port"),
    ):
        with pytest.raises(Unreachable, match=named):
            async with connect(port, **right | mistake):
                pass


async def test_a_packet_over_the_limit_is_dropped_and_the_connection_goes_on(either):
    fits = bytes(packets.PACKET_BYTES - 100)
    async with connect(either.port) as sender, connect(either.port) as client:
        await client.subscribe(["large"])
        await heard(client)
        for payload in (bytes(packets.PACKET_BYTES), fits):
            await sender.publish("large", payload)
        assert len((await client.receive()).payload) == len(fits)
        assert await heard(client) == []


async def test_a_topic_at_which_the_broker_would_hang_up_is_refused_and_never_sent(either):
    async with connect(either.port) as client:
        found = await answers(client, "a/+", "a/#", "", "a\0", "a" * 70_000)
    assert len(found) == 5 and all("nothing can be published to" in why for why in found.values())


async def test_a_denied_publish_is_answered_with_the_reason_and_others_go_on(mosquitto):
    async with connect(mosquitto.ruled_port) as client:
        assert await answers(client, "private/valve", "public/valve") == {
            "private/valve": "the broker does not let this user publish to private/valve",
            "public/valve": None,
        }


async def test_a_3_1_1_broker_that_hangs_up_at_a_denied_publish_is_not_said_to_have_taken_it(aedes):
    found = []
    with pytest.raises(Unreachable, match=r"at a publish to private/valve, which it may not allow"):
        async with connect(aedes.port) as client:
            await client.publish("private/valve", b"ON", answered=found.append)
            await client.receive()
    assert found == []


async def test_a_denied_subscription_costs_only_that_filter(aedes, tmp_path):
    with Mosquitto(tmp_path, unreadable=["private/#"]) as mosquitto:
        for port in (mosquitto.ruled_port, aedes.port):
            refusals = []
            async with connect(port) as client:
                await client.subscribe(["private/air", "air"], lambda *each, to=refusals: to.append(each))
                await heard(client)
                await client.publish("air", b"5")
                assert await client.receive() == MqttMessage("air", b"5")
                why = "does not let this user subscribe to private/air"
                assert refusals == [("private/air", f"the broker {why}")]
                await client.subscribe(["private/air"])
                with pytest.raises(Unreachable, match=f"it {why}"):
                    await client.receive()


async def test_a_broker_with_no_qos_1_and_no_retaining_works(tmp_path):
    with Mosquitto(tmp_path, settings="max_qos 0\nretain_available false\nmax_packet_size 500") as broker:
        async with connect(broker.ruled_port) as client:
            await client.publish("a", b"kept", retain=True)
            assert await answers(client, "a") == {"a": None}
            assert "too large" in (await answers(client, "a", payload=bytes(500)))["a"]


async def test_no_publish_waits_for_a_slot_and_none_is_called_taken_on_a_guess(mosquitto):
    public, private = ([f"{level}/{n}" for n in range(25)] for level in ("public", "private"))
    async with connect(mosquitto.ruled_port) as client, connect(mosquitto.port) as device:
        await device.subscribe(["public/#"])
        await heard(device)
        for topic in public:  # Mosquitto has 20 slots, and this client reads no answer meanwhile
            await client.publish(topic, b"OFF", answered=lambda _: None)
        assert [(await device.receive()).topic for _ in public] == public
        await heard(client)
        for _ in range(4):
            found = await answers(client, *public, *private)
            assert all((why is None) == (topic in public) for topic, why in found.items())
        assert len(found) == 50


@asynccontextmanager
async def persistent_device(port, name):
    """A 3.1.1 client, as ESPHome and Shelly are, that keeps its session and acknowledges nothing."""
    greeting = bytearray(packets.connect(Version.V3_1_1, MqttLogin("", 0, name), 60))
    greeting[9] = 0  # no clean session
    at_qos_1 = packets.subscribe(Version.V3_1_1, 1, [name])[:-1] + b"\1"
    splitter = packets.Splitter(Version.V3_1_1)

    async def commands():
        await stream.send_all(packets.PING)
        found = []
        while (packet := splitter.next()) is None or packet.kind != Kind.PINGRESP:
            if packet is None:
                splitter.feed(await stream.receive_some())
            elif packet.kind == Kind.PUBLISH:
                found.append(packet.message().payload)
        return found

    async with await trio.open_tcp_stream("127.0.0.1", port) as stream:
        await stream.send_all(greeting + at_qos_1)
        yield commands


async def test_a_device_that_comes_back_later_is_given_neither_a_queued_nor_an_unacknowledged_on(mosquitto):
    async def send(client, topic):
        await answers(client, topic)
        # One that differs only in having no expiry shows that the broker does keep and repeat these.
        await client._write(packets.publish(Version.V5, MqttMessage(topic, b"control"), 999, None))
        await heard(client)

    async with connect(mosquitto.port) as client:
        async with persistent_device(mosquitto.port, "queued") as commands:
            await commands()
        async with persistent_device(mosquitto.port, "in-flight") as commands:
            await commands()
            await send(client, "in-flight")
            assert (await commands())[-1] == b"control"
        await send(client, "queued")
    await trio.sleep(session.EXPIRY_S + 1.1)  # Mosquitto counts in whole seconds
    for name in ("queued", "in-flight"):
        async with persistent_device(mosquitto.port, name) as commands:
            assert await commands() + await commands() == [b"control"]


async def turning_down(nursery, behind, way, times=None):
    """A port that turns down version 5 in that way, and hands every other CONNECT to a real broker."""
    versions = []

    async def copy(source, sink):
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            async for data in source:
                await sink.send_all(data)
        await sink.aclose()

    async def serve(stream):
        greeting = await stream.receive_some()
        versions.append(greeting[8])
        if greeting[8] == 5 and (times is None or versions.count(5) <= times):
            if way == "reset":
                discard_unsent(stream)
            elif way != "close":
                await stream.send_all(b"" if way == "silence" else bytes.fromhex(way))
                await trio.sleep_forever()
            return
        async with await trio.open_tcp_stream("127.0.0.1", behind) as broker, trio.open_nursery() as both:
            await broker.send_all(greeting)
            both.start_soon(copy, stream, broker)
            both.start_soon(copy, broker, stream)

    return await listen(nursery, serve), versions


# The CONNACKs: the standard's; the same and its successor in version 5's form; a client id and a login
# misread from our properties; and an acceptance by a broker that never looked at the version.
@pytest.mark.parametrize(
    "way", ["20020001", "2003000100", "2003008400", "20020002", "20020005", "20020000", "close", "reset"]
)
async def test_however_a_broker_turns_down_version_5_it_is_reached(nursery, mosquitto, way):
    port, versions = await turning_down(nursery, mosquitto.port, way)
    async with connect(port) as client:
        assert await answers(client, "a") == {"a": None}
    assert (versions[0], versions[-1]) == (5, 4)


async def test_a_broker_that_ignores_version_5_is_waited_for_only_the_first_time(
    nursery, mosquitto, monkeypatch
):
    monkeypatch.setattr(session, "GREETING_S", 0.3)
    port, versions = await turning_down(nursery, mosquitto.port, "silence")
    async with connect(port):
        versions.clear()
    async with connect(port) as client:
        assert await answers(client, "a") == {"a": None}
    assert versions == [4]


async def test_a_broker_that_hung_up_as_it_started_is_still_spoken_to_in_version_5(nursery, mosquitto):
    port, _ = await turning_down(nursery, mosquitto.ruled_port, "close", times=1)
    async with connect(port) as client:
        assert "does not let" in (await answers(client, "private/valve"))["private/valve"]


@pytest.mark.parametrize(
    ("sent", "named"),
    [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n".hex(), "did not greet in MQTT"),
        ("2003008900", "refused the connection: it is busy"),
        ("2003000000" + "30ffffffff7f", "not MQTT"),
        ("2003000000" + "3002ffff", "not MQTT"),
        ("2003000000" + "e0018e", "another client connected with the same id"),
        # After a user property and an assigned id, a keep-alive of 1 s, by which silence is then judged.
        ("2011" + "00000e" + "26000161000162" + "12000163" + "130001", "fell silent"),
    ],
)
async def test_what_a_broker_says_or_garbles_is_put_in_words(nursery, monkeypatch, sent, named):
    monkeypatch.setattr(session, "KEEP_ALIVE_S", 10_000)

    async def serve(stream):
        await stream.receive_some()
        await stream.send_all(bytes.fromhex(sent))
        await trio.sleep_forever()

    with pytest.raises(Unreachable, match=named):
        async with connect(await listen(nursery, serve)) as client:
            await client.receive()


async def test_a_valve_is_switched_through_a_broker_that_speaks_only_3_1_1(nursery, aedes):
    """A broker without MQTT 5, as reported at https://github.com/moscajs/aedes/issues/1085"""
    cluster = Cluster(nursery)
    cluster.broker = aedes
    relay = await aedes.plug(nursery, Tasmota("valve1"))
    holon = await cluster.holon("bed", config=aedes.table + valve())
    await holon.arm()

    async def is_off():
        return (await holon.outputs.status("valve")).confirmed == "off"

    await until(is_off, "it is off")
    assert (await holon.outputs.on("valve", "5m")).confirmed == "on"
    assert relay.is_on
    await holon.outputs.off("valve")
    await until(is_off, "it is off again")
    assert not relay.is_on
