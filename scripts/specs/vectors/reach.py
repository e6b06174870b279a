"""Cases for the DHT's records, and for parcels."""

import hashlib
from collections.abc import Callable

from nacl.public import Box, PrivateKey

from scripts.specs.vectors.parts import (
    ABSENT,
    ADA,
    ADDRESS,
    BEN,
    BODY,
    CARD,
    SEAT,
    SIGNED_CARD,
    SIGNED_HEADER,
    SIGNED_SEAT,
    TIME_MS,
    Case,
    Map,
    against,
    bad,
    cbor,
    changed,
    good,
    key,
    misshapen,
    sha,
    sign1,
    with_part,
)

HOUR_MS = 3_600_000
PUBLISHED = sign1("ada signs", "card", changed(CARD, published=True))
RECORD: Map = {
    "seat": SIGNED_SEAT,
    "addresses": [ADDRESS],
    "time": TIME_MS,
    "expires": TIME_MS + 2 * HOUR_MS,
    "card": PUBLISHED,
}
ENCLOSED = {"signed": SIGNED_HEADER, "body": cbor(BODY), "seat": SIGNED_SEAT, "at": -250}
PARCEL: Map = {"to": BEN, "card": SIGNED_CARD, "time": TIME_MS, "synchronised": True, "envelopes": [ENCLOSED]}


def record_cases() -> list[Case]:
    def record(**changes: object) -> bytes:
        return sign1("ada signs", "record", changed(RECORD, **changes))

    def valid(name: str, keys: list[str], lasts_ms: int = 2 * HOUR_MS, **changes: object) -> Case:
        current = [TIME_MS - 600_000, TIME_MS + lasts_ms - 1]
        return good(
            name, rule, record(expires=TIME_MS + lasts_ms, **changes), holon=ADA, keys=keys, current=current
        )

    rule, own, domain = "DHT-RECORD", f"/holon/{ADA}", f"/domain/{sha(b'irrigation').hex()}"
    later_seat = sign1("ada", "seat", changed(SEAT, epoch=2))
    cases = [
        valid("with a published card", [own, domain]),
        valid("with no card and no address", [own], card=ABSENT, addresses=[]),
        valid("for one millisecond", [own, domain], 1),
        bad("signed by the identity key", "ID-KEYS", sign1("ada", "record", RECORD), "forged"),
        bad("signed as a card", "WIRE-PURPOSE", sign1("ada signs", "card", RECORD), "forged"),
        bad("altered", rule, with_part(record(), 2, cbor(changed(RECORD, addresses=[]))), "forged"),
        bad("a forged seat", rule, record(seat=sign1("ben", "seat", SEAT)), "forged"),
        bad("a card that is not published", rule, record(card=SIGNED_CARD), "forged"),
        bad("a card of another seat", rule, record(seat=later_seat), "forged"),
        bad("for no time", rule, record(expires=TIME_MS)),
        bad("for over 2 hours", rule, record(expires=TIME_MS + 2 * HOUR_MS + 1)),
        misshapen("no end", rule, record(expires=ABSENT)),
        misshapen("nine addresses", "WIRE-LIMITS", record(addresses=[ADDRESS] * 9)),
    ]
    return against("signed-record", cases)


def seal(signed: bytes, recipient: str = "ben signs") -> bytes:
    theirs, fresh = key(recipient).verify_key.to_curve25519_public_key(), PrivateKey(sha(b"fresh"))
    nonce = hashlib.blake2b(bytes(fresh.public_key) + bytes(theirs), digest_size=24).digest()
    return bytes(fresh.public_key) + Box(fresh, theirs).encrypt(signed, nonce).ciphertext


def parcel_cases() -> list[Case]:
    def parcel(**changes: object) -> bytes:
        return sign1("ada signs", "parcel", changed(PARCEL, **changes))

    def case(make: Callable[..., Case], name: str, signed: bytes, *reason: str, **read: object) -> Case:
        return make(name, "MAIL-OPEN", signed, *reason, sealed=seal(signed), **read)

    def unreadable(name: str, sealed: bytes) -> Case:
        return {"name": name, "rule": "MAIL-SEAL", "valid": False, "reason": "unreadable", "sealed": sealed}

    sealed = seal(parcel())
    cases = [
        case(good, "one envelope", parcel(), sender=ADA, to=BEN, envelopes=1),
        case(good, "empty", parcel(envelopes=[], synchronised=ABSENT), sender=ADA, to=BEN, envelopes=0),
        case(bad, "signed by another", sign1("ben signs", "parcel", PARCEL), "forged"),
        case(bad, "signed as an envelope", sign1("ada signs", "envelope", PARCEL), "forged"),
        case(bad, "a forged card", parcel(card=sign1("ben signs", "card", CARD)), "forged"),
        case(misshapen, "no recipient", parcel(to=ABSENT)),
        case(misshapen, "an envelope with no header", parcel(envelopes=[changed(ENCLOSED, signed=ABSENT)])),
    ]
    whole = [
        *against("signed-parcel", cases),
        unreadable("sealed to the identity key", seal(parcel(), "ben")),
        unreadable("altered", sealed[:-1] + bytes([sealed[-1] ^ 1])),
        unreadable("too short to hold a key", sealed[:31]),
    ]
    return [each | {"seed": bytes(key("ben signs"))} for each in whole]
