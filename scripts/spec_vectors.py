"""Writes specs/vectors/: `uv run python scripts/spec_vectors.py`.

It does not import holon_protocol. Cases are built from the words of specs/, and each expectation is
stated here, so that a fault in the package cannot write itself into the vectors.
"""

import base64
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import base58
import cbor2
from nacl.signing import SigningKey

FOLDER = Path(__file__).parent.parent / "specs" / "vectors"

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


def cbor_cases() -> list[Case]:
    inside = {
        "the least integer that takes two bytes": "190100",
        "an integer beyond 53 bits": "1b0020000000000001",
        "a whole float": "f94000",
        "a float that needs 32 bits": "fa3f800001",
        "a float that needs 64 bits": "fb3fb999999999999a",
        "a shorter key first": "a2617a0062616100",
        "key length counts bytes, not characters": "a2627a7a0062c3a900",
        "keys sort as UTF-8, not as UTF-16": "a264efbfbd610064f09f8cb100",
        "text that starts with U+FEFF": "64efbbbf61",
        "the key __proto__": "a1695f5f70726f746f5f5f00",
    }
    outside = {
        "nothing": "",
        "a byte after the item": "0000",
        "cut short": "8200",
        "an integer longer than it need be": "1805",
        "a length longer than it need be": "780161",
        "a float longer than it need be": "fa40000000",
        "a NaN": "f97e01",
        "an indefinite array": "9f00ff",
        "a lone break": "ff",
        "keys in dictionary order": "a262616100617a00",
        "keys of one length out of order": "a2616200616100",
        "a key twice": "a2616100616101",
        "an integer key": "a10700",
        "a byte string key": "a1416100",
        "a surrogate": "63eda080",
        "a small bignum": "c24107",
        "the self-description tag": "d9d9f700",
        "undefined in an array": "81f7",
        "a length far beyond the input": "9b7fffffffffffffff",
    }
    return [
        *(good(name, "WIRE-CBOR", bytes.fromhex(digits)) for name, digits in inside.items()),
        *(bad(name, "WIRE-CBOR", bytes.fromhex(digits)) for name, digits in outside.items()),
        good("an item inside 40 arrays", "WIRE-DEPTH", cbor(nested(40))),
        good("an empty array inside 40 arrays", "WIRE-DEPTH", b"\x81" * 40 + b"\x80"),
        bad("an item inside 41 arrays", "WIRE-DEPTH", cbor(nested(41)), "over-deep"),
    ]


def key_cases() -> Iterator[Case]:
    for purpose in ("seat", "card", "envelope", "head"):
        signed = to_be_signed(purpose, b"\xa0")
        yield {
            "name": f"a key that signs with the purpose of a {purpose}",
            "rule": "WIRE-PURPOSE",
            "seed": bytes(key(purpose)),
            "public": public(purpose),
            "id": did(public(purpose)),
            "node": node_id(purpose),
            "purpose": f"holon/1 {purpose}",
            "payload": b"\xa0",
            "to_be_signed": signed,
            "signature": key(purpose).sign(signed).signature,
        }


