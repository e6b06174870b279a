from dataclasses import replace

import pytest
from nacl.public import SealedBox
from nacl.signing import SigningKey

from holon_protocol import looks
from holon_protocol.encoding import encode
from holon_protocol.expiry import Stamp
from holon_protocol.frames import Carried
from holon_protocol.identity import Key, id_of
from holon_protocol.parcels import Parcel, open_parcel, seal_parcel
from tests.protocol.examples import invalid
from tests.protocol.test_records import KEY, NOW, card
from tests.protocol.test_specs import cddl

RECIPIENT = Key(b"r" * 32)
PARCEL = Parcel(id_of(RECIPIENT.public), card(), NOW, True, ())
HOUR = 3_600_000


def test_a_parcel_is_libsodiums_sealed_box_around_what_the_cddl_says():
    sealed = seal_parcel(PARCEL, KEY, RECIPIENT.public, bytes(32))
    signed = SealedBox(SigningKey(RECIPIENT.seed).to_curve25519_private_key()).decrypt(sealed)
    assert cddl(closed=True).validate(signed, root_type="signed-parcel").valid


def test_only_its_recipient_opens_it_and_only_as_its_sender_made_it():
    parcel = replace(PARCEL, envelopes=(Carried(signed=b"header", at=-5),))
    sealed = seal_parcel(parcel, KEY, RECIPIENT.public, bytes(32))
    assert open_parcel(sealed, RECIPIENT) == parcel
    for damaged, key in ((sealed, KEY), (sealed[:-1], RECIPIENT), (b"", RECIPIENT)):
        with invalid("unreadable"):
            open_parcel(damaged, key)
    with invalid("forged"):
        open_parcel(seal_parcel(parcel, RECIPIENT, RECIPIENT.public, bytes(32)), RECIPIENT)
    with invalid("malformed"):
        seal_parcel(parcel, KEY, bytes(32), bytes(32))


@pytest.mark.parametrize(
    ("synchronised", "passed", "held", "age"),
    [
        (True, HOUR, 0, HOUR),
        (True, -1000, None, 0),
        (True, -HOUR, 0, None),
        (False, HOUR, HOUR + 9, HOUR + 9),
        (False, HOUR, 0, None),
        (False, 0, HOUR, None),
        (False, HOUR, None, None),
    ],
)
def test_a_parcel_has_an_age_only_if_the_clocks_agree(synchronised, passed, held, age):
    assert PARCEL.age_ms(Stamp(NOW + passed, 0, b"", synchronised), held) == age


def test_a_look_and_its_answer_are_what_the_cddl_says():
    seen = looks.Seen(address="/ip4/192.0.2.1/tcp/1", time=NOW, reached=True)
    for name, value in (("look", looks.Look(port=1)), ("seen", seen)):
        assert cddl(closed=True).validate(encode(value.plain()), root_type=name).valid
