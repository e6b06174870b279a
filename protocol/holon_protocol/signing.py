"""COSE_Sign1 with EdDSA. Each signature names its purpose, so none can stand in for another."""

from enum import Enum

import cbor2

from holon_protocol.encoding import decode
from holon_protocol.errors import Invalid
from holon_protocol.identity import Key, is_signed_by
from holon_protocol.values import Trusted

_PROTECTED = bytes.fromhex("a10127")  # {alg: EdDSA}


class Purpose(Enum):
    """COSE's external additional data."""

    __hash__ = object.__hash__  # Enum's own is written in Python

    SEAT = b"holon/1 seat"
    CARD = b"holon/1 card"
    ENVELOPE = b"holon/1 envelope"
    BUNDLE = b"holon/1 bundle"
    HEAD = b"holon/1 head"
    CHECKPOINT = b"holon/1 checkpoint"
    RECORD = b"holon/1 record"
    PARCEL = b"holon/1 parcel"


def to_be_signed(protected: bytes, external: bytes, payload: bytes) -> bytes:
    """The Sig_structure of RFC 9052, section 4.4."""
    return cbor2.dumps(["Signature1", protected, external, payload])


# All that comes before the payload, which spares each signature two trips through the encoder.
_SIGNED_START = {purpose: to_be_signed(_PROTECTED, purpose.value, b"")[:-1] for purpose in Purpose}
_WRAPPED_START = cbor2.dumps([_PROTECTED, {}, b"", b""])[:-2]
_SIGNATURE_START = b"\x58\x40"


def sign(key: Key, purpose: Purpose, payload: bytes) -> bytes:
    string = cbor2.dumps(payload)
    return _WRAPPED_START + string + _SIGNATURE_START + key.sign(_SIGNED_START[purpose] + string)


def _wrap(payload: bytes, signature: bytes) -> bytes:
    return _WRAPPED_START + cbor2.dumps(payload) + _SIGNATURE_START + signature


class Unverified(Trusted, frozen=True):
    """A payload must be read before its signature can be checked, because it names the signer."""

    payload: bytes
    signature: bytes

    def verify(self, public: bytes, purpose: Purpose) -> None:
        if not is_signed_by(public, _SIGNED_START[purpose] + cbor2.dumps(self.payload), self.signature):
            raise Invalid("forged", f"the signature on a {purpose.name.lower()} does not verify")


def unwrap(signed: bytes, limit_bytes: int) -> Unverified:
    if len(signed) > limit_bytes:
        raise Invalid("oversized", f"{len(signed)} signed bytes where {limit_bytes} is the limit")
    # Nearly every payload has a length of two bytes or one. If these slices wrap to the same bytes,
    # they are what it holds, which is quicker to show than to decode.
    for start in (9, 8):
        if len(signed) > start + 66 and _wrap(signed[start:-66], signed[-64:]) == signed:
            return Unverified(signed[start:-66], signed[-64:])
    match decode(signed):
        case [protected, unprotected, bytes(payload), bytes(signature)] if (
            protected == _PROTECTED and unprotected == {} and len(signature) == 64
        ):
            return Unverified(payload, signature)
    raise Invalid("malformed", "not an untagged COSE_Sign1 with EdDSA")
