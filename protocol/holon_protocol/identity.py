"""Ed25519 keys, and the did:key that names one."""

from functools import lru_cache
from typing import Annotated

import base58
from nacl import bindings, exceptions
from pydantic import AfterValidator, StringConstraints

from holon_protocol.errors import Invalid

_PREFIX = "did:key:z"
_ED25519_MULTICODEC = b"\xed\x01"


def id_of(public: bytes) -> str:
    return _PREFIX + base58.b58encode(_ED25519_MULTICODEC + public).decode()


_LOWEST, _HIGHEST = id_of(bytes(32)), id_of(b"\xff" * 32)


def _check_key_type(holon: str) -> str:
    # Base58 of one length sorts as its numbers do, so this needs no decoding.
    if not _LOWEST <= holon <= _HIGHEST:
        raise ValueError("not the did:key of an Ed25519 key")
    return holon


HolonId = Annotated[
    str, StringConstraints(pattern=r"^did:key:z6Mk[1-9A-HJ-NP-Za-km-z]{44}$"), AfterValidator(_check_key_type)
]


class Key:
    """A private key. Not a dataclass, so that no repr can show its seed."""

    def __init__(self, seed: bytes) -> None:
        self.seed = seed
        self.public, self._secret = bindings.crypto_sign_seed_keypair(seed)

    def sign(self, message: bytes) -> bytes:
        return bindings.crypto_sign(message, self._secret)[:64]


def is_signed_by(public: bytes, message: bytes, signature: bytes) -> bool:
    try:
        bindings.crypto_sign_open(signature + message, public)
    except exceptions.BadSignatureError:
        return False
    return True


@lru_cache(maxsize=1024)
def key_of(holon: str) -> bytes:
    try:
        raw = base58.b58decode(holon.removeprefix(_PREFIX)) if len(holon) == 56 else b""
    except ValueError:
        raw = b""
    if len(raw) != 34 or id_of(raw[2:]) != holon:
        raise Invalid("malformed", "not the did:key of an Ed25519 key")
    return raw[2:]


def node_id_of(public: bytes) -> str:
    """The libp2p peer id of an Ed25519 key: an identity multihash of its protobuf form."""
    return base58.b58encode(bytes.fromhex("002408011220") + public).decode()
