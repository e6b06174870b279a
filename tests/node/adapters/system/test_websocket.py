"""The WebSocket adapter, against servers on loopback."""

import contextlib
import socket
import ssl
from functools import partial

import pytest
import trio
import trio_websocket

from holon_node.adapters.system import websocket
from holon_node.adapters.system.websocket import connect
from holon_node.core.ports import Unreachable
from tests.kit.mosquitto import Mosquitto, until


async def serving(nursery, talk, context=None):
    async def handle(request):
        with contextlib.suppress(trio_websocket.ConnectionClosed):
            await talk(await request.accept())

    server = await nursery.start(partial(trio_websocket.serve_websocket, handle, "127.0.0.1", 0, context))
    return f"{'wss' if context else 'ws'}://127.0.0.1:{server.port}/here"


async def serving_bytes(nursery, talk):
    async def handle(stream):
        with contextlib.suppress(trio.BrokenResourceError):
            await talk(stream)

    (listener,) = await nursery.start(partial(trio.serve_tcp, handle, 0, host="127.0.0.1"))
    return f"ws://127.0.0.1:{listener.socket.getsockname()[1]}/here"


async def echo(other):
    while True:
        await other.send_message(await other.get_message())


async def test_text_goes_both_ways_under_tls_only_with_the_right_authority(nursery, tmp_path):
    ca = Mosquitto(tmp_path).ca
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "broker.crt", tmp_path / "broker.key")
    url = await serving(nursery, echo, context)
    async with connect(url, str(ca)) as connection:
        await connection.send("5 °C")
        assert await connection.receive() == "5 °C"
    for other, why in (
        (None, "its certificate is not trusted"),
        ("/no/such.crt", "`ca` file .* cannot be used"),
    ):
        with pytest.raises(Unreachable, match=why):
            async with connect(url, other):
                pass


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (b"", "did not answer as a WebSocket"),
        (b"SSH-2.0-OpenSSH_9.2\r\n\r\n", "did not answer as a WebSocket"),
        (b"HTTP/1.1 404 Not Found\r\nContent-Length: 2\r\n\r\nno", "HTTP 404 for /here"),
        (b"HTTP/1.1 200 OK\r\n\r\n" + b"x" * 1_000_000, "did not answer as a WebSocket"),
    ],
    ids=["nothing", "another protocol", "not found", "a long page"],
)
async def test_what_is_no_websocket_is_named_without_waiting(nursery, answer, why):
    async def talk(stream):
        await stream.receive_some()
        await stream.send_all(answer)

    with pytest.raises(Unreachable, match=why):
        async with connect(await serving_bytes(nursery, talk), None):
            pass


@pytest.mark.parametrize(
    ("last", "why"), [("x" * 2_000_000, "larger than 1 MiB"), (b"\0", "not text")], ids=["long", "bytes"]
)
async def test_a_message_that_is_too_long_or_not_text_ends_it(nursery, monkeypatch, last, why):
    async def talk(other):
        await other.send_message(last)
        await other.get_message()

    monkeypatch.setattr(websocket, "MESSAGE_CHARACTERS", 1024 * 1024)
    async with connect(await serving(nursery, talk), None) as connection:
        with pytest.raises(Unreachable, match=why):
            await connection.receive()
        with pytest.raises(Unreachable, match=why):
            await connection.send("on")


async def test_last_words_arrive_before_the_end(nursery):
    async with connect(await serving(nursery, lambda other: other.send_message("no")), None) as connection:
        assert await connection.receive() == "no"
        with pytest.raises(Unreachable, match="it hung up"):
            await connection.receive()


async def frozen(nursery):
    """A server that greets and then reads no more. Its end of the connection is put in the list."""
    ends = []

    async def talk(stream):
        async with trio.open_nursery() as reader:
            await (await trio_websocket.wrap_server_stream(reader, stream)).accept()
            reader.cancel_scope.cancel()
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        ends.append(stream)
        await trio.sleep_forever()

    return await serving_bytes(nursery, talk), ends


async def test_a_server_that_falls_silent_is_given_up(nursery, monkeypatch):
    monkeypatch.setattr(websocket, "KEEP_ALIVE_S", 0.05)
    url, _ = await frozen(nursery)
    async with connect(url, None) as connection:
        with pytest.raises(Unreachable, match="it fell silent"):
            await connection.receive()


async def test_what_waited_to_be_sent_is_dropped_with_the_connection(nursery):
    url, ends = await frozen(nursery)
    async with connect(url, None) as connection:
        await until(lambda: ends, "the server reads no more")
        while True:
            with trio.move_on_after(0.2) as sending:
                await connection.send("x" * 10_000)
            if sending.cancelled_caught:
                break
    with pytest.raises(trio.BrokenResourceError):  # a reset, where an ordinary close would deliver it all
        async for _ in ends[0]:
            pass
