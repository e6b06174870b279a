"""A second reading of specs/, slow and plain, that the parsers are compared with. It imports none of them.

Shapes are checked by holon.cddl itself. Each function returns what it read, or raises Refused.
"""

import base64
import logging
import math
import re
import struct
from functools import cache, lru_cache, reduce

import base58
from cddl_verifier import Validator
from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

from scripts.specs.vectors import bundles, evidence, history, identity
from scripts.specs.vectors.parts import EDDSA, cbor, sha, to_be_signed
from tests.needs import REPOSITORY

FLOATS = {25: ">e", 26: ">f", 27: ">d"}
SIMPLE = {20: False, 21: True, 22: None}
TICKET_PASTE = "\u00ad\u200b\u200c\u200d\u2060\ufeff\u2018\u2019\u201c\u201d\"'`<>.-"
OUTCOMES = {"task.complete": "completed", "task.fail": "failed", "task.cancelled": "cancelled"}
FRAMES = [
    "hello",
    "ping",
    "pong",
    "envelope",
    "bundle",
    "fragment",
    "find",
    "found",
    "twin",
    "mail.open",
    "mail.deposit",
    "mail.collect",
    "mail.answer",
    "mail.waiting",
    "move.offer",
    "move.part",
    "move.seat",
    "move.off",
    "move.answer",
    "move.notice",
    "backup.offer",
    "backup.part",
    "backup.fetch",
    "backup.answer",
]
# Where a shape holds an id, a name or a domain, which the prose narrows.
NARROWED = {
    "seat": ["id holon"],
    "header": ["id to"],
    "parcel": ["id to"],
    "card": ["name name", "name charter domains"],
    "find": ["name domain"],
    "machine-ticket": ["name parts name", "name parts domains", "name parts partners"],
    "task-offer-fields": ["name domain"],
    "backup-offer": ["id holon", "id keeper"],
    "backup-part": ["id holon"],
    "mail-open": ["id box", "id keeper"],
    **{f"mail-{word}": ["id box"] for word in ("deposit", "collect", "waiting")},
}


class Refused(Exception):
    pass


def need(condition, rule):
    if not condition:
        raise Refused(rule)


def read(data):
    value, end = _item(data, 0, 0)
    need(end == len(data), "WIRE-CBOR: one item")
    return value


def _item(data, at, depth):
    need(depth <= 40, "WIRE-DEPTH")
    need(at < len(data), "WIRE-CBOR: cut short")
    major, short = divmod(data[at], 32)
    need(short < 28 and major != 6, "WIRE-CBOR: no tag and no indefinite length")
    width = 0 if short < 24 else 1 << (short - 24)
    raw, at = data[at + 1 : at + 1 + width], at + 1 + width
    need(len(raw) == width, "WIRE-CBOR: cut short")
    if major == 7:
        need(short in SIMPLE or short in FLOATS, "WIRE-CBOR: simple values")
        return (SIMPLE[short] if short in SIMPLE else _float(short, raw)), at
    number = int.from_bytes(raw) if width else short
    need(number >= {0: 0, 1: 24, 2: 2**8, 4: 2**16, 8: 2**32}[width], "WIRE-CBOR: shortest form")
    if major < 2:
        return (-1 - number if major else number), at
    need(at + number <= len(data), "WIRE-CBOR: cut short")
    if major < 4:
        raw = data[at : at + number]
        need(major == 2 or raw.decode(errors="replace").encode() == raw, "WIRE-CBOR: UTF-8")
        return (raw if major == 2 else raw.decode()), at + number
    items = []
    for _ in range(number * (major - 3)):
        item, at = _item(data, at, depth + 1)
        items.append(item)
    if major == 4:
        return items, at
    need(all(type(key) is str for key in items[::2]), "WIRE-CBOR: text keys")
    keys = [(len(key.encode()), key.encode()) for key in items[::2]]
    need(keys == sorted(set(keys)), "WIRE-CBOR: sorted, distinct keys")
    return dict(zip(items[::2], items[1::2], strict=True)), at


def _float(short, raw):
    (value,) = struct.unpack(FLOATS[short], raw)
    need(math.isfinite(value), "WIRE-CBOR: finite")
    for shorter in (FLOATS[each] for each in FLOATS if each < short):
        fits = abs(value) <= {">e": 65504, ">f": 3.4028234663852886e38}[shorter]
        need(
            not fits or struct.unpack(shorter, struct.pack(shorter, value)) != (value,), "WIRE-CBOR: shortest"
        )
    return value


