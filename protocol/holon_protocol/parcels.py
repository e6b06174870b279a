"""A parcel: envelopes for a holon that is away, signed as a whole and sealed so that only it reads them."""

import hashlib
from dataclasses import dataclass
from typing import Annotated

from nacl import bindings, exceptions
from pydantic import Field

from holon_protocol import limits
from holon_protocol.cards import Card, open_card
from holon_protocol.encoding import encode
from holon_protocol.errors import Invalid
from holon_protocol.expiry import Stamp
from holon_protocol.frames import Carried
from holon_protocol.identity import HolonId, Key
from holon_protocol.payloads import decode_shaped, fields_of
from holon_protocol.signing import Purpose, sign, unwrap
from holon_protocol.slices import Sliced, at_once
from holon_protocol.values import Items, TimeMs, Value

PARCEL_BYTES = limits.BODY_BYTES + 64 * 1024
ENVELOPES = 1024
AGREEING_MS = 5 * 60_000


class _Payload(Value):
    to: HolonId
    card: bytes
    time: TimeMs
    synchronised: bool = False
    envelopes: Annotated[Items[Carried], Field(max_length=ENVELOPES)]


@dataclass(frozen=True, slots=True)
class Parcel:
    to: str
    card: Card  # the sender's
    time_ms: int
    synchronised: bool
    envelopes: tuple[Carried, ...]  # each `at` is on a clock that read 0 at `time_ms`

    def age_ms(self, now: Stamp, held_ms: int | None) -> int | None:
        """None unless the two wall clocks are known to agree: by NTP, or by how long the keeper held it."""
        age_ms = now.time_ms - self.time_ms
        if self.synchronised and now.synchronised and age_ms >= -AGREEING_MS:
            return max(age_ms, 0)
        if held_ms is not None and abs(age_ms - held_ms) <= AGREEING_MS:
            return max(age_ms, held_ms)
        return None


def seal_parcel(parcel: Parcel, key: Key, recipient_key: bytes, random: bytes) -> bytes:
    """libsodium's sealed box, built from its parts because randomness must come in as an argument."""
    payload = _Payload(
        to=parcel.to,
        card=parcel.card.signed,
        time=parcel.time_ms,
        synchronised=parcel.synchronised,
        envelopes=parcel.envelopes,
    )
    try:
        theirs = bindings.crypto_sign_ed25519_pk_to_curve25519(recipient_key)
    except exceptions.CryptoError:
        raise Invalid("malformed", "a key that nothing can be sealed to") from None
    public, secret = bindings.crypto_box_seed_keypair(random)
    nonce = hashlib.blake2b(public + theirs, digest_size=24).digest()
    signed = sign(key, Purpose.PARCEL, encode(payload.plain()))
    return public + bindings.crypto_box(signed, nonce, theirs, secret)


def open_parcel(sealed: bytes, key: Key) -> Parcel:
    return at_once(open_parcel_in_slices(sealed, key))


def open_parcel_in_slices(sealed: bytes, key: Key) -> Sliced[Parcel]:
    public = bindings.crypto_sign_ed25519_pk_to_curve25519(key.public)
    secret = bindings.crypto_sign_ed25519_sk_to_curve25519(key.seed + key.public)
    try:
        signed = bindings.crypto_box_seal_open(sealed, public, secret)
    except exceptions.CryptoError:
        raise Invalid("unreadable", "a parcel that is damaged, or sealed to another key") from None
    unverified = unwrap(signed, PARCEL_BYTES)
    payload = _Payload.parse((yield from decode_shaped(unverified.payload, fields_of(_Payload))))
    card = open_card(payload.card)
    unverified.verify(card.seat.key, Purpose.PARCEL)
    return Parcel(payload.to, card, payload.time, payload.synchronised, payload.envelopes)
