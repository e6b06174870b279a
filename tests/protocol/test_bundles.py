"""What we pack is, byte for byte, what the specification's own reading builds."""

import pytest
from pydantic import ValidationError

from holon_protocol import frames
from holon_protocol.bundles import Outgoing, bundleable_header, pack_bundle
from holon_protocol.identity import Key
from scripts.specs.vectors import parts
from scripts.specs.vectors.bundles import Sample, item
from scripts.specs.vectors.parts import ABSENT, HEADER, TIME_MS, changed, sign1


def signed(header):
    return sign1("ada signs", "envelope", header)


@pytest.mark.parametrize("first", [1, 23])
@pytest.mark.parametrize("count", [2, 3, 4, 7, 33, 128])
def test_a_packed_bundle_is_the_one_that_the_specification_gives(count, first):
    items = [item(0, expires=TIME_MS + 5, at=ABSENT), *map(item, range(1, count))]
    sample = Sample(items, first)
    messages = [
        Outgoing(own_hash, signed(header), each["body"], each.get("at"), bundleable_header(signed(header)))
        for own_hash, header, each in zip(sample.hashes, sample.headers, items, strict=True)
    ]
    assert pack_bundle(Key(bytes(parts.key("ada signs"))), messages)[4:] == sample.frame()


@pytest.mark.parametrize(
    "header",
    [
        changed(HEADER, kind="task.offer", fields={"domain": "message"}),
        changed(HEADER, fields={}),
        changed(HEADER, time=ABSENT),
        b"\x67message",
        b"\xa9\x67message",
    ],
)
def test_only_a_header_that_a_receiver_can_build_goes_in_a_bundle(header):
    assert bundleable_header(signed(header)) is None


def test_a_long_list_of_bad_items_is_given_up_at_the_first():
    with pytest.raises(ValidationError) as caught:
        frames.Bundle(body=b"", root=b"", signed=b"", earlier=[7] * 10_000)
    assert [each["loc"] for each in caught.value.errors() if len(each["loc"]) > 1] == [("earlier", 0)]