def seat_cases() -> list[Case]:
    def seat(**changes: object) -> bytes:
        return sign1("ada", "seat", changed(SEAT, **changes))

    def valid(name: str, rule: str, **changes: object) -> Case:
        payload = changed(SEAT, **changes)
        return good(name, rule, seat(**changes), holon=ADA, epoch=payload["epoch"], hash=sha(cbor(payload)))

    signature = cbor2.loads(SIGNED_SEAT)[3]
    unreduced = signature[:32] + (int.from_bytes(signature[32:], "little") + GROUP_ORDER).to_bytes(
        32, "little"
    )
    neutral = (1).to_bytes(32, "little")
    keyless = cbor([EDDSA, {}, cbor(changed(SEAT, holon=did(neutral))), neutral + bytes(32)])
    cases = [
        valid("a first seat", "ID-SEAT"),
        valid("the last epoch", "ID-SEAT", epoch=2**53 - 1),
        valid("an unknown key counts in the hash", "VER-KEYS", colour="green"),
        valid("earlier seats marked as stolen", "ID-STOLEN", epoch=1001, stolen=1000),
        bad("marked as stolen itself", "ID-STOLEN", seat(stolen=1), "malformed"),
        bad("signed by the signing key", "ID-KEYS", sign1("ada signs", "seat", SEAT), "forged"),
        bad("signed as a card", "WIRE-PURPOSE", sign1("ada", "card", SEAT), "forged"),
        bad("altered", "ID-SEAT", with_part(SIGNED_SEAT, 2, cbor(changed(SEAT, epoch=2))), "forged"),
        bad("S plus the group order", "WIRE-VERIFY", with_part(SIGNED_SEAT, 3, unreduced), "forged"),
        bad("a key of small order", "WIRE-VERIFY", keyless, "forged"),
        bad("over 1,024 bytes", "WIRE-LIMITS", seat(padding=bytes(1024)), "oversized"),
        misshapen("epoch 0", "ID-SEAT", seat(epoch=0)),
        misshapen("a float for the epoch", "WIRE-NUMBER", seat(epoch=1.0)),
        misshapen("a short key", "ID-SEAT", seat(key=bytes(31))),
        misshapen("no node", "ID-SEAT", seat(node=ABSENT)),
        misshapen("an id with a fragment", "ID-DID", seat(holon=ADA + "#key")),
        misshapen("tagged", "WIRE-COSE", b"\xd2" + SIGNED_SEAT),
        misshapen("another algorithm", "WIRE-COSE", with_part(SIGNED_SEAT, 0, bytes.fromhex("a10126"))),
        misshapen("an unprotected header", "WIRE-COSE", with_part(SIGNED_SEAT, 1, {"kid": b"1"})),
        misshapen("a detached payload", "WIRE-COSE", with_part(SIGNED_SEAT, 2, None)),
        misshapen("a short signature", "WIRE-COSE", with_part(SIGNED_SEAT, 3, signature[:63])),
    ]
    return against("signed-seat", cases)


def card_cases() -> list[Case]:
    def card(**changes: object) -> bytes:
        return sign1("ada signs", "card", changed(CARD, **changes))

    read = {"holon": ADA, "revision": 1}
    cases = [
        good("a card", "ID-CARD", SIGNED_CARD, **read),
        good("published, with an empty charter", "VER-ABSENT", card(charter={}, published=True), **read),
        good("an unknown kind of holon", "VER-UNKNOWN", card(kind="orchestra"), **read),
        good("64 characters outside the basic plane", "ID-NAME", card(name="\U0001f331" * 64), **read),
        bad("signed by the identity key", "ID-KEYS", sign1("ada", "card", CARD), "forged"),
        bad("a forged seat", "ID-CARD", card(seat=sign1("ben", "seat", SEAT)), "forged"),
        bad("a name like an id", "ID-NAME", card(name=BEN)),
        bad("a name like an option", "ID-NAME", card(name="--all")),
        bad("a name that ends in a space", "ID-NAME", card(name="Ada ")),
        bad("a purpose of 2,001 characters", "ID-CARD", card(charter={"purpose": "x" * 2001})),
        misshapen("a name of 65 characters", "ID-NAME", card(name="a" * 65)),
        misshapen("an escape in the name", "ID-NAME", card(name="Ada\x1b[2J")),
        misshapen("a capital in a domain", "ID-DOMAIN", card(charter={"domains": ["Irrigation"]})),
        misshapen("null for published", "VER-ABSENT", card(published=None)),
        misshapen("no charter", "ID-CARD", card(charter=ABSENT)),
    ]
    return against("signed-card", cases)


