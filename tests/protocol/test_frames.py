import pytest
from hypothesis import given
from hypothesis import strategies as st

from holon_protocol.frames import (
    Carried,
    Find,
    Found,
    Hello,
    Ping,
    Pong,
    Splitter,
    pack,
    pack_envelope,
    unpack,
)
from tests.protocol.examples import SEEDED, invalid

FRAMES = [
    Hello(instance=bytes(8), addresses=("/ip4/192.0.2.7/tcp/1",), clock=0),
    Ping(clock=1),
    Pong(echo=1, clock=2, time=3),
    Carried(signed=b"header", body=b"body", at=-5),
    Find(query=1, domain="irrigation"),
    Found(query=1),
]
STREAM = b"".join(map(pack, FRAMES))


@SEEDED
@given(st.lists(st.integers(0, len(STREAM))).map(sorted))
def test_frames_come_out_the_same_however_the_stream_is_cut(cuts):
    splitter, read = Splitter(), []
    for start, end in zip([0, *cuts], [*cuts, len(STREAM)], strict=True):
        splitter.feed(STREAM[start:end])
        while (frame := splitter.next(1000)) is not None:
            read.append(unpack(frame))
    assert read == FRAMES


def test_an_oversized_frame_is_refused_on_its_length_alone():
    splitter = Splitter()
    splitter.feed((1001).to_bytes(4))
    assert splitter.next(1001) is None
    with invalid("oversized"):
        splitter.next(1000)


def test_a_malformed_frame_does_not_spoil_the_next():
    splitter = Splitter()
    splitter.feed(bytes(4) + pack(Ping(clock=1)))
    with invalid("malformed"):
        unpack(splitter.next(1000))
    assert unpack(splitter.next(1000)) == Ping(clock=1)


@pytest.mark.parametrize(
    "body", [None, b"", bytes(300), bytes(70_000)], ids=["none", "empty", "short", "long"]
)
@pytest.mark.parametrize("at_ms", [None, 0, -5, 2**40])
def test_the_quick_way_to_pack_an_envelope_gives_the_same_bytes(body, at_ms):
    frame = Carried(signed=b"header", body=body, at=at_ms)
    assert pack_envelope(b"header", body, at_ms) == pack(frame)
