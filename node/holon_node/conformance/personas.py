"""The tester's throwaway holons. They encode envelopes themselves, so they can sign invalid ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import trio

from holon_protocol.encoding import digest, encode
from holon_protocol.identity import Key, id_of

Map = Mapping[str, Any]
Random = Callable[[int], bytes]

ABSENT = object()  # takes a key out, where None would send `null`
LATER = "conform"  # a map key that no version defines
EDDSA = bytes.fromhex("a10127")
NAME = "conformance tester"


@dataclass(frozen=True)
class Raw:
    """A map's value that goes out as these very bytes."""

    cbor: bytes


class Position(NamedTuple):
    n: int = 0
    hash: bytes | None = None

    @property
    def fields(self) -> Map:
        return {"n": self.n} if self.hash is None else {"n": self.n, "hash": self.hash}


def encoded(value: Map) -> bytes:
    raw = {key: each.cbor for key, each in value.items() if isinstance(each, Raw)}
    kept = {
        key: digest(raw[key]) if key in raw else each for key, each in value.items() if each is not ABSENT
    }
    result = encode(kept)
    for cbor in raw.values():
        result = result.replace(encode(digest(cbor)), cbor)
    return result


def framed(raw: bytes) -> bytes:
    return len(raw).to_bytes(4) + raw


def signature(key: Key, purpose: str, payload: bytes, protected: bytes = EDDSA) -> bytes:
    return key.sign(encode(["Signature1", protected, f"holon/1 {purpose}".encode(), payload]))


def signed(key: Key, purpose: str, payload: bytes) -> bytes:
    return encode([EDDSA, {}, payload, signature(key, purpose, payload)])


def spoiled(signed: bytes) -> bytes:
    """With one bit of its signature's S flipped, which leaves the signature well formed."""
    return signed[:-20] + bytes([signed[-20] ^ 1]) + signed[-19:]


def padding(size_of: Callable[[bytes], int], size: int) -> bytes:
    """The bytes that bring something to exactly that size."""
    count = size // 2
    for _ in range(2):  # the first correction may lengthen a length
        count += size - size_of(bytes(count))
    return bytes(count)


def nested(levels: int) -> Any:
    return [nested(levels - 1)] if levels else 0


@dataclass(frozen=True)
class Draft:
    """An envelope in its frame, which lacks only the `at` of the link that it will take."""

    frame: Map
    payload: bytes
    n: int | None
    signed_s: float

    @property
    def hash(self) -> bytes:
        return digest(self.payload)

    @property
    def signed(self) -> bytes:
        return bytes(self.frame["signed"])

    @property
    def position(self) -> Position:
        return Position(self.n or 0, self.hash)

    def but(self, **frame: Any) -> "Draft":
        return replace(self, frame={**self.frame, **frame})

    def aged(self, seconds: float) -> "Draft":
        return replace(self, signed_s=self.signed_s - seconds)

    def on_link(self, opened_s: float) -> bytes:
        at = ABSENT if self.n is None else round((self.signed_s - opened_s) * 1000)
        return encoded({"at": at, **self.frame})


class Persona:
    """One holon in one seat, and that seat's channel to the target."""

    def __init__(
        self, random: Random, node: str, identity: Key | None = None, key: Key | None = None, **seat: Any
    ) -> None:
        self._random = random
        self.identity = identity or Key(random(32))
        self.key = key or Key(random(32))
        stated = {
            "holon": id_of(self.identity.public),
            "epoch": 1,
            "key": self.key.public,
            "node": node,
            **seat,
        }
        self.id: str = stated["holon"]
        self.epoch: int = stated["epoch"]
        self.channel = digest(encoded(stated))
        self.seat = signed(self.identity, "seat", encoded(stated))
        self.position = Position()

    def card(self, **changes: Any) -> bytes:
        card = {"name": NAME, "kind": "software", "charter": {}, "revision": 1, "seat": self.seat}
        return signed(self.key, "card", encoded(card | changes))

    def sign(self, header: Map, content: Map, body: Map) -> Draft:
        private = encoded({"salt": self._random(16), "content": content, **body})
        payload = encoded({"v": 1, "seat": self.channel, "body": digest(private), **header})
        frame = {
            "t": "envelope",
            "signed": signed(self.key, "envelope", payload),
            "body": private,
            "seat": self.seat,
        }
        n = header.get("n")
        return Draft(frame, payload, None if n is None or n is ABSENT else int(n), trio.current_time())
