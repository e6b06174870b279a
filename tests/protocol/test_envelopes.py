import pytest

from holon_protocol import frames, limits
from holon_protocol.envelopes import open_envelope, read_body
from holon_protocol.errors import NotAllowed
from holon_protocol.messages import MessageContent
from tests.protocol.examples import ADA, BEN, each_byte_changed, invalid

ENVELOPE = ADA.seal(BEN, {"text": "private"}, n=1)


def opened(signed, body):
    return open_envelope(signed, body, {ADA.seat.hash: ADA.seat}.get)


def test_an_envelope_opens_as_it_was_sealed():
    assert opened(ENVELOPE.signed, ENVELOPE.body) == ENVELOPE
    assert read_body(ENVELOPE.body).content == {"text": "private"}


def test_a_header_can_be_checked_without_showing_the_content():
    assert b"private" not in ENVELOPE.signed
    assert opened(ENVELOPE.signed, None).hash == ENVELOPE.hash


def test_the_salt_hides_that_two_bodies_say_the_same():
    assert ADA.seal(BEN, {"text": "private"}, salt=b"x" * 16, n=1).header.body != ENVELOPE.header.body


def test_an_envelope_with_any_byte_changed_is_refused():
    for signed in each_byte_changed(ENVELOPE.signed):
        with invalid():
            opened(signed, ENVELOPE.body)
    for body in each_byte_changed(ENVELOPE.body):
        with invalid("forged"):
            opened(ENVELOPE.signed, body)


def test_the_largest_body_fits_in_a_frame_and_one_byte_more_is_refused():
    spare = limits.BODY_BYTES - len(ADA.seal(BEN, {"text": "x" * 2**20}).body)
    largest = ADA.seal(BEN, {"text": "x" * (2**20 + spare)})
    frame = frames.Carried(
        signed=bytes(limits.HEADER_BYTES), body=largest.body, seat=bytes(limits.SEAT_BYTES)
    )
    assert len(frames.pack(frame)) < limits.FRAME_BYTES
    assert len(opened(largest.signed, largest.body).body) == limits.BODY_BYTES
    with pytest.raises(NotAllowed):
        ADA.seal(BEN, {"text": "x" * (2**20 + spare + 1)})
    with invalid("oversized"):
        opened(largest.signed, largest.body + b"x")


def test_we_never_seal_a_header_that_would_block_its_channel():
    with pytest.raises(NotAllowed):
        ADA.seal(BEN, fields=MessageContent(text="x" * limits.HEADER_BYTES), n=1)
