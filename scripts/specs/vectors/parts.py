"""Keys, signatures and sample values that the cases are built from."""

import hashlib
from typing import Any

import base58
import cbor2
from nacl.signing import SigningKey

Case = dict[str, Any]
Map = dict[str, Any]

ABSENT = object()
EDDSA = bytes.fromhex("a10127")
GROUP_ORDER = 2**252 + 27742317777372353535851937790883648493
TIME_MS = 1_800_000_000_000
TASK = "water-bed-0000007"
ADDRESS = "/ip4/192.0.2.7/tcp/7654"


def sha(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def cbor(value: object) -> bytes:
    return cbor2.dumps(value, canonical=True)


def changed(base: Map, **changes: object) -> Map:
    return {name: value for name, value in (base | changes).items() if value is not ABSENT}


def key(label: str) -> SigningKey:
    return SigningKey(sha(label.encode()))


def public(label: str) -> bytes:
    return bytes(key(label).verify_key)


def did(public_key: bytes) -> str:
    return "did:key:z" + base58.b58encode(b"\xed\x01" + public_key).decode()


def node_id(label: str) -> str:
    return base58.b58encode(bytes.fromhex("002408011220") + public(label)).decode()


def to_be_signed(purpose: str, payload: bytes) -> bytes:
    return cbor(["Signature1", EDDSA, f"holon/1 {purpose}".encode(), payload])


def sign1(signer: str, purpose: str, payload: Map | bytes) -> bytes:
    encoded = payload if isinstance(payload, bytes) else cbor(payload)
    return cbor([EDDSA, {}, encoded, key(signer).sign(to_be_signed(purpose, encoded)).signature])


def with_part(signed: bytes, index: int, part: object) -> bytes:
    parts = cbor2.loads(signed)
    parts[index] = part
    return cbor(parts)


def nested(levels: int) -> object:
    return 0 if levels == 0 else [nested(levels - 1)]


def good(name: str, rule: str, data: bytes, **more: object) -> Case:
    return {"name": name, "rule": rule, "valid": True, "hex": data, **more}


def bad(name: str, rule: str, data: bytes, reason: str = "malformed", **more: object) -> Case:
    """Only the prose forbids it."""
    return {"name": name, "rule": rule, "valid": False, "reason": reason, "hex": data, **more}


def misshapen(name: str, rule: str, data: bytes, reason: str = "malformed", **more: object) -> Case:
    """The CDDL forbids it too."""
    return bad(name, rule, data, reason, structural=True, **more)


def against(cddl: str, cases: list[Case]) -> list[Case]:
    return [({} if case["valid"] else {"structural": False}) | case | {"cddl": cddl} for case in cases]


ADA, BEN = did(public("ada")), did(public("ben"))
SEAT: Map = {"holon": ADA, "epoch": 1, "key": public("ada signs"), "node": node_id("ada's node")}
SIGNED_SEAT = sign1("ada", "seat", SEAT)
SEAT_HASH = sha(cbor(SEAT))
BEN_SEAT: Map = {"holon": BEN, "epoch": 1, "key": public("ben signs"), "node": node_id("ben's node")}
SIGNED_BEN_SEAT = sign1("ben", "seat", BEN_SEAT)
CHARTER = {"purpose": "Keep the beds watered", "domains": ["irrigation"], "accountabilities": ["No dry bed"]}
CARD: Map = {"name": "Ada", "kind": "software", "charter": CHARTER, "revision": 1, "seat": SIGNED_SEAT}
SIGNED_CARD = sign1("ada signs", "card", CARD)
BODY: Map = {"salt": sha(b"salt")[:16], "content": {"text": "Bed 7 is dry"}}
HEADER: Map = {
    "v": 1,
    "kind": "message",
    "seat": SEAT_HASH,
    "to": BEN,
    "time": TIME_MS,
    "body": sha(cbor(BODY)),
    "n": 1,
}
SIGNED_HEADER = sign1("ada signs", "envelope", HEADER)
HASH, OTHER_HASH = sha(b"one"), sha(b"another")
