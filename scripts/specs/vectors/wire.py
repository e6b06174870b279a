"""Cases for CBOR, envelopes, frames and kinds."""

from collections.abc import Iterator
from typing import Any

import cbor2

from scripts.specs.vectors import streams
from scripts.specs.vectors.evidence import receipt
from scripts.specs.vectors.parts import (
    ABSENT,
    ADA,
    ADDRESS,
    BODY,
    CARD,
    HASH,
    HEADER,
    OTHER_HASH,
    SEAT,
    SEAT_HASH,
    SIGNED_CARD,
    SIGNED_HEADER,
    SIGNED_SEAT,
    TASK,
    TIME_MS,
    Case,
    Map,
    against,
    bad,
    cbor,
    changed,
    good,
    misshapen,
    nested,
    sha,
    sign1,
)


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
        valid("a chain and a depth", "WIRE-CHAIN", with_body(cause=12, chain=HASH[:8], depth=3)),
        valid("a depth far beyond any limit", "WIRE-CHAIN", with_body(chain=HASH[:8], depth=2**53 - 1)),
        valid("a depth with no chain", "WIRE-CHAIN", with_body(depth=1)),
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
        misshapen("a chain of 7 bytes", "WIRE-CHAIN", with_body(chain=HASH[:7], depth=1)),
        misshapen("a chain as text", "WIRE-CHAIN", with_body(chain=HASH[:4].hex(), depth=1)),
        misshapen("depth 0", "WIRE-CHAIN", with_body(chain=HASH[:8], depth=0)),
        misshapen("no content", "WIRE-GATE", with_body(content=ABSENT)),
    ]
    return against("frame", cases)


def frame_cases() -> list[Case]:
    hello = {"t": "hello", "instance": HASH[:8], "addresses": [ADDRESS], "clock": 0}
    opening = {"t": "mail.open", "query": 3, "box": ADA, "keeper": HEADER["to"]}
    deposit = {"t": "mail.deposit", "query": 4, "box": ADA, "tag": HASH[:8], "piece": HASH}
    answer = {"t": "mail.answer", "query": 5, "outcome": "ok"}
    asking = {"query": 6, "secret": HASH[:16]}
    attempt = asking | {"key": HASH}
    valid: list[tuple[str, str, Map]] = [
        ("hello", "LINK-HELLO", hello),
        ("hello with no addresses", "VER-ABSENT", changed(hello, addresses=ABSENT)),
        ("hello with extensions", "STREAM-SUPPORT", hello | {"extensions": ["streams", "sonar"]}),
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
        ("a fragment", "LINK-FRAGMENT", {"t": "fragment", "offset": 1024, "data": bytes(8), "more": True}),
        ("twin", "CHAN-TWIN", {"t": "twin"}),
        ("open a mailbox", "MAIL-BOX", opening | {"senders": [SEAT["node"]], "close": False}),
        ("deposit", "MAIL-DEPOSIT", deposit | {"offset": 32, "more": True, "afresh": True}),
        ("mail is waiting", "MAIL-DEPOSIT", {"t": "mail.waiting", "box": ADA}),
        (
            "collect",
            "MAIL-COLLECT",
            {"t": "mail.collect", "query": 5, "box": ADA, "done": 1, "id": 2, "offset": 0},
        ),
        (
            "a parcel",
            "MAIL-ASK",
            answer | {"id": 2, "piece": HASH, "more": False, "held": 9, "seat": SIGNED_SEAT},
        ),
        ("offer a move", "MOVE-OFFER", asking | {"t": "move.offer", "card": SIGNED_CARD, "layout": "own.1"}),
        ("a part of a move", "MOVE-PART", attempt | {"t": "move.part", "offset": 0, "data": HASH}),
        ("hand over", "MOVE-SEAT", attempt | {"t": "move.seat", "seat": SIGNED_SEAT}),
        ("call a move off", "MOVE-OFF", attempt | {"t": "move.off", "seat": SIGNED_SEAT}),
        (
            "ready",
            "MOVE-ASK",
            {"t": "move.answer", "query": 6, "outcome": "ready", "key": HASH, "detail": ""},
        ),
        ("it has moved", "MOVE-FOLLOW", {"t": "move.notice", "seat": SIGNED_SEAT, "addresses": [ADDRESS]}),
        (
            "offer a backup",
            "KEEP-OFFER",
            {
                "t": "backup.offer",
                "query": 7,
                "holon": ADA,
                "keeper": HEADER["to"],
                "size": 32,
                "hash": HASH,
                "keep": 7,
            },
        ),
        (
            "a part of a backup",
            "KEEP-PART",
            {"t": "backup.part", "query": 8, "holon": ADA, "offset": 0, "piece": HASH},
        ),
        (
            "fetch a backup",
            "KEEP-FETCH",
            asking | {"t": "backup.fetch", "number": 3, "offset": 0, "size": 2048},
        ),
        (
            "a piece of a backup",
            "KEEP-FETCH",
            {
                "t": "backup.answer",
                "query": 6,
                "outcome": "ok",
                "offset": 0,
                "number": 3,
                "size": 32,
                "piece": HASH,
            },
        ),
    ]
    cases = [
        *(good(n, rule, cbor(m), framed=len(cbor(m)).to_bytes(4) + cbor(m)) for n, rule, m in valid),
        misshapen("an unknown type", "VER-UNKNOWN", cbor({"t": "gossip"}), "unknown"),
        misshapen("no type", "LINK-FRAME", cbor({"clock": 1})),
        misshapen("not a map", "LINK-FRAME", cbor(["ping", 1])),
        misshapen("a negative clock", "AGE-CLOCK", cbor({"t": "ping", "clock": -1})),
        misshapen("a clock beyond 53 bits", "WIRE-NUMBER", cbor({"t": "ping", "clock": 2**53})),
        misshapen("nine addresses", "WIRE-LIMITS", cbor(changed(hello, addresses=[ADDRESS] * 9))),
        misshapen("text for the extensions", "STREAM-SUPPORT", cbor(changed(hello, extensions="streams"))),
        misshapen("a short instance", "LINK-HELLO", cbor(changed(hello, instance=bytes(7)))),
        bad("an id of another key type", "ID-DID", cbor(changed(deposit, box="did:key:z6Mk" + "1" * 44))),
        misshapen("a deposit with a short tag", "MAIL-DEPOSIT", cbor(changed(deposit, tag=bytes(7)))),
        misshapen("a part with no secret", "MOVE-ASK", cbor({"t": "move.part", "key": HASH, "data": b""})),
        misshapen("a number for a domain", "FIND-ASK", cbor({"t": "find", "query": 1, "domain": 7})),
    ]
    return against("frame", cases)