def envelope_cases() -> list[Case]:
    def frame(signed: bytes = SIGNED_HEADER, **changes: object) -> bytes:
        whole = {"t": "envelope", "signed": signed, "body": cbor(BODY), "seat": SIGNED_SEAT, "at": -250}
        return cbor(changed(whole, **changes))

    def header(**changes: object) -> bytes:
        return sign1("ada signs", "envelope", changed(HEADER, **changes))

    def with_body(**changes: object) -> bytes:
        body = cbor(changed(BODY, **changes))
        return frame(header(body=sha(body)), body=body)

    def valid(name: str, rule: str, data: bytes) -> Case:
        return good(name, rule, data, sender=ADA, hash=sha(cbor2.loads(cbor2.loads(data)["signed"])[2]))

    unsorted = sign1("ada signs", "envelope", cbor2.dumps(HEADER))
    cases = [
        valid("the first on a channel", "WIRE-GATE", frame()),
        valid("the second", "CHAN-NUMBER", frame(header(n=2, prev=sha(cbor(HEADER))))),
        valid("unnumbered", "WIRE-GATE", frame(header(n=ABSENT, kind="garden.wave"), at=ABSENT)),
        valid("withheld", "AGE-WITHHOLD", frame(header(expires=TIME_MS + 100), body=ABSENT)),
        valid("an unknown key in the header", "VER-KEYS", frame(header(colour="green"))),
        valid("null for what is absent", "VER-ABSENT", frame(header(prev=None, fields=None))),
        valid("a cause", "WIRE-BODY", with_body(cause=12)),
        bad("signed by another", "WIRE-GATE", frame(sign1("ben", "envelope", HEADER)), "forged"),
        bad("signed as a head", "WIRE-PURPOSE", frame(sign1("ada signs", "head", HEADER)), "forged"),
        bad("another body", "WIRE-BODY", frame(body=cbor(changed(BODY, content={}))), "forged"),
        bad("no seat to check it by", "WIRE-GATE", frame(seat=ABSENT), "stranger"),
        bad("a seat that it does not name", "WIRE-GATE", frame(header(seat=HASH)), "stranger"),
        bad("the first, with prev", "WIRE-GATE", frame(header(prev=HASH))),
        bad("the second, without prev", "WIRE-GATE", frame(header(n=2))),
        bad("unnumbered, with prev", "WIRE-GATE", frame(header(n=ABSENT, prev=HASH))),
        bad("a header with unsorted keys", "WIRE-CBOR", frame(unsorted)),
        bad("a header over 4 KiB", "WIRE-LIMITS", frame(header(padding=bytes(4096))), "oversized"),
        misshapen("version 2", "VER-UNKNOWN", frame(header(v=2)), "version"),
        misshapen("version 2, in a new shape", "VER-UNKNOWN", frame(header(v=2, to=ABSENT)), "version"),
        misshapen("true for the version", "WIRE-GATE", frame(header(v=True))),
        misshapen("number 0", "CHAN-NUMBER", frame(header(n=0))),
        misshapen("a capital in the kind", "WIRE-GATE", frame(header(kind="Message"))),
        misshapen("a newline after the kind", "WIRE-GATE", frame(header(kind="message\n"))),
        misshapen("a short salt", "WIRE-BODY", with_body(salt=bytes(15))),
        misshapen("no content", "WIRE-GATE", with_body(content=ABSENT)),
    ]
    return against("frame", cases)


