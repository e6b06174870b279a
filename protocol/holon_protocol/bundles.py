"""A bundle: consecutive messages of one channel in one frame, which takes two signatures to check.

Each message is still an envelope, with a header of its own. The receiver builds all headers but the last from
the frame. Each names the one before it by hash, so the last one's signature covers them all. A second
signature, on the root of a hash tree, lets each event prove its message without the others.
"""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Annotated, Any

import cbor2
from pydantic import Field

from holon_protocol import limits
from holon_protocol.encoding import decode, digest, encode
from holon_protocol.envelopes import Envelope, Header, read_header
from holon_protocol.errors import Invalid
from holon_protocol.frames import Bundle, with_length
from holon_protocol.identity import Key
from holon_protocol.messages import MESSAGE
from holon_protocol.seats import Seat
from holon_protocol.signing import Purpose, sign, unwrap
from holon_protocol.values import Hash, Trusted, Value

_HASH_BYTES = 32
_PATH_BYTES = _HASH_BYTES * (limits.BUNDLE_MESSAGES - 2).bit_length()
_PLAIN_KEYS = frozenset({"n", "v", "to", "body", "kind", "prev", "seat", "time", "expires"})


class Root(Value):
    root: Hash


class Proof(Value):
    """What an event keeps of a message that has no signature of its own."""

    body: bytes
    path: Annotated[bytes, Field(max_length=_PATH_BYTES)]
    root: bytes
    header: bytes


class Outgoing(Trusted, frozen=True):
    """One stored envelope, as it is about to be sent."""

    hash: bytes
    signed: bytes
    body: bytes
    at_ms: int | None
    header: dict[str, Any]


def bundleable_header(signed: bytes) -> dict[str, Any] | None:
    """Our own signed header as a map, if it is one that a receiver can build."""
    if MESSAGE.encode() not in signed:  # which spares each move of a task the decoding
        return None
    try:
        header = cbor2.loads(unwrap(signed, limits.HEADER_BYTES).payload)
    except (cbor2.CBORError, Invalid):
        return None
    is_plain = type(header) is dict and header.get("kind") == MESSAGE and header.keys() <= _PLAIN_KEYS
    return header if is_plain and "time" in header else None


def pack_bundle(key: Key, messages: Sequence[Outgoing]) -> bytes:
    """What `frames.pack` gives for the Bundle. The maps are built in the order of their encoding."""
    *earlier, last = messages
    items = []
    for each in earlier:
        item: dict[str, Any] = {} if each.at_ms is None else {"at": each.at_ms}
        item["body"], item["time"] = each.body, each.header["time"]
        if "expires" in each.header:
            item["expires"] = each.header["expires"]
        items.append(item)
    root = _levels([each.hash for each in earlier])[-1][0]
    frame = {
        "t": Bundle.type,
        "at": last.at_ms,
        "body": last.body,
        "prev": earlier[0].header.get("prev"),
        "root": sign(key, Purpose.BUNDLE, encode({"root": root})),
        "signed": last.signed,
        "earlier": items,
    }
    return with_length(cbor2.dumps({name: value for name, value in frame.items() if value is not None}))


def open_earlier(bundle: Bundle, last: Envelope) -> list[Envelope]:
    """The envelopes before `last`, which has been verified. Their bodies have yet to be read."""
    if len(bundle.body) + sum(len(each.body) for each in bundle.earlier) > limits.BUNDLE_BYTES:
        raise Invalid("oversized", f"a bundle with more than {limits.BUNDLE_BYTES} bytes of bodies")
    first = (last.header.n or 0) - len(bundle.earlier)
    if last.header.kind != MESSAGE or first < 1:
        raise Invalid("malformed", "a bundle must end in a message, with a number for each before it")
    if (bundle.prev is None) != (first == 1):
        raise Invalid("malformed", "`prev` belongs on exactly the bundles that start at 2 or later")
    headers, encoded, hashes = _built(bundle, last.header, first)
    if hashes[-1] != last.header.prev:
        raise Invalid("forged", "the messages in a bundle are not the ones that its last follows")
    levels = _levels(hashes)
    _check_root(bundle.root, levels[-1][0], last.seat)
    root, seat = bundle.root, last.seat
    return [
        Envelope(
            Header.parse(header),
            own_hash,
            seat,
            b"",
            item.body,
            seat.holon,
            {"body": item.body, "path": path, "root": root, "header": payload},
        )
        for item, header, payload, own_hash, path in zip(
            bundle.earlier, headers, encoded, hashes, _paths(levels), strict=True
        )
    ]


def open_proof(bundled: object, find_seat: Callable[[bytes], Seat | None]) -> Envelope:
    """Checks what an event holds as `bundled`."""
    proof = Proof.parse(bundled)
    if len(proof.header) > limits.HEADER_BYTES:
        raise Invalid("oversized", f"a header of {len(proof.header)} bytes")
    header, seat = read_header(proof.header, find_seat)
    if header.kind != MESSAGE or header.n is None or len(proof.path) % _HASH_BYTES:
        raise Invalid("malformed", "only a numbered message is proved by a path, which is whole hashes")
    if digest(proof.body) != header.body:
        raise Invalid("forged", "the body is not the one that was signed")
    reached = own_hash = digest(proof.header)
    for start in range(0, len(proof.path), _HASH_BYTES):
        reached = _join(reached, proof.path[start : start + _HASH_BYTES])
    _check_root(proof.root, reached, seat)
    return Envelope(header, own_hash, seat, b"", proof.body, seat.holon, proof.plain())


def _built(bundle: Bundle, last: Header, first: int) -> tuple[list[dict[str, Any]], list[bytes], list[bytes]]:
    """Each earlier message's header: as a map, encoded, and by its hash."""
    headers, encoded, hashes = [], [], []
    prev, to, seat = bundle.prev, last.to, last.seat
    for n, item in enumerate(bundle.earlier, first):
        header = {
            "n": n,
            "v": limits.VERSION,
            "to": to,
            "body": sha256(item.body).digest(),
            "kind": MESSAGE,
            "prev": prev,
            "seat": seat,
            "time": item.time,
        }
        if prev is None:
            del header["prev"]
        if item.expires is not None:
            header["expires"] = item.expires
        headers.append(header)
        encoded.append(payload := cbor2.dumps(header))
        hashes.append(prev := sha256(payload).digest())
    return headers, encoded, hashes


def _check_root(signed: bytes, root: bytes, seat: Seat) -> None:
    unverified = unwrap(signed, limits.HEADER_BYTES)
    if Root.parse(decode(unverified.payload)).root != root:
        raise Invalid("forged", "the messages are not the ones under the bundle's root")
    unverified.verify(seat.key, Purpose.BUNDLE)


def _join(one: bytes, other: bytes) -> bytes:
    """In sorted order, so that a path need not say left or right. No header starts with the byte 1."""
    return sha256(b"\1" + (one + other if one < other else other + one)).digest()


def _levels(hashes: list[bytes]) -> list[list[bytes]]:
    levels = [level := hashes]
    while len(level) > 1:
        levels.append(level := [*map(_join, level[::2], level[1::2]), *level[len(level) & ~1 :]])
    return levels


def _paths(levels: list[list[bytes]]) -> list[bytes]:
    """From the top down, so that neighbours share the work on what they have in common."""
    paths = [b""]
    for level in reversed(levels[:-1]):
        paths = [
            level[index ^ 1] + paths[index >> 1] if index ^ 1 < len(level) else paths[index >> 1]
            for index in range(len(level))
        ]
    return paths