def kind_cases() -> Iterator[Case]:
    about = {"task": TASK}
    terms = about | {"domain": "irrigation", "deadline": TIME_MS + 3_600_000, "price": 5, "stake": 2}
    file = {"name": "draft.md", "size": 524_295, "hash": HASH}
    work = {
        "goal": "Water bed 7",
        "input": {"litres": 2.5},
        "result_schema": {"type": "object"},
        "follows": "water-bed-0000006",
        "text": "Before noon",
        "files": [file],
    }
    remark = {"text": "So far", "data": {"litres": 1, "leak": None}, "files": [file]}
    agreed = about | {"acceptance": HASH}
    position = {"channel": SEAT_HASH, "n": 1, "hash": sha(cbor(HEADER))}
    card = {"card": SIGNED_CARD}
    allowed = {"allowed": ["message", "task:irrigation"]}
    question = {"question": HASH[:16]}
    flags = {"armed": True, "settled": True, "timer": True, "fallback": False}
    times = dict.fromkeys(("left_s", "running_s", "used_s", "available_s", "rest_s", "manual_s"), 1.5)
    valve = {"name": "valve", "safe": "off", "commanded": "on", "confirmed": "unknown", "max_on_s": 300}
    claim = {"name": "moist", "says": "The soil stays above 20 %", "state": "broken", "age_s": 600.5}
    claim |= {"evidence": "soil is at 6 %", "over_s": 86400.0, "kept": 0.875, "broken": 0.0625}
    valve |= {"valves": [{"name": "bed2.valve", "state": "shut", "left_s": 0, "age_s": 4.5, "problem": ""}]}
    sight: Map = {
        "health": "ok",
        "sensors": [{"name": "soil", "state": "ok", "value": 23.5, "unit": "%", "age_s": 12, "fault": ""}],
        "outputs": [valve | flags | times | {"max_per_day_s": 3600, "by": "owner", "problem": ""}],
        "series": [{"age_s": 60, "count": 2, "mean": 23.25, "low": 23, "high": 23.5}],
        "concerns": [
            {"holon": ADA, "name": "bed", "key": "sensor:soil", "level": "problem", "text": "soil is silent."}
            | {"fix": "Look at it.", "age_s": 600, "via": [ADA], "heard_s": 30.5}
            | {"stale": True, "acknowledged": False, "alerted": True}
        ],
    }
    span = {"by_s": 3600, "age_s": 7200.5, "length_s": 10800, "only": "valve"}
    total = {"age_s": 3600.5, "on_s": 180, "unconfirmed_s": 0.5, "runs": 1, "litres": 12.5, "unknown_s": 0}
    sight["statistics"] = {
        "timezone": "Europe/Berlin",
        "first_age_s": 864000.5,
        "unit": "%",
        "series": sight["series"],
        "usage": [{"name": "valve", "kind": "output", "totals": [total]}],
        "usage_left_out": 2,
        "unconverted": False,
        "incomplete": True,
    }
    tie = {"rule": "while_open", "by": "pump", "output": "valve"}
    stated = {"state": "leased", "open_ms": 118_500, "kept": False, "presumed": False}
    relayed = {"receipt": receipt(), "hops": 2, "seats": [SIGNED_SEAT]}
    vouch = {"subject": ADA, "domain": "irrigation", "time": TIME_MS}
    recalled = {"moves": [{"signed": SIGNED_HEADER, "body": cbor(BODY)}], "seats": [SIGNED_SEAT]}
    schemas = {"input_schema": {"required": ["bed"], "default": None}, "result_schema": {"type": "number"}}
    skill = {"domain": "irrigation", "description": "Waters one bed."} | schemas
    many = [{"domain": f"d{number}", "description": ""} for number in range(33)]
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
        "devices.observe": (
            "DEV-OBSERVE",
            question,
            {"series": "soil", "accountabilities": True, "concerns": True, "statistics": span},
        ),
        "devices.observed": ("DEV-OBSERVE", question, sight | {"accountabilities": [claim]}),
        "devices.stop": ("DEV-STOP", question, {}),
        "devices.stopped": ("DEV-STOP", question, {"safe": ["valve"], "unconfirmed": ["heater"]}),
        "devices.watch": ("DEV-TIE", question, {"number": 7, "ties": [tie | {"state": "wanted"}]}),
        "devices.watched": ("DEV-TIE-ANSWER", question, {"number": 7, "ties": [tie | stated]}),
        "availability.ask": ("TEAM-ASK", {}, {"domain": "water"}),
        "availability.tell": ("TEAM-ASK", {}, {"domain": "water", "free": 3}),
        "skills.ask": ("SKILL-ASK", {}, {}),
        "skills.tell": ("SKILL-TELL", {}, {"skills": [skill]}),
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
        "task.compare": ("TASK-INQUIRE", {}, {"after": "", "through": "~", "tasks": {TASK: HASH[:16]}}),
        "task.compared": ("TASK-COMPARE", {}, {"through": TASK}),
        "task.recall": ("TASK-RECALL", about, recalled | {"state": "offered", "answer": True}),
        "evidence.receipts": ("EVID-SHARE", {}, {"receipts": [relayed]}),
        "evidence.vouches": ("EVID-VOUCH", {}, {"vouches": [vouch]}),
        "evidence.answer": ("ANSWER-SEND", agreed | {"revision": 1, "text": "The pipe was blocked"}, {}),
        "harm.notice": (
            "HARM-NOTICE",
            {"harm": HASH, "envelope": OTHER_HASH, "depth": 1},
            {"event": 7, "text": "Flooded"},
        ),
        **streams.KINDS,
    }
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
        (good, "message", "content", "empty", {"text": ABSENT, "data": ABSENT, "files": ABSENT}),
        (good, "message", "content", "32 levels", {"data": nested(32)}),
        (good, "task.offer", "fields", "bare", {"deadline": ABSENT, "price": ABSENT, "stake": ABSENT}),
        (good, "task.recall", "content", "no such task", {"state": ABSENT, "moves": ABSENT, "seats": ABSENT}),
        (misshapen, "task.recall", "content", "an unknown state", {"state": "paused"}),
        (misshapen, "task.compare", "content", "a short id", {"tasks": {"short": HASH[:16]}}),
        (misshapen, "task.compared", "content", "a capital", {"through": "Z"}),
        (misshapen, "evidence.receipts", "content", "no hop", {"receipts": [relayed | {"hops": 0}]}),
        (misshapen, "evidence.vouches", "content", "a name", {"vouches": [vouch | {"subject": "Ada"}]}),
        (good, "skills.tell", "content", "no schemas", {"skills": many[:1]}),
        (good, "skills.tell", "content", "it takes more", {"skills": [skill | {"accepted_schema": {}}]}),
        (misshapen, "skills.tell", "content", "33 skills", {"skills": many}),
        (
            misshapen,
            "skills.tell",
            "content",
            "text for a schema",
            {"skills": [skill | {"input_schema": ""}]},
        ),
        (bad, "skills.tell", "content", "one domain twice", {"skills": [skill, skill]}),
        (misshapen, "evidence.answer", "fields", "no words", {"text": ""}),
        (misshapen, "evidence.answer", "fields", "501 characters", {"text": "x" * 501}),
        (misshapen, "harm.notice", "fields", "depth 0", {"depth": 0}),
        (misshapen, "devices.stop", "fields", "a short question", {"question": bytes(15)}),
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
    for make, kind, part, name, changes in [*whole, *variations, *streams.VARIATIONS]:
        rule, fields, content = kinds[kind]
        data = cbor(changed(fields if part == "fields" else content, **changes))
        case = make(f"{kind} {part}: {name}", rule, data, kind=kind, part=part)
        yield from against(f"{kind.replace('.', '-')}-{part}", [case])
