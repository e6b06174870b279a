from functools import reduce

from holon_protocol.chain import extend, open_head, origin, sign_head
from tests.protocol.examples import ADA, BEN, Holon, each_byte_changed, invalid


def end(*events, holon=ADA):
    return reduce(extend, events, origin(holon.id))


def test_the_chain_fixes_each_event_its_order_its_bounds_and_its_holon():
    ends = [end(b"a", b"b"), end(b"x", b"b"), end(b"b", b"a"), end(b"ab"), end(b"a", b"b", holon=BEN)]
    assert len(set(ends)) == len(ends)


def test_a_head_opens_only_unaltered_and_under_its_own_seat():
    signed = sign_head(ADA.key, ADA.seat, 1, end(b"a"))
    head = open_head(signed, ADA.seat)
    assert (head.seq, head.hash) == (1, end(b"a"))
    with invalid("forged"):
        open_head(signed, Holon("ada", node="same key, another node").seat)
    for damaged in each_byte_changed(signed):
        with invalid():
            open_head(damaged, ADA.seat)
