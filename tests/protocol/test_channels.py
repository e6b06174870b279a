from hypothesis import given
from hypothesis import strategies as st

from holon_protocol.channels import Fit, Meaning, Position, Resume, fit, is_gap, proves_another_copy, read_ack
from tests.protocol.examples import ADA, BEN, SEEDED


def channel(*texts):
    sent = []
    for n, text in enumerate(texts, start=1):
        sent.append(ADA.seal(BEN, {"text": text}, n=n, prev=sent[-1].hash if sent else None))
    return sent


def at(envelope):
    return Position(n=envelope.header.n, hash=envelope.hash)


OURS, CLONES = channel(*"abcd"), channel(*"abXY")


@SEEDED
@given(st.lists(st.sampled_from(OURS + CLONES), max_size=20))
def test_a_receiver_records_one_copys_envelopes_once_and_in_order_whatever_arrives(arrivals):
    cursor, recorded = Position(), []
    for envelope in [*arrivals, *OURS, *CLONES]:
        if fit(cursor, envelope.header) is Fit.NEXT:
            cursor = at(envelope)
            recorded.append(envelope)
    assert recorded in (OURS, CLONES)


def test_a_clones_envelope_is_not_taken_for_a_delivered_duplicate():
    cursor = at(CLONES[2])
    assert fit(cursor, OURS[2].header) is Fit.BEHIND
    assert read_ack(cursor, at(OURS[1]), OURS[2].hash) is Meaning.FOREIGN
    assert proves_another_copy(CLONES[2], cursor, BEN.id)


def test_no_replayed_acknowledgement_looks_foreign():
    for envelope in OURS:
        assert read_ack(at(envelope), at(OURS[2]), envelope.hash) is not Meaning.FOREIGN


def test_proof_must_be_the_acknowledged_header_on_that_very_channel():
    ack = at(CLONES[2])
    assert not proves_another_copy(OURS[2], ack, BEN.id)
    assert not proves_another_copy(CLONES[2], ack, ADA.id)
    assert not proves_another_copy(CLONES[2], ack.changed(n=4), BEN.id)


def test_only_a_resume_beyond_the_cursor_is_a_gap():
    resumes = [Resume(channel=ADA.seat.hash, **at(envelope).plain()) for envelope in OURS]
    assert [is_gap(at(OURS[1]), resume) for resume in resumes] == [False, False, True, True]
    assert not is_gap(at(OURS[1]), Resume(channel=ADA.seat.hash, n=9))
