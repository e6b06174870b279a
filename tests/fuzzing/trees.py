"""Mutates what lies under signatures, hashes and checksums, and then makes those right again.

Bytes become a tree that goes on inside each byte string that holds CBOR. A hash of one part that stands in
another becomes a link to it. Writing the tree signs and hashes afresh, so a change reaches the checks that
lie behind those. Only the vectors' own keys are known, and nothing here uses the code under test.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

import cbor2

from scripts.specs.vectors.parts import ADA, BEN, EDDSA, cbor, nested, sha, sign1
from tests.fuzzing import reference

SIGNERS = [f"{name}{key}" for name in ("ada", "ben", "cat") for key in (" signs", "")]
PURPOSES = ["envelope", "seat", "card", "record", "parcel", "head", "checkpoint", "bundle"]
ODD = [
    *(None, True, False, 1.0, 0.5, -0.0, 1e300, float("inf"), float("nan"), cbor2.undefined),
    *(0, 1, 2, -1, 2**32, 2**53 - 1, 2**53, -(2**53), 2**64 - 1, 2**64, 253370764800001),
    *("", " ", "A", "-", "/", "a,b", "did:", "\x7f", "\x85", "\U0001f331"),
    *(ADA, BEN, "did:key:z6Mk" + "1" * 44),
    *(b"", [], {}, {"": 0}, {1: 0}, nested(31), nested(33), nested(39)),
]
LENGTHS = [
    *(0, 1, 2, 5, 6, 8, 9, 15, 16, 17, 31, 32, 33, 34, 64, 65),
    *(128, 129, 256, 257, 500, 501, 1024, 2001, 4096),
]


@dataclass(eq=False)
class Inner:
    """A byte string that holds `value` as CBOR, or that is `value` once its bytes were mutated."""

    value: object
    is_raw: bool = False


@dataclass(eq=False)
class Signature:
    payload: Inner
    signer: str
    purpose: str


@dataclass(eq=False)
class Link:
    to: Inner


@lru_cache(maxsize=4096)
def _signature(signer, purpose, payload):
    return cbor2.loads(sign1(signer, purpose, payload))[3]


@lru_cache(maxsize=4096)
def _maker(payload, signature):
    pairs = ((signer, purpose) for purpose in PURPOSES for signer in SIGNERS)
    return next((pair for pair in pairs if _signature.__wrapped__(*pair, payload) == signature), None)


def grow(data):
    """The root is an Inner."""
    by_hash = {}

    def inner(raw):
        try:
            value = reference.read(raw)
        except reference.Refused:
            return Inner(raw, is_raw=True)
        return by_hash.setdefault(sha(raw), Inner(branch(value)))

    def branch(value):
        match value:
            case dict():
                return {key: branch(each) for key, each in value.items()}
            case [first, other, bytes(payload), bytes(last)] if first == EDDSA and _maker(payload, last):
                held = inner(payload)
                return [first, other, held, Signature(held, *_maker(payload, last))]
            case list():
                return [branch(each) for each in value]
            case bytes() if len(value) > 32 and 0x80 <= value[0] < 0xC0 and not (held := inner(value)).is_raw:
                return held
        return value

    root = inner(data)
    for holder, key in list(slots(root)):
        if type(value := holder[key]) is bytes and value in by_hash:
            holder[key] = Link(by_hash[value])
    return root


def write(root):
    @cache
    def held(node):
        return node.value if node.is_raw else cbor(plain(node.value))

    def plain(node):
        match node:
            case Inner():
                return held(node)
            case Link():
                return sha(held(node.to))
            case Signature():
                return _signature(node.signer, node.purpose, held(node.payload))
            case dict():
                return {key: plain(each) for key, each in node.items()}
            case list():
                return [plain(each) for each in node]
        return node

    return held(root)


def slots(node):
    """Each place in the tree, as its map or array and its key."""
    if isinstance(node, Inner):
        yield from slots(node.value)
    elif isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            if node[key] != EDDSA and not (key == 1 and node[0] == EDDSA):
                yield node, key
            yield from slots(node[key])


def spares_in(seeds):
    """By key, each value that it has anywhere in the seeds."""
    found = {}

    def note(raw):
        for holder, key in slots(grow(raw)):
            if isinstance(key, str) and not isinstance(holder[key], Link):
                found.setdefault(key, {})[write(Inner(holder[key]))] = None

    for seed in seeds:
        note(seed)
    return {key: list(values) for key, values in found.items()}


def scramble(data, random):
    """One blind change: a bit is flipped, or a few bytes are cut, replaced or repeated."""
    at, width = random.randrange(len(data) + 1), random.choice([0, 1, 1, 2, 8])
    if at < len(data) and random.random() < 0.3:
        return data[:at] + bytes([data[at] ^ 1 << random.randrange(8)]) + data[at + 1 :]
    new = random.choice([b"", random.randbytes(1), random.randbytes(width), data[at : at + width] * 2])
    return data[:at] + new + data[at + width :]


def mutate(data, random, spares):
    root = grow(data)
    places = list(slots(root))
    if not places or random.random() < 0.05:
        return scramble(data, random)
    holder, key = random.choice(places)
    value, dice = holder[key], random.random()
    if isinstance(value, Signature):
        value.signer, value.purpose = random.choice(SIGNERS), random.choice([value.purpose, *PURPOSES])
    elif isinstance(value, Inner) and dice < 0.3:
        value.value, value.is_raw = scramble(write(value), random), True
    elif isinstance(value, Inner) and isinstance(value.value, dict) and dice < 0.7:
        _add(value.value, random, spares)
    elif dice < 0.35 and key in spares:
        holder[key] = cbor2.loads(random.choice(spares[key]))
    elif dice < 0.45:
        del holder[key]
    elif dice < 0.55 and isinstance(holder, dict):
        _add(holder, random, spares)
    elif dice < 0.75:
        holder[key] = random.choice(ODD)
    else:
        holder[key] = _near(value, random)
    return write(root)


def _add(holder, random, spares):
    key = random.choice(list(spares))
    holder[key] = cbor2.loads(random.choice(spares[key])) if random.random() < 0.7 else random.choice(ODD)


def _near(value, random):
    if isinstance(value, str | bytes | list) and value and random.random() < 0.4:
        length = random.choice(LENGTHS[:16] if isinstance(value, list) else LENGTHS)
        return (value + value[-1:] * length)[:length]
    match value:
        case int():
            return value + random.choice([-1, 1, -7_200_000, 7_200_000])
        case str():
            return scramble(value.encode(), random).decode(errors="ignore")
        case bytes():
            return scramble(value, random)
    return random.choice(ODD)