def frame_cases() -> list[Case]:
    hello = {"t": "hello", "instance": HASH[:8], "addresses": [ADDRESS], "clock": 0}
    valid: list[tuple[str, str, Map]] = [
        ("hello", "LINK-HELLO", hello),
        ("hello with no addresses", "VER-ABSENT", changed(hello, addresses=ABSENT)),
        ("ping", "LINK-BEAT", {"t": "ping", "clock": 1000}),
        ("ping with an unknown key", "VER-KEYS", {"t": "ping", "clock": 1000, "load": [0.5]}),
        ("pong", "AGE-CLOCK", {"t": "pong", "echo": 1000, "clock": 1003, "time": TIME_MS}),
        ("find all", "FIND-ASK", {"t": "find", "query": 1}),
        ("find a domain", "FIND-ASK", {"t": "find", "query": 2, "domain": "irrigation"}),
        (
            "found",
            "FIND-ANSWER",
            {"t": "found", "query": 2, "card": sign1("ada signs", "card", changed(CARD, published=True))},
        ),
        ("the end of an answer", "FIND-ANSWER", {"t": "found", "query": 2}),
        ("open a mailbox", "MAIL-BOX", {"t": "mail.open", "query": 3, "box": ADA, "keeper": HEADER["to"]}),
        (
            "deposit",
            "MAIL-DEPOSIT",
            {"t": "mail.deposit", "query": 4, "box": ADA, "tag": HASH[:8], "piece": HASH},
        ),
        ("mail is waiting", "MAIL-DEPOSIT", {"t": "mail.waiting", "box": ADA}),
        ("collect", "MAIL-COLLECT", {"t": "mail.collect", "query": 5, "box": ADA, "done": 1}),
        ("a parcel", "MAIL-ASK", {"t": "mail.answer", "query": 5, "outcome": "ok", "id": 2, "piece": HASH}),
    ]
    cases = [
        *(good(n, rule, cbor(m), framed=len(cbor(m)).to_bytes(4) + cbor(m)) for n, rule, m in valid),
        misshapen("an unknown type", "VER-UNKNOWN", cbor({"t": "gossip"}), "unknown"),
        misshapen("no type", "LINK-FRAME", cbor({"clock": 1})),
        misshapen("not a map", "LINK-FRAME", cbor(["ping", 1])),
        misshapen("a negative clock", "AGE-CLOCK", cbor({"t": "ping", "clock": -1})),
        misshapen("a clock beyond 53 bits", "WIRE-NUMBER", cbor({"t": "ping", "clock": 2**53})),
        misshapen("nine addresses", "WIRE-LIMITS", cbor(changed(hello, addresses=[ADDRESS] * 9))),
        misshapen("a short instance", "LINK-HELLO", cbor(changed(hello, instance=bytes(7)))),
        misshapen("a number for a domain", "FIND-ASK", cbor({"t": "find", "query": 1, "domain": 7})),
    ]
    return against("frame", cases)


