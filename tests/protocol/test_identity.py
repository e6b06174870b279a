import json

import base58
import pytest

from holon_protocol.identity import HolonId, Key, id_of, is_signed_by, key_of, node_id_of
from holon_protocol.values import Value
from tests.needs import shared_file
from tests.protocol.examples import ADA, invalid


class Addressed(Value):
    to: HolonId


def test_the_did_key_vectors_give_their_ids():
    vectors = json.loads(shared_file("data/did-key-ed25519.json").read_text())
    assert len(vectors) == 5
    for holon, vector in vectors.items():
        public = Key(bytes.fromhex(vector["seed"])).public
        assert (id_of(public), key_of(holon)) == (holon, public)


@pytest.mark.parametrize(
    "spelling",
    [
        "",
        ADA.id[:-1],
        ADA.id[:-1] + "0",
        ADA.id[:-1] + " ",
        ADA.id[:-1] + "\u00e9",
        ADA.id + "\n",
        ADA.id.replace("did:key", "DID:KEY"),
        "did:key:z" + base58.b58encode(b"\xec\x01" + ADA.identity.public).decode(),
    ],
)
def test_an_id_has_one_spelling_and_one_key_type(spelling):
    with invalid("malformed"):
        key_of(spelling)


def test_a_shape_takes_exactly_the_ids_that_name_a_key():
    lowest = int.from_bytes(b"\xed\x01" + bytes(32))
    ends = (lowest - 1, lowest, lowest + 2**256 - 1, lowest + 2**256)
    below, first, last, above = ("did:key:z" + base58.b58encode_int(each).decode() for each in ends)
    for holon in (first, last):
        assert Addressed.parse({"to": holon}).to == id_of(key_of(holon))
    for holon in (below, above):
        assert holon.startswith("did:key:z6Mk")
        with invalid("malformed"):
            Addressed.parse({"to": holon})


def test_a_signature_holds_for_one_key_and_one_message():
    signature = ADA.key.sign(b"yes")
    assert is_signed_by(ADA.key.public, b"yes", signature)
    assert not is_signed_by(ADA.key.public, b"no", signature)
    assert not is_signed_by(ADA.identity.public, b"yes", signature)


def test_a_node_id_has_the_form_of_an_ed25519_peer_id():
    assert node_id_of(ADA.key.public).startswith("12D3KooW")


def test_printing_a_key_does_not_show_its_seed():
    assert repr(ADA.key) == object.__repr__(ADA.key)
