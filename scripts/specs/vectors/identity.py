"""Cases for keys, seats, cards and tickets."""

import base64
from collections.abc import Callable, Iterator

import cbor2

from scripts.specs.vectors.parts import (
    ABSENT,
    ADA,
    ADDRESS,
    BEN,
    CARD,
    EDDSA,
    GROUP_ORDER,
    HASH,
    SEAT,
    SIGNED_CARD,
    SIGNED_SEAT,
    Case,
    against,
    bad,
    cbor,
    changed,
    did,
    good,
    key,
    misshapen,
    node_id,
    public,
    sha,
    sign1,
    to_be_signed,
    with_part,
)

MAILBOX = {"node": node_id("a keeper's node"), "addresses": [ADDRESS]}


def key_cases() -> Iterator[Case]:
    for purpose in ("seat", "card", "envelope", "head", "checkpoint", "record", "parcel"):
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
    outline = {"hash": HASH, "summaries": [{"domain": "irrigation", "summary": "Waters one bed."}]}
    cases = [
        good("a card", "ID-CARD", SIGNED_CARD, **read),
        good("published, with an empty charter", "VER-ABSENT", card(charter={}, published=True), **read),
        good("with a mailbox", "MAIL-NAME", card(mailbox=MAILBOX, published=True), **read),
        good("with skills", "SKILL-OUTLINE", card(skills=outline), **read),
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


def write(encoded: bytes, prefix: str = "holon1") -> str:
    return prefix + base64.b32encode(encoded + sha(encoded)[:4]).decode().rstrip("=").lower()


def mistyped(name: str, text: str, reason: str) -> Case:
    return {"name": name, "rule": "CONN-TICKET-TEXT", "valid": False, "reason": reason, "text": text}


def ticket_cases() -> list[Case]:
    ticket = {"key": public("ada"), "node": SEAT["node"], "addresses": [ADDRESS], "secret": HASH[:16]}
    encoded, secretless = cbor(ticket), cbor(changed(ticket, secret=ABSENT))
    mailed = cbor(ticket | {"mailbox": MAILBOX | {"key": SEAT["key"]}})
    text = write(encoded)
    pasted = f"<{text[:60].upper()}-\r\n  {text[60:]}\u200b>."
    assert (len(encoded) + 4) % 5, "the last character needs spare bits"
    cases = [
        good("a ticket", "CONN-TICKET-TEXT", encoded, text=text, holon=ADA),
        good("wrapped and quoted", "CONN-TICKET-PASTE", encoded, text=pasted, holon=ADA),
        good("with a mailbox", "MAIL-NAME", mailed, text=write(mailed), holon=ADA),
        misshapen("no secret", "CONN-TICKET", secretless, text=write(secretless)),
    ]
    return [
        *against("ticket", cases),
        mistyped("a typo", text[:40] + ("b" if text[40] == "a" else "a") + text[41:], "checksum"),
        mistyped("a spare bit set", text[:-1] + chr(ord(text[-1]) + 1), "checksum"),
        mistyped("cut short", text[:-8], "checksum"),
        mistyped("another version", "holon2" + text[6:], "malformed"),
    ]


def machine_ticket_cases() -> list[Case]:
    def case(
        make: Callable[..., Case], name: str, holons: list[str] | None = None, **changes: object
    ) -> Case:
        encoded = cbor(changed(ticket, **changes))
        read = {} if holons is None else {"holons": holons}
        return make(name, "CONN-TICKET-MACHINE", encoded, text=write(encoded, "parts1"), **read)

    bed = {"key": public("ada"), "name": "bed 7", "domains": ["beds"], "partners": ["water"]}
    tank = {"key": public("ben"), "name": "tank", "domains": ["water"], "partners": []}
    ticket = {"node": SEAT["node"], "addresses": [ADDRESS], "secret": HASH[:16], "parts": [bed, tank]}
    text = write(cbor(ticket), "parts1")
    cases = [
        case(good, "two parts", [ADA, BEN]),
        case(good, "no part", [], parts=[]),
        case(misshapen, "17 parts", parts=[tank] * 17),
        case(misshapen, "a part with no partners", parts=[changed(bed, partners=ABSENT)]),
        case(misshapen, "a capital in a partner", parts=[changed(bed, partners=["Water"])]),
        case(bad, "a name like an option", parts=[changed(bed, name="--all")]),
    ]
    return [
        *against("machine-ticket", cases),
        mistyped("cut short", text[:-8], "checksum"),
        mistyped("the prefix of one holon's ticket", write(cbor(ticket)), "malformed"),
    ]