@cache
def _schema():
    """Each rule below opens for itself the byte strings that it should."""
    logging.getLogger("cddl_verifier").disabled = True
    return Validator(re.sub(r"bstr \.cbor [\w-]+", "bstr", (REPOSITORY / "specs" / "holon.cddl").read_text()))


@lru_cache(maxsize=4096)
def matches(rule, data):
    return _schema().validate(data, root_type=rule).valid


def shaped(rule, data):
    value = read(data)
    need(matches(rule, data), f"the CDDL of {rule}")
    for sort, *path in map(str.split, NARROWED.get(rule, ())):
        for text in _under(value, path):
            if sort == "id":
                key_of(text)
            else:
                need(text == text.strip(" ") and not text.startswith(("did:", "/", "-")), "ID-NAME")
    return value


def _under(value, path):
    if isinstance(value, list):
        return [found for each in value for found in _under(each, path)]
    return [] if value is None else _under(value.get(path[0]), path[1:]) if path else [value]


def key_of(holon):
    raw = base58.b58decode(holon.removeprefix("did:key:z"))
    need(raw[:2] == b"\xed\x01" and len(raw) == 34, "ID-DID")
    return raw[2:]


def signed(rule, data, limit):
    """Its payload's map, with the `hash` of that, and a function that checks the signature."""
    need(len(data) <= limit, "WIRE-LIMITS")
    parts = read(data)
    need(type(parts) is list and list(map(type, parts)) == [bytes, dict, bytes, bytes], "WIRE-COSE")
    need(parts[:2] == [EDDSA, {}] and len(parts[3]) == 64, "WIRE-COSE")

    def verify(key):
        try:
            VerifyKey(key).verify(to_be_signed(rule.replace("header", "envelope"), parts[2]), parts[3])
        except BadSignatureError:
            raise Refused("WIRE-VERIFY") from None

    return shaped(rule, parts[2]), sha(parts[2]), verify


@lru_cache(maxsize=256)
def seat(data):
    fields, hashed, verify = signed("seat", data, 1024)
    verify(key_of(fields["holon"]))
    need((fields.get("stolen") or 0) < fields["epoch"], "ID-STOLEN")
    return fields | {"hash": hashed}


@lru_cache(maxsize=256)
def card(data):
    fields, _, verify = signed("card", data, 16384)
    verify(seat(fields["seat"])["key"])
    need(len(fields["charter"].get("purpose", "")) <= 2000, "ID-CARD")
    return fields | {"seat": seat(fields["seat"])}


def header(data, seats):
    fields, hashed, verify = signed("header", data, 4096)
    need((fields.get("prev") is not None) == ((fields.get("n") or 0) >= 2), "WIRE-GATE 3")
    named = [each for each in seats if each["hash"] == fields["seat"]]
    need(named, "WIRE-GATE 4")
    verify(named[0]["key"])
    return fields | {"hash": hashed, "from": named[0]["holon"]}


def frame(data):
    value = read(data)
    need(type(value) is dict and value.get("t") in FRAMES, "LINK-FRAME")
    rule = {"envelope": "carried", "bundle": "bundle-frame"}.get(value["t"], value["t"])
    return shaped(rule.replace(".", "-"), data)


def gate(carried, residents):
    """At a receiver that has stored no seat."""
    said = header(carried["signed"], [] if carried.get("seat") is None else [seat(carried["seat"])])
    need(said["to"] in residents and said["to"] != said["from"], "WIRE-GATE 6")
    if carried.get("body") is None:
        need(said.get("n") and said.get("expires") is not None, "WIRE-GATE 7")
    else:
        need(sha(carried["body"]) == said["body"], "WIRE-GATE 7")
        shaped("body", carried["body"])
    return said


def earlier_hashes(frame, last):
    """BUNDLE-HEADER."""
    hashes, count = [frame.get("prev")], len(frame["earlier"])
    for index, item in enumerate(frame["earlier"]):
        built = {"v": 1, "kind": "message", "seat": last["seat"], "to": last["to"], "time": item["time"]}
        built |= {"n": last["n"] - count + index, "prev": hashes[-1], "expires": item.get("expires")}
        built |= {"body": sha(item["body"])}
        hashes.append(sha(cbor({key: each for key, each in built.items() if each is not None})))
    return hashes[1:]