def kind_cases() -> Iterator[Case]:
    about = {"task": TASK}
    terms = about | {"domain": "irrigation", "deadline": TIME_MS + 3_600_000, "price": 5, "stake": 2}
    work = {
        "goal": "Water bed 7",
        "input": {"litres": 2.5},
        "result_schema": {"type": "object"},
        "follows": "water-bed-0000006",
        "text": "Before noon",
    }
    remark = {"text": "So far", "data": {"litres": 1, "leak": None}}
    agreed = about | {"acceptance": HASH}
    position = {"channel": SEAT_HASH, "n": 1, "hash": sha(cbor(HEADER))}
    card = {"card": SIGNED_CARD}
    allowed = {"allowed": ["message", "task:irrigation"]}
    question = {"question": HASH[:16]}
    flags = {"armed": True, "settled": True, "timer": True, "fallback": False}
    times = dict.fromkeys(("left_s", "running_s", "used_s", "available_s", "rest_s", "manual_s"), 1.5)
    valve = {"name": "valve", "safe": "off", "commanded": "on", "confirmed": "unknown", "max_on_s": 300}
    sight = {
        "health": "ok",
        "sensors": [{"name": "soil", "state": "ok", "value": 23.5, "unit": "%", "age_s": 12}],
        "outputs": [valve | flags | times],
        "series": [{"age_s": 60, "count": 2, "mean": 23.25, "low": 23, "high": 23.5}],
    }
    kinds: dict[str, tuple[str, Map, Map]] = {
        "channel.resume": ("CHAN-RESUME", position, {"seat": SIGNED_SEAT}),
        "channel.ack": ("CHAN-ACK", position | {"resumed": True}, {"last": SIGNED_HEADER}),
        "channel.superseded": ("CHAN-SEAT", {}, {"seat": SIGNED_SEAT}),
        "channel.refusal": ("CHAN-REFUSE", {"reason": "busy"}, {"refused": SIGNED_HEADER, "detail": "Full"}),
        "connection.request": (
            "CONN-ASK",
            {"round": 1},
            card | allowed | {"secret": HASH[:16], "note": "Hi"},
        ),
        "connection.answer": ("CONN-ANSWER", {"round": 1, "outcome": "accepted"}, card | allowed),
        "connection.closed": ("CONN-CLOSE", {"round": 1}, {}),
        "connection.card": ("CONN-UPDATE", {}, card),
        "connection.allowed": ("CONN-UPDATE", {}, allowed),
        "connection.introduction": ("CONN-INTRODUCE", {}, card | {"addresses": [ADDRESS], "note": "Meet"}),
        "message": ("MSG-SEND", {}, remark),
        "attachment.want": ("FILE-WANT", {}, {"hash": HASH, "index": 2}),
        "attachment.chunk": ("FILE-SERVE", {}, {"hash": HASH, "index": 2, "data": b"the end"}),
        "attachment.gone": ("FILE-SERVE", {}, {"hash": HASH}),
        "devices.observe": ("DEV-OBSERVE", question, {"series": "soil"}),
        "devices.observed": ("DEV-OBSERVE", question, sight),
        "devices.stop": ("DEV-STOP", question, {}),
        "devices.stopped": ("DEV-STOP", question, {"safe": ["valve"], "unconfirmed": ["heater"]}),
        "availability.ask": ("TEAM-ASK", {}, {"domain": "water"}),
        "availability.tell": ("TEAM-ASK", {}, {"domain": "water", "free": 3}),
        "task.offer": ("TASK-TABLE", terms, work),
        "task.counter": ("TASK-COUNTER", terms, work),
        "task.accept": ("TASK-AGREE", about | {"offer": HASH}, remark),
        **{
            f"task.{move}": ("TASK-TABLE", about, remark)
            for move in ("cancel", "input", "progress", "ask", "reject", "expired")
        },
        "task.withdrawn": ("TASK-STAKE", about | {"cancel": OTHER_HASH}, remark),
        "task.cancelled": ("TASK-STAKE", agreed | {"cancel": OTHER_HASH}, remark),
        "task.complete": ("TASK-RESULT", agreed, remark),
        "task.fail": ("TASK-AGREE", agreed, remark),
        "task.verdict": ("TASK-VERDICT", agreed | {"verdict": "good", "revision": 1}, remark),
    }
    file = {"name": "draft.md", "size": 524_295, "hash": HASH}
    variations: list[tuple[Any, str, str, str, Map]] = [
        (good, "channel.ack", "fields", "at the start", {"n": ABSENT, "hash": ABSENT, "resumed": ABSENT}),
        (
            good,
            "connection.answer",
            "fields",
            "declined",
            {"outcome": "declined", "reason": "x", "latest": 4},
        ),
        (good, "connection.allowed", "content", "an unknown permission", {"allowed": ["prune"]}),
        (good, "message", "content", "empty", {"text": ABSENT, "data": ABSENT}),
        (good, "message", "content", "32 levels", {"data": nested(32)}),
        (good, "task.offer", "fields", "bare", {"deadline": ABSENT, "price": ABSENT, "stake": ABSENT}),
        (good, "message", "content", "a file", {"files": [file]}),
        (good, "task.offer", "content", "a file", {"files": [file]}),
        (bad, "message", "content", "a path for a file's name", {"files": [file | {"name": "../x"}]}),
        (misshapen, "message", "content", "33 files", {"files": [file] * 33}),
        (bad, "message", "content", "33 levels", {"data": nested(33)}),
        (misshapen, "message", "content", "bytes in data", {"data": [b"x"]}),
        (misshapen, "message", "content", "null for text", {"text": None}),
        (misshapen, "channel.ack", "fields", "no channel", {"channel": ABSENT}),
        (misshapen, "channel.refusal", "content", "a long detail", {"detail": "x" * 501}),
        (misshapen, "connection.request", "fields", "round 0", {"round": 0}),
        (misshapen, "connection.request", "content", "a short secret", {"secret": bytes(15)}),
        (misshapen, "connection.allowed", "content", "65 permissions", {"allowed": ["message"] * 65}),
        (misshapen, "task.offer", "fields", "a short id", {"task": "a" * 15}),
        (misshapen, "task.offer", "fields", "a negative price", {"price": -1}),
        (misshapen, "task.offer", "fields", "a float for the price", {"price": 5.0}),
        (misshapen, "task.offer", "content", "no goal", {"goal": ABSENT}),
        (misshapen, "task.accept", "fields", "no offer", {"offer": ABSENT}),
        (misshapen, "task.verdict", "fields", "neither good nor bad", {"verdict": "fair"}),
    ]
    whole: list[tuple[Any, str, str, str, Map]]
    whole = [(good, kind, part, "in full", {}) for kind in kinds for part in ("fields", "content")]
    for make, kind, part, name, changes in [*whole, *variations]:
        rule, fields, content = kinds[kind]
        data = cbor(changed(fields if part == "fields" else content, **changes))
        case = make(f"{kind} {part}: {name}", rule, data, kind=kind, part=part)
        yield from against(f"{kind.replace('.', '-')}-{part}", [case])


