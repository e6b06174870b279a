import json
from itertools import permutations

import cbor2
import pytest

from holon_protocol.identity import Key, is_signed_by
from holon_protocol.signing import Purpose, sign, to_be_signed, unwrap
from tests.needs import shared_file
from tests.protocol.examples import ADA, invalid


def test_we_sign_the_cose_example_byte_for_byte_but_refuse_its_headers():
    example = json.loads(shared_file("data/cose-eddsa-sign1.json").read_text())
    tagged = bytes.fromhex(example["output"]["cbor"])
    protected, _, payload, signature = cbor2.loads(tagged).value
    key = Key(bytes.fromhex(example["input"]["sign0"]["key"]["d_hex"]))
    message = to_be_signed(protected, b"", payload)
    assert message == bytes.fromhex(example["intermediates"]["ToBeSign_hex"])
    assert key.sign(message) == signature
    assert is_signed_by(key.public, message, signature)
    for outside_the_profile in (tagged, tagged[1:]):
        with invalid("malformed"):
            unwrap(outside_the_profile, 1000)


@pytest.mark.parametrize(("purpose", "other"), list(permutations(Purpose, 2)))
def test_a_signature_serves_only_its_own_purpose(purpose, other):
    unverified = unwrap(sign(ADA.key, purpose, b"payload"), 1000)
    unverified.verify(ADA.key.public, purpose)
    with invalid("forged"):
        unverified.verify(ADA.key.public, other)


def test_the_size_limit_is_exact():
    signed = sign(ADA.key, Purpose.SEAT, b"payload")
    assert unwrap(signed, len(signed)).payload == b"payload"
    with invalid("oversized"):
        unwrap(signed, len(signed) - 1)