def bundle(frame, stored_seat, residents):
    """The hashes of all its messages, and the paths of the earlier ones."""
    items = frame["earlier"]
    need(sum(len(each["body"]) for each in (*items, frame)) <= 65536, "BUNDLE-GATE 1")
    last = gate({"signed": frame["signed"], "body": frame["body"], "seat": stored_seat}, residents)
    need(last["kind"] == "message" and (last.get("n") or 0) > len(items), "BUNDLE-GATE 2")
    need((frame.get("prev") is not None) == (last["n"] - len(items) >= 2), "BUNDLE-GATE 3")
    hashes = earlier_hashes(frame, last)
    need(last["prev"] == hashes[-1], "BUNDLE-GATE 4")
    root, paths = bundles.tree(hashes)
    fields, _, verify = signed("bundle", frame["root"], 4096)
    verify(seat(stored_seat)["key"])
    need(fields["root"] == root, "BUNDLE-GATE 5")
    for item in items:
        shaped("body", item["body"])
    return [*hashes, last["hash"]], paths


def bundled(event, known_seat):
    """The sender and the hash of the message that the event proves."""
    need(not {"signed", "body"} & set(event), "BUNDLE-PROOF 1")
    proof, own = shaped("bundled", cbor(event["bundled"])), seat(known_seat)
    need(len(proof["header"]) <= 4096, "BUNDLE-PROOF 2")
    said = shaped("header", proof["header"])
    need(said["kind"] == "message" and said.get("n"), "BUNDLE-PROOF 2")
    need((said.get("prev") is not None) == (said["n"] >= 2), "BUNDLE-PROOF 2")
    need(sha(proof["body"]) == said["body"], "BUNDLE-PROOF 3")
    need(len(proof["path"]) % 32 == 0, "BUNDLE-PROOF 4")
    fields, _, verify = signed("bundle", proof["root"], 4096)
    need(fields["root"] == reached_by(proof), "BUNDLE-PROOF 4")
    need(said["seat"] == own["hash"], "BUNDLE-PROOF 5")
    verify(own["key"])
    return own["holon"], sha(proof["header"])


def reached_by(proof):
    steps = (proof["path"][at : at + 32] for at in range(0, len(proof["path"]), 32))
    return reduce(bundles.join, steps, sha(proof["header"]))


def ticket(text, prefix, rule):
    need(len(text) <= 8192, "CONN-TICKET-PASTE")
    compact = "".join(each for each in text.lower() if not each.isspace() and each not in TICKET_PASTE)
    need(re.fullmatch(f"{prefix}[a-z2-7]*", compact), "CONN-TICKET-TEXT")
    bits = "".join(f"{'abcdefghijklmnopqrstuvwxyz234567'.index(each):05b}" for each in compact[len(prefix) :])
    encoded = bytes(int(bits[at : at + 8], 2) for at in range(0, len(bits) - 7, 8))[:-4]
    need(identity.write(encoded, prefix) == compact, "CONN-TICKET-TEXT")
    return shaped(rule, encoded)


def receipt_bytes(text):
    compact = "".join(each for each in text if not each.isspace() and each not in "\ufeff\"'>")
    need(re.fullmatch("holonreceipt1[A-Za-z0-9_-]*", compact) and len(compact) % 4 != 2, "RCPT-TEXT")
    encoded = base64.urlsafe_b64decode(compact[13:] + "==")
    need(evidence.write(encoded) == compact, "RCPT-TEXT")
    return encoded