def ticket_cases() -> list[Case]:
    def write(encoded: bytes) -> str:
        return "holon1" + base64.b32encode(encoded + sha(encoded)[:4]).decode().rstrip("=").lower()

    def mistyped(name: str, text: str, reason: str) -> Case:
        return {"name": name, "rule": "CONN-TICKET-TEXT", "valid": False, "reason": reason, "text": text}

    ticket = {"key": public("ada"), "node": SEAT["node"], "addresses": [ADDRESS], "secret": HASH[:16]}
    encoded, secretless = cbor(ticket), cbor(changed(ticket, secret=ABSENT))
    text = write(encoded)
    pasted = f"<{text[:60].upper()}-\r\n  {text[60:]}\u200b>."
    assert (len(encoded) + 4) % 5, "the last character needs spare bits"
    cases = [
        good("a ticket", "CONN-TICKET-TEXT", encoded, text=text, holon=ADA),
        good("wrapped and quoted", "CONN-TICKET-PASTE", encoded, text=pasted, holon=ADA),
        misshapen("no secret", "CONN-TICKET", secretless, text=write(secretless)),
    ]
    return [
        *against("ticket", cases),
        mistyped("a typo", text[:40] + ("b" if text[40] == "a" else "a") + text[41:], "checksum"),
        mistyped("a spare bit set", text[:-1] + chr(ord(text[-1]) + 1), "checksum"),
        mistyped("cut short", text[:-8], "checksum"),
        mistyped("another version", "holon2" + text[6:], "malformed"),
    ]


def age_cases() -> Iterator[Case]:
    rows = [
        ("fresh", 1900, 1000, 140, False),
        ("one millisecond left", 1041, 1000, 999, False),
        ("at its lifetime", 1040, 1000, 1000, True),
        ("older than the link", -5000, 10_000, 7040, False),
        ("from the future", 9000, 1000, 0, False),
        ("of unknown age", None, 1000, None, True),
        ("of unknown age, with no lifetime", None, None, None, False),
    ]
    for name, at, lifetime, age, expired in rows:
        given = {"echo": 100, "clock": 140, "now": 2000, "at": at, "lifetime": lifetime}
        yield {"name": name, "rule": "AGE-EXPIRED", **given, "age": age, "expired": expired}


def channel_cases() -> Iterator[Case]:
    start, fifth = {"n": 0}, {"n": 5, "hash": HASH}
    for name, cursor, envelope, taken in [
        ("the first", start, {"n": 1}, True),
        ("the next", fifth, {"n": 6, "prev": HASH}, True),
        ("a duplicate", fifth, {"n": 5, "prev": OTHER_HASH}, False),
        ("early", fifth, {"n": 7, "prev": HASH}, False),
        ("the next number, after another envelope", fifth, {"n": 6, "prev": OTHER_HASH}, False),
    ]:
        yield {"name": name, "rule": "CHAN-FIT", "cursor": cursor, "envelope": envelope, "taken": taken}
    for name, acknowledged, ack, sent, meaning in [
        ("nothing yet", start, start, None, "delivered"),
        ("the same again", fifth, fifth, HASH, "delivered"),
        ("further on", fifth, {"n": 8, "hash": OTHER_HASH}, OTHER_HASH, "delivered"),
        ("an old one", fifth, {"n": 4, "hash": OTHER_HASH}, None, "stale"),
        ("another envelope with our number", fifth, {"n": 5, "hash": OTHER_HASH}, HASH, "foreign"),
        ("a number that we have not reached", fifth, {"n": 9, "hash": OTHER_HASH}, None, "foreign"),
        ("such a number, with no hash", fifth, {"n": 9}, None, "foreign"),
    ]:
        given = {"acknowledged": acknowledged, "ack": ack, "sent": sent}
        yield {"name": name, "rule": "CHAN-READ", **given, "meaning": meaning}


