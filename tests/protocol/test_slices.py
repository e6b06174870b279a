"""Reading in slices takes, refuses and gives just what reading in one go does. Slices are tiny here."""

import json
import random

import cbor2
import pytest

from holon_protocol import cbor_slices, json_slices, limits, payloads, slices
from holon_protocol.cbor_slices import from_cbor
from holon_protocol.encoding import decode, decode_loosely, encode
from holon_protocol.errors import Invalid, NotAllowed
from holon_protocol.json_slices import NotJson, from_json, least_items
from holon_protocol.packed import Packed, Unfit
from holon_protocol.payloads import RepeatedKey, as_json, gather, pack, unpack
from holon_protocol.slices import at_once
from holon_protocol.values import check_data

SCALARS = [None, True, 0, 24, -(2**64), 2**64 - 1, 0.5, 0.1, -0.0, 1e300, "", 'a\\",]:', "é😀", "long" * 80]
KEYS = ["", "a", "b", "é", "aa", "z" * 23, "y" * 24, 'k",' * 30]


@pytest.fixture(autouse=True, params=[3, 11, 60])
def tiny_slices(request, monkeypatch):
    for module in (slices, cbor_slices, json_slices, payloads):
        monkeypatch.setattr(module, "SLICE", request.param + 1)
    monkeypatch.setattr(json_slices, "_COUNTED", request.param)


def any_value(chance, levels=3):
    if levels < 3 and (not levels or chance.random() < 0.4):
        return chance.choice(SCALARS)
    if chance.random() < 0.5:
        return [any_value(chance, levels - 1) for _ in range(chance.choice([0, 1, 3, 5, 25 // levels**2]))]
    return {key: any_value(chance, levels - 1) for key in chance.sample(KEYS, chance.randrange(6))}


def values(count):
    chance = random.Random(1)
    return [any_value(chance) for _ in range(count)]


def damaged(good, bytes_to_try):
    chance = random.Random(good)
    for _ in range(25):
        at = chance.randrange(1, len(good) + 1)
        yield good[:at] + chance.choice([b"", *bytes_to_try]) + good[at + chance.choice([0, 1, 1, 9999]) :]


def outcome(read, *errors):
    try:
        return repr(read())
    except errors:
        return "refused"


def nested(levels, core):
    return nested(levels - 1, [core]) if levels else core


def check_cbor(data):
    expected = outcome(lambda: decode(data), Invalid)
    assert outcome(lambda: at_once(gather(from_cbor(data), None)), Invalid) == expected, data.hex()
    ignoring = payloads.Fields({}, drops_others=True)
    assert (outcome(lambda: at_once(gather(from_cbor(data), ignoring)), Invalid) == "refused") == (
        expected == "refused"
    )
    loosely = outcome(lambda: at_once(gather(from_cbor(data, strict=False), None)), Invalid)
    assert loosely == "refused" or "object at" in loosely or loosely == repr(decode_loosely(data))
    return expected


def test_cbor_is_taken_and_refused_as_by_the_decoder():
    odd = [
        bytes([first]) for first in b"\x00\x18\x41\x61\x62\x78\x80\x81\x98\x9f\xa0\xa1\xc2\xf7\xf9\xfb\xff"
    ]
    outcomes = []
    for value in values(60):
        assert check_cbor(encode(value)) != "refused"
        outcomes += map(check_cbor, [cbor2.dumps(value), *damaged(encode(value), odd)])
    assert 0.5 < outcomes.count("refused") / len(outcomes) < 0.99


@pytest.mark.parametrize(
    "entries",
    [
        [("b" * 70, 0), ("a" * 70, 0)],
        [("a" * 70, 0), ("a" * 70, 0)],
        [("a", [0] * 70), ("a", [0] * 70)],
        [("aa", [0] * 70), ("b", 0)],
        [(1, [0] * 70)],
        [([0] * 70, 1)],
        [("a", [0] * 70 + [float("nan")])],
    ],
)
def test_a_fault_between_two_slices_is_found(entries):
    data = bytes([0xA0 + len(entries)]) + b"".join(cbor2.dumps(each) for entry in entries for each in entry)
    assert check_cbor(data) == "refused"


@pytest.mark.parametrize("core", [[], {}, 0, "x" * 70, [0] * 70, {"k" * 70: []}, {"k" * 70: [0]}])
def test_the_limits_on_depth_are_the_same(core):
    for levels in range(limits.DEPTH - 2, limits.DEPTH + 2):
        check_cbor(encode(nested(levels, core)))
    for levels in range(limits.DATA_DEPTH - 2, limits.DATA_DEPTH + 2):
        value = nested(levels, core)
        is_refused = outcome(lambda: check_data(value), ValueError) == "refused"  # noqa: B023
        for source in (value, from_cbor(encode(value)), from_json(json.dumps(value))):
            assert isinstance(at_once(pack(source)), Unfit) == is_refused


def through_outlines(value):
    if not isinstance(value, Packed):
        return value
    if isinstance(value.outline, list):
        return list(map(through_outlines, value.outline))
    return {key: through_outlines(each) for key, each in value.outline.items()}


def test_packed_data_has_the_very_bytes_of_the_plain_data():
    for value in values(100):
        received = decode(encode(value))
        sources = [
            (value, value),
            (from_json(json.dumps(value)), value),
            (from_cbor(encode(value)), received),
        ]
        for source, plain in sources:
            packed = at_once(pack(source))
            assert repr(through_outlines(packed)) == repr(plain)
            assert packed.stored == cbor2.dumps(plain)
            assert encode({"zz": 0, "a": packed}) == encode({"zz": 0, "a": plain})
            assert repr(at_once(unpack(packed))) == repr(json.loads(b"".join(as_json(packed)))) == repr(plain)


@pytest.mark.parametrize("bad", [float("inf"), 2**64, b"", "\ud800", {1: [0] * 70}, {"\ud800": [0] * 70}, ()])
def test_packing_refuses_what_is_not_data_in_the_same_words(bad):
    value = {"rows": [0] * 70 + [bad]}
    with pytest.raises(ValueError) as whole:
        check_data(value)
    assert at_once(pack(value)).problem == str(whole.value)


def test_data_that_holds_itself_is_refused():
    value = []
    value.append(value)
    assert "nest at most" in at_once(pack(value)).problem


def test_a_list_that_is_too_long_is_refused_before_any_of_it_is_read():
    with pytest.raises(NotAllowed, match="2,097,152 is the limit"):
        next(pack({"rows": [object()] * (limits.BODY_BYTES + 1)}))


def test_json_is_taken_and_refused_as_by_the_library():
    odd = [bytes([each]) for each in b'[]{},:" \\1e-.']
    for number, value in enumerate(values(60)):
        good = json.dumps(value, indent=number % 2 or None).encode()
        for text in map(bytes.decode, (good, *damaged(good, odd))):
            expected = outcome(lambda: json.loads(text), ValueError)  # noqa: B023
            assert outcome(lambda: at_once(gather(from_json(text), None)), NotJson) == expected  # noqa: B023


def test_a_key_that_json_repeats_is_never_packed_twice():
    with pytest.raises(RepeatedKey):
        at_once(pack(from_json(f'{{"a": 1, "b": {[0] * 70}, "a": 2}}')))


def test_counting_the_items_of_json_passes_over_text():
    assert at_once(least_items(json.dumps({"a,": ['\\",,', ",\\", ",,,"] * 5, "b": 1}))) == 13
    for value in values(100):
        assert at_once(least_items(json.dumps(value))) < len(encode(value))
