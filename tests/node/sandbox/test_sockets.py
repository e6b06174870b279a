"""TCP and UDP, by host and port."""

from functools import partial

import pytest
import trio

from tests.node.sandbox.guests import add, data_of, error, until, value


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