# Each step is `who move state`. `!` marks a move that is refused, and `?` one that names wrong hashes.
STORIES = [
    (
        "a negotiation, a result and two verdicts",
        "TASK-TABLE",
        "requester",
        "w counter countered, r offer offered, w accept accepted, w ask accepted, r input accepted, "
        "w progress accepted, w complete completed, r verdict completed, w verdict completed",
    ),
    (
        "a cancel crosses the acceptance",
        "TASK-CANCEL",
        "requester",
        "r cancel offered, w accept accepted, w cancelled cancelled",
    ),
    (
        "a cancel crosses a counter",
        "TASK-CANCEL",
        "worker",
        "w counter countered, r cancel countered, w withdrawn withdrawn",
    ),
    ("a cancel comes late", "TASK-RECEIVE", "worker", "w accept accepted, w fail failed, r cancel failed"),
    (
        "an offer crosses the expiry",
        "TASK-RECEIVE",
        "worker",
        "w counter countered, w expired expired, r offer expired",
    ),
    ("an acceptance lifts a lapse", "TASK-LAPSE", "requester", "r lapse expired, w accept accepted"),
    ("withdrawn unasked", "TASK-STAKE", "requester", "w withdrawn rejected"),
    ("cancelled unasked", "TASK-STAKE", "requester", "w accept accepted, w cancelled failed"),
    ("a refused offer", "TASK-REFUSED", "requester", "r lapse expired, w refusal:not-allowed rejected"),
    ("an expired new offer", "TASK-REFUSED", "worker", "w counter countered, w refusal:expired expired"),
    ("accepting another offer", "TASK-AGREE", "requester", "w accept?! offered"),
    ("a result for another agreement", "TASK-AGREE", "requester", "w accept accepted, w complete?! accepted"),
    ("accepting one's own counter", "TASK-COUNTER", "requester", "w counter countered, w accept! countered"),
    ("a requester accepts", "TASK-RECEIVE", "worker", "r accept! offered"),
    ("a verdict with no agreement", "TASK-RATED", "worker", "w reject rejected, r verdict?! rejected"),
]
NAMES = {
    "accept": ("offer",),
    "complete": ("acceptance",),
    "fail": ("acceptance",),
    "verdict": ("acceptance",),
    "withdrawn": ("cancel",),
    "cancelled": ("acceptance", "cancel"),
}


def task_steps(story: str) -> Iterator[Case]:
    hashes = {"offer": HASH}
    for index, words in enumerate(story.split(", ")):
        who, marked, state = words.split()
        move, _, reason = marked.rstrip("?!").partition(":")
        step: Case = {"by": {"r": "requester", "w": "worker"}[who], "move": move}
        if reason:
            step["reason"] = reason
        elif move != "lapse":
            step |= {"move": f"task.{move}", "hash": sha(bytes([index]))}
            named = dict.fromkeys(NAMES.get(move, ()), OTHER_HASH) if "?" in marked else hashes
            step |= {name: named[name] for name in NAMES.get(move, ()) if name in named}
            if "!" not in marked:
                hashes["acceptance" if move == "accept" else move] = step["hash"]
        yield step | {"refused": "!" in marked, "state": state}


def task_cases() -> Iterator[Case]:
    for name, rule, side, story in STORIES:
        yield {"name": name, "rule": rule, "side": side, "offer": HASH, "steps": list(task_steps(story))}


