import json
from contextlib import suppress

import cbor2
from hypothesis import given
from hypothesis import strategies as st

from holon_protocol.encoding import decode, encode
from holon_protocol.errors import Invalid
from tests.needs import shared_file
from tests.protocol.examples import SEEDED, invalid

TEXT = st.text("abz\u00e9\ufffd\U0001f331", max_size=3)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**64), 2**64 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.binary(max_size=4)
    | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=4),
    max_leaves=8,
)

# Places in the list of examples, counted from 0.
INSIDE_THE_PROFILE = {
    *(*range(11), 12, *range(14, 18)),  # integers, but for the two bignums
    *range(18, 31),  # finite floats
    *range(40, 43),  # false, true and null
    *range(53, 62),  # byte strings and text
    *range(62, 67),  # arrays and the empty map
    *range(68, 71),  # maps with text keys
}


def test_exactly_the_rfc_examples_inside_the_profile_are_accepted():
    examples = json.loads(shared_file("data/cbor-appendix-a.json").read_text())
    accepted = set()
    for place, example in enumerate(examples):
        with suppress(Invalid):
            value = decode(bytes.fromhex(example["hex"]))
            accepted.add(place)
            assert encode(value).hex() == example["hex"]
            if "decoded" in example:
                assert repr(value) == repr(example["decoded"])
            else:
                assert f"h'{value.hex()}'" == example["diagnostic"]
    assert len(examples) == 82
    assert accepted == INSIDE_THE_PROFILE


@SEEDED
@given(VALUES)
def test_a_value_has_one_encoding_and_comes_back_from_it(value):
    encoded, as_built = encode(value), cbor2.dumps(value)
    assert encoded == cbor2.dumps(value, canonical=True)
    assert decode(encoded) == value
    if as_built != encoded:
        with invalid("malformed"):
            decode(as_built)


@SEEDED
@given(VALUES, st.integers(0, 100), st.binary(max_size=3))
def test_damaged_bytes_are_refused_or_are_the_one_encoding_of_something(value, place, damage):
    encoded = encode(value)
    place %= len(encoded)
    damaged = encoded[:place] + damage + encoded[place + 1 :]
    with suppress(Invalid):
        assert cbor2.dumps(decode(damaged), canonical=True) == damaged


def test_no_tag_is_ever_interpreted():
    for tag in [*range(300), 1004, 43000, 55799]:
        for inner in (0, "a", b"a", [1, 2]):
            with invalid("malformed"):
                decode(cbor2.dumps(cbor2.CBORTag(tag, inner)))


def test_a_megabyte_of_nesting_is_refused_without_overflowing_the_stack():
    with invalid("over-deep"):
        decode(b"\x81" * 2**20 + b"\x00")


def test_a_peer_cannot_choose_the_reason_that_it_is_counted_under():
    entry = encode("maximum container nesting depth") + encode(0)
    with invalid("malformed"):
        decode(b"\xa2" + entry * 2)
