"""TCP, TLS and UDP, by host and port."""

import socket
import ssl
from base64 import b64encode
from contextlib import suppress
from functools import partial

import pytest
import trio

from tests.node.automation.sandbox.guests import add, data_of, error, recorded, until, value
from tests.node.automation.sandbox.servers import certificate, free_port


@pytest.fixture
async def server(nursery):
    """Its port, and a channel of the streams that it accepts."""
    accepted, streams = trio.open_memory_channel(20)

    async def hold(stream):
        await accepted.send(stream)
        await trio.sleep_forever()

    (listener,) = await nursery.start(partial(trio.serve_tcp, hold, 0, host="127.0.0.1"))
    return listener.socket.getsockname()[1], streams


async def test_code_talks_to_a_granted_port_and_its_socket_ends_with_it(live, server, nursery):
    port, streams = server
    may, closed = [f"socket:127.0.0.1:{port}", f"secret:KEY@127.0.0.1:{port}"], trio.Event()
    source = f"""
    line = sockets.connect("127.0.0.1", {port})
    line.send("PASS " + secret("KEY") + "\\n")
    got = b""
    while not got.endswith(b"\\n"): got += line.receive(60)
    got.decode()
    """

    async def echo_by_the_byte():
        stream = await streams.receive()
        for byte in await stream.receive_some():
            await stream.send_all(bytes([byte]))
            await trio.sleep(0.005)
        assert await stream.receive_some() == b""
        closed.set()

    nursery.start_soon(echo_by_the_byte)
    await live.secret.set("KEY", "s3cr3t")
    assert f"lacks the grant {may[0]}" in await error(live, source)
    assert await value(live, source, may=may) == "PASS [secret]\n"
    await closed.wait()
    assert "silent for 0.05 s" in await error(
        live, f"sockets.connect('127.0.0.1', {port}).receive(0.05)", may=may
    )
    assert "At most 8" in await error(
        live, f"for _ in range(9): sockets.connect('127.0.0.1', {port})", may=may
    )


async def test_a_datagram_goes_out_and_a_closed_port_is_named(live):
    with trio.socket.socket(type=trio.socket.SOCK_DGRAM) as receiver, trio.socket.socket() as deaf:
        await receiver.bind(("127.0.0.1", 0))
        await deaf.bind(("127.0.0.1", 0))
        port, deaf_port = receiver.getsockname()[1], deaf.getsockname()[1]
        may = [f"socket:127.0.0.1:{each}" for each in (port, deaf_port)]
        await value(live, f"sockets.connect('127.0.0.1', {port}, udp=True).send(b'\\xff')", may=may)
        assert await receiver.recv(10) == b"\xff"
        assert "refused" in await error(live, f"sockets.connect('127.0.0.1', {deaf_port})", may=may)


async def test_a_plugin_watches_a_socket_through_a_hang_up_a_replacement_and_a_revocation(live, server):
    port, streams = server
    body = f"""
    @on_start
    def connect(): sockets.connect("127.0.0.1", {port}, watch=True)
    @on_data
    def heard(line, data):
        if not data: raise ConnectionError("it hung up")
        emit("heard", dict(text=data.decode()))
    """

    async def say(text):
        stream = await streams.receive()
        await stream.send_all(text.encode())

        async def heard():
            return {"text": text} in await data_of(live, "heard")

        await until(heard)
        return stream

    await add(live, "ear", body, grant=["emit", f"socket:127.0.0.1:{port}"])
    await (await say("one")).aclose()
    second = await say("two")
    await add(live, "ear", body + "# again", grant=[])
    third = await say("three")
    assert await second.receive_some() == b""
    await live.revoke("ear", [f"socket:127.0.0.1:{port}"])
    assert await third.receive_some() == b""
    assert [each["text"] for each in await data_of(live, "heard")] == ["one", "two", "three"]


async def test_tls_checks_the_certificate_and_the_name_before_anything_is_sent(live, nursery, tmp_path):
    pem, key = certificate(tmp_path)
    context, heard = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain(pem, key)

    async def echo(stream):
        with suppress(trio.BrokenResourceError):
            async for data in stream:
                heard.append(data)
                await stream.send_all(data)

    serve = partial(trio.serve_ssl_over_tcp, echo, 0, context, host="127.0.0.1")
    port = (await nursery.start(serve))[0].transport_listener.socket.getsockname()[1]
    may = [f"socket:127.0.0.1:{port}", f"socket:localhost:{port}", f"secret:KEY@127.0.0.1:{port}"]

    def talk(host="127.0.0.1", ca=None, data="'hello'"):
        return f"line = sockets.connect({host!r}, {port}, tls=True, ca={ca!r}); line.send({data})\n" + (
            "line.receive(60).decode()"
        )

    ca = pem.read_text()
    assert "lacks the grant" in await error(live, talk(ca=ca))
    assert "not accepted: self-signed" in await error(live, talk(), may=may)
    assert "mismatch" in await error(live, talk("localhost", ca), may=may)
    assert "holds no certificate" in await error(live, talk(ca="ca.pem"), may=may)
    await live.secret.set("KEY", "one\r\nQUIT")
    assert "holds a line break" in await error(live, talk(ca=ca, data="secret('KEY')"), may=may)
    assert not heard
    await live.secret.set("KEY", "s3cr3t")
    assert await value(live, talk(ca=ca, data="('me:' + secret('KEY')).base64()"), may=may) == "[secret]"
    assert heard == [b64encode(b"me:s3cr3t")]


async def test_a_listening_port_needs_its_grant_outlasts_a_replacement_and_closes_when_revoked(live):
    port = free_port(socket.SOCK_DGRAM)
    grant, listen = f"listen:127.0.0.1:{port}", f"sockets.listen('127.0.0.1', {port})"
    assert f"lacks the grant {grant}" in await error(live, listen, may=[f"socket:127.0.0.1:{port}"])
    assert "give an IP address" in await error(live, "sockets.listen('localhost', 9000)")
    assert "only receives" in await error(live, f"{listen}.send('x')", may=[grant])
    body = f"""
    @on_start
    def start(): sockets.listen("127.0.0.1", {port}, watch=True)
    @on_data
    def heard(line, data): emit("heard", dict(text=data.decode()))
    @function(effect="read")
    def ready() -> bool: return True
    """
    for text in ("one", "two"):
        await add(live, "ear", f"{body}# {text}", grant=["emit", grant])
        await value(live, "plugins.ear.ready()")
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for data in (b"", text.encode()):
                sender.sendto(data, ("127.0.0.1", port))
        await recorded(live, "heard", text=text)
    assert "in use" in await error(live, listen, may=[grant])
    await live.revoke("ear", [grant])
    await recorded(live, "heard", text="")
    await value(live, f"{listen}.close()", may=[grant])
    assert [each["text"] for each in await data_of(live, "heard")] == ["one", "two", ""]