def history_cases() -> list[Case]:
    def chain(holon: str, events: list[bytes]) -> list[bytes]:
        hashes = [sha(b"holon/1 history " + holon.encode())]
        for event in events:
            hashes.append(sha(hashes[-1] + sha(event)))
        return hashes

    def head(holon: str = ADA, signer: str = "ada signs", seat: bytes = SEAT_HASH) -> bytes:
        return sign1(signer, "head", {"seat": seat, "seq": 2, "hash": chain(holon, events)[-1]})

    first = {"seq": 1, "time": TIME_MS, "type": "holon.created", "source": "owner", "streams": [], "data": {}}
    sent = {"cause": {"event": 1}, "signed": SIGNED_HEADER, "body": cbor(BODY), "streams": ["messages"]}
    events = [cbor2.dumps(first), cbor(changed(first, seq=2, type="message.sent", **sent))]
    altered = [cbor2.dumps(changed(first, source="node")), events[1]]
    cases = [
        good("two events", "HIST-CHAIN", head(), events=events, chain=chain(ADA, events)),
        bad("an altered event", "HIST-VERIFY", head(), "altered", events=altered),
        bad("an event encoded afresh", "HIST-BYTES", head(), "altered", events=[cbor(first), events[1]]),
        bad("the last event is missing", "HIST-VERIFY", head(), "altered", events=events[:1]),
        bad("another holon's chain", "HIST-CHAIN", head(holon=BEN), "altered", events=events),
        bad("signed by another", "HIST-HEAD", head(signer="ben"), "forged", events=events),
        bad("under another seat", "HIST-HEAD", head(seat=HASH), "forged", events=events),
    ]
    return against("signed-head", [case | {"seat": SIGNED_SEAT} for case in cases])


def checkpoint_cases() -> list[Case]:
    def gap(first: int, last: int) -> Case:
        return {"first": first, "last": last, "before": sha(b"%d" % (first - 1)), "after": sha(b"%d" % last)}

    def checkpoint(signer: str = "ada signs", seat: bytes = SEAT_HASH, purpose: str = "checkpoint") -> bytes:
        product = 1
        for each in gaps:
            numbers = each["first"].to_bytes(8) + each["last"].to_bytes(8)
            named = b"holon/1 gap" + numbers + each["before"] + each["after"]
            product = product * int.from_bytes(hashlib.shake_256(named).digest(384)) % (2**3072 - 1103717)
        return sign1(signer, purpose, {"seat": seat, "gaps": product.to_bytes(384)})

    gaps = [gap(2, 40), gap(42, 42)]
    rule = "HIST-CHECKPOINT"
    cases = [
        good("two gaps", rule, checkpoint(), gaps=gaps),
        good("in another order", rule, checkpoint(), gaps=gaps[::-1]),
        bad("a kept event is cut out", rule, checkpoint(), "altered", gaps=[gap(2, 42)]),
        bad("a gap is added", rule, checkpoint(), "altered", gaps=[*gaps, gap(50, 51)]),
        bad("signed by another", rule, checkpoint(signer="ben"), "forged", gaps=gaps),
        bad("signed as a head", rule, checkpoint(purpose="head"), "forged", gaps=gaps),
        bad("under another seat", rule, checkpoint(seat=HASH), "forged", gaps=gaps),
    ]
    return against("signed-checkpoint", [case | {"seat": SIGNED_SEAT} for case in cases])


def files() -> dict[str, str]:
    suites = {
        "cbor": cbor_cases(),
        "keys": key_cases(),
        "seats": seat_cases(),
        "cards": card_cases(),
        "envelopes": envelope_cases(),
        "frames": frame_cases(),
        "kinds": kind_cases(),
        "tickets": ticket_cases(),
        "ages": age_cases(),
        "channels": channel_cases(),
        "tasks": task_cases(),
        "history": history_cases(),
        "checkpoints": checkpoint_cases(),
    }
    return {
        f"{name}.json": json.dumps([{"name": ""} | case for case in cases], indent=1, default=bytes.hex)
        + "\n"
        for name, cases in suites.items()
    }


if __name__ == "__main__":
    for file_name, file_text in files().items():
        (FOLDER / file_name).write_text(file_text)
