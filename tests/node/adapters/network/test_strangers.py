"""What a caller that does not behave can cost a host. Each is dropped, and the host goes on serving."""

from contextlib import AsyncExitStack, suppress

import pytest
import trio
from libp2p.io.exceptions import IOException
from libp2p.network.stream.exceptions import StreamError
from libp2p.protocol_muxer.exceptions import MultiselectClientError
from libp2p.protocol_muxer.multiselect_client import MultiselectClient
from libp2p.protocol_muxer.multiselect_communicator import MultiselectCommunicator
from libp2p.stream_muxer.yamux.yamux import FLAG_FIN, FLAG_RST, FLAG_SYN
from libp2p.utils.varint import encode_uvarint, encode_varint_prefixed

from holon_node.adapters.network import repairs
from holon_protocol.frames import PROTOCOL_ID
from tests.node.adapters.network.hosts import (
    PATIENCE_S,
    bare_connection,
    carries,
    data_frame,
    hung_up_on,
    linked,
    port_of,
    running_host,
    still_serves,
    until,
)

MULTISTREAM = encode_varint_prefixed(b"/multistream/1.0.0\n")


async def call(host):
    return await trio.open_tcp_stream("127.0.0.1", port_of(host))


async def dropped_for(frames, connection):
    with suppress(IOException):
        for frame in frames:
            await connection.secured_conn.write(frame)
    await until(connection.event_closed.is_set)


@pytest.mark.parametrize("security", ["/plaintext/2.0.0", "/secio/1.0.0", "/tls/1.0.0"])
async def test_no_security_but_noise_is_accepted(security):
    async with running_host() as host, await call(host) as stream:
        await stream.send_all(MULTISTREAM + encode_varint_prefixed(f"{security}\n".encode()))
        await stream.send_eof()
        assert await hung_up_on(stream) == MULTISTREAM + encode_varint_prefixed(b"na\n")


@pytest.mark.parametrize(
    "opening",
    [
        b"GET / HTTP/1.1\r\n" * 10,
        b"\xff" * 64,
        MULTISTREAM + encode_varint_prefixed(b"\xff\xfe\n"),
        MULTISTREAM + encode_varint_prefixed(b"/noise\n") + b"\x00\x03abc",
    ],
    ids=["http", "endless length", "not text", "bad handshake"],
)
async def test_a_caller_that_speaks_nonsense_is_dropped(opening):
    async with running_host() as host, await call(host) as stream:
        await stream.send_all(opening)
        await hung_up_on(stream)
        await still_serves(host)


async def test_a_huge_protocol_name_is_refused_by_its_length_alone(clock):
    async with running_host() as host, await call(host) as stream:
        clock.rate = 0  # so that none of libp2p's time limits can be what ends it
        await stream.send_all(MULTISTREAM + encode_uvarint(1 << 30))
        await hung_up_on(stream)
        clock.rate = 1


async def test_silent_callers_make_way_and_cannot_shut_others_out(clock):
    async with linked() as pair, AsyncExitStack() as stack:
        clock.rate = 0
        silent = []
        for _ in range(repairs.UNCLAIMED + 10):
            silent.append(await stack.enter_async_context(await call(pair.host)))
            assert await silent[-1].receive_some() == MULTISTREAM
        for stream in silent[:10]:
            await hung_up_on(stream)
        clock.rate = 1
        await until(lambda: pair.host._swarm._inbound_limiter.borrowed_tokens <= repairs.UNCLAIMED + 1)
        await carries(pair.near, pair.far)
        await still_serves(pair.host)


async def test_a_caller_that_never_opens_our_protocol_is_dropped(clock):
    async with running_host() as caller, running_host() as host:
        connection = await bare_connection(caller, host)
        await until(host._swarm.get_connections)
        await trio.sleep(0.05)
        clock.jump(repairs.STALL_S + 1)
        await until(connection.event_closed.is_set)
        await until(lambda: not host._swarm.get_connections())


@pytest.mark.parametrize(
    ("flags", "payload"),
    [(FLAG_SYN, b""), (FLAG_SYN | FLAG_FIN, b"\0unread"), (FLAG_SYN | FLAG_RST, b"x")],
    ids=["open", "half closed", "reset with a byte unread"],
)
async def test_a_caller_cannot_pile_up_streams(flags, payload):
    async with linked() as pair:
        streams = pair.far.connection.streams
        frames = [data_frame(101 + 2 * n, payload, flags=flags) for n in range(20 * repairs.STREAMS)]
        await dropped_for([b"".join(frames)], pair.near.connection)
        await until(lambda: not streams)
        await still_serves(pair.host)


async def test_a_caller_that_ignores_the_window_is_dropped():
    async with linked() as pair:
        frames = [data_frame(1, bytes(60_000))] * (repairs.UNREAD_BYTES // 60_000 + 2)
        await dropped_for(frames, pair.near.connection)
        await still_serves(pair.host)


async def test_a_huge_frame_is_refused_by_its_length_alone(clock):
    async with linked() as pair:
        clock.rate = 0
        await pair.near.connection.secured_conn.write(data_frame(1, length=8 << 20))
        await pair.near.connection.event_closed.wait()
        clock.rate = 1


@pytest.mark.parametrize("protocol", [PROTOCOL_ID, "/ipfs/id/1.0.0"])
async def test_a_second_stream_is_refused_and_the_first_goes_on(protocol):
    async with linked() as pair:
        (connection,) = pair.caller._swarm.get_connections()
        stream = await connection.new_stream()
        with trio.fail_after(PATIENCE_S), pytest.raises((MultiselectClientError, StreamError)):
            await MultiselectClient().select_one_of([protocol], MultiselectCommunicator(stream), PATIENCE_S)
            await stream.read(1)
        await carries(pair.near, pair.far)


async def test_nonsense_on_a_new_stream_harms_only_that_stream():
    async with linked() as pair:
        (connection,) = pair.caller._swarm.get_connections()
        stream = await connection.new_stream()
        await stream.write(b"\xff" * 64)
        with trio.fail_after(PATIENCE_S), pytest.raises(StreamError):
            while True:
                await stream.read(1024)
        await carries(pair.near, pair.far)