def receipt(data):
    need(len(data) <= 26624, "RCPT-VERIFY 1")
    parts = shaped("receipt", data)
    seats = [seat(each) for each in parts["seats"]]
    moves = {}
    for name in ("offer", "acceptance", "verdict", "outcome", "cancel"):
        if name in parts:
            moves[name] = move = header(parts[name], seats)
            kinds = {"outcome": OUTCOMES, "acceptance": ["task.accept"]}.get(name, [f"task.{name}"])
            need(move["kind"] in kinds, "RCPT-VERIFY 3 to 7")
            shaped(f"{move['kind'].replace('.', '-')}-fields", cbor(move.get("fields") or {}))
    need(len({move["fields"]["task"] for move in moves.values()}) == 1, "RCPT-VERIFY 2")
    forth = moves["offer"]["from"], moves["offer"]["to"]
    need(forth[0] != forth[1], "RCPT-VERIFY 3")

    def holds(name, ways, named=None):
        move = moves[name]
        return (move["from"], move["to"]) in ways and (
            not named or move["fields"].get(named) == moves[named]["hash"]
        )

    need(holds("acceptance", [forth[::-1]], "offer"), "RCPT-VERIFY 4")
    need(holds("verdict", [forth, forth[::-1]], "acceptance"), "RCPT-VERIFY 5")
    need("outcome" not in moves or holds("outcome", [forth[::-1]], "acceptance"), "RCPT-VERIFY 6")
    outcome = OUTCOMES[moves["outcome"]["kind"]] if "outcome" in moves else None
    need(("cancel" in moves) == (outcome == "cancelled"), "RCPT-VERIFY 7")
    if "cancel" in moves:
        need(holds("cancel", [forth]) and holds("outcome", [forth[::-1]], "cancel"), "RCPT-VERIFY 7")
    said = moves["verdict"]
    return *forth, said["from"], outcome, said["fields"]["verdict"], said["fields"]["revision"]


def record(data):
    fields, _, verify = signed("record", data, 20480)
    own = seat(fields["seat"])
    verify(own["key"])
    need(0 < fields["expires"] - fields["time"] <= 7_200_000, "DHT-RECORD 3")
    domains = []
    if fields.get("card") is not None:
        shown = card(fields["card"])
        need(shown.get("published") and shown["seat"]["hash"] == own["hash"], "DHT-RECORD 4")
        domains = shown["charter"].get("domains", [])
    return {f"/holon/{own['holon']}", *(f"/domain/{sha(each.encode()).hex()}" for each in domains)}


def parcel(data):
    fields, _, verify = signed("parcel", data, 2_162_688)
    sender = card(fields["card"])["seat"]
    verify(sender["key"])
    return sender["holon"], fields["to"], [each["signed"] for each in fields["envelopes"]]


def transcript_records(data):
    need(data[:9] == b"holonhis\x01", "HIST-TRANSCRIPT")
    at, records = 9, []
    while at < len(data):
        at, start = at + 4 + int.from_bytes(data[at : at + 4]), at + 4
        need(at <= len(data), "HIST-TRANSCRIPT 4")
        records.append(shaped("transcript-record", data[start:at]))
    need(
        [each["t"] == "begin" for each in records] == [True] + [False] * (len(records) - 1),
        "HIST-TRANSCRIPT 1",
    )
    return records


def chain_through(holon, records):
    """The last number and the chain hash after each record."""
    seq, hashed = 0, history.chain(holon, [])[0]
    for each in records:
        if each["t"] == "event":
            seq, hashed = seq + 1, sha(hashed + sha(each["event"]))
        elif each["t"] == "gap":
            seq, hashed = each["last"], each["after"]
        yield seq, hashed


def transcript_chain(data):
    """All of HIST-VERIFY that does not look inside an event, whose encoding is free."""
    records = transcript_records(data)
    own, places = seat(records[0]["seat"]), list(chain_through(seat(records[0]["seat"])["holon"], records))
    head, _, verify = signed("head", records[0]["head"], 4096)
    verify(own["key"])
    need((head["seat"], head["seq"], head["hash"]) == (own["hash"], *places[-1]), "HIST-VERIFY 1 and 3")
    for each, (seq, hashed) in zip(records[1:], places, strict=False):
        if each["t"] == "gap":
            need(each["before"] == hashed and seq + 1 == each["first"] <= each["last"], "HIST-VERIFY 2 and 3")
        elif each["t"] == "seat":
            seat(each["seat"])
    order = "".join(each["t"][0] for each in records if each["t"] != "seat")
    need("gg" not in order and order.endswith("e"), "HIST-VERIFY 2")
    gaps = [each for each in records if each["t"] == "gap"]
    if gaps or records[0].get("checkpoint") is not None:
        checkpoint, _, verify = signed("checkpoint", records[0].get("checkpoint") or b"", 4096)
        verify(own["key"])
        expected = read(read(history.checkpoint(gaps))[2])["gaps"]
        need((checkpoint["seat"], checkpoint["gaps"]) == (own["hash"], expected), "HIST-VERIFY 5")
    return own["holon"], head["seq"]
